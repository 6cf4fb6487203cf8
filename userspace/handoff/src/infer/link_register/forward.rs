// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Follows a function to where it returns, or jumps to another.
//!
//! A path past a call that never returns runs into other code. But the call has cost it the link
//! register, so it finds no return address there.

use std::ops::ControlFlow;

use runwind_core::address::CodeAddress;
use runwind_instructions::symbolic::{Machine, OWN_WORD};
use runwind_instructions::{Class, Instruction, Target};

use super::LinkAnalyser;
use crate::rule::{Register, Rule, Value};

impl LinkAnalyser<'_> {
    /// The rule for a frame at `pc`, by the way out that passes the fewest calls.
    pub(super) fn rule_from_exit(&self, pc: CodeAddress) -> Option<Rule> {
        let mut machine = self.machine();
        if !pc.is_instruction() {
            machine.set(self.link, Value::Unknown);
        }
        self.explore(pc.value(), machine, |instruction, machine| {
            machine.run(instruction);
            self.leave(machine, instruction).map_or(ControlFlow::Continue(()), ControlFlow::Break)
        })
    }

    /// The rule, if `jump` leaves the function.
    fn leave(&self, machine: &Machine, jump: &Instruction) -> Option<Rule> {
        let arch = self.arch;
        let (ra, pushed) = match jump.target.filter(|_| !jump.calls_function())? {
            Target::Computed(operand) => match operand.as_register()? {
                register if register == self.link || jump.class == Class::Return => (register, 0),
                register => (self.link, self.tail_call(jump.address, register)?),
            },
            _ if self.code.described(jump.direct_target()?)? == arch.entry_rule() => (self.link, 0),
            _ => return None,
        };
        let known =
            |value: Value| matches!(value, Value::Register(..) | Value::Load(..)).then_some(value);
        let cfa = known(machine.get(arch.sp).plus(pushed - arch.sp_off()))?;
        let saved = arch.saving(|register| machine.get(register).clone());
        Some(Rule { saved, ..Rule::new(cfa, known(machine.get(ra).clone())?) })
    }

    /// If the jump at `address` through `register` goes to another function: how many bytes were
    /// pushed for that, as the head of a PLT does for the dynamic linker.
    fn tail_call(&self, address: u64, register: Register) -> Option<i64> {
        let start = Value::Register(self.arch.sp, 0);
        let pushed = self.approaches(address).filter_map(|machine| {
            let sp = machine.get(self.arch.sp);
            let epilogue = *sp != start && matches!(machine.get(self.link), Value::Load(..));
            let stub = *machine.get(register) == OWN_WORD;
            (epilogue || stub).then(|| start.above(sp).unwrap_or(0).max(0))
        });
        pushed.max()
    }
}
