// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Well-formed sections of every kind.

use runwind_core::address::SectionOffset;
use runwind_core::rule::Recovery::{Retained, Saved, Value};
use runwind_core::rule::{Base, Indirect, Recovery, Register, Rule};
use runwind_core::sframe::{Abi, Dialect, Section};

use crate::machine::{frame, register, slot, FP, SP};
use crate::sections::{self, bytes, find};

#[track_caller]
fn assert_rules(listing: &str, expected: &[(i64, Option<Rule>)]) {
    let section = bytes(listing);
    assert_eq!(Section::parse(&section).unwrap().validate(), Ok(()));
    for &(code, rule) in expected {
        assert_eq!(find(&section, code), Ok(rule), "at {code:#x}");
    }
}

fn rule(cfa: Recovery, ra: Recovery, fp: Recovery) -> Option<Rule> {
    Some(Rule { cfa, ra, fp, ..Rule::OUTERMOST })
}

#[test]
fn every_version_and_start_encoding_gives_the_same_rules() {
    let pushed = |base| rule(Value(base, 16), slot(-8), slot(-16));
    let mut expected = vec![
        (i64::MIN, None),
        (-0x1001, None),
        (-0x1000, Some(frame(8))),
        (-0xfff, pushed(SP)),
        (-0xffd, pushed(SP)),
        (-0xffc, pushed(FP)),
        (-0xfe1, pushed(FP)),
        (-0xfe0, None),
        (0xff, None),
        (0x140, None),
        (0x1_0000_0100, None),
        (i64::MAX, None),
    ];
    expected.extend((0x100..0x140).map(|pc| (pc, Some(frame(if pc % 16 < 11 { 8 } else { 16 })))));
    for listing in [sections::V1, sections::V2, sections::V2_PC_RELATIVE, sections::V3_UNSORTED] {
        assert_rules(listing, &expected);
    }
}

#[test]
fn flexible_signal_and_outermost_functions() {
    let expected = [
        (0x100, rule(Value(register(10), 0), slot(-8), Retained)),
        (0x104, rule(Saved(FP, -8), slot(-8), Saved(FP, 0))),
        (0x108, rule(Value(SP, 8), Value(register(16), 0), Saved(Base::Cfa, -16))),
        (0x10c, Some(Rule::OUTERMOST)),
        (0x110, Some(Rule { signal: true, ..frame(32) })),
        (0x12f, Some(Rule::OUTERMOST)),
        (0x130, None),
        (0x141, None),
        (0x142, Some(frame(8))),
    ];
    assert_rules(sections::V3_SPECIAL, &expected.map(|(code, rule)| (code + (1 << 32), rule)));
}

#[test]
fn an_extended_table_has_indirect_cfas() {
    let table = bytes(sections::EXTENDED);
    let table = Section::parse_as(&table, Dialect::Extended).unwrap();
    assert_eq!(table.validate(), Ok(()));
    let indirect = |index, offset, addend| {
        Recovery::Indirect(Indirect { base: Register(7), index, offset, addend })
    };
    for (code, cfa, fp) in [
        (0x100, indirect(None, 40, 8), Retained),
        (0x104, indirect(Some(Register(9)), 8, -256), slot(-24)),
        (0x108, Value(SP, 8), Retained),
    ] {
        assert_eq!(table.find(SectionOffset(code)), Ok(rule(cfa, slot(-8), fp)));
    }
}

#[test]
fn a_short_row_moves_the_cfa_of_the_last_full_row() {
    let table = bytes(sections::SHORT_ROWS);
    let table = Section::parse_as(&table, Dialect::Extended).unwrap();
    assert_eq!(table.validate(), Ok(()));
    let mut expected = vec![frame(8), frame(16)];
    expected.extend([256, 376, 128, 256].map(|size| Rule { fp: slot(-16), ..frame(size) }));
    let listed = table.rows(&table.function(0).unwrap()).map(|row| row.unwrap().rule);
    assert_eq!(Vec::from_iter(listed), expected);
    for (code, rule) in (0x100..).zip(expected) {
        assert_eq!(table.find(SectionOffset(code)), Ok(Some(rule)));
    }
}

