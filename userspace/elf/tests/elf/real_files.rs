// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The distribution's own programs and libraries.

use runwind_core::rule::{Base, Recovery, Register, Rule};
use runwind_core::sframe::{Abi, Dialect, Error, Section};
use runwind_elf::{convert, Elf, HoleReason, Table};
use simple_frame_rs::v3::{SFrameFDEType, SFrameFlexRecoveryRule, SFrameSection};

use crate::oracle::checked_table;
use crate::support::{convert_as, convert_with_coverage, open, rule_at, Workshop, LIBC, LIBCRYPTO};

#[test]
fn every_row_of_libc_and_python_equals_gimlis() {
    for path in [LIBC, "/usr/bin/python3"] {
        let elf = open(path);
        let (table, coverage, row_count) = checked_table(&elf);
        assert!(row_count > 20_000, "{path} has {row_count} rows");
        let reasons = [HoleReason::StackPointer, HoleReason::Misleading];
        assert!(coverage.holes.iter().all(|hole| reasons.contains(&hole.reason)));
        assert!(coverage.holes.len() < 20, "{path} has {:?}", coverage.holes);
        assert_small(&elf, &table, path);
        assert!(assert_read_back(&table) > 20_000);
    }
}

fn assert_small(elf: &Elf, table: &Table, path: &str) {
    let sources =
        [elf.eh_frame(), elf.eh_frame_hdr()].map(|blob| blob.unwrap().unwrap().bytes.len());
    let size = table.bytes.len();
    assert!(size * 4 <= (sources[0] + sources[1]) * 5, "{path}: {size} bytes from {sources:?}");
}

/// The first two are the densest in Debian 13, and too large in standard rows.
#[test]
fn tables_are_at_most_a_quarter_larger_than_their_sources() {
    for path in [
        "/usr/lib/apt/methods/store",
        "/usr/lib/x86_64-linux-gnu/libpcre2-8.so.0",
        "/usr/lib/x86_64-linux-gnu/libstdc++.so.6",
        "/usr/aarch64-linux-gnu/lib/libm.so.6",
        "/usr/s390x-linux-gnu/lib/libm.so.6",
    ] {
        let elf = open(path);
        assert_small(&elf, &checked_table(&elf).0, path);
    }
}

#[test]
fn every_row_of_the_arm64_and_s390x_libraries_equals_gimlis() {
    for path in ["/usr/aarch64-linux-gnu/lib/libc.so.6", "/usr/s390x-linux-gnu/lib/libc.so.6"] {
        let (table, coverage, row_count) = checked_table(&open(path));
        assert!(row_count > 10_000, "{path} has {row_count} rows");
        assert!(coverage.holes.len() < 20, "{path} has {:?}", coverage.holes);
        assert!(assert_read_back(&table) > 10_000, "{path}");
    }
}

#[test]
fn libcrypto_has_no_holes_unless_its_section_must_be_standard() {
    let elf = open(LIBCRYPTO);
    let (table, coverage, row_count) = checked_table(&elf);
    assert!(row_count > 20_000);
    assert_eq!(coverage.holes, []);
    assert_small(&elf, &table, LIBCRYPTO);
    assert!(matches!(Section::parse(&table.bytes), Err(Error::UnknownFlags(_))));

    let (standard, coverage) = convert_as(&elf, Dialect::Standard).unwrap();
    assert_eq!(Section::parse(&standard.bytes).unwrap().validate(), Ok(()));
    assert!(assert_read_back(&standard) > 20_000);
    assert!(coverage.holes.len() > 20);
    for pc in coverage.holes.into_iter().flat_map(|hole| hole.code) {
        assert!(matches!(rule_at(&table, pc).unwrap().cfa, Recovery::Indirect(_)), "at {pc:#x}");
    }
}

#[test]
fn libgccs_only_holes_are_where_it_installs_a_handler() {
    for cpu in ["aarch64", "s390x"] {
        let elf = open(format!("/usr/{cpu}-linux-gnu/lib/libgcc_s.so.1"));
        let (table, coverage) = convert_with_coverage(&elf).unwrap();
        let names = ["RaiseException", "ForcedUnwind", "Resume", "Resume_or_Rethrow"];
        let mut installers = elf.symbols().unwrap();
        installers.retain(|symbol| {
            names.iter().any(|name| symbol.name == format!("_Unwind_{name}").as_bytes())
        });
        assert_eq!(installers.len(), 4);
        let inside = |pc| {
            installers
                .iter()
                .any(|symbol| (symbol.address..symbol.address + symbol.size).contains(&pc))
        };
        let mut holes = coverage.holes.iter();
        assert!(holes.all(|hole| hole.code.clone().all(inside)), "{cpu}: {:x?}", coverage.holes);
        for function in installers {
            assert_eq!(rule_at(&table, function.address + function.size / 2), None, "{cpu}");
        }
    }
}

