// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The probes that one spec stands for.

mod call_keys;
mod condition;
mod ends;
mod forwarding;
mod function;
mod heap;
mod kernel;
mod tracepoint;
mod user;

use std::collections::BTreeSet;

use runwind_core::fetch::{self, Step, MAX_STEPS, MAX_VALUES};
use runwind_core::rule::{Base, Recovery, Register};
use runwind_steps::Expression;

use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::probe::Probe;
use crate::program::{Function, Program};
use crate::spec::{Site, Source, Spec};
use crate::value::{Argument, Form};
use crate::variables::{fetch_all, Btf, DebugInfo, Dwarf, Prologue, SiteContext};
pub use call_keys::Outcome;
pub use ends::{Ends, Followed};

/// What a spec comes to in one object.
#[derive(Debug, Default)]
pub struct Plan {
    /// The probes, in the order in which they are attached.
    pub probes: Vec<Probe>,
    /// The functions whose calls still need probes at their [ends](Program::ends).
    pub followed: Vec<Followed>,
    /// What the user must know about the probes.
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
    /// Why the condition could not be decided at some site, and whether it could at another.
    undecided: (Option<Error>, bool),
}

impl<'a> Planner<'a> {
    fn new(spec: &'a Spec, dwarf: Option<&'a Dwarf>, btf: Option<&'a Btf>) -> Result<Self> {
        if spec.usage.is_timed && spec.site != Site::Entry {
            return Err(Error::NotTimeable);
        }
        let sources = [dwarf.map(|dwarf| dwarf as &dyn DebugInfo), btf.map(|btf| btf as _)];
        let sources = sources.into_iter().flatten().collect();
        let outcomes = spec.arguments.iter().map(|_| (None, false)).collect();
        Ok(Self { spec, sources, plan: Plan::default(), outcomes, undecided: (None, false) })
    }

    fn warn(&mut self, warning: String) {
        self.plan.warnings.push(warning);
    }

    /// The steps that rule a hit at `site` out, unless the spec wants it.
    fn condition(&mut self, site: &SiteContext) -> Result<Vec<Step>> {
        let Spec { condition, usage, .. } = self.spec;
        let sampled =
            |period| Expression::constant(usage.number.into()).sample(1, period).required();
        let sampled = usage.period.map(sampled).unwrap_or_default();
        let Some(condition) = condition else { return Ok(sampled) };
        let operands = fetch_all(&condition.operands, site, &self.sources)?.into_iter().flatten();
        let operands = operands.map(|operand| {
            let (argument, steps) = operand?;
            let Some(reason) = argument.unavailable() else { return Ok((argument, steps)) };
            Err(Error::In {
                subject: argument.name,
                problem: Error::UndecidedCondition(reason).into(),
            })
        });
        match operands.collect::<Result<Vec<_>>>() {
            Ok(operands) => {
                self.undecided.1 = true;
                Ok([condition::compile(site.arch, &condition.test, &operands)?, sampled].concat())
            }
            Err(problem) => {
                self.undecided.0.get_or_insert(problem);
                Ok(Expression::constant(0).required())
            }
        }
    }

    /// The arguments at `site`, and the steps: those of `guard`, of the condition, of the arguments,
    /// and the `last` ones.
    fn arguments(
        &mut self,
        site: &SiteContext,
        guard: Vec<Step>,
        last: &[Step],
    ) -> Result<(Vec<Step>, Vec<Argument>)> {
        let (mut steps, mut arguments) =
            ([guard, self.condition(site)?].concat(), Vec::<Argument>::new());
        if steps.len() + last.len() > MAX_STEPS {
            return Err(Error::ComplexCondition);
        }
        if self.spec.arguments.is_empty() {
            return Ok(([&steps, last].concat(), arguments));
        }
        let outcomes = fetch_all(&self.spec.arguments, site, &self.sources)?;
        for ((wanted, all), (problem, is_known)) in
            self.spec.arguments.iter().zip(outcomes).zip(&mut self.outcomes)
        {
            *is_known |= all.iter().all(|outcome| outcome.is_ok());
            let is_list = matches!(wanted.source, Source::Parameters | Source::Variables);
            for outcome in all {
                let (mut argument, own) = outcome.unwrap_or_else(|error| {
                    problem.get_or_insert(error);
                    let form = Form::Missing("not known here");
                    (Argument { name: wanted.name.clone(), form }, Vec::new())
                });
                let is_listed = self.spec.arguments.iter().any(|other| other.name == argument.name);
                if is_list && (is_listed || arguments.iter().any(|own| own.name == argument.name)) {
                    continue;
                }
                let all = [&steps[..], &own, last].concat();
                let fits = fetch::value_count(&all) <= MAX_VALUES && all.len() <= MAX_STEPS;
                if fits || own.is_empty() {
                    steps.extend(own);
                } else if is_list {
                    argument.form = Form::Missing("beyond the limit of a probe");
                } else {
                    return Err(Error::TooManyValues);
                }
                arguments.push(argument);
            }
        }
        Ok(([&steps, last].concat(), arguments))
    }

    fn finish(mut self) -> Result<Plan> {
        for outcome in std::mem::take(&mut self.outcomes) {
            if let (Some(problem), false) = outcome {
                return Err(problem);
            }
        }
        match std::mem::take(&mut self.undecided) {
            (Some(problem), false) => return Err(problem),
            (Some(_), true) => {
                self.warn("some sites lack a value of the condition, and have no hits".into())
            }
            (None, _) => {}
        }
        for wanted in &self.spec.arguments {
            let all = self.plan.probes.iter().flat_map(|probe| &probe.arguments);
            let reasons: BTreeSet<_> =
                all.filter(|own| own.name == wanted.name).map(Argument::unavailable).collect();
            if let Some(Some(reason)) = reasons.first() {
                self.warn(format!("{} is unavailable at every site: {reason}", wanted.name));
            }
        }
        Ok(self.plan)
    }
}

/// Whether any argument could use debug information, which takes time to read. `$argN` does where
/// the compiler may have changed how the function is called.
fn wants_types(spec: &Spec, may_be_changed: bool) -> bool {
    spec.sources().any(|wanted| {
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

/// Whether a glob of offsets stands for `offset`.
fn offset_matches(glob: &str, offset: u64) -> bool {
    wildmatch::WildMatch::new(glob).matches(&format!("{offset:x}"))
}

impl Program {
    fn prologue(&self, arch: &Arch, function: &Function) -> Result<Prologue> {
        let image = self.image(function.code.clone())?;
        let instructions = image.instructions(function.mode, function.code.start);
        Ok(Prologue::read(arch, instructions.map_while(std::result::Result::ok)))
    }

    fn cfa_expression(&self, address: u64, space: fetch::Space) -> Option<Expression> {
        let sum = |base: Register, offset: i32| Expression::register(base.0).plus(offset.into());
        match self.cfa(address)? {
            Recovery::Value(Base::Register(base), offset) => Some(sum(base, offset)),
            Recovery::Saved(Base::Register(base), offset) => Some(sum(base, offset).load(space, 8)),
            _ => None,
        }
    }
}
