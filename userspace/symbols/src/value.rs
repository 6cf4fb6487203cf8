// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A value out of a program, as probes fetch it and outputs show it.

use std::borrow::Cow;
use std::fmt;

use crate::text;

/// What a variable or a register held.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A number.
    Unsigned(u64),
    /// A number with a sign.
    Signed(i64),
    /// A pointer, or a number that was asked for in hexadecimal.
    Hexadecimal(u64),
    /// A floating-point number.
    Float(f64),
    /// A string.
    String(Vec<u8>),
    /// The start of a longer string.
    Cut(Vec<u8>),
    /// The memory could not be read.
    Fault,
    /// The value is not known at this site, for this reason.
    Unavailable(Cow<'static, str>),
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsigned(number) => write!(out, "{number}"),
            Self::Signed(number) => write!(out, "{number}"),
            Self::Hexadecimal(number) => write!(out, "{number:#x}"),
            Self::Float(number) => write!(out, "{number:?}"),
            Self::String(bytes) => out.write_str(&quoted(bytes)),
            Self::Cut(bytes) => write!(out, "{}...", quoted(bytes)),
            Self::Fault => out.write_str("(fault)"),
            Self::Unavailable(reason) => write!(out, "({})", text::printable(reason.as_bytes())),
        }
    }
}

fn quoted(bytes: &[u8]) -> String {
    let mut escaped = Vec::with_capacity(bytes.len());
    for &byte in bytes {
        if matches!(byte, b'"' | b'\\') {
            escaped.push(b'\\');
        }
        escaped.push(byte);
    }
    format!("\"{}\"", text::printable(&escaped))
}
