// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rules for V8's builtins, which are in the file's text without CFI.

mod arm64;
mod x86_64;

use std::ops::Range;

use runwind_core::arch::Architecture;
use runwind_core::rule::Rule;

use crate::cfi::IndexedFde;
use crate::Elf;

/// At least one of these precedes each builtin.
const TRAP: u8 = 0xcc;
/// The builtins start a page, and have about 2 MiB.
const PAGE_SIZE: u64 = 4096;
const SIZES: Range<u64> = 512 << 10..8 << 20;
/// `push %rbp; mov %rsp, %rbp; push $0xcdcdcd` begins `PushAllRegistersAndIterateStack` on x86-64.
const STACK_SCANNER_START: [u8; 9] = [0x55, 0x48, 0x89, 0xe5, 0x68, 0xcd, 0xcd, 0xcd, 0x00];
/// Its size, with the padding around it.
const STACK_SCANNER_SIZES: Range<u64> = 32..128;

impl Elf {
    /// Whether it may define V8's constants for debuggers. That is quickly told.
    pub fn may_have_v8(&self) -> bool {
        self.has_sections() && self.may_export(b"v8dbg_SmiTag")
    }

    /// The code of V8's builtins, if it has those. Stripping takes their names, so they are told as
    /// the one large gap in the CFI.
    pub fn v8_builtins(&self) -> Option<Range<u64>> {
        let functions = self.may_have_v8().then(|| self.cfi_ranges().ok())??;
        let gaps = functions.windows(2).filter_map(|pair| {
            let gap = pair[0].end.checked_next_multiple_of(PAGE_SIZE)?..pair[1].start;
            let is_code = gap.end <= self.code_segment(gap.start)?.addresses().end;
            (is_code && SIZES.contains(&gap.end.checked_sub(gap.start)?)).then_some(gap)
        });
        let mut gap = gaps.max_by_key(|gap| gap.end - gap.start)?;
        // A page before them has only a label for profilers.
        if self.read(gap.start, 1).ok()? == [TRAP] {
            gap.start += PAGE_SIZE;
        }
        Some(gap)
    }
}

/// The rules that the instructions of V8's builtins show.
pub struct V8Rules {
    /// The link-time address of the first builtin.
    pub start: u64,
    /// Each holds from its link-time address to the next one's. The last has no rule.
    rows: Vec<(u64, Option<Rule>)>,
}

impl V8Rules {
    /// Those of `elf`, if it has V8 for x86-64 or arm64.
    pub fn derive(elf: &Elf) -> Option<Self> {
        let rows_of = match elf.architecture()? {
            Architecture::X86_64 => x86_64::rows,
            Architecture::Arm64 => arm64::rows,
            _ => return None,
        };
        let Range { start, end } = elf.v8_builtins()?;
        Some(Self::new(start..end, rows_of(&elf.read(start, (end - start) as usize).ok()?)))
    }

    /// Those of the assembly through which the collector calls itself, which is among C++ functions.
    /// `described` is in address order. On arm64, derived rows cover it.
    pub(super) fn of_stack_scanner(elf: &Elf, described: &[IndexedFde]) -> Option<Self> {
        if elf.architecture()? != Architecture::X86_64 || !elf.may_have_v8() {
            return None;
        }
        described.windows(2).find_map(|pair| {
            let Range { start, end } = pair[0].code.end..pair[1].code.start;
            let size = end.checked_sub(start).filter(|size| STACK_SCANNER_SIZES.contains(size))?;
            let code = elf.read(start, size as usize).ok()?;
            let offset = code
                .windows(STACK_SCANNER_START.len())
                .position(|bytes| bytes == STACK_SCANNER_START)?;
            Some(Self::new(start + offset as u64..end, x86_64::rows(&code[offset..])))
        })
    }

    fn new(Range { start, end }: Range<u64>, rows: Vec<(usize, Option<Rule>)>) -> Self {
        let rows = rows.into_iter().map(|(offset, rule)| (start + offset as u64, rule));
        let mut rows = Vec::from_iter(rows.chain([(end, None)]));
        rows.dedup_by_key(|row| row.1);
        Self { start, rows }
    }

    /// The rule for the instruction at the link-time `address`.
    pub fn find(&self, address: u64) -> Option<Rule> {
        self.rows[..self.rows.partition_point(|row| row.0 <= address)].last()?.1
    }

    /// All rules, in address order.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Range<u64>, Rule)> + '_ {
        self.rows.windows(2).filter_map(|pair| Some((pair[0].0..pair[1].0, pair[0].1?)))
    }
}
