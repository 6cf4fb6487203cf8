// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The probes of one function of a program, or of one call that is inlined in it.

use std::ops::Range;

use runwind_core::fetch::{Space, Step};
use runwind_instructions::{Class, Instruction, Target};
use runwind_steps::Expression;
use runwind_symbols::{text::offset_text, SiteKind};

use super::call_keys::{CallKey, Tag};
use super::forwarding::Forwarding;
use super::{offset_matches, Planner};
use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::probe::{Need, Place, Probe, Role};
use crate::program::{Function, Program};
use crate::sites::{jump_target, Exit, ExitKind, InlinedCall, Sites};
use crate::spec::Site;
use crate::variables::{CallingConvention, Prologue, SiteContext};

/// The most runs of code that a guard tests a jump's target against.
const MAX_EXTENTS: usize = 24;

pub(super) struct FunctionPlanner<'a, 'p> {
    pub program: &'a Program,
    pub arch: &'static Arch,
    pub function: &'a Function,
    pub prologue: &'a Prologue,
    pub convention: &'a CallingConvention,
    pub forwarding: &'a Forwarding,
    pub inlined: Option<&'a InlinedCall>,
    pub need: Need,
    pub planner: &'a mut Planner<'p>,
}

/// One site, before its arguments are known.
struct Draft {
    address: u64,
    kind: SiteKind,
    is_frameless: bool,
    no_result: Option<&'static str>,
    guard: Vec<Step>,
    role: Role,
    need: Need,
}

impl Draft {
    fn at(address: u64, kind: SiteKind, need: Need) -> Self {
        let (no_result, guard, role) = (None, Vec::new(), Role::Shown);
        Self { address, kind, is_frameless: false, no_result, guard, role, need }
    }
}

impl FunctionPlanner<'_, '_> {
    pub fn probes(&mut self, site: &Site) -> Result<Vec<Probe>> {
        let Function { name, code, .. } = self.function;
        let sites = &self.program.sites(self.function)?;
        let own = || sites.instructions().filter(|instruction| code.contains(&instruction.address));
        match site {
            Site::Entry => self.entry(sites.entry, &sites.repeats),
            Site::Return => self.exits(sites),
            Site::Tracepoint => Ok(Vec::new()),
            &Site::Offset(offset) => {
                let starts = || own().map(|instruction| instruction.address - code.start);
                if offset != 0 && !starts().any(|start| start == offset) {
                    let before = starts().take_while(|&start| start < offset).last();
                    let after = starts().find(|&start| start > offset);
                    let nearest = before.into_iter().chain(after).collect();
                    return Err(Error::NotBoundary { function: name.clone(), offset, nearest });
                }
                Ok(vec![self.inside(sites, offset, self.need)?])
            }
            Site::Offsets(glob) => {
                let matching = own().filter(|own| offset_matches(glob, own.address - code.start));
                let probes = matching.map(|&Instruction { address, is_nop, traps, .. }| {
                    let need = if is_nop || traps { Need::Optional } else { Need::Wanted };
                    self.inside(sites, address - code.start, need)
                });
                probes.collect()
            }
        }
    }

    fn inside(&mut self, sites: &Sites, offset: u64, need: Need) -> Result<Probe> {
        let address = self.function.code.start + offset;
        let is_entry = address == sites.entry && sites.repeats.is_empty();
        let kind = if is_entry { SiteKind::Entry } else { SiteKind::Offset };
        let is_frameless = offset == 0 || is_entry;
        self.probe(Draft { is_frameless, ..Draft::at(address, kind, need) })
    }

