// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The SFrame decoder: a search agrees with the listing, and no read leaves the section.

#![no_main]

use std::cell::Cell;

use runwind_core::address::SectionOffset;
use runwind_core::arch::X86_64;
use runwind_core::flat_rules::{FlatRow, FlatRules};
use runwind_core::packed::PackedRule;
use runwind_core::rule::{Recovery, Rule};
use runwind_core::sframe::{Dialect, Error, Function, Header, Row, Section, Source, Version};
use runwind_core::trace::Method;

/// How many functions, and rows of each, are searched for.
const SEARCHES: usize = 6;

/// Counts the reads. Unless `noise` is 0, the bytes change and vanish as a program's memory can.
struct Watched<'a> {
    bytes: &'a [u8],
    reads: &'a Cell<usize>,
    noise: u8,
}

impl Source for Watched<'_> {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Error> {
        self.bytes.read(offset, buffer).expect("a read stays inside the section");
        let count = self.reads.replace(self.reads.get() + 1);
        match (count % 8 == usize::from(self.noise % 8), buffer.first_mut()) {
            (true, _) if self.noise >= 0xf0 => return Err(Error::Unreadable),
            (true, Some(byte)) => *byte ^= self.noise,
            _ => {}
        }
        Ok(())
    }
}

type Listing = [(Function, Vec<Row>)];

fn end(function: &Function) -> i128 {
    i128::from(function.start.0) + i128::from(function.size)
}

/// Whether each instruction has one meaning.
fn is_orderly(listing: &Listing) -> bool {
    listing.is_sorted_by(|(a, _), (b, _)| end(a) <= b.start.0.into())
        && listing.iter().all(|(_, rows)| rows.is_sorted_by_key(|row| row.start))
}

fn listed_rule(listing: &Listing, version: Version, code: i64) -> Option<Rule> {
    let (function, rows) =
        listing.iter().find(|(it, _)| it.start.0 <= code && i128::from(code) < end(it))?;
    if rows.is_empty() {
        let is_marker = version == Version::V3 && !function.flexible && !function.signal;
        return is_marker.then_some(Rule::OUTERMOST);
    }
    let offset = code.abs_diff(function.start.0);
    let offset = function.block_size.map_or(offset, |size| offset % u64::from(size.get()));
    rows.iter().rfind(|row| u64::from(row.start.0) <= offset).map(|row| row.rule)
}

fn check(bytes: &[u8], header: Header, noise: u8) {
    let reads = &Cell::new(0);
    let section = Section::new(Watched { bytes, reads, noise }, header);
    let is_valid = section.validate().is_ok() && noise == 0;
    assert!(reads.take() <= 2 * bytes.len(), "validation takes linear time");

    let mut listing = Vec::new();
    for function in section.functions().take(if is_valid { usize::MAX } else { SEARCHES }) {
        let Ok(function) = function.inspect_err(|_| assert!(!is_valid)) else { continue };
        let rows: Vec<_> = section.rows(&function).flatten().collect();
        assert!(!is_valid || rows.len() == function.row_count as usize);
        for Row { rule, .. } in &rows {
            let is_indirect = |it| matches!(it, Recovery::Indirect(_));
            assert!(!is_indirect(rule.ra) && !is_indirect(rule.fp));
            assert!(!is_indirect(rule.cfa) || header.has(Header::EXTENDED));
        }
        listing.push((function, rows));
    }

    let is_orderly = is_valid && is_orderly(&listing);
    let rows = vec![FlatRow::default(); bytes.len()];
    let flat = FlatRules::new::<X86_64>(&section, rows).filter(|_| is_valid);
    let borders = listing.iter().take(SEARCHES).flat_map(|(function, rows)| {
        let starts = rows.iter().take(SEARCHES).map(|row| row.start.0).chain([function.size]);
        starts.map(|start| function.start.0.wrapping_add(start.into()))
    });
    for code in borders.chain([i64::MIN]).flat_map(|code| [code.wrapping_sub(1), code]) {
        reads.set(0);
        let found = section.find(SectionOffset(code));
        assert!(reads.get() <= 2 * bytes.len(), "a search takes linear time");
        assert!(found.is_ok() || !is_valid, "{code:#x}: {found:?}");
        if let Some(packed) = flat.as_ref().and_then(|flat| flat.find(SectionOffset(code))) {
            let rule = found.unwrap().expect("the table has what its flat rows have");
            assert_eq!(PackedRule::new::<X86_64>(&rule, Method::Table), Some(packed));
        }
        if is_orderly {
            assert_eq!(found, Ok(listed_rule(&listing, header.version, code)), "{code:#x}");
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let read = |dialect| Header::read(&bytes, bytes.len() as u64, dialect);
    let Ok(header) = read(Dialect::Extended) else {
        return assert!(read(Dialect::Standard).is_err());
    };
    assert_eq!(read(Dialect::Standard).ok(), (!header.has(Header::EXTENDED)).then_some(header));
    check(bytes, header, 0);
    check(bytes, header, bytes[bytes.len() - 1] | 1);
});
