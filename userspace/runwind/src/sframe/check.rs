// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a converted table covers, and where a file's own `.sframe` says something else.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::ops::Range;
use std::process::ExitCode;

use anyhow::{bail, Result};
use runwind_core::address::{Address, SectionOffset};
use runwind_core::rule::Rule;
use runwind_core::sframe::{Abi, Function, Section};
use runwind_elf::{Coverage, Elf};

use super::dump::notation;

/// How many holes of a kind are named.
const EXAMPLE_COUNT: usize = 3;

pub fn check(elf: &Elf, out: &mut impl Write) -> Result<ExitCode> {
    let (table, coverage) = runwind_elf::convert_with_coverage(elf)?;
    let converted = Placed::new(Section::parse(&table.bytes)?, table.address)?;
    write_coverage(elf, &coverage, out)?;
    let header = converted.section.header();
    let (functions, rows) = (header.function_count, header.row_count);
    writeln!(out, "Table:      {functions} functions, {rows} rows, {} bytes", table.bytes.len())?;

    let Some(blob) = elf.sframe()? else {
        writeln!(out, ".sframe:    none")?;
        return Ok(ExitCode::SUCCESS);
    };
    let native = Placed::new(super::valid_section(&blob)?, blob.address)?;
    if native.section.header().abi != header.abi {
        bail!(".sframe is for another architecture than the code; rebuild the file");
    }
    let comparison = compare(elf, &native, &converted, &coverage)?;
    let differing = total(comparison.differences.iter().map(|it| it.code.clone()));
    writeln!(
        out,
        ".sframe:    {} bytes agree with the table, {differing} disagree, {} are not in it",
        comparison.agreeing, comparison.unmatched
    )?;
    for Difference { code, native, converted } in &comparison.differences {
        let (native, converted) = (describe(native, header.abi), describe(converted, header.abi));
        writeln!(out, "  {code:#x?}: .sframe has {native}; .eh_frame has {converted}")?;
    }
    Ok(if differing == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn total(ranges: impl Iterator<Item = Range<u64>>) -> u64 {
    ranges.fold(0, |sum, range| sum.saturating_add(range.end - range.start))
}

fn write_coverage(elf: &Elf, coverage: &Coverage, out: &mut impl Write) -> std::io::Result<()> {
    let share = |part: u64, whole: u64| {
        // Rounded down, so that 100% means all.
        let hundredths = u128::from(part) * 10_000 / u128::from(whole.max(1));
        format!("{part} bytes ({}.{:02}%", hundredths / 100, hundredths % 100)
    };
    let (code, described) = (total(elf.code_ranges().into_iter()), coverage.described_bytes);
    let converted = described - total(coverage.holes.iter().map(|hole| hole.code.clone()));
    writeln!(out, "Code:       {code} bytes")?;
    writeln!(out, "With CFI:   {} of the code)", share(described, code))?;
    writeln!(out, "Converted:  {} of those with CFI)", share(converted, described))?;
    writeln!(out, "Holes:      {}", coverage.holes.len())?;
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for hole in &coverage.holes {
        by_reason.entry(hole.reason).or_default().push(hole.code.clone());
    }
    for (reason, holes) in by_reason {
        let examples = holes.iter().take(EXAMPLE_COUNT).map(|code| format!("{code:#x?}"));
        let examples = examples.collect::<Vec<_>>().join(", ");
        let more = if holes.len() > EXAMPLE_COUNT { ", ..." } else { "" };
        let (count, size) = (holes.len(), total(holes.into_iter()));
        writeln!(out, "  {count} of {size} bytes in all: {reason} ({examples}{more})")?;
    }
    if coverage.unreadable_entries > 0 {
        writeln!(out, "Unreadable: {} CFI entries", coverage.unreadable_entries)?;
    }
    if let Some(code) = &coverage.entry_code {
        writeln!(out, "Entry code: {code:#x?} has no CFI and is marked as outermost")?;
    }
    Ok(())
}

fn describe(rule: &Rule, abi: Abi) -> String {
    if rule.is_outermost() {
        return "RA undefined".into();
    }
    let [cfa, fp, ra] = [rule.cfa, rule.fp, rule.ra].map(|recovery| notation(recovery, abi));
    let signed = if rule.ra_signed { "[s]" } else { "" };
    let signal = if rule.signal { ", signal frame" } else { "" };
    format!("CFA {cfa}, FP {fp}, RA {ra}{signed}{signal}")
}

/// A section at its address.
struct Placed<'a> {
    section: Section<&'a [u8]>,
    address: Address,
    /// The functions and their code, in address order.
    functions: Vec<(Range<u64>, Function)>,
}

impl<'a> Placed<'a> {
    fn new(section: Section<&'a [u8]>, address: u64) -> Result<Self> {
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

    fn rule(&self, pc: u64) -> Result<Option<Rule>> {
        let offset = SectionOffset::between(self.address, Address(pc));
        Ok(self.section.find(offset)?)
    }
}

struct Difference {
    code: Range<u64>,
    native: Rule,
    converted: Rule,
}

/// The bytes of code that `.sframe` describes, by what the converted table says of them.
#[derive(Default)]
struct Comparison {
    agreeing: u64,
    unmatched: u64,
    differences: Vec<Difference>,
}

impl Comparison {
    fn add(&mut self, code: Range<u64>, native: Rule, converted: Option<Rule>) {
        let size = code.end - code.start;
        match (converted, self.differences.last_mut()) {
            (None, _) => self.unmatched += size,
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

fn compare(
    elf: &Elf,
    native: &Placed,
    converted: &Placed,
    coverage: &Coverage,
) -> Result<Comparison> {
    let mut comparison = Comparison::default();
    let mut done = 0;
    for function @ (code, _) in &native.functions {
        let mut segments = elf.segments().iter().map(|segment| segment.addresses());
        let limit = segments.find(|it| it.contains(&code.start)).map_or(0, |it| it.end);
        let code = code.start.max(done)..code.end.min(limit);
        if code.is_empty() {
            continue;
        }
        done = code.end;
        let mut boundaries = BTreeSet::from([code.start, code.end]);
        native.add_boundaries(function, &code, &mut boundaries);
        let first = converted.functions.partition_point(|(it, _)| it.end <= code.start);
        for other in converted.functions[first..].iter().take_while(|(it, _)| it.start < code.end) {
            converted.add_boundaries(other, &code, &mut boundaries);
        }
        for (&start, &end) in boundaries.iter().zip(boundaries.iter().skip(1)) {
            // The rule for entry code is the converter's own, not that of `.eh_frame`.
            let has_cfi = !coverage.entry_code.as_ref().is_some_and(|it| it.contains(&start));
            if let Some(rule) = native.rule(start)? {
                comparison.add(start..end, rule, converted.rule(start)?.filter(|_| has_cfi));
            }
        }
    }
    Ok(comparison)
}
