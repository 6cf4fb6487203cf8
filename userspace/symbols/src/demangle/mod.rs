// SPDX-License-Identifier: GPL-2.0 OR MIT

//! C++ and Rust names as their source spells them.

mod itanium;

use std::borrow::Cow;
use std::io::{Cursor, Write};

use itanium::Detail;

/// What follows the name of a function in that of its PLT stub.
pub const STUB_SUFFIX: &[u8] = b"@plt";
/// Back references let a short symbol stand for a name of any length.
const LONGEST_NAME: usize = 16 << 10;

/// The name without parameters, return type or hash. Any other symbol comes back as it is.
pub fn demangle(symbol: &[u8]) -> Cow<'_, [u8]> {
    demangle_as(symbol, Detail::Name)
}

/// The name with a C++ function's parameters and qualifiers, which tell overloads apart.
pub fn demangle_with_parameters(symbol: &[u8]) -> Cow<'_, [u8]> {
    demangle_as(symbol, Detail::Parameters)
}

fn demangle_as(symbol: &[u8], detail: Detail) -> Cow<'_, [u8]> {
    if !symbol.starts_with(b"_Z") && !symbol.starts_with(b"_R") {
        return Cow::Borrowed(symbol);
    }
    let target = symbol.strip_suffix(STUB_SUFFIX).unwrap_or(symbol);
    match rust(target).or_else(|| itanium::demangle(target, detail, LONGEST_NAME)) {
        Some(name) => Cow::Owned([&name, &symbol[target.len()..]].concat()),
        None => Cow::Borrowed(symbol),
    }
}

fn rust(symbol: &[u8]) -> Option<Vec<u8>> {
    let parsed = rustc_demangle::try_demangle(std::str::from_utf8(symbol).ok()?).ok()?;
    let mut name = Cursor::new([0; LONGEST_NAME]);
    write!(name, "{parsed:#}").ok()?;
    Some(name.get_ref()[..name.position() as usize].to_vec())
}
