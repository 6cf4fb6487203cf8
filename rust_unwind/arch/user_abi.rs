// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the kernel puts into a process: signal frames, tags and trampolines. Needs no kernel.

use crate::runwind_core::address::Address;
use crate::runwind_core::arch::Arch;
use crate::runwind_core::step::Memory;

/// The state at one instruction of a uprobe's trampoline.
#[derive(Default)]
pub(crate) struct TrampolineFrame {
    /// The bytes that the trampoline has on the stack.
    pub(crate) pushed: u64,
    /// The thread is past the trampoline's system call.
    pub(crate) has_entered_kernel: bool,
    /// The bytes that the return takes off the stack, besides the return address.
    pub(crate) skipped: u64,
}

/// A call that the kernel may have planted for a uprobe.
pub(crate) struct TrampolineCall {
    pub(crate) target: Address,
    pub(crate) return_address: Address,
    /// How far SP was lowered for the call.
    pub(crate) skipped: u64,
}

/// A `word` argument reads at an offset from the signal frame in question.
pub(crate) trait UserAbi: Arch {
    /// From FP to the return address, if FP points to the caller's FP.
    const FRAME_RECORD_RETURN_ADDRESS: Option<i64>;
    const SIGNAL_FRAME_ALIGNMENT: u64;
    /// How far below the top of a stack a signal frame can start. AMX state alone takes 11 KiB.
    const SIGNAL_FRAME_REACH: u64 = 16 << 10;

    /// Whether `frame` is a signal frame on the alternate stack with this start and size.
    fn is_signal_frame(
        frame: Address,
        word: impl Fn(i64) -> Option<u64>,
        stack: (u64, u64),
    ) -> bool;

    /// The SP that a 32-bit signal frame has saved, if these words are one.
    fn compat_interrupted_sp(_word: impl Fn(i64) -> Option<u64>) -> Option<Address> {
        None
    }

    /// From the SP at a function's entry to the SP of its caller.
    fn pushed_by_call(compat: bool) -> u64 {
        let narrow = Self::CONVENTION.compat.filter(|_| compat);
        let convention = narrow.map_or(Self::CONVENTION, |narrow| narrow.convention());
        convention.entry_cfa().wrapping_add(convention.sp_off) as u64
    }

    /// A pointer without its tag.
    #[inline(always)]
    fn untagged(address: Address) -> Address {
        address
    }

    /// The bits of a return address that are no tag or signature.
    fn return_address_mask() -> u64 {
        u64::MAX
    }

    /// The state `offset` bytes into the trampoline `code`, where that is more than a breakpoint.
    fn in_uprobe_trampoline(_code: &[u8], _offset: u64) -> Option<TrampolineFrame> {
        None
    }

    /// The call at `pc`, if it looks like one that the kernel plants for a uprobe.
    fn call_to_uprobe_trampoline(_pc: Address, _memory: &impl Memory) -> Option<TrampolineCall> {
        None
    }
}
