// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The rules of the builtins on arm64.
//!
//! Only C++ needs its SP exactly, as V8's own callers are all left by their frame pointers. So each
//! path is followed to learn no more than whether FP is its own, and if not where the link register is.

use runwind_core::arch::Architecture;
use runwind_core::pattern::{pattern, Pattern};
use runwind_core::rule::{Base, Recovery, Register, Rule};
use runwind_core::v8::arm64::{IN_LINK, RESTORE_FP, RETURN, SET_FP};
use runwind_core::v8::ReturnAddress;
use runwind_instructions::{decode, Mode};

use super::TRAP;

const ARCHITECTURE: Architecture = Architecture::Arm64;
const FP: u32 = 29;
const LINK: u32 = 30;
const PADDING: u32 = u32::from_le_bytes([TRAP; 4]);
/// `stp d14, d15, [sp, #-16]!` starts a builtin that C++ calls, which saves this much above its record.
const ENTRY: u32 = 0x6dbf_3fee;
const SAVED_BY_ENTRY: i32 = 144;
/// Each wrong attempt may read a whole builtin, so the rest of it has no rules after this many.
const MOST_FAILURES: usize = 256;
/// A pair of registers that is stored below SP, or loaded from it, and moves SP.
const PUSH: Pattern = pattern(0x3bc0_03e0, 0x2980_03e0);
const POP: Pattern = pattern(0x3bc0_03e0, 0x28c0_03e0);
/// `add` or `sub` to SP.
const MOVE_SP: Pattern = pattern(0xae00_001f, 0x8000_001f);
const MOVE_SP_BY_REGISTER: Pattern = pattern(0xbf20_001f, 0x8b20_001f);
/// `adr x30`
const SET_LINK: Pattern = pattern(0x9f00_001f, 0x1000_001e);
/// Branches, and other instructions of the system.
const CONTROL: Pattern = pattern(0x1c00_0000, 0x1400_0000);
/// `ldr` of a word, and `add` to a register, each without its target.
const LOAD: Pattern = pattern(0xfec0_0000, 0xf840_0000);
const ADD: Pattern = pattern(0xff80_0000, 0x9100_0000);

/// What holds before an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// It has this many frames, one within the other.
    Framed(u8),
    Frameless(ReturnAddress),
    /// It was called to complete the frame of baseline code, which it may also take down.
    Completing,
    /// It has no frame, and its return address is in no known place.
    Lost,
    /// FP is of no frame, or the ways to the instruction disagree.
    Unknown,
}

use State::{Completing, Framed, Frameless, Lost, Unknown};

const CALLED: State = Frameless(IN_LINK);

impl State {
    /// The state after `code`, unless that cannot run in this one.
    fn after(self, code: u32, calls: bool) -> Option<Self> {
        let is = |pattern: Pattern| pattern.matches(code.into());
        let (first, second) = (code & 31, code >> 10 & 31);
        let is_general = code & 1 << 26 == 0;
        let link_slot = [first, second].iter().position(|&at| is_general && at == LINK);
        // The bytes by which a pair of general or double registers moves SP.
        let moved = ((code << 10) as i32 >> 25) as i16
            * if code >> 30 == 2 && !is_general { 16 } else { 8 };
        Some(match self {
            Unknown => Unknown,
            Completing if is(RESTORE_FP) => CALLED,
            Completing => {
                Some(CALLED.after(code, calls)?).filter(|&next| next != CALLED).unwrap_or(self)
            }
            Framed(depth) if is(SET_FP) => Framed(depth.checked_add(1).filter(|&depth| depth < 4)?),
            _ if is(SET_FP) => Framed(1),
            Framed(1) if is(RESTORE_FP) => CALLED,
            Framed(depth) if is(RESTORE_FP) => Framed(depth - 1),
            _ if is(RESTORE_FP) => return None,
            Framed(_) if is(RETURN) => return None,
            _ if first == FP && (is(LOAD) || is(ADD)) => Unknown,
            Framed(_) => self,
            // It would lose its caller.
            CALLED if is(SET_LINK) => return None,
            CALLED if is(PUSH) && first != FP => {
                link_slot.map_or(self, |slot| Frameless(ReturnAddress::Stack(8 * slot as i16)))
            }
            _ if is(POP) && link_slot.is_some() => CALLED,
            CALLED if calls => Lost,
            Frameless(ReturnAddress::Stack(offset)) if is(PUSH) || is(POP) => {
                let offset = offset.checked_sub(moved).filter(|&offset| offset >= 0);
                offset.map_or(Lost, |offset| Frameless(ReturnAddress::Stack(offset)))
            }
            Frameless(ReturnAddress::Stack(_)) if is(MOVE_SP) || is(MOVE_SP_BY_REGISTER) => Lost,
            _ => self,
        })
    }

