// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The values of a hit.

use std::fmt;

use runwind_symbols::text;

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

/// What an argument was at one hit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// A number.
    Unsigned(u64),
    /// A number with a sign.
    Signed(i64),
    /// A pointer, or a number that was asked for in hexadecimal.
    Hexadecimal(u64),
    /// A floating-point number.
    Float(f64),
    /// A string.
    String(&'a [u8]),
    /// The start of a longer string.
    Cut(&'a [u8]),
    /// The memory could not be read.
    Fault,
    /// It is not known at this site, for this reason.
    Unavailable(&'static str),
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
    pub fn value<'a>(&self, values: &mut impl Iterator<Item = Fetched<'a>>) -> Value<'a> {
        if let Some(reason) = self.unavailable() {
            return Value::Unavailable(reason);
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
            (Form::String(array), Some(Fetched::Cut(bytes)))
                if array != Some(bytes.len() as u64) =>
            {
                Some(Value::Cut(bytes))
            }
            (_, Some(Fetched::Whole(bytes) | Fetched::Cut(bytes))) => Some(Value::String(bytes)),
            _ => None,
        };
        value.unwrap_or(Value::Fault)
    }
}

impl Value<'_> {
    /// A number or a string. Whatever is less than a whole value is an object.
    pub fn json(&self) -> String {
        match self {
            Self::Unsigned(_) | Self::Signed(_) => self.to_string(),
            Self::Float(number) if number.is_finite() => self.to_string(),
            Self::Float(_) | Self::Hexadecimal(_) => format!("\"{self}\""),
            Self::String(bytes) => text::json_string(bytes),
            Self::Cut(bytes) => format!(r#"{{"truncated":{}}}"#, text::json_string(bytes)),
            Self::Fault => r#"{"error":"fault"}"#.to_owned(),
            Self::Unavailable(reason) => {
                format!(r#"{{"error":"unavailable","reason":"{reason}"}}"#)
            }
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |bytes: &[u8]| {
            let escaped = bytes.iter().flat_map(|&byte| {
                matches!(byte, b'"' | b'\\').then_some(b'\\').into_iter().chain([byte])
            });
            format!("\"{}\"", text::printable(&escaped.collect::<Vec<_>>()))
        };
        match self {
            Self::Unsigned(number) => write!(out, "{number}"),
            Self::Signed(number) => write!(out, "{number}"),
            Self::Hexadecimal(number) => write!(out, "{number:#x}"),
            Self::Float(number) => write!(out, "{number:?}"),
            Self::String(bytes) => out.write_str(&quoted(bytes)),
            Self::Cut(bytes) => write!(out, "{}...", quoted(bytes)),
            Self::Fault => out.write_str("(fault)"),
            Self::Unavailable(reason) => write!(out, "({reason})"),
        }
    }
}
