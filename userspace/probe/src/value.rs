// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The values of a hit.

use runwind_client::Value as Fetched;
use runwind_symbols::Value;

/// How to make a [`Value`] of what a probe has fetched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    /// Its NAME, or else its text.
    pub name: String,
    pub(crate) form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// The low bits that were read, and those that are shown.
    Number { read: Bits, shown: Bits, is_hexadecimal: bool },
    /// A float of this many bits.
    Float(u8),
    /// A string, with the size of the array that holds it.
    String(Option<u64>),
    /// Two values: a length, and bytes that go on beyond it.
    CountedString,
    /// Nothing is fetched, for this reason.
    Missing(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bits {
    pub count: u8,
    pub is_signed: bool,
}

impl Bits {
    pub fn unsigned(count: u8) -> Self {
        Self { count, is_signed: false }
    }

    fn extend(self, word: u64) -> u64 {
        let spare = 64 - self.count.clamp(1, 64);
        if self.is_signed {
            ((word << spare) as i64 >> spare) as u64
        } else {
            word << spare >> spare
        }
    }
}

/// The number that a step has fetched, unless it faulted.
pub fn word(value: Option<Fetched>) -> Option<u64> {
    let Fetched::Whole(bytes) = value? else { return None };
    bytes.try_into().ok().map(u64::from_ne_bytes)
}

impl Argument {
    /// Why it is not known at its site, if it is not.
    pub fn unavailable(&self) -> Option<&'static str> {
        match self.form {
            Form::Missing(reason) => Some(reason),
            _ => None,
        }
    }

    /// Whether it is a string or a float, where it is known.
    pub fn is_never_integer(&self) -> bool {
        !matches!(self.form, Form::Number { .. } | Form::Missing(_))
    }

    /// Its value, given those of the hit's values that earlier arguments have not taken.
    pub fn value<'a>(&self, values: &mut impl Iterator<Item = Fetched<'a>>) -> Value {
        self.decode(values).unwrap_or(Value::Fault)
    }

    fn decode<'a>(&self, values: &mut impl Iterator<Item = Fetched<'a>>) -> Option<Value> {
        Some(match self.form {
            Form::Missing(reason) => Value::Unavailable(reason.into()),
            Form::Number { read, shown, is_hexadecimal } => {
                match shown.extend(read.extend(word(values.next())?)) {
                    number if is_hexadecimal => Value::Hexadecimal(number),
                    number if shown.is_signed => Value::Signed(number as i64),
                    number => Value::Unsigned(number),
                }
            }
            Form::Float(32) => Value::Float(f32::from_bits(word(values.next())? as u32).into()),
            Form::Float(_) => Value::Float(f64::from_bits(word(values.next())?)),
            Form::CountedString => match (word(values.next()), values.next()) {
                (Some(0), _) => Value::String(Vec::new()),
                (Some(length), Some(Fetched::Whole(bytes) | Fetched::Cut(bytes))) => {
                    match bytes.get(..length as usize) {
                        Some(whole) => Value::String(whole.into()),
                        None => Value::Cut(bytes.into()),
                    }
                }
                _ => return None,
            },
            Form::String(array) => match values.next()? {
                Fetched::Cut(bytes) if array != Some(bytes.len() as u64) => {
                    Value::Cut(bytes.into())
                }
                Fetched::Whole(bytes) | Fetched::Cut(bytes) => Value::String(bytes.into()),
                Fetched::Fault => return None,
            },
        })
    }
}
