// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The probes of a spec in a program or a library.

use runwind_core::fetch::{Operation, Space, Step};
use runwind_instructions::{Class, Instruction, Target};

use super::{bare_cfa, offset_matches, offset_text, wants_types};
use super::{Moment, Need, Place, Plan, Planner, Probe};
use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::expression::Expression;
use crate::names::Pattern;
use crate::spec::{Site, Spec};
use crate::variables::{DebugInfo, Dwarf, Prologue, Scene};
use crate::{Exit, ExitKind, Function, Program, Sites};

impl Program {
    /// The probes that `spec` stands for in this object.
    pub fn plan(&self, spec: &Spec) -> Result<Plan> {
        let arch = Arch::of(self.machine()).ok_or(Error::NotProbeable)?;
        let sections = wants_types(spec).then(|| self.dwarf()).transpose()?.flatten();
        let dwarf = sections.map(Dwarf::new).transpose()?;
        let mut planner = Planner::new(spec, dwarf.iter().map(|it| it as &dyn DebugInfo).collect());
        let need =
            if Pattern::new(&spec.function).is_glob() { Need::Wanted } else { Need::Essential };
        let mut first_refusal = None;
        for function in &self.functions(&spec.function)? {
            let prologue = &self.prologue(arch, function)?;
            let mut maker =
                Maker { program: self, arch, function, prologue, need, planner: &mut planner };
            match maker.add(&spec.site) {
                Err(refusal @ Error::NotBoundary { .. }) if need == Need::Wanted => {
                    planner.plan.warnings.push(refusal.to_string());
                    first_refusal.get_or_insert(refusal);
                }
                other => other?,
            }
        }
        match first_refusal {
            Some(refusal) if planner.plan.probes.is_empty() => Err(refusal),
            _ => planner.finish(),
        }
    }
}

/// Makes the probes of one function.
struct Maker<'a, 'p> {
    program: &'a Program,
    arch: &'static Arch,
    function: &'a Function,
    prologue: &'a Prologue,
    need: Need,
    planner: &'a mut Planner<'p>,
}

/// One site, before its arguments are known.
struct Draft {
    address: u64,
    moment: Moment,
    is_frameless: bool,
    no_result: Option<&'static str>,
    guard: Vec<Step>,
    need: Need,
}

impl Maker<'_, '_> {
    fn add(&mut self, site: &Site) -> Result<()> {
        let Function { name, code, .. } = self.function;
        let offset_of =
            |it: &Instruction| code.contains(&it.address).then(|| it.address - code.start);
        let probes = match site {
            Site::Entry | Site::Offset(0) => vec![self.inside(0, self.need)?],
            Site::Return => self.exits(&self.program.sites(self.function)?)?,
            Site::Offset(offset) => {
                let sites = self.program.sites(self.function)?;
                let offsets = || sites.instructions().filter_map(offset_of);
                if !offsets().any(|it| it == *offset) {
                    let before = offsets().take_while(|it| it < offset).last();
                    let nearest =
                        before.into_iter().chain(offsets().find(|it| it > offset)).collect();
                    return Err(Error::NotBoundary {
                        function: name.clone(),
                        offset: *offset,
                        nearest,
                    });
                }
                vec![self.inside(*offset, self.need)?]
            }
            Site::Offsets(glob) => {
                let sites = self.program.sites(self.function)?;
                let chosen = sites.instructions().filter_map(|it| {
                    let need = if it.is_nop || it.traps { Need::Optional } else { Need::Wanted };
                    Some((offset_of(it).filter(|&offset| offset_matches(glob, offset))?, need))
                });
                chosen.map(|(offset, need)| self.inside(offset, need)).collect::<Result<_>>()?
            }
        };
        self.planner.plan.probes.extend(probes);
        Ok(())
    }

    fn inside(&mut self, offset: u64, need: Need) -> Result<Probe> {
        let (address, is_frameless) = (self.function.code.start + offset, offset == 0);
        let moment = if offset == 0 { Moment::Entry } else { Moment::Offset };
        self.probe(Draft {
            address,
            moment,
            is_frameless,
            no_result: None,
            guard: Vec::new(),
            need,
        })
    }

