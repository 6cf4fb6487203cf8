// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which symbols a FUNCTION stands for.

use runwind_symbols::text::printable;
use runwind_symbols::{demangle, demangle_with_parameters, unversioned};
use wildmatch::WildMatch;

/// Stands for a `*` that is part of a name, while a glob is matched.
const LITERAL_STAR: char = '\0';

/// How the code under a symbol differs from the function that its source has. Each kind is a
/// greater change than the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Change {
    /// At most its name.
    None,
    /// It was a local function, which LLVM has renamed.
    Promoted,
    /// It is a copy that may lack some parameters.
    Parameters,
    /// It is a copy that may lack its result too.
    Signature,
    /// It is the rest of a function whose start is inlined, and is called from that start.
    Remainder,
    /// It is some of a function's blocks, which lie apart from its entry.
    Section,
}

/// What compilers add to a name, each after a dot and perhaps before a number.
const SUFFIXES: [(&str, Change); 15] = [
    ("lto_priv", Change::None),
    ("localalias", Change::None),
    ("ifunc", Change::None),
    ("llvm", Change::Promoted),
    ("__uniq", Change::Promoted),
    ("constprop", Change::Parameters),
    ("isra", Change::Signature),
    ("specialized", Change::Signature),
    ("argprom", Change::Signature),
    ("argelim", Change::Signature),
    ("part", Change::Remainder),
    ("cold", Change::Section),
    ("warm", Change::Section),
    ("eh", Change::Section),
    ("__part", Change::Section),
];

/// One way to read the text of a FUNCTION.
pub(crate) struct Pattern<'a> {
    text: &'a str,
    glob: Option<WildMatch>,
    pub is_glob: bool,
    /// It takes a `*` for a wildcard that looks like part of a type.
    pub is_far_fetched: bool,
}

impl<'a> Pattern<'a> {
    /// The first of these that matches anything is meant: the exact name; a glob in which the stars
    /// of `f(char*)` and `(*T).f` are part of the name; and one in which they are not.
    pub fn readings(text: &'a str) -> Vec<Self> {
        let reading = |glob: Option<&str>, is_far_fetched| Self {
            text,
            glob: glob.map(WildMatch::new),
            is_glob: glob.is_some_and(|glob| glob.contains(['*', '?'])),
            is_far_fetched,
        };
        let mut readings = vec![reading(None, false)];
        let protected = protect_pointers(text);
        if text.contains(['*', '?']) {
            readings.push(reading(Some(&protected), false));
        }
        if protected != text {
            readings.push(reading(Some(text), true));
        }
        readings
    }

    /// Whether it matches a name as the source has it, which in Go is the symbol too.
    pub fn matches_name(&self, name: &[u8]) -> bool {
        match &self.glob {
            Some(glob) => {
                let name = String::from_utf8_lossy(name);
                glob.matches(&name.replace('*', LITERAL_STAR.encode_utf8(&mut [0; 4])))
            }
            None => name == self.text.as_bytes(),
        }
    }

    /// A piece that was split off a function is not one, so only its own name matches it.
    pub fn matches(&self, symbol: &[u8]) -> bool {
        let (original, change) = original(symbol);
        self.text.as_bytes() == symbol
            || change < Change::Remainder && self.matches_any_form(original)
    }

    /// Whether `symbol` is the remainder of a function that it matches.
    pub fn matches_remainder(&self, symbol: &[u8]) -> bool {
        let (original, change) = original(symbol);
        change == Change::Remainder && self.matches_any_form(original)
    }

    fn matches_any_form(&self, symbol: &[u8]) -> bool {
        self.matches_name(symbol)
            || self.matches_name(&demangle(symbol))
            || self.text.contains('(') && self.matches_name(&demangle_with_parameters(symbol))
    }
}

