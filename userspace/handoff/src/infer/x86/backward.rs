// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Infers a rule from what a function has done since its start. This serves functions that never
//! return, and is a second opinion on the others.

use std::ops::ControlFlow;

use runwind_core::address::CodeAddress;
use runwind_instructions::symbolic::Machine;

use super::callee::Callee;
use super::{Flow, X86Analyser};
use crate::rule::Rule;

/// How many of the nearest function starts are tried. Some may be labels inside the function.
const START_LIMIT: usize = 2;

impl X86Analyser<'_> {
    pub(super) fn rule_from_start(&self, pc: CodeAddress) -> Option<Rule> {
        let starts = self.starts_before(pc.for_lookup(), START_LIMIT);
        let machine = starts.into_iter().find_map(|start| self.reach(start, pc))?;
        let bases = [self.arch.sp, self.arch.fp].into_iter().chain(0..self.arch.pc);
        self.arch.undoing_rule(&machine, &Vec::from_iter(bases))
    }

    /// What the instructions from `start` on have done when a frame is at `pc`.
    fn reach(&self, start: u64, pc: CodeAddress) -> Option<Machine> {
        let mut reached = None;
        self.search::<()>(self.path(start), |path, instruction, flow| {
            if path.address == start {
                // The search begins, perhaps again: nothing that was found before holds.
                reached = None;
            }
            let is_call = matches!(flow, Flow::Call(_));
            if pc == CodeAddress::Instruction(instruction.ip()) {
                reached = Some(path.machine.clone());
            } else if pc == CodeAddress::Return(instruction.next_ip()) && is_call {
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
