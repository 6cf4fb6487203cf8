// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Leaves a frame of generated code by its frame pointer, if that surely skips no caller.
//!
//! If a function has not set its frame pointer, the link is an older frame's. Its own return address
//! then lies between SP and that link, or, if it was interrupted, perhaps in a register.

use super::address::Address;
use super::arch::{Arch, Interruption};
use super::rule::Register;
use super::step::{Cursor, Memory, Registers};
use super::walk::CodeMap;

/// The largest frame that is searched for return addresses, and so left by its frame pointer.
const CHAINED_FRAME_LIMIT: u64 = 4096;

/// The caller of `callee`, which nothing describes.
#[inline(always)]
pub(super) fn caller<A: Arch, M: Memory>(
    callee: &Cursor,
    code: &impl CodeMap<M>,
    registers: &impl Registers,
    memory: &M,
) -> Option<Cursor> {
    if callee.interrupted() {
        if let Interruption::AtEdge(caller) = A::interruption(callee, memory)? {
            return Some(caller);
        }
        let others = (0..A::CONVENTION.general_registers).map(Register);
        for register in others.filter(|&register| register != A::SP && register != A::FP) {
            let value =
                A::strip_return_address(callee.register::<A>(register, registers, memory).ok()?);
            if code.may_be_code(Address(value.0.wrapping_sub(1)))
                && A::may_be_return_address(value, memory)
            {
                return None;
            }
        }
    }
    A::guess_caller(callee, memory)
        .filter(|caller| holds_no_code::<A, M>(callee, caller, code, memory))
}

/// Whether no word of the frame, up to its link to `caller`, points to code.
#[inline(always)]
fn holds_no_code<A: Arch, M: Memory>(
    callee: &Cursor,
    caller: &Cursor,
    code: &impl CodeMap<M>,
    memory: &M,
) -> bool {
    // Where there is a register save area, it holds what the callee's own callee has saved.
    let start = callee.sp.0.saturating_add(A::SP_OFF.unsigned_abs());
    let size = caller.sp.0.saturating_sub(A::CHAIN_RECORD_SIZE).saturating_sub(start);
    let is_no_code = |index: u64| {
        let word = memory.word(Address(start.wrapping_add(index << 3)));
        word.is_ok_and(|word| !code.may_be_code(A::strip_return_address(word)))
    };
    size <= CHAINED_FRAME_LIMIT && (0..size / 8).all(is_no_code)
}
