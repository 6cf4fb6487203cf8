// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Infers a rule from what a function has done since its start. This serves functions that never
//! return, and is a second opinion on the others.

use std::ops::ControlFlow;

use runwind_core::address::CodeAddress;
use runwind_instructions::symbolic::Machine;

use super::callee::Callee;
use super::{is_at, Flow, X86Analyser};
use crate::rule::{Register, Rule, Value};

/// How many of the nearest function starts are tried. Some may be labels inside the function.
const START_LIMIT: usize = 2;

impl X86Analyser<'_> {
    pub(super) fn rule_from_start(&self, pc: CodeAddress) -> Option<Rule> {
        let starts = self.starts_before(pc.for_lookup(), START_LIMIT);
        let machine = starts.into_iter().find_map(|start| self.reach(start, pc))?;
        Inverse { analyser: self, machine }.rule()
    }

    /// What the instructions from `start` on have done when a frame is at `pc`.
    fn reach(&self, start: u64, pc: CodeAddress) -> Option<Machine> {
        let mut reached = None;
        self.search::<()>(self.path(start), |path, instruction, flow| {
            if path.address == start {
                // The search begins, perhaps again: nothing that was found before holds.
                reached = None;
            }
            let is_there = is_at(pc, instruction);
            if is_there && pc.is_instruction() {
                reached = Some(path.machine.clone());
            } else if is_there && matches!(flow, Flow::Call(_)) {
                let machine = reached.insert(path.machine.clone());
                match self.callee_of(instruction) {
                    Callee::FetchesPc(register) => machine.forget_x86(register),
                    _ => machine.return_from_call(0),
                }
            }
            // The search goes on, since a loop may come back here with another SP.
            ControlFlow::Continue(())
        });
        reached
    }
}

/// Finds again, in the machine's present registers and stack, what the function started with.
struct Inverse<'a> {
    analyser: &'a X86Analyser<'a>,
    machine: Machine,
}

impl Inverse<'_> {
    fn rule(&self) -> Option<Rule> {
        let arch = self.analyser.arch;
        let entry_sp = Value::Register(arch.sp, 0);
        let cfa = entry_sp.plus(self.analyser.word());
        let ra = entry_sp.clone().load();
        let saved = |&register: &Register| {
            let value = Value::Register(register, 0);
            let retained = || (*self.machine.get(register) == value).then(|| value.clone());
            (register, self.in_slot(&value).or_else(retained).unwrap_or(Value::Unknown))
        };
        let rule = arch.plain_rule(self.in_register(&cfa).or_else(|| self.in_slot(&cfa))?);
        let ra_in_place = self.machine.load(&entry_sp) == ra && !self.is_released(&entry_sp);
        Some(Rule {
            ra: if ra_in_place { rule.ra.clone() } else { self.in_register(&ra)? },
            saved: arch.callee_saved.iter().map(saved).collect(),
            ..rule
        })
    }

    fn is_released(&self, address: &Value) -> bool {
        self.machine.sp().above(address).is_some_and(|distance| distance > 0)
    }

    fn in_register(&self, value: &Value) -> Option<Value> {
        let arch = self.analyser.arch;
        [arch.sp, arch.fp].into_iter().chain(0..arch.pc).find_map(|register| {
            Some(Value::Register(register, value.above(self.machine.get(register))?))
        })
    }

    fn in_slot(&self, value: &Value) -> Option<Value> {
        let sp = self.analyser.arch.sp;
        let on_stack = |address: &Value| match *address {
            Value::Register(base, _) => base == sp,
            _ => matches!(address, Value::Computed(..)),
        };
        self.machine.stores().filter(|(address, _)| on_stack(address)).find_map(|(address, _)| {
            let offset = value.above(&self.machine.load(address))?;
            let slot = self.in_register(address)?;
            (!self.is_released(address)).then(|| slot.load().plus(offset))
        })
    }
}
