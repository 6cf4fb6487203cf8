// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How to get from a frame to its caller. Every source of unwind data is put in this form.

pub use runwind_instructions::symbolic::Value;
pub use runwind_instructions::Register;

/// The rule for one instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// The canonical frame address. It gives the caller's SP, unless `saved` has that too.
    pub cfa: Value,
    /// The return address. It is unknown in an outermost frame.
    pub ra: Value,
    /// The caller's registers, where this frame has changed them.
    pub saved: Vec<(Register, Value)>,
    /// The caller was interrupted, rather than making a call.
    pub interrupts: bool,
    /// The caller's stack may be anywhere.
    pub switches_stack: bool,
}

impl Rule {
    pub const OUTERMOST: Self = Self::new(Value::Unknown, Value::Unknown);

    pub const fn new(cfa: Value, ra: Value) -> Self {
        Self { cfa, ra, saved: Vec::new(), interrupts: false, switches_stack: false }
    }

    /// The caller's value of `register`, if this frame has changed that.
    pub fn saved(&self, register: Register) -> Option<&Value> {
        self.saved.iter().find(|(saved, _)| *saved == register).map(|(_, value)| value)
    }

    pub fn is_outermost(&self) -> bool {
        matches!(self.ra, Value::Unknown)
    }
}
