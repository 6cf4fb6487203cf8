// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the module needs from each architecture, beyond the core's `Arch`. Any context.
//!
//! Each folder has a type `Native` with these two traits, and the `ru_arch_` functions of glue.h.

#[cfg(CONFIG_ARM64)]
mod arm64;
#[cfg(CONFIG_S390)]
mod s390x;
mod user_abi;
#[cfg(CONFIG_X86_64)]
mod x86_64;

#[cfg(not(any(CONFIG_ARM64, CONFIG_S390, CONFIG_X86_64)))]
compile_error!("rust_unwind supports x86-64, arm64 and s390x");

use kernel::task::Task;

use crate::glue::{kprobe, pt_regs};
#[cfg(CONFIG_ARM64)]
pub(crate) use arm64::Native;
#[cfg(CONFIG_S390)]
pub(crate) use s390x::Native;
pub(crate) use user_abi::{TrampolineFrame, UserAbi};
#[cfg(CONFIG_X86_64)]
pub(crate) use x86_64::Native;

/// How the kernel runs on an architecture.
pub(crate) trait KernelArch: UserAbi {
    /// The words that `ru_arch_registers` writes. `ru_arch_general` writes no more.
    const REGISTER_COUNT: usize = Self::CONVENTION.general_registers as usize;
    /// Whether a hardware counter interrupts the thread whose events it has counted.
    const SAMPLES_COUNTERS: bool = true;
    /// How the system call instructions begin that the kernel would put a uprobe on.
    const PROBEABLE_SYSTEM_CALLS: &'static [&'static [u8]] = &[];

    /// Puts the words of `ru_arch_registers` in DWARF's order.
    fn sort_by_dwarf_number(_registers: &mut [u64]) {}

    /// The bytes of a thread's vectors, where the sizes of frames depend on that.
    fn vector_length(_task: &Task) -> u64 {
        0
    }

    /// Whether [`Self::read_inline`] works on this machine.
    fn can_read_inline() -> bool;

    /// The user's word at `start + offset`, or `otherwise` if that faults or `offset` is not below
    /// `span`.
    ///
    /// # Safety
    ///
    /// Page faults are disabled. `span` is 0, or else [`Self::can_read_inline`] holds and
    /// `start + span` is a user address.
    unsafe fn read_inline(start: u64, offset: u64, span: u64, otherwise: u64) -> u64;

    /// [`Self::read_inline`] for the words at `offset` plus each of `fields`. It may fail if any is 0.
    ///
    /// # Safety
    ///
    /// As for that.
    #[inline(always)]
    unsafe fn read_fields_inline(
        start: u64,
        offset: u64,
        span: u64,
        fields: [u16; 3],
    ) -> Option<[u64; 3]> {
        // SAFETY: The caller's promise.
        let words = fields.map(|field| unsafe {
            Self::read_inline(start, offset.wrapping_add(field.into()), span, 0)
        });
        words.iter().all(|&word| word != 0).then_some(words)
    }

    /// Runs `handler` for a uprobe that is `offset` bytes into its file.
    ///
    /// # Safety
    ///
    /// The caller is that uprobe's handler, and was given `regs`.
    unsafe fn around_uprobe(_regs: *mut pt_regs, _offset: u64, handler: impl FnOnce()) {
        handler();
    }

    /// Runs `handler` for the kprobe at `address`. Returns whether the kernel must skip the
    /// instruction.
    ///
    /// # Safety
    ///
    /// The caller is the `pre_handler` of `kprobe`, and was given `regs`.
    unsafe fn around_kprobe(
        _regs: *mut pt_regs,
        _kprobe: *mut kprobe,
        _address: u64,
        handler: impl FnOnce(),
    ) -> bool {
        handler();
        false
    }
}
