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

/// A value, in terms of the state at the entry.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    /// A register plus an offset.
    Sum(Sum),
    /// The word this far above the CFA, which the caller has put there.
    Stack(i64),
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
    settled: HashMap<Register, Sum>,
}

impl Prologue {
    pub fn read(arch: &Arch, instructions: impl Iterator<Item = Instruction>) -> Self {
        let mut prologue = Self::default();
        let mut values: HashMap<_, _> =
            (0..arch.register_count).map(|it| (it, Origin::Sum((it, 0)))).collect();
        let is_straight = |it: &Instruction| it.falls_through() && it.class != Class::Call;
        let mut is_padding = true;
        for instruction in instructions.take(MAX_INSTRUCTIONS).take_while(is_straight) {
            let is_landing_pad =
                prologue.after_padding.is_empty() && instruction.effects.is_empty();
            is_padding &= is_landing_pad || instruction.is_nop;
            prologue.after_padding.extend(is_padding.then(|| instruction.end()));
            let before = values.clone();
            let value = |(register, offset): Sum| match *before.get(&register)? {
                Origin::Sum((base, own)) => Some(Origin::Sum((base, own.wrapping_add(offset)))),
                word => (offset == 0).then_some(word),
            };
            let from_cfa = |place| match value(place)? {
                Origin::Sum((base, offset)) if base == arch.sp => {
                    Some(offset.wrapping_sub(arch.entry_cfa))
                }
                _ => None,
            };
            for &effect in &instruction.effects {
                let (register, value) = match effect {
                    Effect::Store(register, place) | Effect::StorePart(register, place, _) => {
                        let size = if let Effect::StorePart(.., size) = effect { size } else { 8 };
                        if let Some((value, start)) = value((register, 0)).zip(from_cfa(place)) {
                            prologue.note_store(
                                arch,
                                value,
                                start..start.saturating_add(size.into()),
                                &instruction,
                            );
                        }
                        continue;
                    }
                    Effect::Set(register, sum) => (register, value(sum)),
                    Effect::SetPart(register, from) => (register, value((from, 0))),
                    Effect::Load(register, place) => {
                        (register, from_cfa(place).filter(|&it| it >= 0).map(Origin::Stack))
                    }
                    other => (other.written().unwrap_or_default(), None),
                };
                if let Some(Origin::Sum(sum)) = value {
                    let settled = prologue.settled.entry(register).or_insert(sum);
                    // SP may move down in several steps, and a leaf's epilogue moves it up again.
                    *settled = if register == arch.sp { sum.min(*settled) } else { *settled };
                }
                values.remove(&register);
                values.extend(value.map(|value| (register, value)));
            }
        }
        prologue.settled.entry(arch.sp).or_insert((arch.sp, 0));
        prologue
    }

    fn note_store(&mut self, arch: &Arch, value: Origin, slot: Range<i64>, by: &Instruction) {
        let is_argument = match value {
            Origin::Sum((register, offset)) => offset == 0 && arch.arguments.contains(&register),
            Origin::Stack(_) => true,
        };
        if is_argument && !self.slots.iter().any(|(bytes, _)| bytes.contains(&slot.start)) {
            self.slots.push((slot, value));
            self.end = by.end();
        }
    }

    /// Whether it stores the argument in `register` in the frame.
    pub fn stores(&self, register: Register) -> bool {
        self.slots
            .iter()
            .any(|(_, origin)| matches!(origin, Origin::Sum((from, _)) if *from == register))
    }

    /// What `register` holds in the function's body, in terms of the registers at the entry.
    pub fn settled(&self, register: Register) -> Option<Sum> {
        self.settled.get(&register).copied()
    }
}
