// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The last instructions of a function, where CFI is most often wrong.

use iced_x86::{Instruction, Mnemonic, OpKind};
use runwind_core::address::CodeAddress;
use runwind_elf::quirks::{exception_registers, X86_HANDLER_JUMP};

use super::{Flow, X86Analyser};
use crate::infer::Landing;
use crate::rule::Rule;

/// The most instructions in an epilogue.
const EPILOGUE_LIMIT: usize = 24;
/// The most instructions read in search of the jump to an exception's handler.
const LANDING_SEARCH_LIMIT: usize = 256;

impl X86Analyser<'_> {
    /// The first of the `limit` instructions from `pc` that does not go straight on.
    fn end_of_run(&self, pc: u64, limit: usize) -> Option<Instruction> {
        self.instructions(pc).take(limit).find(|next| self.flow(next) != Flow::Next)
    }

    /// The rule at `pc`, if the code runs straight from there to a return. Nothing is assumed.
    pub fn rule_before_return(&self, pc: u64) -> Option<Rule> {
        let last = self.end_of_run(pc, EPILOGUE_LIMIT)?;
        // A return that drops more than a hidden argument is how 32-bit lazy binding jumps.
        let popped = i64::from(last.stack_pointer_increment());
        if self.flow(&last) != Flow::Return || popped > 2 * self.word() {
            return None;
        }
        self.rule_from_exit(CodeAddress::Instruction(pc))
            .filter(|exit| exit.certain)
            .map(|exit| exit.rule)
    }

    /// If a frame at `pc`, where CFI gives `rule`, is leaving for an exception's handler: how far.
    pub fn landing_stage(&self, pc: u64, rule: &Rule) -> Option<Landing> {
        let jumps =
            |last: Instruction| self.code.holds(last.ip().wrapping_sub(3), &X86_HANDLER_JUMP);
        if self.end_of_run(pc, 3).is_some_and(jumps) {
            return Some(Landing::Jumping);
        }
        let saves = |&register: &u16| rule.saved(register).is_some();
        if rule.interrupts || !exception_registers(self.arch.architecture).iter().all(saves) {
            return None;
        }
        // The overwriting is the last call but one. The last is a hook for debuggers.
        let (mut pending, mut seen) = (vec![(pc, false)], Vec::new());
        while let Some(place) = pending.pop().filter(|_| seen.len() < LANDING_SEARCH_LIMIT) {
            let (address, called) = place;
            let Some(instruction) = self.decode(address).filter(|_| !seen.contains(&place)) else {
                continue;
            };
            seen.push(place);
            if self.takes_handler_stack(&instruction) {
                return Some(Landing::Overwriting);
            }
            let next = instruction.next_ip();
            match self.flow(&instruction) {
                Flow::Next => pending.push((next, called)),
                Flow::Branch(target) => pending.extend([(target, called), (next, called)]),
                Flow::Jump(Some(target)) => pending.push((target, called)),
                Flow::Call(_) if !called => pending.push((next, true)),
                _ => {}
            }
        }
        None
    }

    /// `mov %rcx, %rsp`, or its 32-bit form.
    fn takes_handler_stack(&self, instruction: &Instruction) -> bool {
        instruction.mnemonic() == Mnemonic::Mov
            && instruction.op1_kind() == OpKind::Register
            && instruction.op0_register().full_register() == iced_x86::Register::RSP
            && instruction.op1_register().full_register() == iced_x86::Register::RCX
    }
}