/// Replaces each `*` that looks like part of a name: of a C++ type or operator, or of a Go receiver.
fn protect_pointers(text: &str) -> String {
    let is_in_name = |character: char| character.is_alphanumeric() || character == '_';
    let (mut protected, mut depth) = (String::new(), 0usize);
    for (at, character) in text.char_indices() {
        match character {
            '(' | '<' => depth += 1,
            ')' | '>' => depth = depth.saturating_sub(1),
            _ => {}
        }
        let (before, rest) = (protected.trim_end_matches(' '), &text[at + character.len_utf8()..]);
        let ends_type = depth > 0
            && before.ends_with(|last| is_in_name(last) || ['>', LITERAL_STAR].contains(&last))
            && rest.starts_with([')', ',', '*', '&', '>', ' '])
            && !rest.starts_with(").");
        let is_receiver = before.ends_with(".(") && rest.starts_with(is_in_name);
        if character == '*' && (ends_type || is_receiver || before.ends_with("operator")) {
            // A demangled name has no blank before it.
            protected.truncate(before.len());
            protected.push(LITERAL_STAR);
        } else {
            protected.push(character);
        }
    }
    protected
}

/// The symbol without its last suffix, and what that means. A number alone means nothing.
fn without_suffix(symbol: &[u8]) -> Option<(&[u8], Option<Change>)> {
    let dot = symbol.iter().rposition(|&byte| byte == b'.').filter(|&dot| dot > 0)?;
    let (rest, suffix) = (&symbol[..dot], &symbol[dot + 1..]);
    if !suffix.is_empty() && suffix.iter().all(u8::is_ascii_digit) {
        return Some((rest, None));
    }
    let &(_, change) = SUFFIXES.iter().find(|(known, _)| known.as_bytes() == suffix)?;
    Some((rest, Some(change)))
}

/// The symbol without a version or a compiler's suffixes, and what those say.
pub(crate) fn original(symbol: &[u8]) -> (&[u8], Change) {
    let (mut name, mut greatest) = (unversioned(symbol), Change::None);
    while let Some((rest, change)) = without_suffix(name) {
        (name, greatest) = (rest, greatest.max(change.unwrap_or(Change::None)));
    }
    (name, greatest)
}

/// The symbol of the function whose blocks `symbol` names, if it names some.
pub(crate) fn owner_of_section(symbol: &[u8]) -> Option<&[u8]> {
    let (owner, change) = match without_suffix(symbol)? {
        (unnumbered, None) => without_suffix(unnumbered)?,
        suffixed => suffixed,
    };
    (change == Some(Change::Section)).then_some(owner)
}

/// Whether both name one C++ constructor or destructor, and `outer` is the variant that does its
/// work through `inner`: the deleting one, or that of the complete object.
pub(crate) fn is_outer_variant(outer: &[u8], inner: &[u8]) -> bool {
    let [outer, inner] = [outer, inner].map(|symbol| original(symbol).0);
    let common = outer.iter().zip(inner).take_while(|(left, right)| left == right).count();
    outer.starts_with(b"_Z")
        && matches!(outer[..common], [.., b'C' | b'D'])
        && outer.get(common) < inner.get(common)
        && outer.get(common + 1..) == inner.get(common + 1..)
        && demangle(outer) == demangle(inner)
}

/// Whether `symbol` is mangled in one of Rust's two ways. The older ends in a hash.
pub(crate) fn is_rust(symbol: &[u8]) -> bool {
    let name = original(symbol).0;
    let hash = &name[name.len().saturating_sub("17h0123456789abcdefE".len())..];
    name.starts_with(b"_R") || name.starts_with(b"_ZN") && hash.starts_with(b"17h")
}

/// The name that stacks show.
pub(crate) fn shown(symbol: &[u8]) -> String {
    printable(&demangle(symbol))
}

/// The first few of `names`, for a message.
pub(crate) fn listed(names: impl IntoIterator<Item = String>) -> String {
    const MOST: usize = 5;
    let names = Vec::from_iter(std::collections::BTreeSet::from_iter(names));
    match names.split_at_checked(MOST) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