/// Checks that simple-frame-rs reads the same rules as the core. Returns their number.
fn assert_read_back(table: &Table) -> usize {
    let abi = Section::parse(&table.bytes).unwrap().header().abi;
    let slot = |offset| Recovery::Saved(Base::Cfa, offset);
    let unstated_ra = if abi == Abi::Amd64 { slot(-8) } else { Recovery::Retained };
    let flexible = |rule: SFrameFlexRecoveryRule| {
        // It takes a control word of one byte to be signed.
        let base = match rule.control.reg_p() {
            true => Base::Register(Register(rule.control.regnum() as u16 & 31)),
            false => Base::Cfa,
        };
        let recovery = if rule.control.deref_p() { Recovery::Saved } else { Recovery::Value };
        recovery(base, rule.offset)
    };
    let section = SFrameSection::from(&table.bytes, table.address).unwrap();
    let mut row_count = 0;
    for index in 0..section.get_fde_count() {
        let fde = section.get_fde(index).unwrap().unwrap();
        let signal = fde.func_info.is_signal_frame().unwrap();
        let mut rows = fde.iter_fre(&section);
        while let Some(row) = fallible_iterator::FallibleIterator::next(&mut rows).unwrap() {
            let ra_signed = row.info.get_mangled_ra_p();
            let fp = Recovery::Retained;
            let usual = Rule { ra: unstated_ra, fp, ra_signed, signal, ..Rule::OUTERMOST };
            let expected = if row.stack_offsets.is_empty() {
                Rule::OUTERMOST
            } else if matches!(fde.get_fde_type().unwrap(), SFrameFDEType::Flex) {
                let rules = row.get_flex_recovery_rules().unwrap();
                let (ra, fp) = (
                    rules.ra.filter(|rule| !rule.control.is_padding()).map_or(usual.ra, flexible),
                    rules.fp.map_or(usual.fp, flexible),
                );
                // It leaves a flexible CFA as it is stored.
                let mut cfa = rules.cfa;
                if abi == Abi::S390x {
                    cfa.offset = simple_frame_rs::v3::s390x::cfa_offset_decode(cfa.offset);
                }
                Rule { cfa: flexible(cfa), ra, fp, ..usual }
            } else {
                let base = [abi.fp(), abi.sp()][usize::from(row.info.get_cfa_base_reg_id())];
                let cfa =
                    Recovery::Value(Base::Register(base), row.get_cfa_offset(&section).unwrap());
                let is_padding = |offset: &i32| abi == Abi::S390x && *offset == 0;
                let ra = row.get_ra_offset(&section).filter(|offset| !is_padding(offset));
                let fp = row.get_fp_offset(&section);
                Rule { cfa, ra: ra.map_or(usual.ra, slot), fp: fp.map_or(usual.fp, slot), ..usual }
            };
            let pc = fde.get_pc(&section) + u64::from(row.start_address.get());
            assert_eq!(rule_at(table, pc), Some(expected), "at {pc:#x}");
            row_count += 1;
        }
    }
    row_count
}

#[test]
fn dynamic_linkers_start_in_an_outermost_frame() {
    for path in ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-musl-x86_64.so.1"] {
        let elf = open(path);
        assert!(elf.is_program());
        let table = convert(&elf).unwrap();
        let script = format!("objdump -d --start-address={} {path} | grep -m1 call", elf.entry());
        let call = Workshop::new().run(&script);
        let call = u64::from_str_radix(call.split(':').next().unwrap().trim(), 16).unwrap();
        assert!((elf.entry()..call + 5).all(|pc| rule_at(&table, pc) == Some(Rule::OUTERMOST)));
        assert_ne!(rule_at(&table, elf.entry() + 100), Some(Rule::OUTERMOST));
    }
}

#[test]
fn libc_without_section_headers_has_the_same_symbols_and_rules() {
    let workshop = Workshop::after(&format!("objcopy --strip-section-headers {LIBC} bare"));
    let (whole, bare) = (open(LIBC), Elf::from_bytes(workshop.bytes("bare")).unwrap());
    assert_eq!(bare.section(".text").unwrap(), None);
    assert_eq!(bare.symbols().unwrap(), whole.symbols().unwrap());
    assert_eq!(bare.function_ranges().unwrap(), whole.function_ranges().unwrap());
    assert!(convert(&bare).unwrap() == convert(&whole).unwrap());
}
