// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From a condition to the steps that decide it at one site.

use runwind_core::fetch::{self, Operation, Space, Step};
use runwind_steps::Expression;

use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::spec::{Operator, Term};
use crate::value::{Argument, Bits, Form};

const SIGN: u64 = 1 << 63;

/// How the 64 bits of a number are to be ordered.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    Signed,
    Unsigned,
    /// The number is from 0 to `i64::MAX`, so both give the same.
    Either,
}

struct Number {
    word: Expression,
    order: Order,
}

/// Bytes in memory, which end in a NUL unless one of the lengths is reached.
struct Bytes {
    address: Expression,
    space: Space,
    length: Option<Expression>,
    array_length: Option<u64>,
}

enum Value<'a> {
    Number(Number),
    Bytes(Bytes),
    Text(&'a str),
}

struct Compiler<'a> {
    arch: &'a Arch,
    operands: &'a [(Argument, Vec<Step>)],
}

/// The steps that rule a hit out unless `test` holds. All `operands` are available.
pub(super) fn compile(
    arch: &Arch,
    test: &Term,
    operands: &[(Argument, Vec<Step>)],
) -> Result<Vec<Step>> {
    let steps = Compiler { arch, operands }.truth(test)?.required();
    fetch::validate(&steps, u64::MAX, true).map_err(|_| Error::ComplexCondition)?;
    Ok(steps)
}

fn extended(word: Expression, Bits { count, is_signed }: Bits) -> Expression {
    let spare = u64::from(64 - count.clamp(1, 64));
    let shift = if is_signed { Operation::ShiftRightSigned } else { Operation::ShiftRight };
    (word << spare).by(shift, spare)
}

/// 1 unless `word` is 0.
fn is_set(word: Expression) -> Expression {
    Expression::constant(0).is_below(word)
}

