// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The probes that one spec stands for.

mod forwarding;
mod function;
mod kernel;
mod user;

use std::collections::BTreeSet;

use runwind_core::fetch::{self, Step, MAX_STEPS, MAX_VALUES};
use runwind_core::rule::{Base, Recovery, Register};
use runwind_steps::Expression;

use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::probe::Probe;
use crate::program::{Function, Program};
use crate::spec::{Source, Spec};
use crate::value::{Argument, Form};
use crate::variables::{fetch_all, Btf, DebugInfo, Dwarf, Prologue, SiteContext};

/// What a spec comes to in one object.
#[derive(Debug, Default)]
pub struct Plan {
    /// The probes, in the order in which they are attached.
    pub probes: Vec<Probe>,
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
}

impl<'a> Planner<'a> {
    fn new(spec: &'a Spec, dwarf: Option<&'a Dwarf>, btf: Option<&'a Btf>) -> Self {
        let sources = [dwarf.map(|dwarf| dwarf as &dyn DebugInfo), btf.map(|btf| btf as _)];
        let sources = sources.into_iter().flatten().collect();
        let outcomes = spec.arguments.iter().map(|_| (None, false)).collect();
        Self { spec, sources, plan: Plan::default(), outcomes }
    }

    fn warn(&mut self, warning: String) {
        self.plan.warnings.push(warning);
    }

    /// The arguments at `site`, and their steps between those of `guard` and the `last` ones.
    fn arguments(
        &mut self,
        site: &SiteContext,
        guard: Vec<Step>,
        last: &[Step],
    ) -> Result<(Vec<Step>, Vec<Argument>)> {
        let (mut steps, mut arguments) = (guard, Vec::<Argument>::new());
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
