// SPDX-License-Identifier: GPL-2.0 OR MIT

//! All the rules of a table that can be packed, decoded ahead.
//!
//! A large program is interrupted at ever new instructions, which no cache has seen. A search of
//! these rows takes a tenth of the instructions that the table takes, and writes nothing.

use super::address::SectionOffset;
use super::arch::Arch;
use super::packed::PackedRule;
use super::sframe::{Header, Section, Source};
use super::trace::Method;

/// A rule, which holds up to the next row.
#[derive(Clone, Copy, Default)]
pub struct FlatRow {
    /// The distance from the first function.
    start: u32,
    /// 0 where only the table can tell. No rule of an uploaded table is.
    rule: u32,
}

/// The decoded rows of one table.
pub struct FlatRules<S> {
    /// `count` rows, and then in the room that those have left, an index of them. For each stretch
    /// of code, its `start` is the number of rows that start before that.
    rows: S,
    count: usize,
    /// A stretch is 2 to this power bytes long.
    stretch_bits: u32,
    origin: SectionOffset,
}

impl<S: core::ops::DerefMut<Target = [FlatRow]>> FlatRules<S> {
    /// The most rows that a table with this header needs.
    pub fn capacity(header: &Header) -> usize {
        (header.function_count as usize).saturating_mul(2).saturating_add(header.row_count as usize)
    }

    /// Decodes `table` into `rows`, unless its functions or their rows overlap or are out of order.
    pub fn new<A: Arch>(table: &Section<impl Source>, rows: S) -> Option<Self> {
        let origin = table.function(0).ok().filter(|_| table.header().has(Header::SORTED))?.start;
        let mut flat = Self { rows, count: 0, stretch_bits: 0, origin };
        for function in table.functions() {
            let function = function.ok()?;
            let start = flat.distance(function.start)?;
            flat.push(start, 0)?;
            if function.block_size.is_none() && function.row_count <= Section::<&[u8]>::SCAN_LIMIT {
                for row in table.rows(&function) {
                    let row = row.ok()?;
                    let rule = PackedRule::new::<A>(&row.rule, Method::Table);
                    flat.push(start.checked_add(row.start.0)?, rule.map_or(0, |rule| rule.0))?;
                }
            }
            flat.push(start.checked_add(function.size)?, 0)?;
        }
        flat.make_index();
        Some(flat)
    }

    fn make_index(&mut self) {
        let Some((rows, index)) = self.rows.split_at_mut_checked(self.count) else { return };
        let end = rows.last().map_or(0, |row| row.start);
        let shortest = (end as usize).checked_div(index.len().saturating_sub(1)).unwrap_or(0);
        self.stretch_bits = usize::BITS.wrapping_sub(shortest.leading_zeros());
        for (stretch, entry) in index.iter_mut().enumerate() {
            let start = (stretch as u64).wrapping_shl(self.stretch_bits);
            entry.start = rows.partition_point(|row| u64::from(row.start) < start) as u32;
        }
    }

    /// Adds a row, in the place of the last if that has the same start.
    fn push(&mut self, start: u32, rule: u32) -> Option<()> {
        match self.rows.get_mut(self.count.wrapping_sub(1)) {
            Some(last) if last.start > start => return None,
            Some(last) if last.start == start => last.rule = rule,
            _ => {
                *self.rows.get_mut(self.count)? = FlatRow { start, rule };
                self.count = self.count.wrapping_add(1);
            }
        }
        Some(())
    }

    #[inline]
    fn distance(&self, code: SectionOffset) -> Option<u32> {
        u32::try_from(code.0.checked_sub(self.origin.0)?).ok()
    }

    /// What the table has for the instruction at `code`, if that is among these rules.
    #[inline]
    pub fn find(&self, code: SectionOffset) -> Option<PackedRule> {
        let (rows, index) = self.rows.split_at_checked(self.count)?;
        let distance = self.distance(code)?;
        let stretch = u64::from(distance).wrapping_shr(self.stretch_bits) as usize;
        let (first, end) = match index.get(stretch..) {
            Some([this, next, ..]) => (this.start as usize, next.start as usize),
            _ => (0, rows.len()),
        };
        let reached = rows.get(first..end)?.partition_point(|row| row.start <= distance);
        let row = rows.get(first.wrapping_add(reached).checked_sub(1)?)?;
        (row.rule != 0).then_some(PackedRule(row.rule))
    }
}
