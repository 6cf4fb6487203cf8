// SPDX-License-Identifier: GPL-2.0 OR MIT

//! s390x.

use crate::runwind_core::address::Address;
use crate::runwind_core::step::Memory;
use crate::sys::glue;
use crate::sys::task::Thread;
use crate::trampolines::{TrampolineCall, TrampolineFrame};

pub(crate) use crate::runwind_core::arch::S390x as Native;

pub(crate) const REGISTER_COUNT: usize = 32;
pub(crate) const GENERAL_REGISTERS: u64 = 16;
pub(crate) const LINK_REGISTER: Option<usize> = Some(14);
pub(crate) const RED_ZONE: u64 = 0;
pub(crate) const FRAME_RECORD_RETURN_ADDRESS: Option<i64> = None;
pub(crate) const SIGNAL_FRAME_ALIGNMENT: u64 = 8;

/// The glue gives r0 to r15, then f0 to f15, which leaf functions use to save registers.
pub(crate) fn by_dwarf_number(registers: [u64; 32]) -> [u64; REGISTER_COUNT] {
    let float = registers.get(16..).unwrap_or_default();
    let mut ordered = registers;
    for (slot, number) in ordered.iter_mut().skip(16).zip(Native::FLOAT_REGISTERS) {
        *slot = float.get(usize::from(number)).copied().unwrap_or(0);
    }
    ordered
}

pub(crate) fn pushed_by_call(_compat: bool) -> u64 {
    0
}

#[inline(always)]
pub(crate) fn untagged(address: Address) -> Address {
    address
}

pub(crate) fn return_address_mask() -> u64 {
    u64::MAX
}

/// `frame` is a `_sigregs`. Before it, an rt frame names the stack, and the other kind points to it.
pub(crate) fn is_signal_frame(
    frame: Address,
    word: impl Fn(i64) -> Option<u64>,
    stack: (u64, u64),
) -> bool {
    word(-8) == Some(frame.0) || (word(-24) == Some(stack.0) && word(-8) == Some(stack.1))
}

pub(crate) fn compat_interrupted_sp(_: impl Fn(i64) -> Option<u64>) -> Option<Address> {
    None
}

pub(crate) fn vector_length(_: Thread<'_>) -> u64 {
    0
}

pub(crate) fn in_uprobe_trampoline(_code: &[u8], _offset: u64) -> Option<TrampolineFrame> {
    None
}

pub(crate) fn call_to_uprobe_trampoline(_: Address, _: &impl Memory) -> Option<TrampolineCall> {
    None
}

pub(crate) fn can_read_inline() -> bool {
    true
}

/// The word at `start + offset`, or `otherwise` if that faults or `offset` is not below `span`.
/// The kernel's `get_user` is a single `mvcos`.
///
/// # Safety
///
/// Page faults are disabled.
#[inline(always)]
pub(crate) unsafe fn read_inline(start: u64, offset: u64, span: u64, otherwise: u64) -> u64 {
    if offset >= span {
        return otherwise;
    }
    // SAFETY: It reads only the user's address space, and cannot sleep while faults are disabled.
    unsafe { glue::ru_arch_get_user(start.wrapping_add(offset), otherwise) }
}
