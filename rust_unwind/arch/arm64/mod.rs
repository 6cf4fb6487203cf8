// SPDX-License-Identifier: GPL-2.0 OR MIT

//! arm64.

use core::arch::asm;

use kernel::task::Task;

use super::{KernelArch, UserAbi};
use crate::glue;
use crate::runwind_core::address::Address;
use crate::runwind_core::arch::{Arm64, Strip};

pub(crate) type Native = Arm64<ByCpu>;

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
        Native::untagged(Address(saved)).0
    }
}

impl UserAbi for Native {
    const FRAME_RECORD_RETURN_ADDRESS: Option<i64> = Some(8);
    const SIGNAL_FRAME_ALIGNMENT: u64 = 16;

    /// The frame is an `rt_sigframe`, whose `uc_stack` names the stack.
    fn is_signal_frame(_: Address, word: impl Fn(i64) -> Option<u64>, stack: (u64, u64)) -> bool {
        word(144) == Some(stack.0) && word(160) == Some(stack.1)
    }

    /// A kernel address keeps bit 55, and so stays outside every mapping.
    #[inline(always)]
    fn untagged(address: Address) -> Address {
        Address(address.0 & (u64::MAX >> 8))
    }

    fn return_address_mask() -> u64 {
        ByCpu::strip(USER_BITS)
    }
}

impl KernelArch for Native {
    fn vector_length(task: &Task) -> u64 {
        // SAFETY: The task is alive.
        unsafe { glue::ru_arm64_vector_length(task.as_ptr()) }
    }

    /// Where PAN is emulated, user space is not even mapped outside the kernel's own path.
    fn can_read_inline() -> bool {
        // SAFETY: It has no preconditions.
        !unsafe { glue::ru_arm64_emulates_pan() }
    }

    #[inline(always)]
    unsafe fn read_inline(start: u64, offset: u64, span: u64, otherwise: u64) -> u64 {
        if offset >= span {
            return otherwise;
        }
        let mut word = otherwise;
        // SAFETY: `ldtr` has the user's rights, and the mask keeps even a speculative load out of
        // the kernel's half. The exception table entry resumes after a faulting load.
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
}
