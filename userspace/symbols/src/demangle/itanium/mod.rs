// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The names of the Itanium C++ ABI, as gcc and clang mangle them and as `c++filt -i` spells them.
//!
//! A [`Parser`] makes a [`Tree`] of a symbol, with a method for each production of the ABI's
//! grammar, and `print` spells that out. Constraints are parsed, as they add substitutions, but
//! are not printed.

/// A [`Node::Sequence`] of parts and literal text.
macro_rules! sequence {
    ($parser:expr, $($part:expr),+) => {{
        let parts = vec![$(Part::from($part)),+];
        $parser.tree.add(Node::Sequence(parts))
    }};
}

mod expressions;
mod names;
mod parser;
mod print;
mod tree;
mod types;

use parser::{Dialect, Parser};
use tree::Tree;

/// How deep template arguments are spelled out, at each attempt to fit a name in its limit.
const TEMPLATE_DEPTHS: [usize; 4] = [usize::MAX, 3, 1, 0];

/// How much of a function's type is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    Name,
    Parameters,
    ReturnType,
}

/// The name, in up to `limit` bytes. A longer one has `<...>` for its deepest template arguments.
pub(super) fn demangle(symbol: &[u8], detail: Detail, limit: usize) -> Option<Vec<u8>> {
    let parse = |dialect| {
        let mut parser = Parser::new(symbol.strip_prefix(b"_Z")?, dialect);
        let root = parser.symbol(detail)?;
        Some((parser.tree, root))
    };
    let (tree, root): (Tree, _) = parse(Dialect::Clang).or_else(|| parse(Dialect::Gcc))?;
    TEMPLATE_DEPTHS.into_iter().find_map(|depth| print::spell(&tree, root, depth, limit))
}