#[test]
fn without_the_flag_the_extensions_bit_means_nothing() {
    let mut section = bytes(sections::V3_SPECIAL);
    let control = section.windows(3).position(|bytes| bytes == [0x0a, 0x33, 0xf8]).unwrap() + 1;
    section[control] |= 4;
    for dialect in [Dialect::Standard, Dialect::Extended] {
        let found =
            Section::parse_as(&section, dialect).unwrap().find(SectionOffset(0x1_0000_0104));
        assert_eq!(found, Ok(rule(Saved(FP, -8), slot(-8), Saved(FP, 0))));
    }
}

#[test]
fn big_endian_arm64() {
    let leaf = rule(Value(register(31), 0), Retained, Retained);
    let body = rule(Value(register(29), 288), slot(-280), slot(-288));
    let signed = |rule: Option<Rule>| rule.map(|rule| Rule { ra_signed: true, ..rule });
    let expected = [(0x1000, leaf), (0x1107, signed(leaf)), (0x1108, signed(body)), (0x1400, None)];
    assert_rules(sections::AARCH64_BIG, &expected);
    let section = bytes(sections::AARCH64_BIG);
    let section = Section::parse(&section).unwrap();
    assert_eq!(section.header().abi, Abi::Aarch64Big);
    assert!(section.function(0).unwrap().key_b);
}

#[test]
fn s390x_scales_the_cfa_pads_ra_and_names_registers() {
    let (sp, fp) = (register(15), register(11));
    let expected = [
        (0x1000, rule(Value(sp, 160), Retained, Retained)),
        (0x1006, rule(Value(sp, 320), slot(-48), slot(-72))),
        (0x100c, rule(Value(fp, 160), Retained, slot(-72))),
        (0x1012, rule(Value(sp, 160), Value(register(16), 0), Value(register(17), 0))),
    ];
    assert_rules(sections::S390X_V2, &expected);
}

#[test]
fn starts_are_unsigned_and_offsets_are_signed_at_every_width() {
    let saving = |size, fp| Some(Rule { fp: slot(fp), ..frame(size) });
    let expected = [
        (127, Some(frame(8))),
        (128, saving(-128, -1)),
        (255, saving(127, -128)),
        (0x1000 + 32_767, Some(frame(8))),
        (0x1000 + 32_768, saving(-32_768, -129)),
        (0x1000 + 65_534, saving(32_767, -32_768)),
        (0x1000 + 65_535, Some(frame(128))),
        (0x10_0000 + 65_535, Some(frame(8))),
        (0x10_0000 + 65_536, saving(i32::MIN, -32_769)),
        (0x10_0000 + 0x7fff_ffff, saving(i32::MIN, -32_769)),
        (0x10_0000 + 0x8000_0000, saving(i32::MAX, i32::MIN)),
        (0x10_0000 + 0xffff_ffff, None),
    ];
    assert_rules(sections::WIDTHS, &expected);
}

#[test]
fn an_empty_section_describes_nothing() {
    for preamble in ["e2de 01 01 03", "e2de 02 00 02", "dee2 03 05 04"] {
        assert_rules(&format!("{preamble} 00 00 00 {}", "00".repeat(20)), &[(0, None), (-1, None)]);
    }
}

#[test]
fn an_empty_function_does_not_hide_one_at_the_same_address() {
    let listing = "
        e2de 02 01  03 00 f8 00
        02000000 02000000 06000000 00000000 28000000
        00010000 10000000 00000000 01000000 00 00 0000
        00010000 00000000 03000000 01000000 00 00 0000
        00 03 18   00 03 08";
    assert_rules(listing, &[(0x100, Some(frame(24))), (0x10f, Some(frame(24))), (0x110, None)]);
}

#[test]
fn a_fixed_fp_offset_holds_for_every_row() {
    let listing = "
        e2de 02 01  03 e0 f8 00
        01000000 01000000 03000000 00000000 14000000
        00000000 10000000 00000000 01000000 00 00 0000
        00 03 28";
    assert_rules(listing, &[(0, Some(Rule { fp: slot(-32), ..frame(40) }))]);
}
