// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From the arguments of a probe to the steps that fetch them at one site.

mod btf;
mod convention;
mod dwarf;
mod fields;
mod go;
mod lvalue;
mod prologue;
mod storage;
mod types;

use runwind_core::fetch::{self, Space, Step};
use runwind_steps::Expression;
use runwind_symbols::{suggestion, SiteKind};

use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::spec::{Access, ArgumentSpec, Source};
use crate::value::{Argument, Form};
pub(crate) use btf::Btf;
pub(crate) use convention::CallingConvention;
pub(crate) use dwarf::Dwarf;
pub(crate) use fields::{FieldType, Fields};
pub(crate) use go::GoConvention;
use lvalue::{Fetch, Lvalue};
pub(crate) use prologue::Prologue;
use storage::{Missing, AMBIGUOUS};
pub(crate) use storage::{Storage, FLOAT_REGISTER, TOO_COMPLEX};
pub(crate) use types::{DebugInfo, Instance, Start};
use types::{InlinedEntry, Role, Scope, Variable};

/// Types that refer to each other more deeply than this are taken to be a loop.
const MAX_NESTING: usize = 64;

/// One site, as its variables see it.
pub(crate) struct SiteContext<'a> {
    pub arch: &'static Arch,
    /// The function's symbol.
    pub symbol: &'a [u8],
    /// The site's link-time address.
    pub address: u64,
    /// Which of the statements that begin at the address it comes before. With none, all have run.
    pub view: Option<u64>,
    /// The inlined call whose variables are meant, in place of the function's.
    pub inlined: Option<InlinedEntry>,
    pub convention: &'a CallingConvention,
    pub kind: SiteKind,
    /// The memory that the function's own variables are in.
    pub space: Space,
    /// The function's frame is not there: not yet, or no more.
    pub is_frameless: bool,
    pub cfa: Option<Expression>,
    pub prologue: &'a Prologue,
    /// Why the result is not in its register, if it is not.
    pub no_result: Option<Missing>,
    /// Where a link-time address is at run time.
    pub relocate: &'a dyn Fn(u64) -> Expression,
    /// The address and size of each symbol that a name may mean.
    pub find_symbol: &'a dyn Fn(&str) -> Vec<(Expression, u64)>,
    /// What to do about variables that nothing describes.
    pub advice: &'static str,
    /// The steps see what a tracepoint of the kernel's has written, and no registers.
    pub is_in_trace_entry: bool,
}

impl SiteContext<'_> {
    /// Where the argument at `position` is at the entry, if all before it fit a register too.
    fn argument(&self, position: usize) -> Expression {
        match position.checked_sub(self.arch.arguments.len()) {
            None => Expression::register(self.arch.arguments[position]),
            Some(slot) => self.arch.bare_cfa().plus(8 * slot as i64).load(self.space, 8),
        }
    }
}

/// An argument with its steps, or else what is wrong with it here.
pub(crate) type Outcome = Result<(Argument, Vec<Step>)>;

/// One outcome for each of `wanted`, or for `$params` and `$vars`, one for each variable.
pub(crate) fn fetch_all(
    wanted: &[ArgumentSpec],
    site: &SiteContext,
    sources: &[&dyn DebugInfo],
) -> Result<Vec<Vec<Outcome>>> {
    let mut fetcher = Fetcher { site, debug: sources.first().copied(), scope: None };
    for &source in sources {
        if let Some(mut scope) = source.scope(site)? {
            convention::apply(site, &mut scope, source)?;
            (fetcher.debug, fetcher.scope) = (Some(source), Some(scope));
            break;
        }
    }
    Ok(wanted.iter().map(|wanted| fetcher.expand(wanted)).collect())
}

struct Fetcher<'a> {
    site: &'a SiteContext<'a>,
    debug: Option<&'a dyn DebugInfo>,
    scope: Option<Scope>,
}

impl<'a> Fetcher<'a> {
    fn expand(&self, wanted: &ArgumentSpec) -> Vec<Outcome> {
        let finish = |name: &str, fetched: Result<Fetch>| {
            let name = name.to_owned();
            let (form, steps) = match fetched {
                Ok(Ok((form, steps))) if fetch::validate(&steps, u64::MAX, true).is_ok() => {
                    (form, steps)
                }
                Ok(other) => (Form::Missing(other.err().unwrap_or(TOO_COMPLEX)), Vec::new()),
                Err(problem) => return Err(Error::In { subject: name, problem: problem.into() }),
            };
            Ok((Argument { name, form }, steps))
        };
        if !matches!(wanted.source, Source::Parameters | Source::Variables) {
            let lvalue = self.lvalue(&wanted.source, wanted.is_user);
            return vec![finish(&wanted.name, lvalue.and_then(|lvalue| lvalue.fetch(wanted.kind)))];
        }
        let Some(scope) = &self.scope else {
            return vec![finish(&wanted.name, Err(self.undescribed()))];
        };
        let mut outcomes = Vec::new();
        for (index, Variable { name, role, .. }) in scope.variables.iter().enumerate() {
            let is_listed =
                matches!(role, Role::Parameter(_)) || wanted.source == Source::Variables;
            let is_hidden = || scope.variables[index + 1..].iter().any(|inner| inner.name == *name);
            if is_listed && !name.is_empty() && !is_hidden() {
                let lvalue =
                    self.lvalue(&Source::Variable(name.clone(), Vec::new()), wanted.is_user);
                let fetched = lvalue.and_then(|lvalue| lvalue.fetch(None));
                outcomes.push(finish(name, fetched.or(Ok(Err("not a number or a string")))));
            }
        }
        outcomes
    }

