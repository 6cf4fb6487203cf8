// SPDX-License-Identifier: GPL-2.0 OR MIT

//! 32-bit x86.

use runwind_core::address::CodeAddress;
use runwind_core::arch::Architecture;

use super::{Arch, Family, X86Abi};
use crate::code::Code;
use crate::rule::{Rule, Value};

pub static I386: Arch = Arch {
    snapshot_numbers: &[0, 2, 1, 3, 7, 6, 4, 5],
    ..Arch::new(Architecture::I386, signal_rule, Family::X86(ABI))
};

const ABI: X86Abi =
    X86Abi { system_call: [0xcd, 0x80], clone_numbers: [120, 435], call_alignment: 4 };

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

fn signal_rule(arch: &Arch, code: &dyn Code, pc: CodeAddress) -> Option<Rule> {
    let &(_, _, context) = POSITIONS.iter().find(|&&(trampoline, offset, _)| {
        (pc.is_instruction() || offset == 0)
            && code.holds(pc.value().wrapping_sub(offset), trampoline)
    })?;
    Some(arch.signal_frame(Value::Register(arch.sp, 0), |register| {
        Some(context + SIGNAL_SLOTS.get(usize::from(register))?)
    }))
}
