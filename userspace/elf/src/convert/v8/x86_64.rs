// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The rules of the builtins on x86-64.
//!
//! They keep a frame pointer, but many build a frame only on their slow paths, and some pop their
//! return address to move arguments beneath it. So every path is followed, to learn at each
//! instruction where that address is. Nothing need say how a piece of code is entered: each way is
//! tried, until the code confirms one and does not contradict it.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};
use runwind_core::arch::{Architecture, X86_64};
use runwind_core::rule::{Register, Rule};
use runwind_core::v8::{x86_64::CODE_ALIGNMENT, ReturnAddress};
use runwind_instructions::x86;

use super::TRAP;

const SP: iced_x86::Register = iced_x86::Register::RSP;
const FP: iced_x86::Register = iced_x86::Register::RBP;
/// The most instructions that are run for one file, for each of its builtins' bytes.
const FUEL_PER_BYTE: usize = 4;
/// The most instructions that are read ahead from one whose return address has been lost.
const LOOKAHEAD: usize = 48;

/// What holds before an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// FP points to the record of this builtin's frame, or of one that it has taken over.
    Framed,
    Frameless(ReturnAddress),
    /// It has no frame, and its return address has been moved in a way that was not followed.
    Lost,
}

use State::{Framed, Frameless, Lost};

const CALLED: State = Frameless(ReturnAddress::Stack(0));
/// One builtin builds the frame of the baseline code that has called it, and counts as that code.
const CALLED_FOR_PROLOGUE: State = Frameless(ReturnAddress::Stack(8));

impl State {
    /// The state after SP has gone down by `bytes`.
    fn pushed(self, bytes: i64) -> Self {
        let Frameless(ReturnAddress::Stack(offset)) = self else { return self };
        let offset = i16::try_from(bytes.saturating_add(offset.into())).ok();
        offset.filter(|&offset| offset >= 0).map_or(Lost, |at| Frameless(ReturnAddress::Stack(at)))
    }

    /// The state after `instruction`, unless that cannot run in this one.
    fn after(self, instruction: &Instruction) -> Option<Self> {
        use Mnemonic::*;
        let (first, second) = (instruction.op0_register(), instruction.op1_register());
        let has_base = |base| {
            instruction.memory_base() == base
                && instruction.memory_index() == iced_x86::Register::None
        };
        let offset = instruction.memory_displacement64() as i64;
        let is_its_slot = has_base(SP) && self == CALLED.pushed(offset);
        let held = |register| {
            x86::number(register).map(|it| Frameless(ReturnAddress::Popped(Register(it))))
        };
        Some(match (instruction.mnemonic(), self) {
            (Leave, Framed) => CALLED,
            (Pop, Framed) if first == FP => CALLED,
            // This prepares a tail call.
            (Mov, Framed) if first == FP && has_base(FP) && offset == 0 => Lost,
            (_, Framed) => Framed,
            (Mov, _) if (first, second) == (FP, SP) => {
                [CALLED.pushed(8), Lost].contains(&self).then_some(Framed)?
            }
            (Leave, _) => return None,
            (Mov | Pop, _) if first == FP || (first, second) == (SP, FP) => return None,
            (Push, _) if is_its_slot || held(first) == Some(self) => CALLED,
            (Pop, CALLED) => held(first).unwrap_or(Lost),
            (Pop, _) if held(first) == Some(self) => Lost,
            (Push | Pop | Pushfq | Popfq, _) => {
                self.pushed(-i64::from(instruction.stack_pointer_increment()))
            }
            (Cmp | Test, _) => self,
            (Call, Frameless(ReturnAddress::Popped(_))) => Lost,
            (_, Frameless(ReturnAddress::Stack(_))) if first == SP => {
                sp_increment(instruction).map_or(Lost, |bytes| self.pushed(-bytes))
            }
            (Mov, _) if is_its_slot && instruction.op0_kind() == OpKind::Memory => Lost,
            _ if held(first) == Some(self) => Lost,
            _ => self,
        })
    }
}

