// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The rules that the module decodes ahead are those of the table, at every byte of real code.

use runwind_core::address::SectionOffset;
use runwind_core::arch::{Arch, Arm64, S390x, X86_64};
use runwind_core::flat_rules::{FlatRow, FlatRules};
use runwind_core::packed::PackedRule;
use runwind_core::sframe::{Dialect, Section};
use runwind_core::trace::Method;
use runwind_elf::convert;

use crate::support::{open, LIBC};

fn check<A: Arch>(path: &str) {
    let table = convert(&open(path)).unwrap();
    let section = Section::parse_as(&table.bytes, Dialect::Extended).unwrap();
    let rows = vec![FlatRow::default(); FlatRules::<Vec<_>>::capacity(section.header())];
    let flat = FlatRules::new::<A>(&section, rows).unwrap();
    let last = section.functions().last().unwrap().unwrap();
    let (mut in_table, mut in_rows) = (0, 0);
    for code in (-16..last.start.0 + i64::from(last.size) + 16).map(SectionOffset) {
        let rule = section.find(code).unwrap();
        let packed = rule.and_then(|rule| PackedRule::new::<A>(&rule, Method::Table));
        let found = flat.find(code);
        assert!(found.is_none() || found == packed, "{path} at {:#x}", code.0);
        in_table += u64::from(packed.is_some());
        in_rows += u64::from(found.is_some());
    }
    assert!(in_table > 500_000 && in_rows * 100 > in_table * 99, "{path}: {in_rows} of {in_table}");
}

#[test]
fn in_the_c_library_of_each_architecture() {
    check::<X86_64>(LIBC);
    check::<Arm64>("/usr/aarch64-linux-gnu/lib/libc.so.6");
    check::<S390x>("/usr/s390x-linux-gnu/lib/libc.so.6");
}
