// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Follows a function from its prologue, which also serves one that never returns.
//!
//! A function that makes a call has saved its link register, so the nearest such store is taken
//! for its prologue. That holds only if the control flow leads from there to the frame.

use std::ops::ControlFlow;

use runwind_core::address::CodeAddress;
use runwind_instructions::symbolic::Machine;
use runwind_instructions::{Class, Effect, Instruction, Operand, Target};

use super::{goes_straight_on, LinkAnalyser};
use crate::rule::{Rule, Value};

/// The most bytes between a prologue and a frame in its function.
const FUNCTION_REACH: u64 = 1 << 14;
/// The most instructions of a prologue, up to its store of the link register.
const PROLOGUE_LIMIT: usize = 24;

impl LinkAnalyser<'_> {
    /// The rules for a frame at `pc`: one by SP and one by FP, as far as the prologue has set them.
    pub(super) fn rules_from_start(&self, pc: CodeAddress) -> Vec<Rule> {
        let machine = self.prologue(pc).and_then(|start| self.reach(start, pc));
        let Some(machine) = machine else { return Vec::new() };
        let bases = [self.arch.sp, self.arch.fp];
        bases.into_iter().filter_map(|base| self.arch.undoing_rule(&machine, &[base])).collect()
    }

    pub(super) fn saves_link(&self, instruction: &Instruction) -> bool {
        let sp = self.arch.sp;
        let stores = |wanted| {
            instruction.effects.iter().any(|effect| {
                matches!(*effect, Effect::Store(stored, (base, _)) if (stored, base) == (wanted, sp))
            })
        };
        // Where prologues save SP too, that tells them from a spill.
        stores(self.link) && (self.arch.sp_off() == 0 || stores(sp))
    }

    /// An address at or before `pc` where its function has not yet touched the stack.
    fn prologue(&self, pc: CodeAddress) -> Option<u64> {
        let limit = if pc.is_instruction() { PROLOGUE_LIMIT } else { 0 };
        let mut ahead = self.instructions(pc.value()).take(limit).take_while(goes_straight_on);
        let store = ahead.find(|next| self.saves_link(next)).or_else(|| self.store_before(pc))?;
        let store = store.address;
        // Room for the frame may have been made a little earlier.
        let entry = Value::Register(self.arch.sp, 0);
        let reach = PROLOGUE_LIMIT as u64 * self.abi.sizes[0];
        let starts = self.before(store, reach).filter_map(|start| {
            let moved = self.approach(start, store)?.get(self.arch.sp).above(&entry);
            (moved != Some(0)).then_some((moved.unwrap_or(0), start))
        });
        let start = starts.min_by_key(|&(moved, _)| moved).map_or(store, |(_, start)| start);
        Some(start.min(pc.value()))
    }

    /// The nearest store of the link register before `pc`, unless a function starts in between.
    fn store_before(&self, pc: CodeAddress) -> Option<Instruction> {
        let starts = self.code.named_functions();
        let floor = starts[..starts.partition_point(|&start| start <= pc.for_lookup())].last();
        let behind = self.before(pc.value(), FUNCTION_REACH).take_while(|at| Some(at) >= floor);
        behind.filter_map(|address| self.decode(address)).find(|earlier| self.saves_link(earlier))
    }

    /// What the instructions from `start` on have done when a frame is at `pc`.
    fn reach(&self, start: u64, pc: CodeAddress) -> Option<Machine> {
        let (sp, link) = (self.arch.sp, self.link);
        let through_link = Target::Computed(Operand::register(link));
        let mut at_switch = None;
        let reached = self.explore(start, self.machine(), |instruction, machine| {
            if pc == CodeAddress::Instruction(instruction.address) {
                return ControlFlow::Break(machine.clone());
            }
            machine.run(instruction);
            if pc == CodeAddress::Return(instruction.end()) && instruction.calls_function() {
                return ControlFlow::Break(machine.clone());
            }
            // A jump from within a frame is a switch, and any later instruction may be a case.
            let in_frame = Value::Register(sp, 0).above(machine.get(sp)) > Some(0);
            let is_computed = instruction.is_indirect() && instruction.class == Class::Jump;
            if in_frame && is_computed && instruction.target != Some(through_link) {
                at_switch.get_or_insert_with(|| machine.clone());
            }
            ControlFlow::Continue(())
        });
        // A call that never returns may have led into a leaf, which has no prologue to tell it by.
        let intact = |machine: &Machine| *machine.get(link) == Value::Register(link, 0);
        let certain = reached.as_ref().is_some_and(intact)
            || !pc.is_instruction()
            || self.will_call(pc.value());
        reached.or(at_switch).filter(|_| certain)
    }

    /// Whether the code at `pc` can make a call without saving the link register first.
    fn will_call(&self, pc: u64) -> bool {
        let next = self.explore(pc, self.machine(), |instruction, _| {
            if instruction.calls_function() || self.saves_link(instruction) {
                return ControlFlow::Break(instruction.calls_function());
            }
            ControlFlow::Continue(())
        });
        next == Some(true)
    }
}
