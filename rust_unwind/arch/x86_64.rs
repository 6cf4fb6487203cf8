// SPDX-License-Identifier: GPL-2.0 OR MIT

//! x86-64.

use core::arch::asm;

use crate::runwind_core::address::Address;
use crate::sys::glue;
use crate::sys::task::Thread;

pub(crate) use crate::runwind_core::arch::X86_64 as Native;

pub(crate) const REGISTER_COUNT: usize = 16;
pub(crate) const GENERAL_REGISTERS: u64 = 16;
pub(crate) const LINK_REGISTER: Option<usize> = None;
pub(crate) const RED_ZONE: u64 = 128;
pub(crate) const FRAME_RECORD_RETURN_ADDRESS: Option<i64> = Some(8);
pub(crate) const SIGNAL_FRAME_ALIGNMENT: u64 = 16;

pub(crate) fn by_dwarf_number(general: [u64; REGISTER_COUNT]) -> [u64; REGISTER_COUNT] {
    general
}

pub(crate) fn pushed_by_call(compat: bool) -> u64 {
    if compat {
        4
    } else {
        8
    }
}

#[inline(always)]
pub(crate) fn untagged(address: Address) -> Address {
    address
}

pub(crate) fn return_address_mask() -> u64 {
    u64::MAX
}

pub(crate) fn is_signal_frame(
    _: Address,
    word: impl Fn(i64) -> Option<u64>,
    stack: (u64, u64),
) -> bool {
    word(16) == Some(stack.0) && word(32) == Some(stack.1)
}

/// A 32-bit sigcontext holds SP twice, and the user's code and stack selectors.
pub(crate) fn compat_interrupted_sp(word: impl Fn(i64) -> Option<u64>) -> Option<Address> {
    let field = |offset| word(offset).map(|it| it as u32);
    let selectors = field(60)? as u16 == 0x23 && field(72)? as u16 == 0x2b;
    field(28).filter(|&sp| selectors && field(68) == Some(sp)).map(|sp| Address(sp.into()))
}

pub(crate) fn vector_length(_: Thread<'_>) -> u64 {
    0
}

/// Without SMAP there is no `stac`, and every read takes the kernel's own path.
pub(crate) fn can_read_inline() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { glue::ru_arch_can_read_inline() }
}

/// The word at `start + offset`, read as `unsafe_get_user` would, or `otherwise` if that faults or
/// `offset` is not below `span`.
///
/// # Safety
///
/// Page faults are disabled. `span` is 0, or else [`can_read_inline`] holds and `start + span` is a
/// user address.
#[inline(always)]
pub(crate) unsafe fn read_inline(start: u64, offset: u64, span: u64, otherwise: u64) -> u64 {
    let mut word = otherwise;
    // SAFETY: The offset is clamped without a branch, so even a speculative load stays in user
    // space. The exception table entry resumes a faulting load at the `clac`.
    unsafe {
        asm!(
            "cmp {offset}, {span}",
            "jae 4f",
            "cmovae {offset}, {span}",
            "stac",
            "2: mov {word}, [{start} + {offset}]",
            "3: clac",
            "4:",
            ".pushsection __ex_table, \"aM\", @progbits, 12",
            ".balign 4",
            ".long 2b - .",
            ".long 3b - .",
            ".long 3", // EX_TYPE_UACCESS
            ".popsection",
            start = in(reg) start,
            span = in(reg) span,
            offset = inout(reg) offset => _,
            word = inout(reg) word,
            options(nostack, readonly),
        );
    }
    word
}
