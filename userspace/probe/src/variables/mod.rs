// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From the arguments of a probe to the steps that fetch them at one site.

mod btf;
mod convention;
mod dwarf;
mod go;
mod object;
mod prologue;
mod storage;
mod types;

use runwind_core::fetch::{self, Space, Step};

use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::expression::Expression;
use crate::spec::{Access, Source, Wanted};
use crate::value::{Argument, Form};
use crate::Moment;
pub(crate) use btf::Btf;
pub(crate) use convention::Convention;
pub(crate) use dwarf::{Dwarf, InlinedEntry};
pub(crate) use go::GoConvention;
use object::Object;
pub(crate) use prologue::Prologue;
use storage::{Missing, Storage, AMBIGUOUS, TOO_COMPLEX};
pub(crate) use types::DebugInfo;
use types::{Role, Scope, Variable};

/// Types that refer to each other more deeply than this are taken to be a loop.
const MAX_NESTING: usize = 64;

/// One site, as its variables see it.
pub(crate) struct Scene<'a> {
    pub arch: &'static Arch,
    /// The function's symbol.
    pub symbol: &'a [u8],
    /// The site's link-time address.
    pub address: u64,
    /// Which of the statements that begin at the address it comes before. With none, all have run.
    pub view: Option<u64>,
    /// The inlined call whose variables are meant, in place of the function's.
    pub inlined: Option<InlinedEntry>,
    pub convention: &'a Convention,
    pub moment: Moment,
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
    pub advice: &'a str,
}

impl Scene<'_> {
    /// Where the argument at `position` is at the entry, if all before it fit a register too.
    fn argument(&self, position: usize) -> Expression {
        let Arch { arguments, sp, entry_cfa, .. } = *self.arch;
        match arguments.get(position) {
            Some(&register) => Expression::register(register),
            None => {
                let offset = entry_cfa + 8 * (position - arguments.len()) as i64;
                Expression::register(sp).plus(offset).load(self.space, 8)
            }
        }
    }
}

/// An argument with its steps, or else what is wrong with it here.
pub(crate) type Outcome = std::result::Result<(Argument, Vec<Step>), Error>;

/// One outcome for each of `wanted`, or for `$params` and `$vars`, one for each variable.
pub(crate) fn fetch_all(
    wanted: &[Wanted],
    scene: &Scene,
    sources: &[&dyn DebugInfo],
) -> Result<Vec<Vec<Outcome>>> {
    let mut fetcher = Fetcher { scene, debug: sources.first().copied(), scope: None };
    for &source in sources {
        if let Some(mut scope) = source.scope(scene)? {
            convention::apply(scene, &mut scope, source)?;
            (fetcher.debug, fetcher.scope) = (Some(source), Some(scope));
            break;
        }
    }
    Ok(wanted.iter().map(|wanted| fetcher.expand(wanted)).collect())
}

struct Fetcher<'a> {
    scene: &'a Scene<'a>,
    debug: Option<&'a dyn DebugInfo>,
    scope: Option<Scope>,
}

type Problem = String;

impl<'a> Fetcher<'a> {
    fn expand(&self, wanted: &Wanted) -> Vec<Outcome> {
        let finish = |name: &str, fetched: std::result::Result<(Form, Vec<Step>), Problem>| {
            let name = name.to_owned();
            match fetched {
                Ok((_, steps)) if fetch::validate(&steps, u64::MAX, true).is_err() => {
                    Ok((Argument { name, form: Form::Missing(TOO_COMPLEX) }, Vec::new()))
                }
                Ok((form, steps)) => Ok((Argument { name, form }, steps)),
                Err(problem) => Err(Error::Argument { name, problem }),
            }
        };
        if !matches!(wanted.source, Source::Parameters | Source::Variables) {
            let object = self.object(&wanted.source, wanted.is_user);
            return vec![finish(&wanted.name, object.and_then(|it| it.fetch(wanted.kind)))];
        }
        let Some(scope) = &self.scope else {
            return vec![finish(&wanted.name, Err(self.undescribed()))];
        };
        let is_hidden = |index: usize, name: &str| {
            scope.variables[index + 1..].iter().any(|it| it.name == name)
        };
        let chosen = scope.variables.iter().enumerate().filter(|(index, it)| {
            let is_listed =
                matches!(it.role, Role::Parameter(_)) || wanted.source == Source::Variables;
            is_listed && !it.name.is_empty() && !is_hidden(*index, &it.name)
        });
        let fetch = |variable: &Variable| {
            let fetched = self.of_variable(variable.clone(), wanted.is_user).fetch(None);
            fetched.or(Ok((Form::Missing("not a number or a string"), Vec::new())))
        };
        chosen.map(|(_, variable)| finish(&variable.name, fetch(variable))).collect()
    }

