// SPDX-License-Identifier: GPL-2.0 OR MIT

//! x86-64. Any context.

use core::arch::asm;

use kernel::bindings::pt_regs;

use crate::sys::glue;
use crate::unwind::address::Address;
use crate::unwind::rule::Register;
use crate::unwind::step::Registers;

pub(crate) use crate::unwind::arch::X86_64 as Native;

/// How far below SP a function may keep data.
pub(crate) const RED_ZONE: u64 = 128;
/// From the SP that a uretprobe notes at a function's entry to the SP of the caller.
pub(crate) const URETPROBE_SP_TO_CALLER_SP: u64 = 8;
/// Where a signal frame notes the start and the size of the alternate stack.
pub(crate) const SIGNAL_FRAME_ALTSTACK: (i64, i64) = (16, 32);
/// How far below the top of a stack a signal frame can start. AMX state alone takes 11 KiB.
pub(crate) const SIGNAL_FRAME_REACH: u64 = 16 << 10;
pub(crate) const SIGNAL_FRAME_ALIGNMENT: u64 = 16;

/// A thread's registers in user mode.
pub(crate) struct UserRegisters {
    pc: Address,
    /// By DWARF number.
    pub(crate) general: [u64; 16],
    /// The thread runs 32-bit code, which no table describes.
    pub(crate) compat: bool,
}

impl UserRegisters {
    pub(crate) fn new(r: &pt_regs, compat: bool, true_pc: Option<Address>) -> Self {
        let general = [
            r.ax, r.dx, r.cx, r.bx, r.si, r.di, r.bp, r.sp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13,
            r.r14, r.r15,
        ];
        let pc = true_pc.unwrap_or(Address(r.ip as u64));
        Self { pc, general: general.map(|value| value as u64), compat }
    }
}

impl Registers for UserRegisters {
    fn pc(&self) -> Address {
        self.pc
    }

    fn get(&self, register: Register) -> Option<u64> {
        self.general.get(usize::from(register.0)).copied()
    }
}

/// Without SMAP there is no `stac`, and every read takes the kernel's own path.
pub(crate) fn can_read_inline() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { glue::ru_has_smap() }
}

/// The word at `start + offset`, as `unsafe_get_user` would read it. `None` means that it faulted,
/// or happens to equal the value that marks a fault: either way, read it again another way.
///
/// # Safety
///
/// [`can_read_inline`] holds, page faults are disabled, and `start + span` is a user address.
#[inline(always)]
pub(crate) unsafe fn read_inline(start: u64, offset: u64, span: u64) -> Option<u64> {
    const FAULTED: u64 = 0xffff_ffff_a5c3_96e1;
    let mut word = FAULTED;
    // SAFETY: The offset is clamped without a branch, so even a speculative load stays in user
    // space. The exception table entry resumes a faulting load at the `clac`.
    unsafe {
        asm!(
            "cmp {offset}, {span}",
            "cmova {offset}, {span}",
            "stac",
            "2: mov {word}, [{start} + {offset}]",
            "3: clac",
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
    (word != FAULTED).then_some(word)
}
