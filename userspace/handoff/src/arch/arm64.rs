// SPDX-License-Identifier: GPL-2.0 OR MIT

//! arm64. Registers 0 to 30 are x0 to x30, and 31 is SP.

use runwind_core::arch::{Architecture, Arm64};
use runwind_elf::quirks;
use runwind_instructions::Instruction;

use super::{Arch, Family, GoAbi, LinkAbi};
use crate::code::Code;
use crate::rule::Rule;

pub static ARM64: Arch = Arch {
    // The top byte of a pointer is a tag.
    address_mask: u64::MAX >> 8,
    vector_granules: Some(46),
    go: Some(GoAbi { caller_link: Some(3), callback_slot: 16 }),
    ..Arch::new(Architecture::Arm64, Arch::core_signal_rule::<Arm64>, Family::LinkRegister(ABI))
};

const ABI: LinkAbi = LinkAbi {
    stack_alignment: 16,
    sizes: &[4],
    number_register: 8,
    has_immediate_number: false,
    clone_numbers: [220, 435],
    // A frame record holds the caller's FP and then the return address, as on x86.
    chain_rule: || ARM64.frame_pointer_rule(),
    chains_records: true,
    correction,
    commits_to_handler,
};

/// A landing pad changes nothing, so it has the rule of the next instruction.
fn correction(code: &dyn Code, pc: u64) -> Option<Rule> {
    if !code.holds(pc, &quirks::ARM64_LANDING_PAD) {
        return None;
    }
    code.described(pc.wrapping_add(4))
}

/// Whether `instruction` is any of the three with which libgcc jumps to a handler.
fn commits_to_handler(code: &dyn Code, instruction: &Instruction, _: &Rule) -> bool {
    [0, 4, 8].into_iter().any(|distance| {
        let mut bytes = [0; 12];
        code.read(instruction.address.wrapping_sub(distance), &mut bytes) == bytes.len()
            && quirks::is_arm64_handler_jump(&bytes)
    })
}
