// SPDX-License-Identifier: GPL-2.0 OR MIT

//! x86-64.

mod user_abi;

use core::arch::asm;

use super::KernelArch;
use crate::glue::{self, kprobe, pt_regs};

pub(crate) use crate::runwind_core::arch::X86_64 as Native;

impl KernelArch for Native {
    /// `syscall` and `sysenter`.
    const PROBEABLE_SYSTEM_CALLS: &'static [&'static [u8]] = &[&[0x0f, 0x05], &[0x0f, 0x34]];

    /// Without SMAP there is no `stac`, and every read takes the kernel's own path.
    fn can_read_inline() -> bool {
        // SAFETY: It has no preconditions.
        unsafe { glue::ru_x86_has_smap() }
    }

    /// Reads as `unsafe_get_user` would.
    #[inline(always)]
    unsafe fn read_inline(start: u64, offset: u64, span: u64, otherwise: u64) -> u64 {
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

    /// `stac` and `clac` take far longer than a load, so the three loads share them.
    #[inline(always)]
    unsafe fn read_fields_inline(
        start: u64,
        offset: u64,
        span: u64,
        fields: [u16; 3],
    ) -> Option<[u64; 3]> {
        let [first, second, third] = fields.map(u64::from);
        let span = span.saturating_sub(first.max(second).max(third));
        let mut words = [0; 3];
        let [first, second, third] = [first, second, third].map(|field| start.wrapping_add(field));
        // SAFETY: With the shorter span, each field is within the caller's. A speculative load is at
        // most 64 KiB past `start + span`, which is in user space or not canonical. The exception
        // table entries resume a faulting load at the `clac`.
        unsafe {
            asm!(
                "cmp {offset}, {span}",
                "jae 6f",
                "cmovae {offset}, {span}",
                "stac",
                "2: mov {a}, [{offset} + {first}]",
                "3: mov {b}, [{offset} + {second}]",
                "4: mov {c}, [{offset} + {third}]",
                "5: clac",
                "6:",
                ".pushsection __ex_table, \"aM\", @progbits, 12",
                ".balign 4",
                ".long 2b - .",
                ".long 5b - .",
                ".long 3", // EX_TYPE_UACCESS
                ".long 3b - .",
                ".long 5b - .",
                ".long 3",
                ".long 4b - .",
                ".long 5b - .",
                ".long 3",
                ".popsection",
                span = in(reg) span,
                first = in(reg) first,
                second = in(reg) second,
                third = in(reg) third,
                offset = inout(reg) offset => _,
                a = out(reg) words[0],
                b = out(reg) words[1],
                c = inout(reg) words[2],
                options(nostack, readonly),
            );
        }
        // The last load is made only if the others have succeeded, and set their registers.
        (words[2] != 0).then_some(words)
    }

    /// Past `int3`, the kernel's unwinder would take a one-byte push or pop as done.
    unsafe fn around_kprobe(
        regs: *mut pt_regs,
        _: *mut kprobe,
        address: u64,
        handler: impl FnOnce(),
    ) -> bool {
        // SAFETY: A `pre_handler` may change its registers, and they are restored before it returns.
        unsafe {
            let trapped = glue::ru_x86_swap_pc(regs, address);
            handler();
            glue::ru_x86_swap_pc(regs, trapped);
        }
        false
    }
}
