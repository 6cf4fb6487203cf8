// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Steps that leave one word on the stack.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Not, Range, Shl, Shr, Sub};

use runwind_core::fetch::{Operation, Space, Step};
use runwind_instructions::{Comparand, Comparison, Condition, Operand, Register};

/// A number, as the steps that compute it. Arithmetic wraps around.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expression(Vec<Step>);

impl Expression {
    pub(crate) fn of(operation: Operation, operand: u64) -> Self {
        Self(vec![Step { operation, operand }])
    }

    /// What `steps` leave on the stack, which must be one word.
    pub fn from_steps(steps: &[Step]) -> Self {
        Self(steps.to_vec())
    }

    /// A number that is known now.
    pub fn constant(number: u64) -> Self {
        Self::of(Operation::Constant, number)
    }

    /// The general register with this DWARF number.
    pub fn register(number: Register) -> Self {
        Self::of(Operation::Register, number.into())
    }

    /// Whether it is nothing but a register.
    pub fn is_register(&self) -> bool {
        matches!(self.0[..], [Step { operation: Operation::Register, .. }])
    }

    /// The address of the probed instruction, or an interpreter's load bias.
    pub fn here() -> Self {
        Self::of(Operation::Address, 0)
    }

    /// In an interpreter's steps: where the thread has its thread-local variables.
    pub fn thread_pointer() -> Self {
        Self::of(Operation::ThreadPointer, 0)
    }

    /// In an interpreter's steps: the address of the thread's next instruction.
    pub fn program_counter() -> Self {
        Self::of(Operation::ProgramCounter, 0)
    }

    /// In an interpreter's steps: the PC, SP and FP of the first native frame that no rule describes.
    pub fn undescribed_frame() -> [Self; 3] {
        [0, 1, 2].map(|part| Self::of(Operation::Undescribed, part))
    }

    /// The register that holds the condition code.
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

    /// The result of `operation` on this and `right`.
    pub fn with(mut self, operation: Operation, right: Self) -> Self {
        self.0.extend(right.0);
        self.0.push(Step { operation, operand: 0 });
        self
    }

    /// Like [`with`](Self::with), for a constant. It takes no step if that would change nothing.
    pub fn by(self, operation: Operation, right: u64) -> Self {
        use Operation::*;
        match (operation, right) {
            (Add | ShiftLeft | ShiftRight | ShiftRightSigned | Xor, 0) => self,
            (Multiply, 1) | (And, u64::MAX) => self,
            _ => self.with(operation, Self::constant(right)),
        }
    }

    /// The address that is `offset` bytes from this one.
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

    /// The user's word that is `offset` bytes from this address.
    pub fn word(self, offset: u64) -> Self {
        (self + offset).load(Space::User, 8)
    }

    /// 1 if this is less than `right`, unsigned, or else 0.
    pub fn is_below(self, right: impl Into<Self>) -> Self {
        self.with(Operation::Below, right.into())
    }

    /// 1 if this is `right`, or else 0.
    pub fn equals(self, right: impl Into<Self>) -> Self {
        (self ^ right).is_below(1)
    }

    /// This, or 0 if it is a fault.
    pub fn or_zero(self) -> Self {
        Self(self.then(Operation::FaultAsZero, 0))
    }

    /// In an interpreter's steps: what the thread has remembered for this key, or any other word.
    pub fn recall(self) -> Self {
        Self(self.then(Operation::Recall, 0))
    }

    /// In an interpreter's steps: the number of the code at `address` that has `stamp`, or else 0.
    pub fn known_code(address: impl Into<Self>, stamp: impl Into<Self>) -> Self {
        address.into().with(Operation::FindCode, stamp.into())
    }

    /// In an interpreter's steps: a digest of this, and of the `length` bytes at `address`.
    pub fn digest(mut self, address: impl Into<Self>, length: impl Into<Self>) -> Self {
        self.0.extend(address.into().0);
        self.with(Operation::Digest, length.into())
    }

    /// In a probe's steps: the time, by the clock of samples.
    pub fn time() -> Self {
        Self::of(Operation::Time, 0)
    }

    /// In a probe's steps: the word that is kept under this key, or 0. The key is then forgotten.
    pub fn take(self) -> Self {
        Self(self.then(Operation::Take, 0))
    }

    /// The steps of a probe that keep `word` under this key.
    pub fn keep(self, word: impl Into<Self>) -> Vec<Step> {
        self.with(Operation::Keep, word.into()).0
    }

    /// In a probe's steps: the weight of `amount` more units of this stratum, which is mostly 0.
    pub fn sample(mut self, amount: impl Into<Self>, period: u64) -> Self {
        self.0.extend(amount.into().0);
        Self(self.then(Operation::Sample, period))
    }

    /// The steps that put it in a probe's variable, and that variable.
    pub fn stored_in(self, variable: u64) -> (Vec<Step>, Self) {
        (self.then(Operation::Set, variable), Self::of(Operation::Get, variable))
    }

    /// The steps that rule a hit out if this is 0.
    pub fn required(self) -> Vec<Step> {
        self.then(Operation::Require, 0)
    }

    /// The steps that make it the next value.
    pub fn fetched(self) -> Vec<Step> {
        self.then(Operation::Number, 0)
    }

    pub(crate) fn into_steps(self) -> Vec<Step> {
        self.0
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

impl From<u64> for Expression {
    fn from(number: u64) -> Self {
        Self::constant(number)
    }
}

/// 1 for 0, and 0 for 1.
impl Not for Expression {
    type Output = Self;

    fn not(self) -> Self {
        self.by(Operation::Xor, 1)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $operation:ident,)*) => {$(
        impl<R: Into<Expression>> $name<R> for Expression {
            type Output = Self;

            fn $method(self, right: R) -> Self {
                let right = right.into();
                match right.0[..] {
                    [Step { operation: Operation::Constant, operand }] => self.by(Operation::$operation, operand),
                    _ => self.with(Operation::$operation, right),
                }
            }
        }
    )*};
}

operators! {
    Add add Add,
    Sub sub Subtract,
    Mul mul Multiply,
    BitAnd bitand And,
    BitOr bitor Or,
    BitXor bitxor Xor,
    Shl shl ShiftLeft,
    Shr shr ShiftRight,
}
