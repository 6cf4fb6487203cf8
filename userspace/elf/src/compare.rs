// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where a file's own `.sframe` and the table converted from its CFI disagree.

use std::collections::BTreeSet;
use std::ops::Range;

use runwind_core::address::{Address, SectionOffset};
use runwind_core::rule::Rule;
use runwind_core::sframe::{Error, Function, Section};

use crate::{Blob, Elf, Table};

/// A section at its address.
struct Placed<'a> {
    section: Section<&'a [u8]>,
    address: Address,
    /// The functions and their code, in address order.
    functions: Vec<(Range<u64>, Function)>,
}

impl<'a> Placed<'a> {
    fn new(section: Section<&'a [u8]>, address: u64) -> Result<Self, Error> {
        let address = Address(address);
        let mut functions = Vec::new();
        for function in section.functions() {
            let function = function?;
            let start = function.start.address(address).0;
            functions.push((start..start.saturating_add(function.size.into()), function));
        }
        functions.sort_by_key(|(code, _)| code.start);
        Ok(Self { section, address, functions })
    }

    /// Adds the addresses inside `within` at which the rule of a function may change.
    fn add_boundaries(
        &self,
        (code, function): &(Range<u64>, Function),
        within: &Range<u64>,
        boundaries: &mut BTreeSet<u64>,
    ) {
        let starts = self.section.rows(function).flatten().map(|row| u64::from(row.start.0));
        let starts = starts.map(|start| code.start.saturating_add(start));
        boundaries.extend(starts.chain([code.start, code.end]).filter(|pc| within.contains(pc)));
        if function.block_size.is_some() {
            boundaries.extend(code.start.max(within.start)..code.end.min(within.end));
        }
    }

    fn rule(&self, pc: u64) -> Result<Option<Rule>, Error> {
        let offset = SectionOffset::between(self.address, Address(pc));
        self.section.find(offset)
    }
}

/// Code for which the two give different rules.
pub struct Difference {
    /// Its link-time addresses.
    pub code: Range<u64>,
    /// What `.sframe` says.
    pub native: Rule,
    /// What the converted table says.
    pub converted: Rule,
}

/// The bytes of code that `.sframe` describes, by what the converted table says of them.
#[derive(Default)]
pub struct Comparison {
    /// The table has the same rule.
    pub agreeing: u64,
    /// The table has no rule.
    pub unmatched: u64,
    /// The table has another rule. These are in address order.
    pub differences: Vec<Difference>,
    /// Where the table has no rule, in address order.
    holes: Vec<Range<u64>>,
}

impl Comparison {
    /// The code for which `.sframe` is not to be used, in address order: where it differs from the
    /// table, and where the converter has left out the CFI that it was made from.
    pub fn disputed(&self, elf: &Elf) -> Vec<Range<u64>> {
        let described =
            if self.holes.is_empty() { Vec::new() } else { elf.cfi_ranges().unwrap_or_default() };
        let has_cfi = |hole: &&Range<u64>| {
            let started = &described[..described.partition_point(|code| code.start < hole.end)];
            started.last().is_some_and(|code| code.end > hole.start)
        };
        let differing = self.differences.iter().map(|difference| &difference.code);
        let mut disputed: Vec<_> =
            differing.chain(self.holes.iter().filter(has_cfi)).cloned().collect();
        disputed.sort_unstable_by_key(|code| code.start);
        disputed.dedup_by(|next, last| {
            let adjoins = last.end == next.start;
            last.end = if adjoins { next.end } else { last.end };
            adjoins
        });
        disputed
    }

    fn add(&mut self, code: Range<u64>, native: Rule, converted: Option<Rule>) {
        let size = code.end - code.start;
        match (converted, self.differences.last_mut()) {
            (None, _) => {
                self.unmatched += size;
                self.holes.push(code);
            }
            (Some(converted), _) if converted == native => self.agreeing += size,
            (Some(converted), Some(last))
                if (last.code.end, last.native, last.converted)
                    == (code.start, native, converted) =>
            {
                last.code.end = code.end;
            }
            (Some(converted), _) => self.differences.push(Difference { code, native, converted }),
        }
    }
}

/// Compares the `.sframe` of `elf` with its converted table. `entry_code` is left out, as the
/// table's rule for that is the converter's own.
pub fn compare(
    elf: &Elf,
    sframe: &Blob,
    table: &Table,
    entry_code: Option<&Range<u64>>,
) -> Result<Comparison, Error> {
    let native = Placed::new(Section::parse(&sframe.bytes)?, sframe.address)?;
    let converted = Placed::new(table.section()?, table.address)?;
    let mut comparison = Comparison::default();
    let mut done = 0;
    // Some code is compared byte by byte, and headers may claim any amount of it.
    let mut room = elf.size();
    for function @ (code, _) in &native.functions {
        let mut segments = elf.segments().iter().map(|segment| segment.addresses());
        let limit = segments.find(|range| range.contains(&code.start)).map_or(0, |range| range.end);
        let code = code.start.max(done)..code.end.min(limit);
        if code.is_empty() {
            continue;
        }
        done = code.end;
        room = room.checked_sub(code.end - code.start).ok_or(Error::ScanLimit)?;
        let mut boundaries = BTreeSet::from([code.start, code.end]);
        native.add_boundaries(function, &code, &mut boundaries);
        let first = converted.functions.partition_point(|(other, _)| other.end <= code.start);
        for other in
            converted.functions[first..].iter().take_while(|(other, _)| other.start < code.end)
        {
            converted.add_boundaries(other, &code, &mut boundaries);
        }
        for (&start, &end) in boundaries.iter().zip(boundaries.iter().skip(1)) {
            let has_cfi = !entry_code.is_some_and(|entry| entry.contains(&start));
            if let Some(rule) = native.rule(start)? {
                comparison.add(start..end, rule, converted.rule(start)?.filter(|_| has_cfi));
            }
        }
    }
    Ok(comparison)
}
