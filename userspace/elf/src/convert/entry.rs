// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds a program's entry code, where no FDE says that it has no caller.

use std::ops::Range;

use runwind_core::arch::Architecture;
use runwind_instructions::{decode, Class, Mode};

use crate::cfi::IndexedFde;
use crate::{quirks, Elf};

/// How much code is searched for the end of an entry point that has no symbol.
pub(crate) const ENTRY_CODE_LIMIT: usize = 512;

/// The entry code of `elf`, unless it is among the `described` code, which is in address order.
pub(super) fn undescribed_code(elf: &Elf, described: &[IndexedFde]) -> Option<Range<u64>> {
    let entry = elf.entry();
    let next = described.get(described.partition_point(|fde| fde.code.end <= entry));
    let next = next.map_or(u64::MAX, |fde| fde.code.start);
    if next <= entry || !elf.is_program() {
        return None;
    }
    let symbols = elf.symbols().unwrap_or_default();
    let functions = symbols.iter().filter(|symbol| symbol.size > 0);
    let own = functions.clone().filter(|function| function.address == entry);
    let size = match own.map(|function| function.size).min() {
        Some(size) => size,
        None => straight_size(elf.architecture()?, &elf.read(entry, ENTRY_CODE_LIMIT).ok()?)?,
    };
    let later = functions.map(|function| function.address).filter(|&start| start > entry);
    let limit = later.fold(next, u64::min).min(elf.code_segment(entry)?.addresses().end);
    Some(entry..entry.saturating_add(size.min(u32::MAX.into())).min(limit))
}

/// The size of the instructions that start `code`, up to where they cannot run on or a callee begins.
fn straight_size(architecture: Architecture, code: &[u8]) -> Option<u64> {
    let (mut end, mut first_callee, mut next_call_is_last) = (0, u64::MAX, false);
    while end < first_callee {
        let rest = &code[end as usize..];
        let instruction = decode(Mode::of(architecture), rest, end).ok()?;
        end = instruction.end();
        let calls = instruction.class == Class::Call && instruction.literal.is_none();
        if !instruction.falls_through() || (calls && next_call_is_last) {
            return Some(end);
        }
        if let Some(callee) = instruction.direct_target().filter(|&target| calls && target >= end) {
            first_callee = first_callee.min(callee);
        }
        next_call_is_last = quirks::precedes_last_call(architecture, rest);
    }
    Some(first_callee)
}