    /// The probe at `address`, after those that announce a hit there which is no call. Of two probes
    /// on one instruction, the later runs first.
    pub fn entry(&mut self, address: u64, repeats: &[Instruction]) -> Result<Vec<Probe>> {
        let Forwarding { jumps, is_jumped_to, .. } = self.forwarding;
        let (tag, is_timed) = (self.tag(), self.planner.spec.usage.is_timed);
        let mut probes = Vec::new();
        let repeats = repeats.iter().map(|from| (from, jump_target(from) == Some(address)));
        // The ends of a timed function announce the tail calls that come back to it.
        let is_repeated = repeats.len() > 0 || *is_jumped_to || is_timed;
        for (from, is_taken) in repeats.chain(jumps.iter().map(|jump| (jump, true))) {
            let condition = from.condition.map(Expression::condition);
            // Both probes must see the same SP.
            if condition == Some(None) || from.writes(self.arch.sp) || is_computed_jump(from) {
                let problem =
                    format!("the way on from {} is not understood", self.place(from.address));
                self.planner.warn(format!("a call may count several times: {problem}"));
                continue;
            }
            let test = condition.flatten().map(|holds| if is_taken { holds } else { !holds });
            let test = test.map(Expression::required).unwrap_or_default();
            let guard = [test, self.not_forwarded(from.address), tag.announce(self.arch)].concat();
            let draft = Draft::at(from.address, SiteKind::Offset, Need::Wanted);
            probes.push(self.probe(Draft { guard, role: Role::Announces, ..draft })?);
        }
        let unannounced = if is_repeated { tag.unless_announced(self.arch) } else { Vec::new() };
        probes.push(self.probe(Draft {
            is_frameless: self.inlined.is_none(),
            guard: [self.not_forwarded(address), unannounced].concat(),
            role: if is_timed { Role::Starts } else { Role::Shown },
            ..Draft::at(address, SiteKind::Entry, self.need)
        })?);
        Ok(probes)
    }

    fn tag(&self) -> Tag {
        Tag::new(self.planner.spec.usage.number, self.forwarding.group)
    }

    /// The steps that rule a hit out if another entry of the same function has made the call. The
    /// frame must not be there at `site`.
    fn not_forwarded(&self, site: u64) -> Vec<Step> {
        let own = self.arch.bare_return_address();
        let others = self.forwarding.return_addresses.iter();
        let others = others.map(|&address| Expression::relocated(address, site));
        others.flat_map(|other| (own.clone() ^ other).required()).collect()
    }

    fn place(&self, address: u64) -> String {
        let Function { name, code, .. } = self.function;
        format!("{name}{}", offset_text(address.wrapping_sub(code.start) as i64))
    }

    fn exits(&mut self, sites: &Sites) -> Result<Vec<Probe>> {
        let (name, extents) = (&self.function.name, self.program.extents(sites));
        for &address in sites.unread() {
            let place = self.place(address);
            self.may_miss_returns(&format!("the bytes at {place} are not instructions"));
        }
        let mut exits: Vec<_> = sites.exits.iter().map(|exit| (exit.clone(), self.need)).collect();
        for instruction in sites.likely_switches.iter().cloned() {
            exits.push((Exit { kind: ExitKind::TailCall, instruction }, Need::Optional));
        }
        let mut probes = Vec::new();
        for (exit, need) in exits {
            let address = exit.instruction.address;
            if self.forwarding.jumps.contains(&exit.instruction) {
                continue;
            }
            let Some(mut guard) = guard(&exit, &extents, sites.start) else {
                if need != Need::Optional {
                    let place = self.place(address);
                    self.may_miss_returns(&format!("the condition at {place} is not understood"));
                }
                continue;
            };
            guard.extend(self.not_forwarded(address));
            let (kind, no_result) = match exit.kind {
                ExitKind::Return => (SiteKind::Return, None),
                _ => (SiteKind::TailCall, Some("a tail call")),
            };
            let mut substitute = None;
            if let Some(before) = self.substitute_for(&exit, sites).filter(|_| guard.is_empty()) {
                let is_early = before.writes(self.arch.result);
                let no_result = no_result.or(is_early.then_some("not computed yet"));
                let draft = Draft { no_result, ..Draft::at(before.address, kind, need) };
                substitute = Some(Box::new(self.probe(draft)?));
            }
            let draft =
                Draft { is_frameless: true, no_result, guard, ..Draft::at(address, kind, need) };
            probes.push(Probe { substitute, ..self.probe(draft)? });
        }
        if sites.exits.is_empty() && self.need == Need::Essential {
            self.planner.warn(format!("{name} never returns"));
        }
        Ok(probes)
    }