impl Compiler<'_> {
    /// 1 or 0, and never a fault.
    fn truth(&self, term: &Term) -> Result<Expression> {
        Ok(match term {
            Term::Not(inner) => !self.truth(inner)?,
            Term::Binary(Operator::Or, both) => self.truth(&both[0])? | self.truth(&both[1])?,
            Term::Binary(Operator::And, both) => self.truth(&both[0])? & self.truth(&both[1])?,
            Term::Binary(operator, both) if *operator != Operator::Mask => {
                self.comparison(*operator, both)?.or_zero()
            }
            _ => is_set(self.number(term)?.word).or_zero(),
        })
    }

    /// The error of the first operand among `terms`.
    fn blame<'t>(&self, terms: impl IntoIterator<Item = &'t Term>, problem: Error) -> Error {
        let name = terms.into_iter().find_map(|term| match term {
            Term::Operand(index) => Some(self.operands[*index].0.name.clone()),
            _ => None,
        });
        Error::In { subject: name.unwrap_or("if".into()), problem: problem.into() }
    }

    fn number(&self, term: &Term) -> Result<Number> {
        match self.value(term)? {
            Value::Number(number) => Ok(number),
            _ => Err(self.blame([term], Error::StringAsNumber)),
        }
    }

    fn value<'t>(&self, term: &'t Term) -> Result<Value<'t>> {
        let (word, order) = match term {
            Term::Text(text) => return Ok(Value::Text(text)),
            Term::Operand(index) => {
                let value = operand(&self.operands[*index]);
                return value.ok_or_else(|| self.blame([term], Error::FloatInCondition));
            }
            &Term::Number(number @ ..0) => (Expression::constant(number as u64), Order::Signed),
            &Term::Number(number) => {
                let order = if number < SIGN.into() { Order::Either } else { Order::Unsigned };
                (Expression::constant(number as u64), order)
            }
            Term::Binary(Operator::Mask, both) => {
                let (left, right) = (self.number(&both[0])?, self.number(&both[1])?);
                let is_small = left.order == Order::Either || right.order == Order::Either;
                (left.word & right.word, if is_small { Order::Either } else { left.order })
            }
            _ => (self.truth(term)?, Order::Either),
        };
        Ok(Value::Number(Number { word, order }))
    }

    fn comparison(&self, operator: Operator, both: &[Term; 2]) -> Result<Expression> {
        use Operator::*;
        let (left, right) = match (operator, self.value(&both[0])?, self.value(&both[1])?) {
            (StartsWith, Value::Bytes(bytes), Value::Text(text)) => {
                return Ok(self.starts_with(&bytes, text.as_bytes()))
            }
            (Equal | NotEqual, Value::Bytes(bytes), Value::Text(text))
            | (Equal | NotEqual, Value::Text(text), Value::Bytes(bytes)) => {
                let is_equal = self.equals(&bytes, text.as_bytes());
                // A shorter string may end just before a page that is missing.
                let first = bytes.length.unwrap_or(bytes.address.load(bytes.space, 1));
                #[expect(clippy::erasing_op, reason = "the step keeps a fault")]
                return Ok((first & 0) | if operator == Equal { is_equal } else { !is_equal });
            }
            (_, Value::Number(left), Value::Number(right)) if operator != StartsWith => {
                (left, right)
            }
            (_, Value::Number(_), Value::Text(_) | Value::Number(_))
            | (_, Value::Text(_), Value::Number(_)) => {
                return Err(self.blame(both, Error::NumberAsString))
            }
            _ => return Err(self.blame(both, Error::StringAsNumber)),
        };
        // C would convert silently, and `$retval < 0` would never hold.
        let is_never_negative = |index: usize, own: &Number| {
            let tests_sign = [[Less, AtLeast], [Greater, AtMost]][index].contains(&operator);
            let is_negative = |number| number < 0 || number == 0 && tests_sign;
            own.order != Order::Signed
                && matches!(both[1 - index], Term::Number(number) if is_negative(number))
        };
        let flip = match (left.order, right.order) {
            _ if is_never_negative(0, &left) || is_never_negative(1, &right) => None,
            (Order::Signed, Order::Unsigned) | (Order::Unsigned, Order::Signed) => None,
            (Order::Signed, _) | (_, Order::Signed) => Some(SIGN),
            _ => Some(0),
        };
        let flip = flip.ok_or_else(|| self.blame(both, Error::MixedSigns))?;
        let (left, right) = (left.word ^ flip, right.word ^ flip);
        Ok(match operator {
            Less => left.is_below(right),
            Greater => right.is_below(left),
            AtLeast => !left.is_below(right),
            AtMost => !right.is_below(left),
            Equal => left.equals(right),
            _ => !left.equals(right),
        })
    }

    fn equals(&self, bytes: &Bytes, text: &[u8]) -> Expression {
        match &bytes.length {
            Some(length) => {
                self.starts_with(bytes, text) & length.clone().equals(text.len() as u64)
            }
            None if bytes.array_length == Some(text.len() as u64) => self.starts_with(bytes, text),
            None => self.starts_with(bytes, &[text, b"\0"].concat()),
        }
    }

    fn starts_with(&self, bytes: &Bytes, start: &[u8]) -> Expression {
        let fits = bytes.array_length.is_none_or(|length| start.len() as u64 <= length);
        let mut holds = Expression::constant(fits.into());
        if let Some(length) = &bytes.length {
            holds = holds & !length.clone().is_below(start.len() as u64);
        }
        for (chunk, offset) in start.chunks(8).zip((0..).step_by(8)) {
            let append = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
            let expected = if self.arch.is_big_endian {
                chunk.iter().fold(0, append)
            } else {
                chunk.iter().rfold(0, append)
            };
            let word = bytes.address.clone().plus(offset).load(bytes.space, chunk.len() as u64);
            holds = holds & word.equals(expected);
        }
        holds.or_zero()
    }
}

/// What the steps of an argument would fetch, unless that is a float.
fn operand((argument, steps): &(Argument, Vec<Step>)) -> Option<Value<'static>> {
    let (last, before) = steps.split_last()?;
    let space = if last.operation == Operation::KernelString { Space::Kernel } else { Space::User };
    let bytes = |address, length, array_length| {
        Value::Bytes(Bytes {
            address: Expression::from_steps(address),
            space,
            length,
            array_length,
        })
    };
    Some(match argument.form {
        Form::Number { read, shown, .. } => Value::Number(Number {
            word: extended(extended(Expression::from_steps(before), read), shown),
            order: match shown {
                Bits { is_signed: true, .. } => Order::Signed,
                Bits { count: 64, .. } => Order::Unsigned,
                _ => Order::Either,
            },
        }),
        Form::String(array_length) => bytes(before, None, array_length),
        Form::CountedString => {
            let end = before.iter().position(|step| step.operation == Operation::Number)?;
            bytes(&before[end + 1..], Some(Expression::from_steps(&before[..end])), None)
        }
        Form::Float(_) | Form::Missing(_) => return None,
    })
}
