// SPDX-License-Identifier: GPL-2.0 OR MIT

//! x86-64.

use gimli::{RunTimeEndian, Vendor};
use iced_x86::Register::*;
use runwind_core::arch as shared;
use runwind_elf::Machine;

use super::Arch;
use crate::go::{CgoCall, Convention};
use crate::reader::Family;
use crate::x86::Dialect;

pub static X86_64: Arch = Arch {
    machine: Machine::X86_64,
    endian: RunTimeEndian::Little,
    vendor: Vendor::Default,
    word: 8,
    address_mask: u64::MAX,
    sp: 7,
    fp: 6,
    pc: 16,
    result: 0,
    callee_saved: &[3, 6, 12, 13, 14, 15],
    sp_off: 0,
    red_zone: 128,
    snapshot_numbers: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
    signal_rule: |code, pc, interrupted| {
        X86_64.core_signal_rule::<shared::X86_64>(code, pc, interrupted)
    },
    vector_granules: Option::None,
    retpoline_frame: super::core_frame_size::<shared::X86_64>,
    go: Some(Convention {
        g: <shared::X86_64 as shared::Arch>::GO_G,
        thread_locals: &<shared::X86_64 as shared::Arch>::CONVENTION.first_thread_locals,
        caller_link: Option::None,
        cgo_call,
        callback_slot: 0,
    }),
    family: Family::X86(Dialect {
        registers: &[RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15],
        system_call: [0x0f, 0x05],
        clone_numbers: [56, 435],
        // mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi
        context_exit: &[0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24, 0x48, 0x85, 0xff],
        exception_registers: [0, 1],
        call_alignment: 16,
    }),
};

/// Older versions of Go leave room for Windows's arguments too, by `sub $64, %rsp`.
fn cgo_call(code: &[u8]) -> CgoCall {
    let is_older = code.windows(4).any(|instruction| instruction == [0x48, 0x83, 0xec, 64]);
    let (size, depth_slot) = if is_older { (64, 40) } else { (16, 0) };
    CgoCall { size, alignment: 16, is_counted: false, goroutine_slot: depth_slot + 8, depth_slot }
}