    fn exits(&mut self, sites: &Sites) -> Result<Vec<Probe>> {
        let Function { name, code, .. } = self.function;
        let place = |address: u64| {
            format!("{name}{}", offset_text(address.wrapping_sub(code.start) as i64))
        };
        let mut problems: Vec<_> = sites
            .unread()
            .iter()
            .map(|&at| format!("the bytes at {} are not instructions", place(at)))
            .collect();
        let switches = sites
            .likely_switches
            .iter()
            .map(|it| Exit { kind: ExitKind::TailCall, instruction: it.clone() });
        let all = sites
            .exits
            .iter()
            .cloned()
            .map(|it| (it, self.need))
            .chain(switches.map(|it| (it, Need::Optional)));
        let mut probes = Vec::new();
        for (exit, need) in all.collect::<Vec<_>>() {
            let address = exit.instruction.address;
            let Some(guard) = guard(&exit, sites) else {
                problems.extend(
                    (need != Need::Optional)
                        .then(|| format!("the condition at {} is not understood", place(address))),
                );
                continue;
            };
            let (moment, no_result) = match exit.kind {
                ExitKind::Return => (Moment::Return, None),
                _ => (Moment::TailCall, Some("a tail call")),
            };
            let substitute = match self.stand_in(&exit, sites).filter(|_| guard.is_empty()) {
                Some(before) => {
                    let no_result =
                        no_result.or(before.writes(self.arch.result).then_some("not computed yet"));
                    let (address, guard) = (before.address, Vec::new());
                    Some(Box::new(self.probe(Draft {
                        address,
                        moment,
                        is_frameless: false,
                        no_result,
                        guard,
                        need,
                    })?))
                }
                None => None,
            };
            let probe =
                self.probe(Draft { address, moment, is_frameless: true, no_result, guard, need })?;
            probes.push(Probe { substitute, ..probe });
        }
        let warnings = &mut self.planner.plan.warnings;
        warnings.extend(problems.iter().map(|problem| format!("returns may be missed: {problem}")));
        if sites.exits.is_empty() && self.need == Need::Essential {
            warnings.push(format!("{name} never returns"));
        }
        Ok(probes)
    }

    /// The instruction before `exit`, if each run of either means one of the other.
    fn stand_in<'s>(&self, exit: &Exit, sites: &'s Sites) -> Option<&'s Instruction> {
        let address = exit.instruction.address;
        let before = sites.body.before(address).next().filter(|it| it.class == Class::Other)?;
        // No case of a switch begins between the end of a frame and its return.
        let ends_frame = before.writes(self.arch.sp);
        let has_cases =
            || sites.instructions().any(|it| it.class == Class::Jump && it.is_indirect());
        (!sites.body.targets.contains(&address) && (ends_frame || !has_cases())).then_some(before)
    }

    fn probe(&mut self, draft: Draft) -> Result<Probe> {
        let Self { program, arch, function, prologue, .. } = *self;
        let Draft { address, moment, is_frameless, no_result, guard, need } = draft;
        let relocate = &|target| Expression::relocated(target, address);
        let cfa = match is_frameless {
            true => Some(bare_cfa(arch)),
            false => wants_types(self.planner.spec)
                .then(|| program.cfa_expression(address, Space::User))
                .flatten(),
        };
        let scene = Scene {
            arch,
            symbol: &function.symbol,
            address,
            moment,
            space: Space::User,
            is_frameless,
            cfa,
            prologue,
            no_result,
            relocate,
            find_symbol: &|name| program.symbol(name).map(|(at, size)| (relocate(at), size)),
            advice: "build it with -g, install its debug file",
        };
        let (steps, arguments) = self.planner.arguments(&scene, guard)?;
        let file_offset =
            program.elf.file_offset_of(address).ok_or(runwind_elf::Error::Unmapped(address))?;
        Ok(Probe {
            function: function.name.clone(),
            offset: address.wrapping_sub(function.code.start) as i64,
            moment,
            place: Place::File(file_offset),
            steps,
            arguments,
            need,
            substitute: None,
        })
    }
}

/// The steps that rule a hit out unless the instruction does leave the function.
fn guard(exit: &Exit, sites: &Sites) -> Option<Vec<Step>> {
    let Instruction { address, condition, target, .. } = exit.instruction;
    let mut tests = Vec::new();
    if let Some(condition) = condition {
        let is_taken = Expression::condition(condition)?;
        tests.push(if exit.kind == ExitKind::FallThrough { is_taken.not() } else { is_taken });
    }
    let computed = match target.filter(|_| exit.kind == ExitKind::TailCall) {
        Some(Target::Computed(operand)) => Some(Expression::operand(operand, address)),
        Some(Target::Loaded(operand)) => {
            Some(Expression::operand(operand, address).load(Space::User, 8))
        }
        _ => None,
    };
    for (index, part) in sites.parts.iter().enumerate() {
        // A jump to the entry fires the entry's probe, so it counts as a call.
        let inside = part.start + u64::from(index == 0)..part.end;
        tests.extend(computed.clone().map(|target| target.lies_outside(inside, address)));
    }
    Some(tests.into_iter().flat_map(|test| test.then(Operation::Require, 0)).collect())
}
