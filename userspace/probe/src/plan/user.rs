// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The probes of a spec in a program or a library.

use std::collections::hash_map::{Entry, HashMap};
use std::ops::Range;

use runwind_core::fetch::{Operation, Space, Step};
use runwind_instructions::{Class, Instruction, Target};

use super::forwarding::Forwarding;
use super::{bare_cfa, offset_matches, offset_text, require, wants_types};
use super::{Moment, Need, Place, Plan, Planner, Probe};
use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::expression::Expression;
use crate::names::listed;
use crate::spec::{Site, Spec};
use crate::variables::{Convention, DebugInfo, Prologue, Scene};
use crate::{Exit, ExitKind, Function, InlinedCall, Program, Reentry, Selection, Sites};

/// The most runs of code that a guard tests a jump's target against.
const MAX_EXTENTS: usize = 24;

impl Program {
    /// The probes that `spec` stands for in this object.
    pub fn plan(&self, spec: &Spec) -> Result<Plan> {
        let arch = Arch::of(self.machine()).ok_or(Error::NotProbeable)?;
        let dwarf = self.debug_info();
        let mut selection = self.select_in(&spec.function, &dwarf)?;
        let dwarf = match dwarf {
            Err(error) if wants_types(spec, false) => return Err(error),
            other => other.ok().flatten().filter(|_| wants_types(spec, true)),
        };
        let mut planner = Planner::new(spec, dwarf.iter().map(|it| it as &dyn DebugInfo).collect());
        planner.plan.warnings = caveats(&mut selection, &spec.site)?;
        planner.plan.may_miss_inlined = !selection.is_described;

        let Selection { functions, inlined, is_glob, .. } = &selection;
        let need = if *is_glob { Need::Wanted } else { Need::Essential };
        let mut first_refusal = None;
        for (function, forwarding) in functions.iter().zip(&self.forwarding(functions)?) {
            let prologue = &self.prologue(arch, function)?;
            let convention = &self.convention(arch, function, prologue);
            let (program, planner) = (self, &mut planner);
            let mut maker = Maker {
                program,
                arch,
                function,
                prologue,
                convention,
                forwarding,
                inlined: None,
                need,
                planner,
            };
            match maker.add(&spec.site) {
                Err(refusal @ Error::NotBoundary { .. }) if need == Need::Wanted => {
                    maker.planner.plan.warnings.push(refusal.to_string());
                    first_refusal.get_or_insert(refusal);
                }
                other => other?,
            }
        }
        let mut prologues = HashMap::new();
        for (index, call) in inlined.iter().enumerate().filter(|_| spec.site == Site::Entry) {
            let prologue = match prologues.entry(call.host.code.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.prologue(arch, &call.host)?),
            };
            let mut maker = Maker {
                program: self,
                arch,
                function: &call.host,
                prologue,
                convention: &Convention::of_inlined(self.is_go(call.address())),
                forwarding: &Forwarding { group: functions.len() + index, ..Forwarding::default() },
                inlined: Some(call),
                need: Need::Wanted,
                planner: &mut planner,
            };
            let probes = maker.entry(call.address(), &call.repeats)?;
            planner.plan.probes.extend(probes);
        }
        match first_refusal {
            Some(refusal) if planner.plan.probes.is_empty() => Err(refusal),
            _ => planner.finish(),
        }
    }
}

/// How the hits at `site` differ from the calls of `selection`. It is an error if there can be none.
fn caveats(selection: &mut Selection, site: &Site) -> Result<Vec<String>> {
    let mut warnings = std::mem::take(&mut selection.warnings);
    match selection.vdso_problem() {
        Some(problem) if !selection.is_glob || selection.functions.is_empty() => {
            return Err(Error::Other(problem))
        }
        problem => warnings.extend(problem),
    }
    if selection.inlined.is_empty() {
        return Ok(warnings);
    }
    let names = listed(selection.inlined.iter().map(|call| call.name.clone()));
    let hosts = listed(selection.inlined.iter().map(|call| call.host.name.clone()));
    let inlined = format!("calls of {names} are inlined in {hosts}");
    match site {
        Site::Entry => warnings.push(format!(
            "{inlined}; they are probed there, but the compiler may have merged or moved some"
        )),
        _ if selection.functions.is_empty() => {
            return Err(Error::Other(format!("all {inlined}, and have only the site entry")));
        }
        _ => warnings.push(format!("{inlined}; they have only the site entry, so they are missed")),
    }
    Ok(warnings)
}