    fn undescribed(&self) -> Error {
        Error::NoDebugInfo { advice: self.site.advice }
    }

    fn lvalue(&self, source: &Source, is_user: bool) -> Result<Lvalue<'a>> {
        let SiteContext { arch, space, .. } = *self.site;
        let described = self.scope.as_ref().zip(self.debug);
        let reached = if is_user { Space::User } else { space };
        let untyped = |storage| Lvalue::new(arch, self.debug, storage, reached);
        let (lvalue, path): (_, &[Access]) = match source {
            Source::Variable(name, path) => {
                let Variable { storage, kind, .. } = self.variable(name)?;
                (untyped(storage).of_type(kind), path)
            }
            Source::Result(path) => {
                let kind = self.scope.as_ref().map(|scope| scope.result.ok_or(Error::NoResult));
                let kind = kind.transpose()?;
                (untyped(convention::result(self.site, described)?).of_type(kind), path)
            }
            Source::Symbol(name, path) => {
                let global = self.debug.and_then(|debug| debug.global(name, self.site).ok()?);
                let space = if path.is_empty() { reached } else { space };
                let (storage, size) = match (&(self.site.find_symbol)(name)[..], &global) {
                    ([], _) => return Err(Error::NoSymbol),
                    ([(address, size)], _) => (Storage::Memory(address.clone(), space), *size),
                    (_, Some(global)) => (global.storage.clone(), 0),
                    (_, None) => (Storage::Missing(AMBIGUOUS), 0),
                };
                let kind = global.and_then(|global| global.kind);
                (untyped(storage).of_size(size).of_type(kind), path)
            }
            Source::Address(address) => {
                (untyped(Storage::Memory(Expression::constant(*address), reached)), &[])
            }
            Source::Register(_) if self.site.is_in_trace_entry => {
                return Err(Error::RegisterOfTracepoint)
            }
            Source::Position(position) if self.site.kind == SiteKind::Tracepoint => {
                let fields = self.scope.as_ref().map_or(&[][..], |scope| &scope.variables);
                let mut parameters = fields.iter().filter(|field| field.role != Role::Local);
                let name = parameters.nth(*position).map(|field| field.name.clone());
                let Variable { storage, kind, .. } =
                    self.variable(&name.unwrap_or(format!("arg{}", position + 1)))?;
                (untyped(storage).of_type(kind), &[])
            }
            Source::Register(name) => {
                let unknown = || Error::NoRegister { known: arch.register_names() };
                (untyped(Storage::word(arch.register(name).ok_or_else(unknown)?, 8)), &[])
            }
            Source::Position(position) => {
                (untyped(convention::argument(self.site, described, *position)?), &[])
            }
            Source::Memory { base, offset, is_user: is_marked } => {
                let space = if *is_marked { Space::User } else { reached };
                (untyped(self.lvalue(base, is_user)?.memory_at(*offset, space)?), &[])
            }
            Source::Parameters | Source::Variables => return Err(Error::SeveralValues),
        };
        path.iter().try_fold(lvalue, Lvalue::access)
    }

    fn variable(&self, name: &str) -> Result<Variable> {
        let locals = self.scope.as_ref().map_or(&[][..], |scope| &scope.variables);
        if let Some(local) = locals.iter().rfind(|local| local.name == name) {
            return Ok(local.clone());
        }
        let global = self.debug.map(|debug| debug.global(name, self.site)).transpose();
        let named = locals.iter().filter(|local| !local.name.is_empty());
        let names: Vec<_> = named.map(|local| crate::names::shown(local.name.as_bytes())).collect();
        global?.flatten().ok_or_else(|| {
            let (known, suggestion) = (names.join(", "), suggestion(name, &names));
            match self.scope {
                None => self.undescribed(),
                Some(_) if self.site.kind == SiteKind::Tracepoint => Error::NoField {
                    known: if names.is_empty() { "none".into() } else { known },
                    suggestion,
                },
                Some(_) if names.is_empty() => Error::NoVariables,
                Some(_) => Error::NoVariable { known, suggestion },
            }
        })
    }
}
