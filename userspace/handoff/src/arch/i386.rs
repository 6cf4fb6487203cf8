// SPDX-License-Identifier: GPL-2.0 OR MIT

//! 32-bit x86.

use gimli::{RunTimeEndian, Vendor};
use iced_x86::Register::{EAX, EBP, EBX, ECX, EDI, EDX, ESI, ESP};
use runwind_elf::Machine;

use super::Arch;
use crate::code::Code;
use crate::reader::Family;
use crate::rule::{Rule, Value};
use crate::x86::Dialect;

pub static I386: Arch = Arch {
    machine: Machine::I386,
    endian: RunTimeEndian::Little,
    vendor: Vendor::Default,
    word: 4,
    address_mask: 0xffff_ffff,
    sp: 4,
    fp: 5,
    pc: 8,
    result: 0,
    callee_saved: &[3, 5, 6, 7],
    sp_off: 0,
    red_zone: 0,
    snapshot_numbers: &[0, 2, 1, 3, 7, 6, 4, 5],
    signal_rule,
    vector_granules: None,
    retpoline_frame: |_, _| None,
    go: None,
    family: Family::X86(Dialect {
        registers: &[EAX, ECX, EDX, EBX, ESP, EBP, ESI, EDI],
        system_call: [0xcd, 0x80],
        clone_numbers: [120, 435],
        // lea (%esp,%ebx,4), %esp; cmpl $0, (%esp)
        context_exit: &[0x8d, 0x24, 0x9c, 0x83, 0x3c, 0x24, 0x00],
        exception_registers: [0, 2],
        call_alignment: 4,
    }),
};

/// `pop %eax; mov $119, %eax; int $0x80`
const SIGRETURN: &[u8] = &[0x58, 0xb8, 119, 0, 0, 0, 0xcd, 0x80];
/// `mov $173, %eax; int $0x80`
const RT_SIGRETURN: &[u8] = &[0xb8, 173, 0, 0, 0, 0xcd, 0x80];
/// Three arguments, a `siginfo_t` and the head of a `ucontext_t` come before the registers.
const RT_CONTEXT: i64 = 12 + 128 + 20;

/// Each instruction of each trampoline: its offset, and how far above SP `struct sigcontext` is.
const POSITIONS: [(&[u8], u64, i64); 5] = [
    (SIGRETURN, 0, 4),
    (SIGRETURN, 1, 0),
    (SIGRETURN, 6, 0),
    (RT_SIGRETURN, 0, RT_CONTEXT),
    (RT_SIGRETURN, 5, RT_CONTEXT),
];

/// Offsets in `struct sigcontext`, by DWARF number.
const SIGNAL_SLOTS: [i64; 9] = [44, 40, 36, 32, 28, 24, 20, 16, 56];

fn signal_rule(code: &dyn Code, pc: u64, interrupted: bool) -> Option<Rule> {
    let &(_, _, context) = POSITIONS.iter().find(|&&(trampoline, offset, _)| {
        (interrupted || offset == 0) && code.holds(pc.wrapping_sub(offset), trampoline)
    })?;
    Some(I386.signal_frame(Value::Register(I386.sp, 0), |register| {
        Some(context + SIGNAL_SLOTS.get(usize::from(register))?)
    }))
}
