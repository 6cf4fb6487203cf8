// SPDX-License-Identifier: GPL-2.0 OR MIT

//! s390x.

mod branch;

use core::arch::asm;
use core::mem::MaybeUninit;

use kernel::page::PAGE_SIZE;

use super::{KernelArch, UserAbi};
use crate::glue::{self, kprobe, pt_regs};
use crate::runwind_core::address::Address;
use branch::{Cpu, Instruction};

pub(crate) use crate::runwind_core::arch::S390x as Native;

impl UserAbi for Native {
    const FRAME_RECORD_RETURN_ADDRESS: Option<i64> = None;
    const SIGNAL_FRAME_ALIGNMENT: u64 = 8;

    /// `frame` is a `_sigregs`. Before it, an rt frame names the stack, and any other points to it.
    fn is_signal_frame(
        frame: Address,
        word: impl Fn(i64) -> Option<u64>,
        stack: (u64, u64),
    ) -> bool {
        word(-8) == Some(frame.0) || (word(-24) == Some(stack.0) && word(-8) == Some(stack.1))
    }
}

impl KernelArch for Native {
    /// r0 to r15, then f0 to f15, which leaf functions use to save registers.
    const REGISTER_COUNT: usize = 32;
    /// The sampling facility delivers its samples in batches, when their stacks are gone.
    const SAMPLES_COUNTERS: bool = false;
    /// `svc`.
    const PROBEABLE_SYSTEM_CALLS: &'static [&'static [u8]] = &[&[0x0a]];

    fn sort_by_dwarf_number(registers: &mut [u64]) {
        if let Some(float) = registers.last_chunk_mut::<16>() {
            *float = Self::FLOAT_REGISTERS
                .map(|number| float.get(usize::from(number)).copied().unwrap_or(0));
        }
    }

    fn can_read_inline() -> bool {
        true
    }

    /// Reads as `get_user` would.
    #[inline(always)]
    unsafe fn read_inline(start: u64, offset: u64, span: u64, otherwise: u64) -> u64 {
        /// Has `mvcos` take its source from the secondary address space, which is the user's.
        const FROM_USER: u64 = 0x81;
        let (mut word, mut copy) = (otherwise, MaybeUninit::<u64>::uninit());
        if offset < span {
            // SAFETY: It reads only user space, and writes only `copy`. A fault is reported at the
            // `mvcos` or after it, and either exception table entry skips the load.
            unsafe {
                asm!(
                    "2: mvcos 0({copy}), 0({address}), {size}",
                    "3: lg {word}, 0({copy})",
                    "4:",
                    ".pushsection __ex_table, \"a\"",
                    ".balign 4",
                    ".long 2b - ., 4b - .",
                    ".short 1, 0", // EX_TYPE_FIXUP
                    ".long 3b - ., 4b - .",
                    ".short 1, 0",
                    ".popsection",
                    copy = in(reg_addr) copy.as_mut_ptr(),
                    address = in(reg_addr) start.wrapping_add(offset),
                    size = in(reg) size_of::<u64>(),
                    word = inout(reg) word,
                    in("r0") FROM_USER,
                    options(nostack),
                );
            }
        }
        word
    }

    unsafe fn around_uprobe(regs: *mut pt_regs, offset: u64, handler: impl FnOnce()) {
        if !cfg!(CONFIG_UPROBES) || !emulates_branches() {
            return handler();
        }
        // SAFETY: During its handlers, a uprobe is the thread's `auprobe`, and they may change the
        // registers. `Cpu` has the layout that glue.c asserts, and is not borrowed across `handler`.
        // The kernel uses `vaddr` only while it steps and sets it first, so it can hold a note.
        unsafe {
            let instruction = *glue::ru_s390_uprobe_instruction().cast::<Instruction>();
            let cpu = glue::ru_s390_psw(regs).cast::<Cpu>();
            // An earlier consumer of this hit has noted its address, and may have passed the branch.
            let noted = glue::ru_s390_swap_uprobe_vaddr(0);
            if noted.wrapping_sub(offset) as usize % PAGE_SIZE == 0 {
                branch::go_back(instruction, &mut *cpu, noted);
            }
            let address = (*cpu).address;
            glue::ru_s390_swap_uprobe_vaddr(address);
            handler();
            branch::pass(instruction, address, &mut *cpu);
        }
    }

    unsafe fn around_kprobe(
        regs: *mut pt_regs,
        kprobe: *mut kprobe,
        address: u64,
        handler: impl FnOnce(),
    ) -> bool {
        handler();
        if !cfg!(CONFIG_KRETPROBES) || !emulates_branches() {
            return false;
        }
        // SAFETY: A kprobe's copy of its instruction has six bytes, or is null if ftrace calls it.
        // A `pre_handler` may change the registers, and `Cpu` has the layout that glue.c asserts.
        unsafe {
            let copy = glue::ru_s390_kprobe_instruction(kprobe).cast::<Instruction>();
            !copy.is_null() && branch::pass(*copy, address, &mut *glue::ru_s390_psw(regs).cast())
        }
    }
}

/// The module's parameter `emulate_branches`.
fn emulates_branches() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { glue::ru_s390_emulates_branches() }
}
