// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reduces DWARF expressions to the forms that a table has.
//!
//! gimli's evaluator needs the values of registers. Here they stay unknown.

use gimli::{Encoding, Format, Operation, Reader};
use runwind_core::rule::{Base, Indirect, Recovery, Register};

use crate::arch::Arch;
use crate::cfi::Slice;

/// Longer expressions are not worth the attempt.
const SIZE_LIMIT: usize = 32;
/// The largest power of two that SFrame's block size holds.
const PERIOD_LIMIT: i64 = 128;
const ENCODING: Encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };

#[derive(Clone, Copy)]
enum Value {
    Constant(i64),
    /// `pc + offset`, of which only the bits below the page size are known before loading.
    Pc(i64),
    /// `base + offset`
    Sum(Base, i64),
    /// `8 * index + offset`
    Scaled(Register, i64),
    /// `base + 8 * index + offset`
    Indexed(Base, Register, i64),
    /// `*(base + 8 * index + offset) + addend`
    Loaded {
        base: Base,
        index: Option<Register>,
        offset: i64,
        addend: i64,
    },
}

/// What an expression comes to.
pub(super) struct Reduced {
    pub value: Recovery,
    /// The value repeats every so many bytes of code. It is 1 if the PC plays no part.
    pub period: u8,
}

/// The value of `expression` at `pc`, given what is `pushed` on the stack before it runs.
pub(super) fn reduce(
    mut expression: Slice,
    pushed: Option<Base>,
    pc: u64,
    arch: &Arch,
) -> Option<Reduced> {
    if expression.len() > SIZE_LIMIT {
        return None;
    }
    let mut stack = Vec::from_iter(pushed.map(|base| Value::Sum(base, 0)));
    let mut period = 1;
    while !Reader::is_empty(&expression) {
        let value = match Operation::parse(&mut expression, ENCODING).ok()? {
            Operation::Nop => continue,
            Operation::Drop => {
                stack.pop()?;
                continue;
            }
            Operation::Pick { index } => *stack.iter().nth_back(index.into())?,
            Operation::UnsignedConstant { value } => Value::Constant(value as i64),
            Operation::SignedConstant { value } => Value::Constant(value),
            Operation::RegisterOffset { register, offset, .. } => match Register(register.0) {
                register if register.0 == arch.convention.pc => Value::Pc(offset),
                register if register.0 >= arch.register_count => return None,
                register => Value::Sum(Base::Register(register), offset),
            },
            Operation::Deref { size: 8, space: false, .. } => match stack.pop()? {
                Value::Sum(base, offset) => Value::Loaded { base, index: None, offset, addend: 0 },
                Value::Indexed(base, index, offset) => {
                    Value::Loaded { base, index: Some(index), offset, addend: 0 }
                }
                _ => return None,
            },
            Operation::PlusConstant { value } => add(stack.pop()?, value as i64),
            operation => match (operation, stack.pop()?, stack.pop()?) {
                (Operation::And, Value::Constant(mask @ 0..PERIOD_LIMIT), Value::Pc(offset)) => {
                    period = period.max((mask as u8 + 1).next_power_of_two());
                    Value::Constant(pc.wrapping_add_signed(offset) as i64 & mask)
                }
                (operation, right, left) => combine(&operation, left, right)?,
            },
        };
        stack.push(value);
    }
    let value = match stack.pop()? {
        Value::Sum(base, offset) => Recovery::Value(base, offset.try_into().ok()?),
        Value::Loaded { base, index: None, offset, addend: 0 } => {
            Recovery::Saved(base, offset.try_into().ok()?)
        }
        Value::Loaded { base: Base::Register(base), index, offset, addend } => {
            let (offset, addend) = (offset.try_into().ok()?, addend.try_into().ok()?);
            Recovery::Indirect(Indirect { base, index, offset, addend })
        }
        _ => return None,
    };
    Some(Reduced { value, period })
}

fn add(mut value: Value, addend: i64) -> Value {
    let (Value::Constant(term)
    | Value::Pc(term)
    | Value::Sum(_, term)
    | Value::Scaled(_, term)
    | Value::Indexed(_, _, term)
    | Value::Loaded { addend: term, .. }) = &mut value;
    *term = term.wrapping_add(addend);
    value
}

fn combine(operation: &Operation<Slice>, left: Value, right: Value) -> Option<Value> {
    let (left, right) = match (operation, left, right) {
        (Operation::Plus, value, Value::Constant(addend))
        | (Operation::Plus, Value::Constant(addend), value) => return Some(add(value, addend)),
        (Operation::Minus, value, Value::Constant(amount)) => {
            return Some(add(value, amount.wrapping_neg()))
        }
        (Operation::Mul, Value::Sum(Base::Register(index), offset), Value::Constant(8))
        | (Operation::Shl, Value::Sum(Base::Register(index), offset), Value::Constant(3)) => {
            return Some(Value::Scaled(index, offset.wrapping_mul(8)));
        }
        (Operation::Plus, Value::Sum(base, offset), Value::Scaled(index, more))
        | (Operation::Plus, Value::Scaled(index, more), Value::Sum(base, offset)) => {
            return Some(Value::Indexed(base, index, offset.wrapping_add(more)));
        }
        (_, Value::Constant(left), Value::Constant(right)) => (left, right),
        _ => return None,
    };
    Some(Value::Constant(match operation {
        Operation::And => left & right,
        Operation::Mul => left.wrapping_mul(right),
        Operation::Shl => left.checked_shl(right.try_into().ok()?)?,
        Operation::Ge => (left >= right).into(),
        Operation::Gt => (left > right).into(),
        Operation::Le => (left <= right).into(),
        Operation::Lt => (left < right).into(),
        _ => return None,
    }))
}
