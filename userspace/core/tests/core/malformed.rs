// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sections that are wrong.

use runwind_core::address::SectionOffset;
use runwind_core::sframe::{Dialect, Error, Section};

use crate::sections::{self, bytes, find};

#[test]
fn each_fault_has_its_own_error() {
    for (listing, position, value, error) in [
        (sections::V2, 0, 0xe3, Error::BadMagic),
        (sections::V2, 2, 4, Error::UnknownVersion(4)),
        (sections::V2, 3, 0x09, Error::UnknownFlags(0x09)),
        (sections::V2, 4, 9, Error::UnknownAbi(9)),
        (sections::V2, 4, 4, Error::UnknownAbi(4)),
        (sections::V2, 7, 1, Error::Truncated),
        (sections::V2, 11, 0xff, Error::Truncated),
        (sections::V2, 16, 0x10, Error::Truncated),
        (sections::V2, 44, 3, Error::BadFunction),
        (sections::V2, 65, 0, Error::BadFunction),
        (sections::V2, 69, 0x63, Error::BadRow),
        (sections::V3_SPECIAL, 111, 2, Error::BadFunction),
        (sections::V3_SPECIAL, 115, 0x02, Error::BadRow),
    ] {
        let mut section = bytes(listing);
        section[position] = value;
        let result = Section::parse(&section).and_then(|section| section.validate());
        assert_eq!(result, Err(error), "byte {position}");
    }
}

#[test]
fn an_extended_row_is_refused_where_it_does_not_belong() {
    assert_eq!(find(&bytes(sections::EXTENDED), 0x100), Err(Error::UnknownFlags(0x41)));
    for (listing, position, replacement, error) in [
        (sections::EXTENDED, 2, "02", Error::UnknownFlags(0x41)),
        // The addend is missing.
        (sections::EXTENDED, 50, "07", Error::BadRow),
        // The CFA is sp+8, and RA is indirect.
        (sections::EXTENDED, 57, "3900 0800 3f00 0800 0000 0800 0000", Error::BadRow),
        // A short row follows an indirect one.
        (sections::EXTENDED, 72, "61", Error::BadRow),
        // The flag is missing.
        (sections::SHORT_ROWS, 3, "01", Error::BadRow),
        // A short row comes first, follows an outermost one, or has the highest bit set.
        (sections::SHORT_ROWS, 50, "61", Error::BadRow),
        (sections::SHORT_ROWS, 50, "00 01 61", Error::BadRow),
        (sections::SHORT_ROWS, 53, "e1", Error::BadRow),
    ] {
        let (mut table, replacement) = (bytes(listing), bytes(replacement));
        table[position..][..replacement.len()].copy_from_slice(&replacement);
        let result =
            Section::parse_as(&table, Dialect::Extended).and_then(|section| section.validate());
        assert_eq!(result, Err(error), "byte {position}");
    }
}

#[test]
fn every_truncation_is_noticed() {
    for section in sections::ALL.map(bytes) {
        for size in 0..section.len() {
            assert_eq!(find(&section[..size], 0), Err(Error::Truncated));
        }
    }
}

#[test]
fn a_mutated_section_that_validates_can_be_searched() {
    let mut random = fastrand::Rng::with_seed(2);
    let (mut valid, mut invalid) = (0, 0);
    for original in
        sections::ALL.into_iter().chain([sections::EXTENDED, sections::SHORT_ROWS]).map(bytes)
    {
        for _ in 0..20_000 {
            let mut mutated = original.clone();
            for _ in 0..random.usize(1..5) {
                let value = [0, 0x7f, 0x80, 0xff, random.u8(..)][random.usize(..5)];
                mutated[random.usize(..original.len())] = value;
            }
            let Ok(section) = Section::parse_as(&mutated, Dialect::Extended) else { continue };
            let is_valid = section.validate().is_ok();
            *(if is_valid { &mut valid } else { &mut invalid }) += 1;
            let starts = section.functions().flatten().map(|function| function.start.0);
            for start in starts.chain([i64::MIN, i64::MAX]) {
                let found = section.find(SectionOffset(start.wrapping_add(random.i64(0..300))));
                assert!(found.is_ok() || !is_valid, "{mutated:02x?}");
            }
        }
    }
    assert!(valid > 1000 && invalid > 1000);
}

#[test]
fn a_search_through_endless_rows_is_cut_short() {
    let mut section = bytes(
        "e2de 02 01  03 00 f8 00   01000000 00000200 00000600 00000000 14000000
         00000000 10000000 00000000 00000200 00 00 0000",
    );
    section.extend([0, 3, 8].repeat(0x2_0000));
    assert_eq!(find(&section, 0), Err(Error::ScanLimit));
}