    fn described(&self) -> convention::Described<'_> {
        self.scope.as_ref().zip(self.debug)
    }

    fn undescribed(&self) -> Problem {
        format!(
            "the function has no debug information; {}, or use $arg1, %REGISTER or @SYMBOL",
            self.scene.advice
        )
    }

    fn untyped(&self, storage: Storage, is_user: bool) -> Object<'a> {
        let pointees = if is_user { Space::User } else { self.scene.space };
        Object::new(self.scene.arch, self.debug, storage, pointees)
    }

    fn of_variable(&self, variable: Variable, is_user: bool) -> Object<'a> {
        self.untyped(variable.storage, is_user).of_type(variable.kind)
    }

    fn object(&self, source: &Source, is_user: bool) -> std::result::Result<Object<'a>, Problem> {
        let Scene { arch, space, .. } = *self.scene;
        let word = |word| self.untyped(Storage::word(word, 8), is_user);
        let reached = if is_user { Space::User } else { space };
        let (object, path): (_, &[Access]) = match source {
            Source::Variable(name, path) => (self.of_variable(self.variable(name)?, is_user), path),
            Source::Result(path) => (self.result(is_user)?, path),
            Source::Symbol(name, path) => {
                let global = self.debug.and_then(|debug| debug.global(name, self.scene).ok()?);
                let space = if path.is_empty() { reached } else { space };
                let (storage, size) = match (&(self.scene.find_symbol)(name)[..], &global) {
                    ([], _) => return Err("there is no such symbol".into()),
                    ([(address, size)], _) => (Storage::Memory(address.clone(), space), *size),
                    (_, Some(global)) => (global.storage.clone(), 0),
                    (_, None) => (Storage::Missing(AMBIGUOUS), 0),
                };
                (
                    self.untyped(storage, is_user)
                        .of_size(size)
                        .of_type(global.and_then(|it| it.kind)),
                    path,
                )
            }
            Source::Address(address) => (
                self.untyped(Storage::Memory(Expression::constant(*address), reached), is_user),
                &[],
            ),
            Source::Register(name) => {
                let unknown = || format!("the registers are {}", arch.register_names());
                (word(arch.register(name).ok_or_else(unknown)?), &[])
            }
            Source::Position(position) => {
                let storage = convention::argument(self.scene, self.described(), *position);
                (self.untyped(storage.map_err(|error| error.to_string())?, is_user), &[])
            }
            Source::Memory { base, offset, is_user: is_marked } => {
                let space = if *is_marked { Space::User } else { reached };
                let storage = match self.object(base, is_user)?.word()? {
                    Ok(address) => Storage::Memory(address.plus(*offset), space),
                    Err(missing) => Storage::Missing(missing),
                };
                (self.untyped(storage, is_user), &[])
            }
            Source::Parameters | Source::Variables => {
                return Err("it stands for several values".into())
            }
        };
        path.iter().try_fold(object, Object::access)
    }

    fn variable(&self, name: &str) -> std::result::Result<Variable, Problem> {
        let locals = self.scope.as_ref().map_or(&[][..], |scope| &scope.variables);
        if let Some(local) = locals.iter().rfind(|it| it.name == name) {
            return Ok(local.clone());
        }
        let global = self.debug.map(|it| it.global(name, self.scene)).transpose();
        let named = locals.iter().filter(|local| !local.name.is_empty());
        let names: Vec<_> = named.map(|local| crate::names::shown(local.name.as_bytes())).collect();
        global.map_err(|error| error.to_string())?.flatten().ok_or_else(|| match self.scope {
            None => self.undescribed(),
            Some(_) if names.is_empty() => {
                "there is no such variable, and the function has none".into()
            }
            Some(_) => format!("there is no such variable; the function has {}", names.join(", ")),
        })
    }

    fn result(&self, is_user: bool) -> std::result::Result<Object<'a>, Problem> {
        let kind = self
            .scope
            .as_ref()
            .map(|it| it.result.ok_or("the function returns nothing"))
            .transpose()?;
        let storage =
            convention::result(self.scene, self.described()).map_err(|error| error.to_string())?;
        Ok(self.untyped(storage, is_user).of_type(kind))
    }
}
