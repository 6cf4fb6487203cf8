// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs instructions on symbols: a [`Machine`] knows what each register and stack slot holds, in
//! terms of what the registers held at its start. A [`Search`] takes one along each path.

mod inverse;
mod search;
mod value;

use runwind_core::arch::{Architecture, Convention};

use crate::{Class, Effect, Instruction, Register, Sum};
pub use inverse::Inverse;
pub use search::{Path, Search};
pub use value::Value;

/// Some address in the code's own object.
const OWN_ADDRESS: Value = Value::Computed(0, 0);
/// Some word that was read from the code's own object, as a stub reads its target.
pub const OWN_WORD: Value = Value::Computed(1, 0);

/// Bytes that have been written.
#[derive(Clone, PartialEq)]
struct Store {
    address: Value,
    size: i64,
    value: Value,
}

/// The registers, by their DWARF numbers, and the memory that has been written.
#[derive(Clone)]
pub struct Machine {
    pub(crate) convention: &'static Convention,
    registers: Vec<Value>,
    /// Oldest first. A write through an unknown pointer is taken to miss the saved registers.
    stores: Vec<Store>,
}

impl Machine {
    /// A machine that has run nothing.
    pub fn new(architecture: Architecture) -> Self {
        let convention = architecture.convention();
        let saved = convention.callee_saved.iter().map(|register| register + 1);
        let count = saved.fold(convention.general_registers, u16::max);
        let registers = (0..count).map(|register| Value::Register(register, 0)).collect();
        Self { convention, registers, stores: Vec::new() }
    }

    /// What `register` holds.
    #[inline]
    pub fn get(&self, register: Register) -> &Value {
        self.registers.get(usize::from(register)).unwrap_or(&Value::Unknown)
    }

    /// What the stack pointer holds.
    #[inline]
    pub fn sp(&self) -> &Value {
        self.get(self.convention.sp)
    }

    /// What a register plus an offset comes to.
    #[inline]
    pub fn sum(&self, (base, offset): Sum) -> Value {
        self.get(base).plus(offset)
    }

    /// Puts `value` in `register`, if the architecture has that.
    #[inline]
    pub fn set(&mut self, register: Register, value: Value) {
        if let Some(slot) = self.registers.get_mut(usize::from(register)) {
            *slot = value;
        }
    }

    /// The word at `address`.
    pub fn load(&self, address: &Value) -> Value {
        let word = i64::from(self.convention.word);
        for store in self.stores.iter().rev() {
            match address.above(&store.address) {
                Some(0) if store.size == word => return store.value.clone(),
                Some(distance) if -word < distance && distance < store.size => {
                    return Value::Unknown
                }
                _ => {}
            }
        }
        match address {
            Value::Register(..) => address.clone().load(),
            // One pointer in memory is followed, as to a realigned frame. A list is not.
            Value::Load(inner, _) if matches!(**inner, Value::Register(..)) => {
                address.clone().load()
            }
            _ => Value::Unknown,
        }
    }

    pub(crate) fn store(&mut self, address: Value, size: i64, value: Value) {
        if address != Value::Unknown {
            self.stores.retain(|store| store.address != address || store.size > size);
            self.stores.push(Store { address, size, value });
        }
    }

    /// Each address that has been written and what was written there, oldest first.
    pub fn stores(&self) -> impl Iterator<Item = (&Value, &Value)> {
        self.stores.iter().map(|store| (&store.address, &store.value))
    }

    /// Forgets all stores but the first of what each of `registers` started with, and that too once
    /// it is overwritten or SP has risen above it.
    pub fn keep_only_saves(&mut self, registers: &[Register]) {
        let save = |&register: &Register| {
            let value = Value::Register(register, 0);
            let is_save = |store: &&Store| {
                store.value == value
                    && self.is_on_stack(&store.address)
                    && self.load(&store.address) == value
            };
            self.stores.iter().find(is_save).cloned()
        };
        self.stores = registers.iter().filter_map(save).collect();
    }

    /// Keeps only what `other`, which has come another way, has too. Returns whether any was lost.
    pub fn join(&mut self, other: &Self) -> bool {
        let (count, mut has_lost) = (self.stores.len(), false);
        self.stores.retain(|store| other.stores.contains(store));
        for (value, theirs) in self.registers.iter_mut().zip(&other.registers) {
            if value != theirs && *value != Value::Unknown {
                (*value, has_lost) = (Value::Unknown, true);
            }
        }
        has_lost || self.stores.len() < count
    }

    /// Whether `address` counts from some SP, and the present one is not known to be above it.
    fn is_on_stack(&self, address: &Value) -> bool {
        let is_from_sp = match *address {
            Value::Register(base, _) => base == self.convention.sp,
            _ => matches!(address, Value::Computed(..)),
        };
        is_from_sp && self.sp().above(address).is_none_or(|distance| distance <= 0)
    }

    /// Forgets what a callee may change, given that it takes `popped` bytes off the stack.
    pub fn return_from_call(&mut self, popped: i64) {
        for (register, value) in (0..).zip(&mut self.registers) {
            if register == self.convention.sp {
                *value = value.plus(popped);
            } else if !self.convention.callee_saved.contains(&register) {
                *value = Value::Unknown;
            }
        }
    }

    /// Runs 64-bit code by its [effects](Instruction::effects). A call is taken to return.
    pub fn run(&mut self, instruction: &Instruction) {
        self.apply(&instruction.effects);
        if instruction.calls_function() {
            self.return_from_call(0);
        } else if instruction.class == Class::SystemCall {
            self.set(self.convention.result, Value::Unknown);
        }
    }

    /// The effects happen at once: no register is written until all have been read.
    fn apply(&mut self, effects: &[Effect]) {
        let [effect, rest @ ..] = effects else { return };
        let result = self.result(*effect);
        let stored = match *effect {
            Effect::Store(register, place) => {
                Some((self.sum(place), 8, self.get(register).clone()))
            }
            Effect::StorePart(_, place, size) => Some((self.sum(place), size, Value::Unknown)),
            _ => None,
        };
        // Memory is followed only from a register, since no saved register lies further away.
        if let Some((address @ Value::Register(..), size, value)) = stored {
            self.store(address, size.into(), value);
        }
        self.apply(rest);
        if let Some(register) = effect.written() {
            self.set(register, result);
        }
    }

    /// What `effect` writes to its register.
    fn result(&self, effect: Effect) -> Value {
        match effect {
            Effect::Set(_, sum) => self.sum(sum),
            Effect::Add(_, base, amount, factor) => match *self.get(amount) {
                Value::Constant(amount) => self.sum((base, (amount as i64).wrapping_mul(factor))),
                _ => Value::Unknown,
            },
            Effect::Constant(_, value) => Value::Constant(value),
            Effect::OwnAddress(..) => OWN_ADDRESS,
            Effect::OwnWord(_) => OWN_WORD,
            Effect::Load(_, place) => match self.sum(place) {
                address @ Value::Register(..) => self.load(&address),
                address if address.above(&OWN_ADDRESS).is_some() => OWN_WORD,
                _ => Value::Unknown,
            },
            _ => Value::Unknown,
        }
    }
}
