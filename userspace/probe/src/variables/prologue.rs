// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a function's first instructions do with its arguments.
//!
//! Unoptimised code has one location for each variable, which is true only after the prologue has
//! stored it there. Reading the prologue gives the register that holds it at the entry, so the probe
//! can stay on the first instruction, which no loop runs again.

use std::collections::HashMap;
use std::ops::Range;

use runwind_instructions::symbolic::{Machine, Value};
use runwind_instructions::{Class, Effect, Instruction, Register, Sum};

use crate::arch::Arch;

const MAX_INSTRUCTIONS: usize = 256;

/// Where an argument is at the entry.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Register(Register),
    /// The word this far above the CFA, which the caller has put there.
    Stack(i64),
}

fn above_cfa(address: &Value, arch: &Arch) -> Option<i64> {
    address.above(&Value::Register(arch.sp, arch.entry_cfa().into()))
}

#[derive(Default)]
pub(crate) struct Prologue {
    /// The bytes of the frame, counted from the CFA, that get the low bytes of an argument.
    pub slots: Vec<(Range<i64>, Origin)>,
    /// The address after the last such store.
    pub end: u64,
    /// The addresses after each of its first instructions that do nothing, such as `endbr64`.
    pub after_padding: Vec<u64>,
    /// What registers hold in the function's body, in terms of those at its entry.
    pub settled: HashMap<Register, Sum>,
}

impl Prologue {
    pub fn read(arch: &Arch, instructions: impl Iterator<Item = Instruction>) -> Self {
        let mut prologue = Self::default();
        let mut machine = Machine::new(arch.architecture);
        let is_straight = |next: &Instruction| next.falls_through() && next.class != Class::Call;
        let mut is_padding = true;
        for instruction in instructions.take(MAX_INSTRUCTIONS).take_while(is_straight) {
            let is_landing_pad =
                prologue.after_padding.is_empty() && instruction.effects.is_empty();
            is_padding &= is_landing_pad || instruction.is_nop;
            prologue.after_padding.extend(is_padding.then(|| instruction.end()));
            let before = machine.clone();
            machine.run(&instruction);
            for &effect in &instruction.effects {
                match effect {
                    Effect::Store(register, place) | Effect::StorePart(register, place, _) => {
                        let size = if let Effect::StorePart(.., size) = effect { size } else { 8 };
                        let (value, slot) = (before.get(register), before.sum(place));
                        prologue.note_store(arch, value, &slot, size, &instruction);
                    }
                    // An argument may be narrower than its register.
                    Effect::SetPart(register, from) => {
                        machine.set(register, before.get(from).clone())
                    }
                    // What comes back from the frame is for a local variable, and no longer the argument.
                    Effect::Load(register, place) => {
                        machine.set(register, before.sum(place).load())
                    }
                    _ => {}
                }
                let Some(register) = effect.written() else { continue };
                let Value::Register(base, offset) = *machine.get(register) else { continue };
                if base < arch.general_registers {
                    let sum = (base, offset);
                    let settled = prologue.settled.entry(register).or_insert(sum);
                    // SP may move down in several steps, and a leaf's epilogue moves it up again.
                    *settled = if register == arch.sp { sum.min(*settled) } else { *settled };
                }
            }
        }
        prologue.settled.entry(arch.sp).or_insert((arch.sp, 0));
        prologue
    }

    fn note_store(&mut self, arch: &Arch, value: &Value, slot: &Value, size: u8, by: &Instruction) {
        let origin = match value {
            &Value::Register(from, 0) if arch.arguments.contains(&from) => Origin::Register(from),
            Value::Load(from, 0) => match above_cfa(from, arch) {
                Some(offset @ 0..) => Origin::Stack(offset),
                _ => return,
            },
            _ => return,
        };
        let Some(start) = above_cfa(slot, arch) else { return };
        if !self.slots.iter().any(|(bytes, _)| bytes.contains(&start)) {
            self.slots.push((start..start.saturating_add(size.into()), origin));
            self.end = by.end();
        }
    }

    /// Whether it stores the argument in `register` in the frame.
    pub fn stores(&self, register: Register) -> bool {
        self.slots.iter().any(|(_, origin)| *origin == Origin::Register(register))
    }
}
