// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The probes that one spec stands for.

mod forwarding;
mod kernel;
mod user;

use std::collections::BTreeSet;

use runwind_core::fetch::{self, Operation, Step, MAX_STEPS, MAX_VALUES};
use runwind_core::rule::{Base, Recovery};
use runwind_symbols::text::offset_text;

use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::expression::Expression;
use crate::spec::{Source, Spec};
use crate::value::{Argument, Form};
use crate::variables::{fetch_all, DebugInfo, Prologue, Scene};
use crate::{Function, Program, Reentry};

/// What a site is to its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// A call begins.
    Entry,
    /// It returns.
    Return,
    /// It goes on in another function.
    TailCall,
    /// Any other instruction.
    Offset,
}

/// Where the module attaches a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// At this offset in the object's file.
    File(u64),
    /// At this address in the kernel.
    Kernel(u64),
    /// At the returns of the kernel function at this address.
    KernelReturn(u64),
}

/// What it means if the kernel will not probe an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The user asked for just this, so it is an error.
    Essential,
    /// It is one of many that a glob stands for. The user must be told.
    Wanted,
    /// Nothing is lost: it is padding, or a switch.
    Optional,
}

/// One instruction to probe.
#[derive(Clone, Debug)]
pub struct Probe {
    /// Its function's name.
    pub function: String,
    /// From the start of that. A cold part may lie before it.
    pub offset: i64,
    /// What it is to the function.
    pub moment: Moment,
    /// Where it is.
    pub place: Place,
    /// What the module runs at each hit.
    pub steps: Vec<Step>,
    /// What their values are.
    pub arguments: Vec<Argument>,
    /// Set where not every hit is a call. It then fetches one value after its arguments.
    pub reentry: Option<Reentry>,
    /// What a refusal means.
    pub need: Need,
    /// A probe that fires exactly when this one would, for the case that this one is refused.
    pub substitute: Option<Box<Probe>>,
}

/// What a spec comes to in one object.
#[derive(Debug, Default)]
pub struct Plan {
    /// Its probes.
    pub probes: Vec<Probe>,
    /// What the user must know about them.
    pub warnings: Vec<String>,
    /// Nothing says where the function is inlined, so calls may go unseen.
    pub may_miss_inlined: bool,
}

/// Gathers a plan. An argument is refused only if it makes sense at none of the sites.
struct Planner<'a> {
    spec: &'a Spec,
    sources: Vec<&'a dyn DebugInfo>,
    plan: Plan,
    /// For each of the spec's arguments: the first problem with it, and whether it had none somewhere.
    outcomes: Vec<(Option<Error>, bool)>,
}

impl<'a> Planner<'a> {
    fn new(spec: &'a Spec, sources: Vec<&'a dyn DebugInfo>) -> Self {
        let outcomes = spec.arguments.iter().map(|_| (None, false)).collect();
        Self { spec, sources, plan: Plan::default(), outcomes }
    }

    /// The arguments in `scene`, and their steps between those of `guard` and the `last` ones.
    fn arguments(
        &mut self,
        scene: &Scene,
        guard: Vec<Step>,
        last: Vec<Step>,
    ) -> Result<(Vec<Step>, Vec<Argument>)> {
        let (mut steps, mut arguments) = (guard, Vec::<Argument>::new());
        if self.spec.arguments.is_empty() {
            return Ok(([steps, last].concat(), arguments));
        }
        let outcomes = fetch_all(&self.spec.arguments, scene, &self.sources)?;
        for ((wanted, all), (problem, is_known)) in
            self.spec.arguments.iter().zip(outcomes).zip(&mut self.outcomes)
        {
            *is_known |= all.iter().all(|outcome| outcome.is_ok());
            let is_list = matches!(wanted.source, Source::Parameters | Source::Variables);
            for outcome in all {
                let (mut argument, own) = outcome.unwrap_or_else(|error| {
                    problem.get_or_insert(error);
                    (
                        Argument {
                            name: wanted.name.clone(),
                            form: Form::Missing("not known here"),
                        },
                        Vec::new(),
                    )
                });
                let is_named = |name: &String| *name == argument.name;
                if is_list
                    && (self.spec.arguments.iter().any(|it| is_named(&it.name))
                        || arguments.iter().any(|it| is_named(&it.name)))
                {
                    continue;
                }
                let all = [&steps[..], &own, &last].concat();
                let fits = fetch::value_count(&all) <= MAX_VALUES && all.len() <= MAX_STEPS;
                match fits || own.is_empty() {
                    true => steps.extend(own),
                    false if is_list => {
                        argument.form = Form::Missing("beyond the limit of a probe")
                    }
                    false => {
                        let limits = format!("{MAX_VALUES} values in {MAX_STEPS} steps");
                        return Err(Error::Other(format!("a probe can fetch at most {limits}")));
                    }
                }
                arguments.push(argument);
            }
        }
        Ok(([steps, last].concat(), arguments))
    }

    fn finish(mut self) -> Result<Plan> {
        if let Some((Some(problem), _)) =
            self.outcomes.into_iter().find(|it| it.0.is_some() && !it.1)
        {
            return Err(problem);
        }
        for wanted in &self.spec.arguments {
            let all = self.plan.probes.iter().flat_map(|it| &it.arguments);
            let reasons: BTreeSet<_> =
                all.filter(|it| it.name == wanted.name).map(Argument::unavailable).collect();
            if let Some(Some(reason)) = reasons.first() {
                self.plan
                    .warnings
                    .push(format!("{} is unavailable at every site: {reason}", wanted.name));
            }
        }
        Ok(self.plan)
    }
}

/// Whether any argument could use debug information, which takes time to read. `$argN` does where
/// the compiler may have changed how the function is called.
fn wants_types(spec: &Spec, may_be_changed: bool) -> bool {
    spec.arguments.iter().any(|wanted| {
        let mut source = &wanted.source;
        while let Source::Memory { base, .. } = source {
            source = base;
        }
        match source {
            Source::Address(_) | Source::Register(_) => false,
            Source::Position(_) => may_be_changed,
            _ => true,
        }
    })
}

/// The steps that rule a hit out if `test` is 0.
fn require(test: Expression) -> Vec<Step> {
    test.then(Operation::Require, 0)
}

/// Whether a glob of offsets stands for `offset`.
fn offset_matches(glob: &str, offset: u64) -> bool {
    wildmatch::WildMatch::new(glob).matches(&format!("{offset:x}"))
}

/// The CFA of a function whose frame is not there.
fn bare_cfa(arch: &Arch) -> Expression {
    Expression::register(arch.sp).plus(arch.entry_cfa)
}

impl Program {
    fn prologue(&self, arch: &Arch, function: &Function) -> Result<Prologue> {
        let image = self.image(function.code.clone())?;
        let instructions = image.instructions(function.mode, function.code.start);
        Ok(Prologue::read(arch, instructions.map_while(std::result::Result::ok)))
    }

    fn cfa_expression(&self, address: u64, space: fetch::Space) -> Option<Expression> {
        let sum = |base: runwind_core::rule::Register, offset: i32| {
            Expression::register(base.0).plus(offset.into())
        };
        match self.cfa(address)? {
            Recovery::Value(Base::Register(base), offset) => Some(sum(base, offset)),
            Recovery::Saved(Base::Register(base), offset) => Some(sum(base, offset).load(space, 8)),
            _ => None,
        }
    }
}
