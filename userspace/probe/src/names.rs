// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which symbols a FUNCTION stands for.

use runwind_symbols::text::printable;
use runwind_symbols::{demangle, demangle_with_parameters};
use wildmatch::WildMatch;

/// What compilers add to the name of a whole copy of a function.
const COPIES: [&str; 5] = [".constprop.", ".isra.", ".llvm.", ".lto_priv.", ".specialized."];

pub(crate) struct Pattern<'a> {
    text: &'a str,
    glob: Option<WildMatch>,
}

impl<'a> Pattern<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, glob: text.contains(['*', '?']).then(|| WildMatch::new(text)) }
    }

    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// A piece that was split off a function is not one, so only its own name matches it.
    pub fn matches(&self, symbol: &[u8]) -> bool {
        if self.text.as_bytes() == symbol {
            return true;
        }
        let is_named = |name: &[u8]| {
            let name = String::from_utf8_lossy(name);
            name == self.text || self.glob.as_ref().is_some_and(|glob| glob.matches(&name))
        };
        let original = original(symbol);
        [".cold", ".part."].iter().all(|mark| find(symbol, mark).is_none())
            && (is_named(original)
                || is_named(&demangle(original))
                || self.text.contains('(') && is_named(&demangle_with_parameters(original)))
    }
}

fn find(symbol: &[u8], mark: &str) -> Option<usize> {
    symbol.windows(mark.len()).position(|window| window == mark.as_bytes())
}

/// The symbol without a version, or the mark of a copy.
pub(crate) fn original(symbol: &[u8]) -> &[u8] {
    let marks = COPIES.iter().chain(&["@"]).filter_map(|mark| find(symbol, mark));
    &symbol[..marks.min().unwrap_or(symbol.len())]
}

/// Whether `part` names code that a compiler has moved out of `function`, as it seldom runs.
pub(crate) fn is_cold_part(part: &[u8], function: &[u8]) -> bool {
    let number = part.strip_prefix(function).and_then(|rest| rest.strip_prefix(b".cold"));
    number.is_some_and(|number| number.iter().all(|&it| it == b'.' || it.is_ascii_digit()))
}

/// The name that stacks show.
pub(crate) fn shown(symbol: &[u8]) -> String {
    printable(&demangle(symbol))
}
