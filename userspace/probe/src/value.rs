// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The values of a hit.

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
    Number {
        read: Bits,
        shown: Bits,
        is_hexadecimal: bool,
    },
    Float(u8),
    /// With the size of the array that holds it.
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
        match self.is_signed {
            true => ((word << spare) as i64 >> spare) as u64,
            false => word << spare >> spare,
        }
    }
}

/// One of the values that a hit carries.
#[derive(Clone, Copy, Debug)]
pub enum Fetched<'a> {
    /// A word in the machine's byte order, or a string.
    Whole(&'a [u8]),
    /// The start of a string.
    Cut(&'a [u8]),
    /// The memory could not be read.
    Fault,
}

impl Argument {
    /// Why it is not known at its site, if it is not.
    pub fn unavailable(&self) -> Option<&'static str> {
        match self.form {
            Form::Missing(reason) => Some(reason),
            _ => None,
        }
    }

    /// Its value, given those of the hit's values that earlier arguments have not taken.
    pub fn value<'a>(&self, values: &mut impl Iterator<Item = Fetched<'a>>) -> Value {
        if let Some(reason) = self.unavailable() {
            return Value::Unavailable(reason.into());
        }
        let word = |bytes: &[u8]| bytes.try_into().ok().map(u64::from_ne_bytes);
        let value = match (self.form, values.next()) {
            (Form::Number { read, shown, is_hexadecimal }, Some(Fetched::Whole(bytes))) => {
                word(bytes).map(|word| match shown.extend(read.extend(word)) {
                    number if is_hexadecimal => Value::Hexadecimal(number),
                    number if shown.is_signed => Value::Signed(number as i64),
                    number => Value::Unsigned(number),
                })
            }
            (Form::Float(32), Some(Fetched::Whole(bytes))) => {
                word(bytes).map(|word| Value::Float(f32::from_bits(word as u32).into()))
            }
            (Form::Float(_), Some(Fetched::Whole(bytes))) => {
                word(bytes).map(|word| Value::Float(f64::from_bits(word)))
            }
            (Form::CountedString, length) => {
                let length = match length {
                    Some(Fetched::Whole(bytes)) => word(bytes),
                    _ => None,
                };
                match (length, values.next()) {
                    (Some(0), _) => Some(Value::String(Vec::new())),
                    (Some(length), Some(Fetched::Whole(bytes) | Fetched::Cut(bytes))) => {
                        let whole =
                            bytes.get(..length as usize).map(|whole| Value::String(whole.into()));
                        whole.or_else(|| Some(Value::Cut(bytes.into())))
                    }
                    _ => None,
                }
            }
            (Form::String(array), Some(Fetched::Cut(bytes)))
                if array != Some(bytes.len() as u64) =>
            {
                Some(Value::Cut(bytes.into()))
            }
            (_, Some(Fetched::Whole(bytes) | Fetched::Cut(bytes))) => {
                Some(Value::String(bytes.into()))
            }
            _ => None,
        };
        value.unwrap_or(Value::Fault)
    }
}