/// Makes the probes of one function, or of one call that is inlined in it.
struct Maker<'a, 'p> {
    program: &'a Program,
    arch: &'static Arch,
    function: &'a Function,
    prologue: &'a Prologue,
    convention: &'a Convention,
    forwarding: &'a Forwarding,
    inlined: Option<&'a InlinedCall>,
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
    reentry: Option<Reentry>,
    need: Need,
}

impl Draft {
    fn at(address: u64, moment: Moment, need: Need) -> Self {
        let (no_result, guard, reentry) = (None, Vec::new(), None);
        Self { address, moment, is_frameless: false, no_result, guard, reentry, need }
    }
}

impl Maker<'_, '_> {
    fn add(&mut self, site: &Site) -> Result<()> {
        let Function { name, code, .. } = self.function;
        let offset_of =
            |it: &Instruction| code.contains(&it.address).then(|| it.address - code.start);
        let sites = &self.program.sites(self.function)?;
        let probes = match site {
            Site::Entry => self.entry(sites.entry, &sites.repeats)?,
            Site::Return => self.exits(sites)?,
            Site::Offset(offset) => {
                let offsets = || sites.instructions().filter_map(offset_of);
                if *offset != 0 && !offsets().any(|it| it == *offset) {
                    let before = offsets().take_while(|it| it < offset).last();
                    let nearest =
                        before.into_iter().chain(offsets().find(|it| it > offset)).collect();
                    return Err(Error::NotBoundary {
                        function: name.clone(),
                        offset: *offset,
                        nearest,
                    });
                }
                vec![self.inside(sites, *offset, self.need)?]
            }
            Site::Offsets(glob) => {
                let chosen = sites.instructions().filter_map(|it| {
                    let need = if it.is_nop || it.traps { Need::Optional } else { Need::Wanted };
                    Some((offset_of(it).filter(|&offset| offset_matches(glob, offset))?, need))
                });
                chosen
                    .map(|(offset, need)| self.inside(sites, offset, need))
                    .collect::<Result<_>>()?
            }
        };
        self.planner.plan.probes.extend(probes);
        Ok(())
    }

    fn inside(&mut self, sites: &Sites, offset: u64, need: Need) -> Result<Probe> {
        let address = self.function.code.start + offset;
        let is_entry = address == sites.entry && sites.repeats.is_empty();
        let moment = if is_entry { Moment::Entry } else { Moment::Offset };
        self.probe(Draft {
            is_frameless: offset == 0 || is_entry,
            ..Draft::at(address, moment, need)
        })
    }

    /// The probe at `address`, after those that announce a hit there which is no call. Of two probes
    /// on one instruction, the later runs first.
    fn entry(&mut self, address: u64, repeats: &[Instruction]) -> Result<Vec<Probe>> {
        let Forwarding { group, jumps, is_jumped_to, .. } = self.forwarding;
        let mut probes = Vec::new();
        let repeats = repeats
            .iter()
            .map(|from| (from, from.direct_target() == Some(address) && from.class != Class::Call));
        let is_repeated = repeats.len() > 0 || *is_jumped_to;
        for (from, is_taken) in repeats.chain(jumps.iter().map(|jump| (jump, true))) {
            let condition = from.condition.map(Expression::condition);
            // Both probes must see the same SP.
            if condition == Some(None)
                || from.writes(self.arch.sp)
                || from.class == Class::Jump && from.is_indirect()
            {
                let problem =
                    format!("the way on from {} is not understood", self.place(from.address));
                self.planner
                    .plan
                    .warnings
                    .push(format!("a call may count several times: {problem}"));
                continue;
            }
            let test = condition.flatten().map(|holds| if is_taken { holds } else { holds.not() });
            let guard =
                [test.map(require).unwrap_or_default(), self.not_forwarded(from.address)].concat();
            let reentry = Some(Reentry::Announces(*group));
            probes.push(self.probe(Draft {
                guard,
                reentry,
                ..Draft::at(from.address, Moment::Offset, Need::Wanted)
            })?);
        }
        probes.push(self.probe(Draft {
            is_frameless: self.inlined.is_none(),
            guard: self.not_forwarded(address),
            reentry: is_repeated.then_some(Reentry::MayFollow(*group)),
            ..Draft::at(address, Moment::Entry, self.need)
        })?);
        Ok(probes)
    }

    /// The steps that rule a hit out if another entry of the same function has made the call. The
    /// frame must not be there at `site`.
    fn not_forwarded(&self, site: u64) -> Vec<Step> {
        let on_stack = Expression::register(self.arch.sp).load(Space::User, 8);
        let own = self.arch.link.map_or(on_stack, Expression::register);
        let others = self.forwarding.return_addresses.iter();
        let others = others.map(|&address| Expression::relocated(address, site));
        others.flat_map(|other| require(own.clone().with(Operation::Xor, other))).collect()
    }

