// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The probes that see calls end, though they may go on in other functions by tail calls.
//!
//! No return address is replaced, so exceptions, `longjmp` and Go work as usual.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::ops::Range;

use runwind_core::fetch::Step;
use runwind_instructions::{Class, Instruction};
use runwind_steps::Expression;
use runwind_symbols::{unversioned, Plt, PltTarget, SiteKind};

use super::call_keys::{CallKey, Outcome, Tag};
use crate::arch::Arch;
use crate::error::Result;
use crate::probe::{Need, Place, Probe, Role};
use crate::program::{Function, Program};
use crate::sites::{jump_target, Exit, ExitKind};

/// The most functions of one object that a call is followed through.
const MAX_FUNCTIONS: usize = 64;
/// The most instructions that are read of code that nothing describes.
const MAX_UNDESCRIBED: usize = 4096;
const MAX_INSTRUCTION_BYTES: u64 = 15;

/// A function whose calls are followed to their ends.
#[derive(Clone)]
pub struct Followed {
    /// The index in its plan of the probe at its entry.
    pub start: usize,
    pub(super) function: Function,
    pub(super) arch: &'static Arch,
    pub(super) is_go: bool,
    pub(super) tag: Tag,
    pub(super) outcome: Outcome,
}

impl std::fmt::Debug for Followed {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.function.fmt(out)
    }
}

/// Where calls end in one object, and how they may leave it.
#[derive(Default)]
pub struct Ends {
    /// They must be attached before the entry's, so that they run after it.
    pub probes: Vec<Probe>,
    /// The code that the calls may run, by offsets in the file.
    pub code: Vec<Range<u64>>,
    /// The symbols of other objects that they jump to.
    pub imports: BTreeSet<Vec<u8>>,
    /// Some go on where only the running program knows, so their callers need probes.
    pub is_open: bool,
}

impl Followed {
    fn end(&self, cfa: Expression, return_address: Expression) -> Vec<Step> {
        CallKey::in_program(self.arch, self.is_go, self.tag, cfa, return_address)
            .end(self.arch, self.outcome)
    }

    /// The probe for the instruction that a call returns to, at `offset` in the caller's file.
    fn probe_in_caller(&self, offset: u64) -> Probe {
        let steps = self.end(self.arch.cfa_after_return(), Expression::here());
        let probe =
            Probe::new(self.function.name.clone(), SiteKind::Return, Place::File(offset), steps);
        Probe { role: Role::EndsInCaller, need: Need::Optional, ..probe }
    }
}

/// Where a jump leads.
pub(super) enum Callee {
    Own(Vec<Function>),
    Import(Vec<u8>),
    /// Code with neither a symbol nor CFI, as in a stripped musl.
    Undescribed(u64),
    Unknown,
}

impl Program {
    /// The ends in the object that has `followed`.
    pub fn ends(&self, followed: &Followed) -> Result<Ends> {
        self.ends_from(
            followed,
            vec![followed.function.clone()],
            Some(followed.function.code.start),
        )
    }

    /// The ends of the calls that jump to `symbol`, if this object exports that.
    pub fn ends_of_import(&self, followed: &Followed, symbol: &[u8]) -> Result<Option<Ends>> {
        let exports = self
            .exports(symbol)
            .map(|functions| functions.map(|all| self.ends_from(followed, all, None)));
        exports
            .map(|ends| ends.unwrap_or(Ok(Ends { is_open: true, ..Ends::default() })))
            .transpose()
    }

    /// A probe after each direct call of `followed`, which is in this object.
    pub fn ends_in_callers(&self, followed: &Followed) -> Result<Vec<Probe>> {
        let calls = self
            .elf
            .function_ranges()?
            .into_iter()
            .flat_map(|caller| self.calls_in(caller, followed));
        let own = calls.filter(|call| call.direct_target() == Some(followed.function.code.start));
        own.map(|call| Ok(followed.probe_in_caller(self.file_offset(call.end())?))).collect()
    }

    /// The probe for a return address that a stack has shown, at `offset` in this file. A program
    /// can put anything there, so it must prove to follow a call. There is none for a direct call if
    /// [those have probes](Self::ends_in_callers), since a second would take their hits.
    pub fn end_in_caller(
        &self,
        followed: &Followed,
        offset: u64,
        has_direct_ends: bool,
    ) -> Option<Probe> {
        let address = self.elf.address_of(offset)?;
        let calls = self.calls_in(self.code.described_at(address)?, followed);
        let call = calls.iter().find(|call| call.end() == address)?;
        let is_direct = call.direct_target() == Some(followed.function.code.start);
        (!(is_direct && has_direct_ends)).then(|| followed.probe_in_caller(offset))
    }

    /// The calls in one function's `code` that an instruction of it follows.
    fn calls_in(&self, code: Range<u64>, followed: &Followed) -> Vec<Instruction> {
        let image = self.image(code.clone()).unwrap_or_default();
        let instructions = image
            .instructions(followed.function.mode, code.start)
            .map_while(std::result::Result::ok);
        instructions.filter(|call| call.class == Class::Call && call.end() < code.end).collect()
    }

