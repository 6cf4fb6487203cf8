// SPDX-License-Identifier: GPL-2.0 OR MIT

//! x86-64.

use iced_x86::Register::*;
use runwind_core::address::Address;
use runwind_core::arch::{self as shared, Arch as _};
use runwind_core::step::{Context, Cursor, Fault, Memory};
use runwind_elf::Machine;

use super::Arch;
use crate::code::Code;
use crate::rule::Rule;
use crate::x86::Dialect;

pub static X86_64: Arch = Arch {
    machine: Machine::X86_64,
    word: 8,
    sp: 7,
    fp: 6,
    pc: 16,
    callee_saved: &[3, 6, 12, 13, 14, 15],
    red_zone: 128,
    snapshot_numbers: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
    signal_rule,
    dialect: Dialect {
        registers: &[RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15],
        system_call: [0x0f, 0x05],
        clone_numbers: [56, 435],
        // mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi
        context_exit: &[0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24, 0x48, 0x85, 0xff],
        exception_registers: [0, 1],
        call_alignment: 16,
    },
};

struct CodeAsMemory<'a>(&'a dyn Code);

impl Memory for CodeAsMemory<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        (self.0.read(address.0, buffer) == buffer.len()).then_some(()).ok_or(Fault)
    }
}

fn signal_rule(code: &dyn Code, pc: u64, interrupted: bool) -> Option<Rule> {
    let context = if interrupted { Context::Opaque } else { Context::Called };
    // With SP at 0, the frame's address is its distance from SP.
    let cursor = Cursor { pc: Address(pc), sp: Address(0), fp: Option::None, context };
    let frame = shared::X86_64::signal_frame(&cursor, &CodeAsMemory(code))?;
    Some(X86_64.signal_frame(|register| {
        let slot = shared::X86_64::signal_slot(runwind_core::rule::Register(register))?;
        Some(frame.0 as i64 + i64::from(slot))
    }))
}
