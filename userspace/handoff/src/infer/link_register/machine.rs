// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs instructions on values that are in terms of the registers at the start.

use runwind_instructions::Class;

use super::{Effect, Instruction, Sum};
use crate::arch::Arch;
use crate::rule::{Register, Value};

/// Some address in the code's own object.
const OWN_ADDRESS: Value = Value::Computed(0, 0);
/// Some word that was read from there, as a stub reads its target.
pub const OWN_WORD: Value = Value::Computed(1, 0);

#[derive(Clone)]
pub struct Machine {
    arch: &'static Arch,
    registers: Vec<Value>,
    /// Each store's address and value, the latest last.
    stores: Vec<(Value, Value)>,
}

impl Machine {
    pub fn new(arch: &'static Arch) -> Self {
        let registers = arch.registers().map(|register| Value::Register(register, 0)).collect();
        Self { arch, registers, stores: Vec::new() }
    }

    pub fn get(&self, register: Register) -> &Value {
        &self.registers[usize::from(register)]
    }

    pub fn forget(&mut self, register: Register) {
        self.registers[usize::from(register)] = Value::Unknown;
    }

    /// The first place that `value` was stored to.
    pub fn slot_of(&self, value: &Value) -> Option<&Value> {
        self.stores.iter().find(|(_, stored)| stored == value).map(|(place, _)| place)
    }

    fn sum(&self, (base, offset): Sum) -> Value {
        self.get(base).plus(offset)
    }

    fn load(&self, address: Value) -> Value {
        match self.stores.iter().rfind(|(place, _)| *place == address) {
            Some((_, value)) => value.clone(),
            None if address.above(&OWN_ADDRESS).is_some() => OWN_WORD,
            // Saved registers are never behind a pointer that is itself in memory.
            None if matches!(address, Value::Register(..)) => address.load(),
            None => Value::Unknown,
        }
    }

    pub fn run(&mut self, instruction: &Instruction) {
        let mut results = Vec::new();
        for &effect in &instruction.effects {
            results.push(match effect {
                Effect::Set(register, sum) => (register, self.sum(sum)),
                Effect::Add(register, base, amount, factor) => match *self.get(amount) {
                    Value::Constant(amount) => {
                        (register, self.sum((base, (amount as i64).wrapping_mul(factor))))
                    }
                    _ => (register, Value::Unknown),
                },
                Effect::Constant(register, value) => (register, Value::Constant(value)),
                Effect::OwnAddress(register, _) => (register, OWN_ADDRESS),
                Effect::OwnWord(register) => (register, OWN_WORD),
                Effect::Load(register, sum) => (register, self.load(self.sum(sum))),
                Effect::Clobber(register)
                | Effect::SetPart(register, _)
                | Effect::AddOther(register) => (register, Value::Unknown),
                Effect::StorePart(..) => continue,
                Effect::Store(register, sum) => {
                    if let address @ Value::Register(..) = self.sum(sum) {
                        self.stores.push((address, self.get(register).clone()));
                    }
                    continue;
                }
            });
        }
        for (register, value) in results {
            self.registers[usize::from(register)] = value;
        }
        let arch = self.arch;
        match instruction.class {
            Class::Call if instruction.literal.is_none() => (arch.registers())
                .filter(|register| *register != arch.sp && !arch.callee_saved.contains(register))
                .for_each(|register| self.forget(register)),
            Class::SystemCall => self.forget(arch.result),
            _ => {}
        }
    }
}
