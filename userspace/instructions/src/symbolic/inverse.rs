// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds again, in a machine's present registers and stack, what its function started with.

use super::{Machine, Value};
use crate::Register;

/// A machine that has run from a function's start. Its answers are in terms of the present.
pub struct Inverse<'a> {
    /// The machine.
    pub machine: &'a Machine,
    /// The registers that an answer may count from, the preferred first.
    pub bases: &'a [Register],
}

impl Inverse<'_> {
    /// The canonical frame address.
    pub fn cfa(&self) -> Option<Value> {
        let convention = self.machine.convention;
        let cfa = Value::Register(convention.sp, convention.entry_cfa().into());
        self.in_register(&cfa).or_else(|| self.in_slot(&cfa))
    }

    /// The return address.
    pub fn return_address(&self) -> Option<Value> {
        let convention = self.machine.convention;
        if let Some(link) = convention.link {
            return self.original(link);
        }
        let slot = Value::Register(convention.sp, 0);
        let pushed = slot.clone().load();
        if self.machine.load(&slot) == pushed && self.machine.is_on_stack(&slot) {
            return Some(Value::Cfa(-i64::from(convention.word)).load());
        }
        self.in_register(&pushed)
    }

    /// What `register` held. A slot comes first, since another path may have changed the register.
    pub fn original(&self, register: Register) -> Option<Value> {
        let value = Value::Register(register, 0);
        self.in_slot(&value).or_else(|| (*self.machine.get(register) == value).then_some(value))
    }

    fn in_register(&self, value: &Value) -> Option<Value> {
        self.bases.iter().find_map(|&register| {
            Some(Value::Register(register, value.above(self.machine.get(register))?))
        })
    }

    fn in_slot(&self, value: &Value) -> Option<Value> {
        let addresses = self.machine.stores().map(|(address, _)| address);
        addresses.filter(|address| self.machine.is_on_stack(address)).find_map(|address| {
            let offset = value.above(&self.machine.load(address))?;
            Some(self.in_register(address)?.load().plus(offset))
        })
    }
}
