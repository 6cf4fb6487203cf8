// SPDX-License-Identifier: GPL-2.0 OR MIT

//! C++ and Rust names as their source spells them.

use std::borrow::Cow;
use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// What follows the name of a function in that of its PLT stub.
pub const STUB_SUFFIX: &[u8] = b"@plt";
/// Back references let a short symbol stand for a name of any length.
const LONGEST_NAME: usize = 16 << 10;
/// The library's default is too low for ordinary template code.
const DEEPEST_NESTING: u32 = 256;

/// The name without parameters, return type or hash. Any other symbol comes back as it is.
pub fn demangle(symbol: &[u8]) -> Cow<'_, [u8]> {
    demangle_as(symbol, DemangleOptions::new().no_params())
}

/// The same with the types of a C++ function's parameters, which tell overloads apart.
pub fn demangle_with_parameters(symbol: &[u8]) -> Cow<'_, [u8]> {
    demangle_as(symbol, DemangleOptions::new())
}

fn demangle_as(symbol: &[u8], options: DemangleOptions) -> Cow<'_, [u8]> {
    if let Some(target) = symbol.strip_suffix(STUB_SUFFIX).filter(|it| !it.ends_with(STUB_SUFFIX)) {
        return [&demangle_as(target, options), STUB_SUFFIX].concat().into();
    }
    let mangled = symbol.starts_with(b"_Z") || symbol.starts_with(b"_R");
    let name = mangled.then(|| rust(symbol).or_else(|| cpp(symbol, options))).flatten();
    name.map_or(Cow::Borrowed(symbol), |name| Cow::Owned(name.0.into_bytes()))
}

fn rust(symbol: &[u8]) -> Option<Bounded> {
    let parsed = rustc_demangle::try_demangle(std::str::from_utf8(symbol).ok()?).ok()?;
    let mut name = Bounded::default();
    write!(name, "{parsed:#}").ok()?;
    Some(name)
}

fn cpp(symbol: &[u8], options: DemangleOptions) -> Option<Bounded> {
    let parsing = ParseOptions::default().recursion_limit(DEEPEST_NESTING);
    let printing = options.no_return_type().recursion_limit(DEEPEST_NESTING);
    let mut name = Bounded::default();
    Symbol::new_with_options(symbol, &parsing)
        .ok()?
        .structured_demangle(&mut name, &printing)
        .ok()?;
    Some(name)
}

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > LONGEST_NAME {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}
