// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds a program's entry code, which has no caller.

use std::ops::Range;

use runwind_core::arch::Architecture;
use runwind_instructions::{decode, Mode};

use crate::{quirks, Elf};

/// How much code is searched for the end of an entry point that has no symbol.
pub(crate) const ENTRY_CODE_LIMIT: usize = 512;

impl Elf {
    /// The code at its entry point, if it is a program.
    pub fn entry_code(&self) -> Option<Range<u64>> {
        let entry = self.is_program().then(|| self.entry())?;
        let symbols = self.symbols().unwrap_or_default();
        let functions = symbols.iter().filter(|symbol| symbol.size > 0);
        let own = functions.clone().filter(|function| function.address == entry);
        let size = match own.map(|function| function.size).min() {
            Some(size) => size,
            None => straight_size(self.architecture()?, &self.read(entry, ENTRY_CODE_LIMIT).ok()?)?,
        };
        let later = functions.map(|function| function.address).filter(|&start| start > entry);
        let limit = later.fold(self.code_segment(entry)?.addresses().end, u64::min);
        Some(entry..entry.saturating_add(size.min(u32::MAX.into())).min(limit))
    }
}

/// The size of the instructions that start `code`, up to where they cannot run on or a callee begins.
fn straight_size(architecture: Architecture, code: &[u8]) -> Option<u64> {
    let (mut end, mut first_callee, mut next_call_is_last) = (0, u64::MAX, false);
    while end < first_callee {
        let rest = &code[end as usize..];
        let instruction = decode(Mode::of(architecture), rest, end).ok()?;
        end = instruction.end();
        let calls = instruction.calls_function();
        if !instruction.falls_through() || (calls && next_call_is_last) {
            return Some(end);
        }
        if let Some(callee) = instruction.direct_target().filter(|&target| calls && target >= end) {
            first_callee = first_callee.min(callee);
        }
        // With a link register, the second of two calls is to abort, and another function follows.
        next_call_is_last = quirks::precedes_last_call(architecture, rest)
            || (calls && architecture.convention().link.is_some());
    }
    Some(first_callee)
}
