// SPDX-License-Identifier: GPL-2.0 OR MIT

//! arm64.

use core::arch::asm;

use crate::runwind_core::address::Address;
use crate::runwind_core::arch::{Arm64, Strip};
use crate::runwind_core::step::Memory;
use crate::sys::glue;
use crate::sys::task::Thread;
use crate::trampolines::{TrampolineCall, TrampolineFrame};

pub(crate) type Native = Arm64<ByCpu>;

pub(crate) const REGISTER_COUNT: usize = 32;
pub(crate) const GENERAL_REGISTERS: u64 = 32;
pub(crate) const LINK_REGISTER: Option<usize> = Some(30);
pub(crate) const RED_ZONE: u64 = 0;
pub(crate) const FRAME_RECORD_RETURN_ADDRESS: Option<i64> = Some(8);
pub(crate) const SIGNAL_FRAME_ALIGNMENT: u64 = 16;

/// The bits below the tag, and below the one that selects the kernel's half.
const USER_BITS: u64 = (1 << 55) - 1;

/// How wide the signature is depends on the CPU and on the kernel's configuration.
pub(crate) struct ByCpu;

impl Strip for ByCpu {
    #[inline(always)]
    fn strip(mut saved: u64) -> u64 {
        // SAFETY: This is `xpaclri`, which changes only x30, and nothing on a CPU that lacks it.
        unsafe {
            asm!("hint #7", inout("x30") saved, options(pure, nomem, nostack, preserves_flags))
        };
        untagged(Address(saved)).0
    }
}

pub(crate) fn by_dwarf_number(general: [u64; 32]) -> [u64; REGISTER_COUNT] {
    general
}

pub(crate) fn pushed_by_call(_compat: bool) -> u64 {
    0
}

/// A kernel address keeps bit 55, and so stays outside every mapping.
#[inline(always)]
pub(crate) fn untagged(address: Address) -> Address {
    Address(address.0 & (u64::MAX >> 8))
}

pub(crate) fn return_address_mask() -> u64 {
    ByCpu::strip(USER_BITS)
}

pub(crate) fn is_signal_frame(
    _: Address,
    word: impl Fn(i64) -> Option<u64>,
    stack: (u64, u64),
) -> bool {
    word(144) == Some(stack.0) && word(160) == Some(stack.1)
}

pub(crate) fn compat_interrupted_sp(_: impl Fn(i64) -> Option<u64>) -> Option<Address> {
    None
}

pub(crate) fn vector_length(thread: Thread<'_>) -> u64 {
    // SAFETY: The task is alive.
    unsafe { glue::ru_arch_vector_length(thread.0.as_ptr().cast()) }
}

pub(crate) fn in_uprobe_trampoline(_code: &[u8], _offset: u64) -> Option<TrampolineFrame> {
    None
}

pub(crate) fn call_to_uprobe_trampoline(_: Address, _: &impl Memory) -> Option<TrampolineCall> {
    None
}

/// Where PAN is emulated, user space is not even mapped outside the kernel's own path.
pub(crate) fn can_read_inline() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { glue::ru_arch_can_read_inline() }
}

/// The word at `start + offset`, or `otherwise` if that faults or `offset` is not below `span`.
///
/// # Safety
///
/// Page faults are disabled. `span` is 0, or else [`can_read_inline`] holds.
#[inline(always)]
pub(crate) unsafe fn read_inline(start: u64, offset: u64, span: u64, otherwise: u64) -> u64 {
    if offset >= span {
        return otherwise;
    }
    let mut word = otherwise;
    // SAFETY: `ldtr` has the user's rights, and the mask keeps even a speculative load out of the
    // kernel's half. The exception table entry resumes after a faulting load.
    unsafe {
        asm!(
            "and {address}, {address}, {user_bits}",
            "2: ldtr {word}, [{address}]",
            "3:",
            ".pushsection __ex_table, \"a\"",
            ".balign 4",
            ".long 2b - .",
            ".long 3b - .",
            ".short 2, 0x3ff", // EX_TYPE_UACCESS_ERR_ZERO, with both results sent to xzr
            ".popsection",
            address = inout(reg) start.wrapping_add(offset) => _,
            user_bits = const USER_BITS,
            word = inout(reg) word,
            options(nostack, readonly, preserves_flags),
        );
    }
    word
}
