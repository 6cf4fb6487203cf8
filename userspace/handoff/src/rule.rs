// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How to get from a frame to its caller. Every source of unwind data is put in this form.

use std::sync::Arc;

/// A register, by its DWARF number.
pub type Register = u16;

/// A number, in terms of one frame's registers and of memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Unknown,
    Constant(u64),
    /// `cfa + offset`
    Cfa(i64),
    /// `register + offset`
    Register(Register, i64),
    /// `*address + offset`
    Load(Arc<Value>, i64),
    /// Whatever the instruction at an address computed, plus an offset.
    Computed(u64, i64),
    /// The result of a DWARF expression.
    Expression(Arc<[u8]>),
}

impl Value {
    /// The word at this address.
    pub fn load(self) -> Self {
        match self {
            Self::Unknown => Self::Unknown,
            address => Self::Load(Arc::new(address), 0),
        }
    }

    /// This value, `amount` higher.
    pub fn plus(&self, amount: i64) -> Self {
        let add = |offset: &i64| offset.wrapping_add(amount);
        match self {
            Self::Constant(value) => Self::Constant(value.wrapping_add_signed(amount)),
            Self::Cfa(offset) => Self::Cfa(add(offset)),
            Self::Register(register, offset) => Self::Register(*register, add(offset)),
            Self::Load(address, offset) => Self::Load(address.clone(), add(offset)),
            Self::Computed(origin, offset) => Self::Computed(*origin, add(offset)),
            Self::Unknown | Self::Expression(_) => Self::Unknown,
        }
    }

    /// How far this value is above `other`, if that is the same whatever the registers hold.
    pub fn above(&self, other: &Self) -> Option<i64> {
        let (high, low) = match (self, other) {
            (Self::Register(a, high), Self::Register(b, low)) if a == b => (high, low),
            (Self::Load(a, high), Self::Load(b, low)) if a == b => (high, low),
            (Self::Computed(a, high), Self::Computed(b, low)) if a == b => (high, low),
            _ => return None,
        };
        high.checked_sub(*low)
    }
}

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

    pub fn is_outermost(&self) -> bool {
        matches!(self.ra, Value::Unknown)
    }
}
