// SPDX-License-Identifier: GPL-2.0 OR MIT

//! When a conditional transfer happens.

use crate::Register;

/// What has to hold, of the registers before the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// Some bits of RFLAGS, PSTATE or the PSW's mask, lowest first, form a number. That bit of
    /// `table` is set.
    Flags {
        /// The positions of the bits.
        bits: &'static [u8],
        /// The outcome for each number.
        table: u32,
        /// Set if it only asks whether the last result was zero, or was not.
        zero: Option<bool>,
    },
    /// A comparison that the instruction makes itself.
    Compare(Comparison),
    /// A bit of a register has a value.
    Bit {
        /// The register.
        register: Register,
        /// The bit's position.
        bit: u8,
        /// The value.
        is_set: bool,
    },
    /// Something else, or any condition of 32-bit ARM.
    Other,
}

/// The low bits of a register, against those of a second value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    /// The register.
    pub left: Register,
    /// The second value.
    pub right: Comparand,
    /// How many bits count.
    pub width: u8,
    /// The highest of them is a sign.
    pub is_signed: bool,
    /// Whether it holds if `left` is less, equal and greater.
    pub holds: [bool; 3],
}

/// What a register is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparand {
    /// Another register.
    Register(Register),
    /// A number.
    Constant(i64),
}

impl Condition {
    /// The condition that holds when `test` does, given the values of the flags at `bits`.
    pub(crate) fn of_flags<const N: usize>(
        bits: &'static [u8; N],
        zero: Option<bool>,
        test: impl Fn([bool; N]) -> bool,
    ) -> Self {
        let holds = |number: &u32| test(std::array::from_fn(|bit| number >> bit & 1 != 0));
        Self::Flags { bits, table: (0..1 << N).filter(holds).map(|number| 1 << number).sum(), zero }
    }

    /// The low `width` bits of `register` are `value`, or are not.
    pub(crate) fn equals(register: Register, width: u8, value: i64, is_equal: bool) -> Self {
        let (right, holds) = (Comparand::Constant(value), [!is_equal, is_equal, !is_equal]);
        Self::Compare(Comparison { left: register, right, width, is_signed: false, holds })
    }

    /// `Some(true)` if it asks whether something is zero, and `Some(false)` for the opposite.
    pub fn tests_zero(&self) -> Option<bool> {
        match *self {
            Self::Flags { zero, .. } => zero,
            Self::Compare(Comparison { right: Comparand::Constant(0), holds, .. }) => {
                (holds[0] == holds[2] && holds[0] != holds[1]).then_some(holds[1])
            }
            _ => None,
        }
    }
}
