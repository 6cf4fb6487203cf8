// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Steps that leave one word on the stack.

use std::ops::Range;

use runwind_core::fetch::{Operation, Space, Step};
use runwind_instructions::{Comparand, Comparison, Condition, Operand, Register};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Expression(Vec<Step>);

impl Expression {
    fn of(operation: Operation, operand: u64) -> Self {
        Self(vec![Step { operation, operand }])
    }

    pub fn constant(number: u64) -> Self {
        Self::of(Operation::Constant, number)
    }

    pub fn register(number: Register) -> Self {
        Self::of(Operation::Register, number.into())
    }

    pub fn is_register(&self) -> bool {
        matches!(self.0[..], [Step { operation: Operation::Register, .. }])
    }

    /// The address of the probed instruction.
    pub fn here() -> Self {
        Self::of(Operation::Address, 0)
    }

    pub fn flags() -> Self {
        Self::of(Operation::Flags, 0)
    }

    /// Where the link-time `address` is, seen from a probe whose own link-time address is `site`.
    pub fn relocated(address: u64, site: u64) -> Self {
        Self::here().plus(address.wrapping_sub(site) as i64)
    }

    /// The value of an operand of the instruction at `site`.
    pub fn operand(operand: Operand, site: u64) -> Self {
        let offset = operand.offset as u64;
        let start = if operand.is_relative {
            Self::relocated(offset, site)
        } else {
            Self::constant(offset)
        };
        let terms = operand.base.map(|base| (base, 1)).into_iter().chain(operand.index);
        terms.fold(start, |sum, (register, scale)| {
            sum.with(Operation::Add, Self::register(register).by(Operation::Multiply, scale.into()))
        })
    }

    pub fn with(mut self, operation: Operation, right: Self) -> Self {
        self.0.extend(right.0);
        self.0.push(Step { operation, operand: 0 });
        self
    }

    pub fn by(self, operation: Operation, right: u64) -> Self {
        use Operation::*;
        match (operation, right) {
            (Add | ShiftLeft | ShiftRight | ShiftRightSigned | Xor, 0) => self,
            (Multiply, 1) | (And, u64::MAX) => self,
            _ => self.with(operation, Self::constant(right)),
        }
    }

    pub fn plus(self, offset: i64) -> Self {
        self.by(Operation::Add, offset as u64)
    }

    /// The `size` bytes at this address.
    pub fn load(self, space: Space, size: u64) -> Self {
        let operation =
            if space == Space::User { Operation::LoadUser } else { Operation::LoadKernel };
        Self(self.then(operation, size))
    }

    /// The steps that fetch up to `limit` bytes of the string at this address.
    pub fn fetch_string(self, space: Space, limit: u64) -> Vec<Step> {
        match space {
            Space::User => self.then(Operation::UserString, limit),
            Space::Kernel => self.then(Operation::KernelString, limit),
        }
    }

    /// Its steps, and one that takes the word.
    pub fn then(mut self, operation: Operation, operand: u64) -> Vec<Step> {
        self.0.push(Step { operation, operand });
        self.0
    }

    /// 1 for 0, and 0 for 1.
    pub fn not(self) -> Self {
        self.by(Operation::Xor, 1)
    }

    /// 1 if this address lies outside the link-time `range`, or else 0.
    pub fn lies_outside(self, range: Range<u64>, site: u64) -> Self {
        let distance = self.with(Operation::Subtract, Self::relocated(range.start, site));
        distance.by(Operation::Below, range.end - range.start).not()
    }

    fn bit(self, position: u8) -> Self {
        self.by(Operation::ShiftRight, position.into()).by(Operation::And, 1)
    }

    /// 1 if `condition` holds, or else 0.
    pub fn condition(condition: Condition) -> Option<Self> {
        use Operation::*;
        Some(match condition {
            Condition::Flags { bits, table, .. } => {
                let placed =
                    bits.iter().zip(0..).map(|(&bit, to)| Self::flags().bit(bit).by(ShiftLeft, to));
                let number = placed.reduce(|low, high| low.with(Or, high))?;
                Self::constant(table.into()).with(ShiftRight, number).bit(0)
            }
            Condition::Bit { register, bit, is_set } => {
                Self::register(register).bit(bit).by(Xor, (!is_set).into())
            }
            Condition::Compare(Comparison { left, right, width, is_signed, holds }) => {
                // With the bits at the top and any sign flipped, the unsigned order is the right one.
                let ordered = |value: Self| {
                    value.by(ShiftLeft, 64 - u64::from(width)).by(Xor, u64::from(is_signed) << 63)
                };
                let left = ordered(Self::register(left));
                let right = ordered(match right {
                    Comparand::Register(register) => Self::register(register),
                    Comparand::Constant(number) => Self::constant(number as u64),
                });
                let greater = right.clone().with(Below, left.clone());
                let outcome = left.with(Below, right).not().with(Add, greater);
                let table =
                    holds.iter().zip(0..).map(|(&holds, bit)| u64::from(holds) << bit).sum();
                Self::constant(table).with(ShiftRight, outcome).bit(0)
            }
            Condition::Other => return None,
        })
    }
}
