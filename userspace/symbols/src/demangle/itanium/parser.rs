// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The state of a parse, and the tokens that all productions are made of.

use super::tree::{Node, Part, Tree};

/// Ordinary template code nests some dozens deep.
const DEEPEST_NESTING: usize = 256;
/// The most of a symbol that is read.
const LONGEST_SYMBOL: usize = 64 << 10;

/// The compilers mangle a dependent `A::b` differently, and only failure tells which one it was.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Dialect {
    /// `sr1AE1b`
    #[default]
    Clang,
    /// `sr1A1b`, where `A` is a type that can be substituted.
    Gcc,
}

type Production<'a> = fn(&mut Parser<'a>) -> Option<Part<'a>>;

#[derive(Default)]
pub(super) struct Parser<'a> {
    pub(super) rest: &'a [u8],
    pub(super) dialect: Dialect,
    pub(super) tree: Tree<'a>,
    pub(super) substitutions: Vec<Part<'a>>,
    /// In the type of a conversion operator, the arguments after `T_` are the operator's.
    pub(super) is_in_conversion: bool,
    depth: usize,
}

impl<'a> Parser<'a> {
    pub(super) fn new(mangled: &'a [u8], dialect: Dialect) -> Self {
        Self { rest: &mangled[..mangled.len().min(LONGEST_SYMBOL)], dialect, ..Self::default() }
    }

    /// Runs a production that can contain itself.
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth == DEEPEST_NESTING {
            return None;
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// What is left, for a `match` whose guards may eat from it.
    pub(super) fn peek(&self) -> &'a [u8] {
        self.rest
    }

    pub(super) fn sees(&self, code: &str) -> bool {
        self.rest.starts_with(code.as_bytes())
    }

    pub(super) fn sees_digit(&self) -> bool {
        self.rest.first().is_some_and(u8::is_ascii_digit)
    }

    pub(super) fn eat(&mut self, code: &str) -> bool {
        self.expect(code).is_some()
    }

    pub(super) fn expect(&mut self, code: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(code.as_bytes())?;
        Some(())
    }

    /// The meaning of whichever code of `table` comes next.
    pub(super) fn eat_one_of<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        let first = self.rest.first()?;
        let mut entries = table.iter().filter(|(code, _)| code.as_bytes()[0] == *first);
        entries.find(|(code, _)| self.eat(code)).map(|&(_, meaning)| meaning)
    }

    pub(super) fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    pub(super) fn take_while(&mut self, is_wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let count = self.rest.iter().take_while(|byte| is_wanted(byte)).count();
        self.take(count).unwrap_or_default()
    }

    pub(super) fn digits(&mut self) -> Part<'a> {
        Part::Text(self.take_while(u8::is_ascii_digit))
    }

    pub(super) fn number(&mut self, radix: u32) -> Option<usize> {
        let is_digit = |byte: &u8| !byte.is_ascii_lowercase() && char::from(*byte).is_digit(radix);
        let digits = std::str::from_utf8(self.take_while(is_digit)).ok()?;
        u16::from_str_radix(digits, radix).ok().map(usize::from)
    }

    /// `_` is 0, `0_` is 1, and so on.
    pub(super) fn index(&mut self, radix: u32) -> Option<usize> {
        let index = if self.sees("_") { 0 } else { self.number(radix)? + 1 };
        self.expect("_")?;
        Some(index)
    }

    /// What `parse` makes of everything up to `end`, which is consumed.
    pub(super) fn until(&mut self, end: &str, parse: Production<'a>) -> Option<Vec<Part<'a>>> {
        let mut parts = Vec::new();
        while !self.eat(end) {
            parts.push(parse(self)?);
        }
        Some(parts)
    }

    /// A [`Node::List`] of what comes [`until`](Self::until) `end`.
    pub(super) fn list(&mut self, end: &str, parse: Production<'a>) -> Option<Part<'a>> {
        let parts = self.until(end, parse)?;
        Some(self.tree.add(Node::List(parts)))
    }

    /// Lets later substitutions refer to `part`.
    pub(super) fn remember(&mut self, part: Part<'a>) -> Part<'a> {
        self.substitutions.push(part);
        part
    }
}
