// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Symbolic values.

use std::sync::Arc;

use crate::Register;

/// A number, in terms of the registers and the memory at some instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// Nothing is known of it.
    Unknown,
    /// This number.
    Constant(u64),
    /// `cfa + offset`, in an unwind rule.
    Cfa(i64),
    /// `register + offset`
    Register(Register, i64),
    /// `*address + offset`
    Load(Arc<Value>, i64),
    /// Whatever the instruction at an address computed, plus an offset.
    Computed(u64, i64),
    /// The result of a DWARF expression, in an unwind rule.
    Expression(Arc<[u8]>),
}

impl Value {
    /// The word at this address.
    #[inline]
    pub fn load(self) -> Self {
        match self {
            Self::Unknown => Self::Unknown,
            address => Self::Load(Arc::new(address), 0),
        }
    }

    /// This value, `amount` higher.
    #[inline]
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
    #[inline]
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