/// What an instruction that writes SP adds to it, if that is a constant.
fn sp_increment(instruction: &Instruction) -> Option<i64> {
    let amount = || instruction.try_immediate(1).ok().map(|amount| amount as i64);
    let is_sum =
        instruction.memory_base() == SP && instruction.memory_index() == iced_x86::Register::None;
    match instruction.mnemonic() {
        Mnemonic::Add => amount(),
        Mnemonic::Sub => amount().map(i64::wrapping_neg),
        Mnemonic::Lea if is_sum => Some(instruction.memory_displacement64() as i64),
        _ => None,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Byte {
    Unreached,
    Starts(State),
    Continues,
}

/// Offsets count from the first builtin.
struct Paths<'a> {
    code: &'a [u8],
    decoder: Decoder<'a>,
    bytes: Vec<Byte>,
    /// What the current attempt has overwritten.
    changes: Vec<(usize, Byte)>,
    fuel: usize,
}

impl Paths<'_> {
    fn decode(&mut self, offset: usize) -> Option<Instruction> {
        self.fuel = self.fuel.checked_sub(1)?;
        self.decoder.set_position(offset).ok()?;
        self.decoder.set_ip(offset as u64);
        Some(self.decoder.decode()).filter(|instruction| !instruction.is_invalid())
    }

    fn may_start_builtin(&self, offset: usize) -> bool {
        (offset as u64).is_multiple_of(CODE_ALIGNMENT)
            && (offset == 0 || self.code.get(offset - 1) == Some(&TRAP))
    }

    /// Where `instruction` may go on, and whether it may instead leave for another builtin or the caller.
    fn successors(&self, instruction: &Instruction) -> ([Option<usize>; 2], bool) {
        let (next, target) =
            (instruction.next_ip() as usize, instruction.near_branch_target() as usize);
        let inside = Some(target).filter(|&target| !self.may_start_builtin(target));
        match instruction.flow_control() {
            FlowControl::UnconditionalBranch => ([inside, None], inside.is_none()),
            FlowControl::ConditionalBranch => ([Some(next), inside], inside.is_none()),
            FlowControl::IndirectBranch | FlowControl::Return => ([None, None], true),
            FlowControl::Interrupt | FlowControl::Exception => ([None, None], false),
            _ => ([Some(next), None], false),
        }
    }

    fn mark(&mut self, offset: usize, byte: Byte) {
        self.changes.push((offset, std::mem::replace(&mut self.bytes[offset], byte)));
    }

    /// Marks the code at `start` by the first of the `entries` that proves right.
    fn enter(&mut self, start: usize, entries: &[State]) {
        for &entry in entries {
            self.changes.clear();
            if self.follow(start, entry) == Some(true) {
                return;
            }
            while let Some((offset, byte)) = self.changes.pop() {
                self.bytes[offset] = byte;
            }
        }
    }

    /// Whether any path confirms `entry`. There is no answer if one contradicts it.
    fn follow(&mut self, start: usize, entry: State) -> Option<bool> {
        let (mut pending, mut after_calls) = (vec![(start, entry)], Vec::new());
        let mut is_confirmed = false;
        loop {
            // A call may never return, so what follows it gives way to any other path.
            let is_doubtful = pending.is_empty();
            let Some((offset, mut state)) = pending.pop().or_else(|| after_calls.pop()) else {
                return Some(is_confirmed);
            };
            let is_new = match *self.bytes.get(offset)? {
                _ if self.code[offset] == TRAP => continue,
                Byte::Unreached => true,
                Byte::Starts(known) if known == state || is_doubtful => continue,
                Byte::Starts(known) if known == Framed || state == Framed => return None,
                Byte::Starts(Lost) => continue,
                Byte::Starts(_) => {
                    state = Lost;
                    false
                }
                Byte::Continues => return None,
            };
            let instruction = self.decode(offset)?;
            self.mark(offset, Byte::Starts(state));
            for inside in (offset + 1..offset + instruction.len()).filter(|_| is_new) {
                (self.bytes[inside] == Byte::Unreached)
                    .then(|| self.mark(inside, Byte::Continues))?;
            }
            let (next, (successors, leaves)) =
                (state.after(&instruction)?, self.successors(&instruction));
            let calls = instruction.mnemonic() == Mnemonic::Call;
            let starts_frame =
                instruction.mnemonic() == Mnemonic::Push && instruction.op0_register() == FP;
            if entry == Framed && state == Framed {
                if starts_frame || instruction.mnemonic() == Mnemonic::Ret {
                    return None;
                }
                is_confirmed |= calls || next != Framed;
            } else {
                is_confirmed |= leaves || starts_frame;
            }
            for successor in successors.into_iter().flatten() {
                // Joining code that an earlier attempt has marked is a confirmation too.
                is_confirmed |= !is_confirmed
                    && self.bytes.get(successor) == Some(&Byte::Starts(next))
                    && !self.changes.iter().any(|&(changed, _)| changed == successor);
                if calls { &mut after_calls } else { &mut pending }.push((successor, next));
            }
        }
    }

    /// Where the return address must be, if each path from `start` leaves without touching the stack,
    /// but for dropping words.
    fn before_leaving(&mut self, start: usize) -> Option<State> {
        let (mut pending, mut seen, mut found) = (vec![(start, 0)], Vec::new(), None);
        while let Some((offset, mut dropped)) = pending.pop() {
            if seen.contains(&(offset, dropped)) {
                continue;
            }
            seen.push((offset, dropped));
            let instruction = self.decode(offset).filter(|_| seen.len() <= LOOKAHEAD)?;
            let (successors, leaves) = self.successors(&instruction);
            if leaves && found.replace(dropped).is_some_and(|other| other != dropped) {
                return None;
            }
            let stores =
                instruction.op0_kind() == OpKind::Memory && instruction.memory_base() == SP;
            if instruction.op0_register() == SP {
                dropped = sp_increment(&instruction)?.checked_add(dropped)?;
            } else if !leaves && (stores || instruction.is_stack_instruction()) {
                return None;
            }
            pending.extend(successors.into_iter().flatten().map(|next| (next, dropped)));
        }
        Some(CALLED.pushed(found?))
    }

    /// Exception handlers and the cases of a switch are reached by no direct jump.
    fn enter_the_rest(&mut self) {
        let mut offset = 0;
        while offset < self.code.len() {
            if self.bytes[offset] == Byte::Unreached && self.code[offset] != TRAP {
                self.enter(offset, &[Framed, CALLED]);
                offset += self.decode(offset).map_or(1, |instruction| instruction.len());
            } else {
                offset += 1;
            }
        }
    }
}