    /// A jump to `own_start` goes on with the same call.
    fn ends_from(
        &self,
        followed: &Followed,
        mut pending: Vec<Function>,
        own_start: Option<u64>,
    ) -> Result<Ends> {
        let (arch, stubs) = (followed.arch, LazyCell::new(|| Plt::new(&self.elf)));
        let (mut ends, mut seen) = (Ends::default(), BTreeSet::new());
        let mut traced = BTreeSet::new();
        while let Some(function) = pending.pop() {
            if seen.len() == MAX_FUNCTIONS {
                ends.is_open = true;
                break;
            }
            if !seen.insert(function.code.start) {
                continue;
            }
            let sites = self.sites(&function)?;
            ends.is_open |= !sites.unread().is_empty();
            let (mut exits, mut extents) =
                (sites.exits.clone(), Vec::from_iter(self.extents(&sites)));
            while let Some(ref exit @ Exit { ref kind, ref instruction }) = exits.pop() {
                let (role, steps) = if *kind == ExitKind::Return {
                    (Role::Ends, followed.end(arch.bare_cfa(), arch.bare_return_address()))
                } else if own_start.is_some() && jump_target(instruction) == own_start {
                    (Role::Announces, followed.tag.announce(arch))
                } else {
                    match self.callee(exit, &function, &stubs) {
                        Callee::Own(functions) => pending.extend(functions),
                        Callee::Import(symbol) => drop(ends.imports.insert(symbol)),
                        Callee::Undescribed(start) => {
                            let is_whole =
                                self.trace(start, &function, &mut traced, &mut exits, &mut extents);
                            ends.is_open |= !is_whole;
                        }
                        Callee::Unknown => ends.is_open = true,
                    }
                    continue;
                };
                let guard = instruction.condition.map(Expression::condition);
                if guard == Some(None) {
                    ends.is_open = true;
                    continue;
                }
                let steps =
                    [guard.flatten().map(Expression::required).unwrap_or_default(), steps].concat();
                let place = Place::File(self.file_offset(instruction.address)?);
                let offset = instruction.address.wrapping_sub(function.code.start) as i64;
                let probe = Probe::new(function.name.clone(), SiteKind::Return, place, steps);
                ends.probes.push(Probe { role, offset, need: Need::Optional, ..probe });
            }
            for code in extents {
                let start = self.file_offset(code.start)?;
                ends.code.push(start..start + (code.end - code.start));
            }
        }
        Ok(ends)
    }

    /// Follows undescribed code from `start` to each return or jump, which it adds to `exits`. It
    /// skips what is `traced`, and returns whether it could read all the rest.
    fn trace(
        &self,
        start: u64,
        from: &Function,
        traced: &mut BTreeSet<u64>,
        exits: &mut Vec<Exit>,
        extents: &mut Vec<Range<u64>>,
    ) -> bool {
        let mut address = start;
        // After a call that never returns, another function may begin.
        while self.function_at(address).is_none()
            && self.code.described_at(address).is_none()
            && traced.insert(address)
        {
            let image = self
                .image(address..address.saturating_add(MAX_INSTRUCTION_BYTES))
                .unwrap_or_default();
            let instruction = image.decode(from.mode, address).ok();
            let Some(instruction) = instruction.filter(|_| traced.len() <= MAX_UNDESCRIBED) else {
                return false;
            };
            let kind = match instruction.class {
                Class::Return => Some(ExitKind::Return),
                Class::Jump | Class::ConditionalJump => Some(ExitKind::TailCall),
                _ => None,
            };
            let stops = instruction.traps
                || instruction.literal.as_ref().is_some_and(|data| data.start == instruction.end())
                || (kind.is_some()
                    && instruction.condition.is_none()
                    && instruction.class != Class::ConditionalJump);
            address = instruction.end();
            exits.extend(kind.map(|kind| Exit { kind, instruction }));
            if stops {
                break;
            }
        }
        extents.push(start..address);
        true
    }

    /// Where an `exit` of `from` leads that is no return.
    pub(super) fn callee(&self, exit: &Exit, from: &Function, stubs: &Plt) -> Callee {
        let falls_through = exit.kind == ExitKind::FallThrough;
        let Some(target) =
            (if falls_through { Some(from.code.end) } else { jump_target(&exit.instruction) })
        else {
            return Callee::Unknown;
        };
        let holder = |address| {
            self.function_at(address).or_else(|| self.unnamed_function_at(address, from.mode))
        };
        let functions = match stubs.find(&self.elf, target) {
            Some((_, PltTarget::Named(symbol))) => {
                return Callee::Import(unversioned(symbol).to_vec())
            }
            Some((_, &PltTarget::ChosenBy(resolver))) => {
                holder(resolver).and_then(|resolver| self.all_choices(&resolver))
            }
            None => match holder(target) {
                Some(function) => Some(vec![function]),
                None => return Callee::Undescribed(target),
            },
        };
        functions.map_or(Callee::Unknown, Callee::Own)
    }
}
