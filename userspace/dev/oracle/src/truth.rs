// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The true call stack, kept from the instructions that a thread runs. No unwind data is used.

use std::collections::HashMap;
use std::rc::Rc;

use crate::unwinders::Answer;

/// The slot of a caller that was on the stack before stepping began.
const UNSEEN: u64 = u64::MAX;
/// No frame is larger, and no two stacks are closer.
const FRAME_LIMIT: u64 = 1 << 20;

struct Caller {
    /// Where it goes on.
    address: u64,
    /// Where that address is on the stack. For an interrupted caller, or with a link register, its SP.
    slot: u64,
    interrupted: bool,
    outer: Stack,
}

type Stack = Option<Rc<Caller>>;

/// How a return or a computed jump has changed the stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transfer {
    Local,
    /// As by longjmp, an exception or a switch of coroutines.
    NonLocal,
}

#[derive(Clone, Default)]
pub struct Truth {
    stack: Stack,
    /// The stack at the latest call with each return address and slot. A longjmp or a switch of
    /// coroutines comes back to one of these.
    at_call: HashMap<(u64, u64), Stack>,
    has_coroutines: bool,
    /// The return address that a coroutine's first frame has left in the link register. Whatever
    /// that frame jumps to would return there, so it may count as a caller.
    stale_link: Option<u64>,
}

impl Truth {
    /// A stack that already has these return addresses, innermost first.
    pub fn with_callers(addresses: &[u64]) -> Self {
        let mut truth = Self::default();
        addresses.iter().rev().for_each(|&address| truth.call(address, UNSEEN));
        truth
    }

    fn callers(&self) -> impl Iterator<Item = &Caller> {
        std::iter::successors(self.stack.as_deref(), |caller| caller.outer.as_deref())
    }

    /// Where each caller goes on, innermost first.
    pub fn addresses(&self) -> impl Iterator<Item = u64> + '_ {
        self.callers().map(|caller| caller.address)
    }

    /// Whether `answer` is true of the callers, if the frame at `arrival` counts as the first.
    pub fn bears_out(&self, answer: &Answer, arrival: Option<u64>) -> bool {
        let known = || arrival.into_iter().chain(self.addresses());
        let claimed = || answer.callers.iter().copied();
        if answer.incomplete.is_none() {
            return known().eq(claimed()) || known().chain(self.stale_link).eq(claimed());
        }
        let (mut rest, mut may_skip) = (known().chain(self.stale_link), false);
        claimed().all(|address| {
            let follows_gap = std::mem::replace(&mut may_skip, address == Answer::GAP);
            match address {
                Answer::GAP => true,
                _ if follows_gap => rest.any(|known| known == address),
                _ => rest.next() == Some(address),
            }
        })
    }

    /// Goes back to the caller at `pc`, wherever its frame has been moved meanwhile.
    pub fn resume(&mut self, pc: u64) -> Transfer {
        let Some(caller) = self.callers().find(|caller| caller.address == pc) else {
            return Transfer::Local;
        };
        self.stack = caller.outer.clone();
        Transfer::NonLocal
    }

    fn push(&mut self, address: u64, slot: u64, interrupted: bool) {
        self.stack = Some(Rc::new(Caller { address, slot, interrupted, outer: self.stack.take() }));
    }

    pub fn pop(&mut self) {
        self.stack = self.stack.take().and_then(|caller| caller.outer.clone());
    }

    pub fn call(&mut self, return_address: u64, slot: u64) {
        self.at_call.insert((return_address, slot), self.stack.clone());
        self.push(return_address, slot, false);
    }

    pub fn interrupt(&mut self, pc: u64, sp: u64) {
        self.push(pc, sp, true);
    }

    /// Where the thread was when the innermost handler began.
    pub fn interrupted_at(&self) -> Option<u64> {
        self.callers().find(|caller| caller.interrupted).map(|caller| caller.address)
    }

    pub fn in_handler(&self) -> bool {
        self.interrupted_at().is_some()
    }

    /// Whether a handler has returned, and its trampoline is running.
    pub fn in_trampoline(&self) -> bool {
        self.stack.as_ref().is_some_and(|caller| caller.interrupted)
    }

    /// A computed jump to `pc` has left SP at `sp`, just above `slot`. The frames below are gone.
    pub fn jump(&mut self, pc: u64, slot: u64, sp: u64) -> Transfer {
        // Should a handler be left, its own stack may lie above the one that it interrupted.
        let Some(last_gone) = self.callers().filter(|caller| caller.slot < sp).last() else {
            return Transfer::Local;
        };
        self.stack = self.at_call.get(&(pc, slot)).unwrap_or(&last_gone.outer).clone();
        Transfer::NonLocal
    }

    /// With a link register: a return or a computed jump to `pc` has left SP at `sp`.
    pub fn branch(&mut self, pc: u64, sp: u64) -> Transfer {
        let slot = self.stack.as_ref().map(|top| top.slot);
        if self.addresses().next() == Some(pc) && (slot == Some(sp) || slot == Some(UNSEEN)) {
            self.pop();
            if self.stack.is_none() && self.has_coroutines {
                self.stale_link.get_or_insert(pc);
            }
            return Transfer::Local;
        }
        if slot.is_some_and(|slot| slot == UNSEEN || slot.wrapping_sub(sp) < FRAME_LIMIT) {
            return Transfer::Local;
        }
        let near = |caller: &&Caller| sp.wrapping_sub(caller.slot) < FRAME_LIMIT;
        self.stack = match (self.at_call.get(&(pc, sp)), self.callers().filter(near).last()) {
            (Some(stack), _) => stack.clone(),
            // An exception has reached its handler.
            (None, Some(last_gone)) => last_gone.outer.clone(),
            (None, None) if slot.is_none() => return Transfer::Local,
            // A coroutine begins.
            (None, None) => {
                self.has_coroutines = true;
                None
            }
        };
        self.stale_link = None;
        Transfer::NonLocal
    }

    /// A return has taken `pc` from `slot`, and left SP at `sp`, where `word_at_sp` reads.
    pub fn ret(
        &mut self,
        pc: u64,
        slot: u64,
        sp: u64,
        word_at_sp: impl FnOnce() -> u64,
    ) -> Transfer {
        let Some(top) = self.stack.clone() else { return Transfer::Local };
        if top.address == pc && (top.slot == slot || top.slot == UNSEEN) {
            self.pop();
            return Transfer::Local;
        }
        if let Some(stack) = self.at_call.get(&(pc, slot)) {
            self.stack = stack.clone();
            return Transfer::NonLocal;
        }
        let bottom = self.callers().last().map_or(top.slot, |caller| caller.slot);
        if (top.slot..=bottom).contains(&sp) {
            // A jump in disguise, as 32-bit lazy binding and exceptions make.
            return self.jump(pc, slot, sp);
        }
        // A coroutine begins, with a return address that was planted for it.
        self.stack = None;
        self.call(word_at_sp(), sp);
        Transfer::NonLocal
    }
}
