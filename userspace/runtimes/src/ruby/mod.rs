// SPDX-License-Identifier: GPL-2.0 OR MIT

//! CRuby.

mod context;
mod definition;
mod first_yjit;
mod layout;
mod line_table;
mod method_names;
mod objects;
mod routine;

use std::ops::Range;

use runwind_core::fetch::Step;
use runwind_elf::Elf;
use runwind_symbols::Language;

use crate::code::Definition;
use crate::runtime::{Copied, Layout, Runtime};
use crate::symbols::{instructions, Symbols};
use layout::Ruby;

/// How the names of its global functions start.
const PREFIXES: [&str; 11] = [
    "rb_",
    "rbimpl_",
    "ruby_",
    "onig",
    "Init_",
    "dln_",
    "coroutine_",
    "mjit_",
    "pm_",
    "st_",
    "setproctitle",
];
/// The loop that runs instructions is larger than this.
const LEAST_LOOP_BYTES: u64 = 8 << 10;
/// `rb_iseq_eval_main` is small, and calls fewer functions than this.
const MOST_CALLEES: usize = 16;

pub(crate) fn may_be_in(elf: &Elf) -> bool {
    elf.may_export(b"rb_profile_frames")
}

pub(crate) fn recognise(elf: &Elf) -> Option<Runtime> {
    let symbols = Symbols::read(elf);
    symbols.find("rb_profile_frames")?;
    let mut evaluator = symbols.function("rb_vm_exec");
    if evaluator.is_empty() {
        evaluator.extend(unnamed_evaluator(elf, &symbols));
    }
    let layout = Ruby::of(elf, &symbols, !evaluator.is_empty()).map(|ruby| Box::new(ruby) as _);
    let is_own = |name: &[u8]| PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
    Some(Runtime {
        language: Language::Ruby,
        evaluator,
        own_code: symbols.own_code(is_own),
        layout,
    })
}

/// `rb_vm_exec` in a stripped object: what `rb_iseq_eval_main` calls to get to the large loop. It
/// calls `setjmp`, so it is never inlined.
fn unnamed_evaluator(elf: &Elf, symbols: &Symbols<'_>) -> Option<Range<u64>> {
    let mut functions = elf.function_ranges().ok()?;
    functions.sort_by_key(|function| function.start);
    let callees = |caller: &Range<u64>| {
        let targets = instructions(elf, caller).filter_map(|branch| branch.direct_target());
        let found = targets.filter(|&target| target != caller.start).filter_map(|target| {
            functions.binary_search_by_key(&target, |function| function.start).ok()
        });
        Vec::from_iter(found.map(|index| functions[index].clone()))
    };
    let largest_callee = |caller: &Range<u64>| {
        callees(caller).iter().map(|callee| callee.end.saturating_sub(callee.start)).max()
    };
    let candidates = callees(symbols.function("rb_iseq_eval_main").first()?);
    let evaluator = candidates.into_iter().take(MOST_CALLEES).max_by_key(largest_callee)?;
    (largest_callee(&evaluator)? >= LEAST_LOOP_BYTES).then_some(evaluator)
}

impl Layout for Ruby {
    fn steps(&self) -> Vec<Step> {
        routine::build(self)
    }

    fn decode(&self, _: u64, values: Copied<'_>) -> Option<Definition> {
        definition::decode(self.version, values)
    }
}