    fn may_miss_returns(&mut self, problem: &str) {
        self.planner.warn(format!("returns may be missed: {problem}"));
    }

    /// The instruction before `exit`, if each run of either means one of the other.
    fn substitute_for<'s>(&self, exit: &Exit, sites: &'s Sites) -> Option<&'s Instruction> {
        let address = exit.instruction.address;
        let before = sites.body.before(address).next().filter(|own| own.class == Class::Other)?;
        // No case of a switch begins between the end of a frame and its return.
        let ends_frame = before.writes(self.arch.sp);
        let has_cases = || sites.instructions().any(is_computed_jump);
        (!sites.body.targets.contains(&address) && (ends_frame || !has_cases())).then_some(before)
    }

    fn probe(&mut self, draft: Draft) -> Result<Probe> {
        let Self { program, arch, function, prologue, convention, inlined, .. } = *self;
        let Draft { address, kind, is_frameless, no_result, guard, role, need } = draft;
        let relocate = &|target| Expression::relocated(target, address);
        let cfa = match program.go.as_ref().and_then(|go| go.cfa_offset(arch, address)) {
            Some(offset) => Some(Expression::register(arch.sp).plus(offset)),
            None if is_frameless => Some(arch.bare_cfa()),
            None if self.planner.sources.is_empty() => None,
            None => program.cfa_expression(address, Space::User),
        };
        let site = SiteContext {
            arch,
            symbol: &function.symbol,
            address,
            view: inlined.map_or((kind == SiteKind::Entry).then_some(0), |call| call.start.view),
            inlined: inlined.and_then(|call| call.start.entry),
            convention,
            // To the function that holds it, an inlined call begins at some offset.
            kind: if inlined.is_some() { SiteKind::Offset } else { kind },
            space: Space::User,
            is_frameless,
            cfa,
            prologue,
            no_result,
            relocate,
            find_symbol: &|name| program.symbols_from(address, name),
            advice: "build it with -g, install its debug file",
            is_in_trace_entry: false,
        };
        let (steps, arguments) = match role {
            Role::Announces => (guard, Vec::new()),
            Role::Starts => {
                let (cfa, return_address) = (arch.bare_cfa(), arch.bare_return_address());
                let key = CallKey::in_program(
                    arch,
                    program.is_go(address),
                    self.tag(),
                    cfa,
                    return_address,
                );
                self.planner.arguments(
                    &site,
                    [guard, key.forget()].concat(),
                    &key.start_timing(),
                )?
            }
            _ => self.planner.arguments(&site, guard, &[])?,
        };
        let (name, start) = inlined
            .map_or((&function.name, function.code.start), |call| (&call.name, call.address()));
        let probe =
            Probe::new(name.clone(), kind, Place::File(program.file_offset(address)?), steps);
        Ok(Probe { offset: address.wrapping_sub(start) as i64, arguments, role, need, ..probe })
    }
}

fn is_computed_jump(instruction: &Instruction) -> bool {
    instruction.class == Class::Jump && instruction.is_indirect()
}

/// The steps that rule a hit out unless the instruction does leave the function, whose code is
/// `extents` and begins at `start`.
fn guard(exit: &Exit, extents: &[Range<u64>], start: u64) -> Option<Vec<Step>> {
    let Instruction { address, condition, target, .. } = exit.instruction;
    let mut tests = Vec::new();
    if let Some(condition) = condition {
        let is_taken = Expression::condition(condition)?;
        tests.push(if exit.kind == ExitKind::FallThrough { !is_taken } else { is_taken });
    }
    let computed = match target.filter(|_| exit.kind == ExitKind::TailCall) {
        Some(Target::Computed(operand)) => Some(Expression::operand(operand, address)),
        Some(Target::Loaded(slot)) => Some(Expression::operand(slot, address).load(Space::User, 8)),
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
    Some(tests.into_iter().flat_map(Expression::required).collect())
}
