// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The parts of an architecture's description that only the analysers, or only Go's rules, read.

use runwind_instructions::Instruction;

use crate::code::Code;
use crate::rule::{Register, Rule};

/// The family of an instruction set, and what sets it apart within that.
pub enum Family {
    X86(X86Abi),
    /// A call leaves its return address in a register.
    LinkRegister(LinkAbi),
}

pub struct X86Abi {
    /// The instruction that makes a system call.
    pub system_call: [u8; 2],
    /// The numbers of clone and clone3.
    pub clone_numbers: [u32; 2],
    /// What SP is a multiple of at a call to a function that the compiler cannot see into.
    pub call_alignment: i64,
}

pub struct LinkAbi {
    /// What SP is a multiple of.
    pub stack_alignment: i64,
    /// The sizes that an instruction can have, the smallest first.
    pub sizes: &'static [u64],
    /// The register that holds a system call's number.
    pub number_register: Register,
    /// A system call's instruction may hold that number instead, unless it is 0.
    pub has_immediate_number: bool,
    /// The numbers of clone and clone3.
    pub clone_numbers: [u64; 2],
    /// The rule of a function that has chained its frame to its caller's.
    pub chain_rule: fn() -> Rule,
    /// The chain links records that lie anywhere in their frames, so it does not give SP.
    pub chains_records: bool,
    /// The rule at an instruction whose CFI is known to be wrong.
    pub correction: fn(code: &dyn Code, pc: u64) -> Option<Rule>,
    /// Whether only libgcc, as it leaves for a handler, has this instruction in a frame with this rule.
    pub commits_to_handler: fn(&dyn Code, &Instruction, &Rule) -> bool,
}

/// What the assembly of Go's runtime does.
pub struct GoAbi {
    /// Where a function that has no frame yet puts its link register, to call `morestack`.
    pub caller_link: Option<Register>,
    /// From the SP of `cgocallback` to where it keeps the system stack's previous top.
    pub callback_slot: u64,
}