    fn place(&self, address: u64) -> String {
        let Function { name, code, .. } = self.function;
        format!("{name}{}", offset_text(address.wrapping_sub(code.start) as i64))
    }

    fn exits(&mut self, sites: &Sites) -> Result<Vec<Probe>> {
        let (name, extents) = (&self.function.name, self.program.extents(sites));
        let mut problems: Vec<_> = sites
            .unread()
            .iter()
            .map(|&at| format!("the bytes at {} are not instructions", self.place(at)))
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
            if self.forwarding.jumps.contains(&exit.instruction) {
                continue;
            }
            let Some(mut guard) = guard(&exit, &extents, sites.parts[0].start) else {
                problems.extend((need != Need::Optional).then(|| {
                    format!("the condition at {} is not understood", self.place(address))
                }));
                continue;
            };
            guard.extend(self.not_forwarded(address));
            let (moment, no_result) = match exit.kind {
                ExitKind::Return => (Moment::Return, None),
                _ => (Moment::TailCall, Some("a tail call")),
            };
            let substitute = match self.stand_in(&exit, sites).filter(|_| guard.is_empty()) {
                Some(before) => {
                    let no_result =
                        no_result.or(before.writes(self.arch.result).then_some("not computed yet"));
                    let draft = Draft { no_result, ..Draft::at(before.address, moment, need) };
                    Some(Box::new(self.probe(draft)?))
                }
                None => None,
            };
            let probe = self.probe(Draft {
                is_frameless: true,
                no_result,
                guard,
                ..Draft::at(address, moment, need)
            })?;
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
        let Self { program, arch, function, prologue, convention, inlined, .. } = *self;
        let Draft { address, moment, is_frameless, no_result, guard, reentry, need } = draft;
        let relocate = &|target| Expression::relocated(target, address);
        let cfa = match program.go_cfa_offset(arch, address) {
            Some(offset) => Some(Expression::register(arch.sp).plus(offset)),
            None if is_frameless => Some(bare_cfa(arch)),
            None if self.planner.sources.is_empty() => None,
            None => program.cfa_expression(address, Space::User),
        };
        let scene = Scene {
            arch,
            symbol: &function.symbol,
            address,
            view: inlined.map_or((moment == Moment::Entry).then_some(0), |call| call.start.view),
            inlined: inlined.and_then(|call| call.start.entry),
            convention,
            // To the function that holds it, an inlined call begins at some offset.
            moment: if inlined.is_some() { Moment::Offset } else { moment },
            space: Space::User,
            is_frameless,
            cfa,
            prologue,
            no_result,
            relocate,
            find_symbol: &|name| {
                let places = program.symbols_called(name).into_iter();
                places.map(|(address, size)| (relocate(address), size)).collect()
            },
            advice: "build it with -g, install its debug file",
        };
        let sp = reentry.map(|_| Expression::register(arch.sp).then(Operation::Number, 0));
        let (steps, arguments) = match (reentry, sp.unwrap_or_default()) {
            (Some(Reentry::Announces(_)), sp) => ([guard, sp].concat(), Vec::new()),
            (_, sp) => self.planner.arguments(&scene, guard, sp)?,
        };
        let file_offset =
            program.elf.file_offset_of(address).ok_or(runwind_elf::Error::Unmapped(address))?;
        let (name, start) = inlined
            .map_or((&function.name, function.code.start), |call| (&call.name, call.address()));
        Ok(Probe {
            function: name.clone(),
            offset: address.wrapping_sub(start) as i64,
            moment,
            place: Place::File(file_offset),
            steps,
            arguments,
            reentry,
            need,
            substitute: None,
        })
    }
}

/// The steps that rule a hit out unless the instruction does leave the function, whose code is
/// `extents` and begins at `start`.
fn guard(exit: &Exit, extents: &[Range<u64>], start: u64) -> Option<Vec<Step>> {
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
    if let Some(target) = computed {
        if extents.len() > MAX_EXTENTS {
            return None;
        }
        // A computed jump to the entry fires the entry's probe, so it counts as a call.
        let around = |code: &Range<u64>| {
            [code.start..code.end.min(start), code.start.max(start + 1)..code.end]
        };
        let inside = extents.iter().flat_map(around).filter(|code| !code.is_empty());
        tests.extend(inside.map(|code| target.clone().lies_outside(code, address)));
    }
    Some(tests.into_iter().flat_map(require).collect())
}
