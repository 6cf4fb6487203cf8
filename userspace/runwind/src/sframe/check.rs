// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a converted table covers, and where a file's own `.sframe` says something else.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::process::ExitCode;

use anyhow::{bail, Result};
use runwind_core::rule::Rule;
use runwind_core::sframe::{Abi, Dialect, Header};
use runwind_elf::{Coverage, Difference, Elf};

use super::dump::notation;

/// How many holes of a kind are named.
const EXAMPLE_COUNT: usize = 3;

pub fn check(elf: &Elf, out: &mut impl Write) -> Result<ExitCode> {
    let (table, coverage) = super::table_of(elf, Dialect::Extended)?;
    let converted = table.section()?;
    write_coverage(elf, &coverage, out)?;
    let header = converted.header();
    let (functions, rows) = (header.function_count, header.row_count);
    writeln!(out, "Table:      {functions} functions, {rows} rows, {} bytes", table.bytes.len())?;
    if header.has(Header::EXTENDED) {
        writeln!(out, "Extended:   the table has indirect CFAs or short rows, which SFrame lacks")?;
    }

    let Some(blob) = elf.sframe()? else {
        writeln!(out, ".sframe:    none")?;
        return Ok(ExitCode::SUCCESS);
    };
    if super::valid_section(&blob, Dialect::Standard)?.header().abi != header.abi {
        bail!(".sframe is for another architecture than the code; rebuild the file");
    }
    let comparison = runwind_elf::compare(elf, &blob, &table, coverage.entry_code.as_ref())?;
    let differing = total(comparison.differences.iter().map(|difference| difference.code.clone()));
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
    if coverage.derived_bytes > 0 {
        writeln!(
            out,
            "Derived:    {} of the code), without CFI",
            share(coverage.derived_bytes, code)
        )?;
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