    fn rule(self, is_entry: bool) -> Option<Rule> {
        let above = if is_entry { SAVED_BY_ENTRY } else { 0 };
        match self {
            Framed(_) => Some(Rule {
                cfa: Recovery::Value(Base::Register(Register(FP as u16)), above + 16),
                ra: Recovery::Saved(Base::Cfa, -above - 8),
                fp: Recovery::Saved(Base::Cfa, -above - 16),
                ..Rule::OUTERMOST
            }),
            Completing => CALLED.rule(is_entry),
            Frameless(place) if !is_entry => Some(place.rule(ARCHITECTURE)),
            _ => None,
        }
    }
}

/// One builtin, and the state before each of its instructions that has been reached.
struct Builtin<'a> {
    code: &'a [u32],
    states: Vec<Option<State>>,
}

impl Builtin<'_> {
    /// Where the instruction at `index` may go on, and whether it is a call.
    fn successors(&self, index: usize) -> ([Option<usize>; 2], bool) {
        let code = self.code[index];
        let decoded = CONTROL
            .matches(code.into())
            .then(|| decode(Mode::of(ARCHITECTURE), &code.to_le_bytes(), 4 * index as u64).ok());
        let Some(branch) = decoded.flatten() else { return ([Some(index + 1), None], false) };
        let calls = branch.calls_function();
        let target = branch.direct_target().filter(|_| !calls).map(|target| (target / 4) as usize);
        ([branch.falls_through().then_some(index + 1), target], calls)
    }

    /// Marks the code that `start` leads to, unless some of it cannot run after `entry`.
    fn enter(&mut self, start: usize, entry: State) -> bool {
        let (mut pending, mut marked) = (vec![(start, entry)], Vec::new());
        while let Some((index, state)) = pending.pop() {
            let next = match self.states.get(index) {
                // A branch out of it is a call from its tail.
                None => continue,
                Some(Some(known)) if matches!(known, Framed(_)) == matches!(state, Framed(_)) => {
                    continue
                }
                Some(Some(known)) if *known == Unknown || state == Unknown => continue,
                Some(Some(_)) => None,
                Some(None) => {
                    let (successors, calls) = self.successors(index);
                    state.after(self.code[index], calls).map(|next| (successors, next))
                }
            };
            let Some((successors, next)) = next else {
                marked.into_iter().for_each(|index: usize| self.states[index] = None);
                return false;
            };
            self.states[index] = Some(state);
            marked.push(index);
            pending.extend(successors.into_iter().flatten().map(|successor| (successor, next)));
        }
        true
    }

    /// Exception handlers and the cases of a switch are reached by no direct branch. A case is likely
    /// to have the state of the branch before it.
    fn enter_all(&mut self) {
        let mut failures = 0;
        for start in 0..self.code.len() {
            let before = start.checked_sub(1).and_then(|before| self.states[before]);
            let is_case = before.is_some()
                && self.successors(start - 1).0[0].is_none()
                && !RETURN.matches(self.code[start - 1].into());
            let entries: &[State] = match before {
                _ if start == 0 => &[CALLED, Framed(1), Completing],
                Some(CALLED) if is_case => &[CALLED, Framed(1)],
                _ => &[Framed(1), CALLED],
            };
            if self.states[start].is_none() && failures < MOST_FAILURES {
                failures += entries.iter().take_while(|&&entry| !self.enter(start, entry)).count();
            }
        }
    }
}

/// The rule from each offset in `code` on.
pub(super) fn rows(code: &[u8]) -> Vec<(usize, Option<Rule>)> {
    let words = Vec::from_iter(code.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
    let (mut rows, mut start) = (Vec::new(), 0);
    for code in words.split(|&word| word == PADDING) {
        let mut builtin = Builtin { code, states: vec![None; code.len()] };
        builtin.enter_all();
        let is_entry = code.first() == Some(&ENTRY);
        let mut index = start;
        for run in builtin.states.chunk_by(|one, next| one == next) {
            rows.push((4 * index, run[0].and_then(|state| state.rule(is_entry))));
            index += run.len();
        }
        start += code.len() + 1;
    }
    rows
}
