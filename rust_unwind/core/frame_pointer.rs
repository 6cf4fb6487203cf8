// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Leaves a frame of generated code by its frame pointer, if that surely skips no caller.
//!
//! If a function has not set its frame pointer, the link is an older frame's. Its own return address
//! then lies between SP and that link, or, if it was interrupted, perhaps in a register.

use core::slice::IterMut;

use super::address::Address;
use super::arch::{Arch, Interruption};
use super::rule::Register;
use super::step::{Context, Cursor, Memory, Registers};
use super::trace::{FrameRecord, Method};
use super::v8::ReturnAddress;
use super::walk::{CodeMap, Region, Rules};

/// The largest frame that is searched for return addresses, and so left by its frame pointer.
const CHAINED_FRAME_LIMIT: u64 = 4096;

/// The chain of frame pointers in one thread.
pub(super) struct Chain<'a, C, R, M> {
    pub(super) code: &'a C,
    pub(super) registers: &'a R,
    pub(super) memory: &'a M,
}

impl<C: CodeMap<M>, R: Registers, M: Memory> Chain<'_, C, R, M> {
    /// Goes on from `last`, and writes into `free` the callers that are in `region` too. Returns the
    /// caller of the new `last`, unless that takes more care.
    #[inline(never)]
    pub(super) fn follow<A: Arch, F: FrameRecord>(
        &self,
        last: &mut Cursor,
        region: &Region<C::Rules>,
        free: &mut IterMut<'_, F>,
    ) -> Option<Cursor> {
        self.code.note_miss(region);
        if !A::is_ordinary(last.code_address(), self.memory) {
            return None;
        }
        let mut next = self.caller::<A>(last)?;
        loop {
            // Saying so lets the compiler drop all that concerns an interrupted frame.
            let callee = Cursor { context: Context::Called, ..next };
            let is_inside = region.contains(callee.lookup_address());
            let Some(slot) = is_inside.then(|| free.next()).flatten() else { return Some(callee) };
            let frame = region.frame(callee.pc, Method::FramePointer, false);
            (*slot, *last) = (F::of(frame, callee.sp), callee);
            if !A::is_ordinary(callee.code_address(), self.memory) {
                return None;
            }
            next = self.chained_caller::<A>(&callee)?;
        }
    }

    /// The caller of `callee`, which nothing describes.
    #[inline(always)]
    pub(super) fn caller<A: Arch>(&self, callee: &Cursor) -> Option<Cursor> {
        match callee.context {
            Context::Called => {}
            Context::Thread if self.is_compiled_by_v8(callee) => return self.leave_v8::<A>(callee),
            Context::Thread => match A::interruption(callee, self.memory)? {
                Interruption::AtEdge(caller) => return Some(caller),
                Interruption::Elsewhere if self.may_have_popped_return_address::<A>() => {
                    return None
                }
                Interruption::Elsewhere => {}
            },
            Context::Opaque | Context::Signal(_) | Context::Linked(_) => return None,
        }
        self.chained_caller::<A>(callee)
    }

    /// V8 may also have made a read-only copy of its builtins, which are often without a frame.
    #[inline(always)]
    fn is_compiled_by_v8(&self, callee: &Cursor) -> bool {
        self.code.runs_v8()
            && self.code.region(callee.pc).is_some_and(|region| !region.rules.is_read_only())
    }

    #[inline(never)]
    fn leave_v8<A: Arch>(&self, callee: &Cursor) -> Option<Cursor> {
        let architecture = A::ABI.architecture();
        match ReturnAddress::at(architecture, callee.pc, self.memory) {
            Some(place) => {
                callee.step::<A>(&place.rule(architecture), self.registers, self.memory).ok()
            }
            None => callee.leave_record::<A>(self.memory),
        }
    }

    #[inline(always)]
    fn may_have_popped_return_address<A: Arch>(&self) -> bool {
        // Neither SP nor FP points to code, unless the stack is executable.
        (0..A::CONVENTION.general_registers).any(|number| {
            let Some(value) = self.registers.get_fixed(Register(number)) else { return true };
            let address = A::strip_return_address(value);
            self.code.may_be_code(Address(address.0.wrapping_sub(1)))
                && A::may_be_return_address(address, self.memory)
        })
    }

    /// The caller that the link leads to, if no word of the frame before it points to code.
    #[inline(always)]
    fn chained_caller<A: Arch>(&self, callee: &Cursor) -> Option<Cursor> {
        if !callee.interrupted() && self.code.runs_v8() {
            return callee.leave_record::<A>(self.memory);
        }
        let caller = A::guess_caller(callee, self.memory)?;
        // Where there is a register save area, it holds what the callee's own callee has saved.
        let start = callee.sp.0.saturating_add(A::SP_OFF.unsigned_abs());
        let size = caller.sp.0.saturating_sub(A::CHAIN_RECORD_SIZE).saturating_sub(start);
        if size > CHAINED_FRAME_LIMIT || !self.code.may_search(size / 8) {
            return None;
        }
        for index in 0..size / 8 {
            let word = self.memory.word(Address(start.wrapping_add(index << 3))).ok()?;
            if self.code.may_be_code(A::strip_return_address(word)) {
                return None;
            }
        }
        Some(caller)
    }
}
