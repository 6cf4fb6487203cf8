// SPDX-License-Identifier: GPL-2.0 OR MIT

//! PHP 8, in any server API.

mod generators;
mod global;
mod innermost;
mod layout;
mod names;
mod placement;
mod routine;

use std::ops::Range;

use runwind_core::fetch::Step;
use runwind_elf::Elf;
use runwind_symbols::Language;

use crate::code::{Definition, Lines};
use crate::placement::Placement;
use crate::runtime::{Copied, Layout, Runtime};
use crate::symbols::Symbols;
use layout::Php;

const EVALUATOR: &str = "execute_ex";

pub(crate) fn may_be_in(elf: &Elf) -> bool {
    elf.may_export(b"zend_execute")
}

pub(crate) fn recognise(elf: &Elf) -> Option<Runtime> {
    let symbols = Symbols::read(elf);
    // Extensions name these too, but do not define them.
    symbols.find("zend_execute")?;
    let evaluator = symbols.function(EVALUATOR);
    let layout = Php::of(elf, &symbols, &evaluator).map(|php| Box::new(php) as _);
    Some(Runtime { language: Language::Php, evaluator, own_code: own_code(elf, &symbols), layout })
}

/// Many of PHP's functions have no prefix, so names decide only in a program that embeds it.
fn own_code(elf: &Elf, symbols: &Symbols<'_>) -> Vec<Range<u64>> {
    const PREFIXES: [&[u8]; 7] = [b"zend", b"php", b"PHP", b"zif_", b"zim_", b"sapi_", b"execute_"];
    if !elf.is_program() || symbols.find("php_embed_init").is_none() {
        return elf.code_ranges();
    }
    symbols.own_code(|name| {
        let name = name.strip_prefix(b"_").unwrap_or(name);
        PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    })
}

impl Layout for Php {
    fn steps(&self) -> Vec<Step> {
        routine::build(self)
    }

    fn decode(&self, kind: u64, values: Copied<'_>) -> Option<Definition> {
        let function = names::decode(kind, values)?;
        Some(Definition::new(function, Lines::Positions, 0))
    }

    fn placement(&self) -> Placement {
        placement::place
    }
}
