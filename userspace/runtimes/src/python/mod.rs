// SPDX-License-Identifier: GPL-2.0 OR MIT

//! CPython.

mod layout;
mod line_table;
mod routine;
mod strings;

use runwind_core::fetch::Step;
use runwind_elf::Elf;
use runwind_symbols::{Language, SourceFunction};

use crate::code::Definition;
use crate::runtime::{Copied, Layout, Runtime};
use crate::symbols::Symbols;
use layout::Python;

const EVALUATOR: &str = "_PyEval_EvalFrameDefault";

pub(crate) fn recognise(elf: &Elf) -> Option<Runtime> {
    // A program that embeds it and exports nothing still has this section, from 3.10 on.
    let section = elf.section(".PyRuntime").ok().flatten().map(|section| section.address);
    if section.is_none() && !elf.may_export(b"PyEval_EvalFrame") {
        return None;
    }
    let symbols = Symbols::read(elf);
    let mut evaluator = symbols.function(EVALUATOR);
    if evaluator.is_empty() {
        evaluator = symbols.function("PyEval_EvalFrameEx");
    }
    if section.is_none() && evaluator.is_empty() {
        return None;
    }
    let runtime = symbols.find("_PyRuntime").map(|symbol| symbol.address).or(section);
    Some(Runtime {
        language: Language::Python,
        evaluator,
        own_code: symbols.own_code(|name| name.strip_prefix(b"_").unwrap_or(name).starts_with(b"Py")),
        layout: Python::of(elf, &symbols, runtime).map(|python| Box::new(python) as _),
    })
}

impl Layout for Python {
    fn steps(&self) -> Vec<Step> {
        routine::build(self)
    }

    fn decode(&self, address: u64, mut values: Copied<'_>) -> Option<Definition> {
        let name = self.strings.decode(&mut values)?;
        let file = self.strings.decode(&mut values)?;
        let (first_line, first_traceable) = (values.number()? as u32, values.number()? as u32);
        let (table, is_cut) = values.maybe_cut()?;
        let lines = line_table::decode(self.minor, table, is_cut, first_line, first_traceable);
        let bytecode = if self.minor >= 11 { address.wrapping_add(self.code.bytecode) } else { 0 };
        let origin = bytecode.wrapping_sub(line_table::BEFORE_START.into());
        Some(Definition { function: SourceFunction { name, file, first_line }, lines, origin })
    }
}
