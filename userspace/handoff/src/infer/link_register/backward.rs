// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Follows a function from its prologue, which also serves one that never returns.
//!
//! A function that makes a call has saved its link register, so the nearest such store is taken
//! for its prologue. That holds only if the control flow leads from there to the frame.

use std::ops::ControlFlow;

use runwind_core::address::CodeAddress;
use runwind_instructions::symbolic::Machine;

use super::{Effect, Flow, Instruction, LinkAnalyser, Target};
use crate::rule::{Register, Rule, Value};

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
        bases.into_iter().filter_map(|base| self.undo(&machine, base)).collect()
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
        let ahead = self.instructions(pc.value()).take(if pc.is_instruction() {
            PROLOGUE_LIMIT
        } else {
            0
        });
        let mut ahead = ahead.take_while(|next| self.goes_straight_on(next));
        let store =
            ahead.find(|next| self.saves_link(next)).map(|store| store.address).or_else(|| {
                let names = self.code.named_functions();
                let floor = names[..names.partition_point(|&start| start <= pc.for_lookup())]
                    .last()
                    .copied();
                let behind = self
                    .before(pc.value(), FUNCTION_REACH)
                    .take_while(|&address| Some(address) >= floor);
                let mut behind = behind.filter_map(|address| self.decode(address));
                Some(behind.find(|earlier| self.saves_link(earlier))?.address)
            })?;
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

    /// What the instructions from `start` on have done when a frame is at `pc`.
    fn reach(&self, start: u64, pc: CodeAddress) -> Option<Machine> {
        let (sp, link) = (self.arch.sp, self.link);
        let mut at_switch = None;
        let reached = self.explore(start, self.machine(), |instruction, machine| {
            if pc == CodeAddress::Instruction(instruction.address) {
                return ControlFlow::Break(machine.clone());
            }
            machine.run(instruction);
            if pc == CodeAddress::Return(instruction.end()) && self.is_call(instruction) {
                return ControlFlow::Break(machine.clone());
            }
            // A jump from within a frame is a switch, and any later instruction may be a case.
            let in_frame = Value::Register(sp, 0).above(machine.get(sp)) > Some(0);
            if in_frame && matches!(self.flow(instruction), Flow::Jump(Target::Computed(_))) {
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
        let next =
            self.explore(pc, self.machine(), |instruction, _| match self.flow(instruction) {
                Flow::Call { .. } => ControlFlow::Break(true),
                _ if self.saves_link(instruction) => ControlFlow::Break(false),
                _ => ControlFlow::Continue(()),
            });
        next == Some(true)
    }

    /// The rule that leads from the state of `machine` back to its start, by the register `base`.
    fn undo(&self, machine: &Machine, base: Register) -> Option<Rule> {
        let arch = self.arch;
        let entry = Value::Register(arch.sp, 0);
        let size = entry.above(machine.get(base))?;
        let original = |register| {
            let value = Value::Register(register, 0);
            let store = machine.stores().find(|(_, stored)| **stored == value);
            let slot = store.and_then(|(slot, _)| slot.above(machine.get(base)));
            // The slot comes first, since another path may have changed the register.
            match slot.filter(|&slot| base != arch.sp || slot >= 0) {
                Some(slot) => Value::Register(base, slot).load(),
                None if *machine.get(register) == value => value,
                None => Value::Unknown,
            }
        };
        let ra = Some(original(self.link)).filter(|ra| *ra != Value::Unknown)?;
        let saved =
            arch.callee_saved.iter().map(|&register| (register, original(register))).collect();
        Some(Rule {
            saved,
            ..Rule::new(Value::Register(base, size.checked_sub(arch.sp_off())?), ra)
        })
    }
}
