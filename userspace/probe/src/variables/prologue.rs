// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a function's first instructions do with its arguments.
//!
//! Unoptimised code has one location for each variable, which is true only after the prologue has
//! stored it there. Reading the prologue gives the register that holds it at the entry, so the probe
//! can stay on the first instruction, which no loop runs again.

use std::collections::HashMap;
use std::ops::Range;

use runwind_instructions::{Class, Effect, Instruction, Register, Sum};

use crate::arch::Arch;

const MAX_INSTRUCTIONS: usize = 256;

#[derive(Default)]
pub(crate) struct Prologue {
    /// The bytes of the frame, counted from the CFA, that get the low bytes of an argument's register.
    pub slots: Vec<(Range<i64>, Register)>,
    /// The address after the last such store.
    pub end: u64,
    /// What registers hold in the function's body, in terms of those at its entry.
    settled: HashMap<Register, Sum>,
}

impl Prologue {
    pub fn read(arch: &Arch, instructions: impl Iterator<Item = Instruction>) -> Self {
        let mut prologue = Self::default();
        let mut values: HashMap<_, _> = (0..arch.register_count).map(|it| (it, (it, 0))).collect();
        let is_straight = |it: &Instruction| it.falls_through() && it.class != Class::Call;
        for instruction in instructions.take(MAX_INSTRUCTIONS).take_while(is_straight) {
            let before = values.clone();
            let sum = |(base, offset): Sum| {
                before.get(&base).map(|it: &Sum| (it.0, it.1.wrapping_add(offset)))
            };
            for &effect in &instruction.effects {
                let (register, value) = match effect {
                    Effect::Store(register, place) | Effect::StorePart(register, place, _) => {
                        let size = if let Effect::StorePart(.., size) = effect { size } else { 8 };
                        prologue.note_store(
                            arch,
                            sum((register, 0)),
                            sum(place),
                            size,
                            &instruction,
                        );
                        continue;
                    }
                    Effect::Set(register, value) => (register, sum(value)),
                    Effect::SetPart(register, from) => (register, sum((from, 0))),
                    other => (other.written().unwrap_or_default(), None),
                };
                match value {
                    Some(value) => {
                        values.insert(register, value);
                        let settled = prologue.settled.entry(register).or_insert(value);
                        // SP may move down in several steps, and a leaf's epilogue moves it up again.
                        *settled = if register == arch.sp { value.min(*settled) } else { *settled };
                    }
                    None => drop(values.remove(&register)),
                }
            }
        }
        prologue.settled.entry(arch.sp).or_insert((arch.sp, 0));
        prologue
    }

    fn note_store(
        &mut self,
        arch: &Arch,
        value: Option<Sum>,
        place: Option<Sum>,
        size: u8,
        by: &Instruction,
    ) {
        let (Some((argument, 0)), Some((base, offset))) = (value, place) else { return };
        let start = offset.wrapping_sub(arch.entry_cfa);
        let is_new = !self.slots.iter().any(|(bytes, _)| bytes.contains(&start));
        if base == arch.sp && arch.arguments.contains(&argument) && is_new {
            self.slots.push((start..start.saturating_add(size.into()), argument));
            self.end = by.end();
        }
    }

    /// What `register` holds in the function's body, in terms of the registers at the entry.
    pub fn settled(&self, register: Register) -> Option<Sum> {
        self.settled.get(&register).copied()
    }
}
