// SPDX-License-Identifier: GPL-2.0 OR MIT

//! CPython.

mod layout;
mod line_table;
mod routine;
mod strings;

use std::ops::Range;

use runwind_core::fetch::Step;
use runwind_elf::Elf;
use runwind_instructions::Effect;
use runwind_symbols::{Language, SourceFunction};

use crate::code::Definition;
use crate::runtime::{Copied, Layout, Runtime};
use crate::symbols::{instructions, Symbols};
use layout::Python;

const EVALUATOR: &str = "_PyEval_EvalFrameDefault";

/// A program that embeds it and exports nothing still has this section, from 3.10 on.
fn runtime_section(elf: &Elf) -> Option<u64> {
    Some(elf.section(".PyRuntime").ok()??.address)
}

pub(crate) fn may_be_in(elf: &Elf) -> bool {
    elf.may_export(b"PyEval_EvalFrame") || runtime_section(elf).is_some()
}

pub(crate) fn recognise(elf: &Elf) -> Option<Runtime> {
    let section = runtime_section(elf);
    let symbols = Symbols::read(elf);
    let mut evaluator = symbols.function(EVALUATOR);
    if evaluator.is_empty() {
        evaluator = symbols.function("PyEval_EvalFrameEx");
    }
    if section.is_none() && evaluator.is_empty() {
        return None;
    }
    let runtime = symbols.find("_PyRuntime").map(|symbol| symbol.address).or(section);
    let layout = Python::of(elf, &symbols, runtime).map(|python| {
        let has_c_frames = matches!(python.minor, 11 | 12);
        let linking =
            evaluator.first().filter(|_| has_c_frames).and_then(|code| linking(elf, code, &python));
        Box::new(Python { linking, ..python }) as _
    });
    Some(Runtime {
        language: Language::Python,
        evaluator,
        own_code: symbols
            .own_code(|name| name.strip_prefix(b"_").unwrap_or(name).starts_with(b"Py")),
        layout,
    })
}

/// The part of the evaluator's prologue from its store to the thread's C frame to the next branch.
/// Compilers fill that C frame in anywhere up to there.
fn linking(elf: &Elf, evaluator: &Range<u64>, python: &Python) -> Option<Range<u64>> {
    let sp = elf.architecture()?.convention().sp;
    let is_link = |effect: &Effect| matches!(*effect, Effect::Store(_, (base, offset)) if base != sp && offset as u64 == python.thread.c_frame);
    let mut prologue =
        instructions(elf, evaluator).take_while(|instruction| !instruction.is_indirect());
    let start = prologue.find(|instruction| instruction.effects.iter().any(is_link))?.end();
    Some(start..prologue.find(|instruction| instruction.target.is_some())?.address)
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
        Some(Definition::new(SourceFunction { name, file, first_line }, lines, origin))
    }
}
