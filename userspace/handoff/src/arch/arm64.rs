// SPDX-License-Identifier: GPL-2.0 OR MIT

//! arm64. Registers 0 to 30 are x0 to x30, and 31 is SP.

use gimli::{RunTimeEndian, Vendor};
use runwind_core::arch::{Arch as _, Arm64};
use runwind_elf::Machine;
use runwind_instructions::Mode;

use super::{Arch, SAME_NUMBERS};
use crate::code::Code;
use crate::go::{CgoCall, Convention};
use crate::link::{Dialect, Instruction};
use crate::reader::Family;
use crate::rule::{Register, Rule};

const FP: Register = 29;
const LINK: Register = 30;
const SP: Register = 31;

pub static ARM64: Arch = Arch {
    machine: Machine::Aarch64,
    endian: RunTimeEndian::Little,
    vendor: Vendor::AArch64,
    word: 8,
    // The top byte of a pointer is a tag.
    address_mask: u64::MAX >> 8,
    sp: SP,
    fp: FP,
    pc: <Arm64>::PC.0,
    result: 0,
    callee_saved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, FP],
    sp_off: <Arm64>::SP_OFF,
    red_zone: 0,
    snapshot_numbers: &SAME_NUMBERS,
    signal_rule: |code, pc, interrupted| ARM64.core_signal_rule::<Arm64>(code, pc, interrupted),
    vector_granules: Some(46),
    retpoline_frame: |_, _| None,
    go: Some(Convention {
        g: <Arm64>::GO_G,
        thread_locals: &<Arm64>::CONVENTION.first_thread_locals,
        caller_link: Some(3),
        cgo_call: |_| CgoCall {
            size: 16,
            alignment: 1,
            is_counted: false,
            goroutine_slot: 0,
            depth_slot: 8,
        },
        callback_slot: 16,
    }),
    family: Family::Link(Dialect {
        link: LINK,
        stack_alignment: 16,
        sizes: &[4],
        mode: Mode::Arm64,
        number_register: 8,
        clone_numbers: [220, 435],
        // A frame record holds the caller's FP and then the return address, as on x86.
        chain_rule: || ARM64.frame_pointer_rule(),
        chains_records: true,
        correction,
        commits_to_handler,
    }),
};

/// glibc's assembly says what a function finds on the stack only after its `bti c`.
fn correction(code: &dyn Code, pc: u64) -> Option<Rule> {
    const BTI_C: u32 = 0xd503_245f;
    code.holds(pc, &BTI_C.to_le_bytes()).then(|| code.described(pc.wrapping_add(4)))?
}

/// Any of `cbz xA`, `add sp, sp, xB` and `br xC`, which end libgcc's epilogue in that order.
fn commits_to_handler(code: &dyn Code, pc: u64, _: &Instruction, _: &Rule) -> bool {
    const JUMP: [(u32, u32); 3] =
        [(0xff00_0000, 0xb400_0000), (0xffe0_ffff, 0x8b20_63ff), (0xffff_fc1f, 0xd61f_0000)];
    let holds = |address, (mask, value): (u32, u32)| {
        let mut bytes = [0; 4];
        code.read(address, &mut bytes) == 4 && u32::from_le_bytes(bytes) & mask == value
    };
    (0..3).any(|back: u64| {
        let start = pc.wrapping_sub(4 * back);
        (0..).zip(JUMP).all(|(index, form)| holds(start.wrapping_add(4 * index), form))
    })
}