/// The rule from each offset in `code` on.
pub(super) fn rows(code: &[u8]) -> Vec<(usize, Option<Rule>)> {
    let mut paths = Paths {
        code,
        decoder: Decoder::new(64, code, DecoderOptions::NONE),
        bytes: vec![Byte::Unreached; code.len()],
        changes: Vec::new(),
        fuel: FUEL_PER_BYTE * code.len(),
    };
    for start in (0..code.len()).step_by(CODE_ALIGNMENT as usize) {
        if paths.may_start_builtin(start) && paths.bytes[start] == Byte::Unreached {
            paths.enter(start, &[CALLED, CALLED_FOR_PROLOGUE, Framed]);
        }
    }
    paths.enter_the_rest();
    let mut rows = Vec::<(usize, State)>::new();
    for (offset, &byte) in code.iter().enumerate() {
        let state = match paths.bytes[offset] {
            Byte::Continues => continue,
            // No thread is at a trap, and one row less is cheaper.
            Byte::Unreached if byte == TRAP => continue,
            Byte::Unreached => Lost,
            Byte::Starts(Lost) => paths.before_leaving(offset).unwrap_or(Lost),
            Byte::Starts(state) => state,
        };
        if rows.last().is_none_or(|last| last.1 != state) {
            rows.push((offset, state));
        }
    }
    rows.into_iter().map(|(offset, state)| (offset, rule(state))).collect()
}

fn rule(state: State) -> Option<Rule> {
    match state {
        Framed => Some(X86_64::FRAME_POINTER_RULE),
        Frameless(place) => Some(place.rule(Architecture::X86_64)),
        Lost => None,
    }
}
