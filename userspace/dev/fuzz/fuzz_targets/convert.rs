// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The converter: any file gives an error or a valid table, whose rules are the ones gimli finds.
//!
//! An input is an ELF file, or else a byte that chooses a machine and then a bare `.eh_frame`.

#![no_main]

use gimli::{BaseAddresses, CfaRule, CieOrFde, EhFrame, RegisterRule, UnwindSection};
use runwind_core::address::SectionOffset;
use runwind_core::rule::{Base, Recovery, Register, Rule};
use runwind_core::sframe::{self, Dialect, Section};
use runwind_elf::{
    compare, convert_with_progress, Architecture, Coverage, Elf, Error, HoleReason, Table,
};

/// A library with 1 MiB of code from address 0, and `frames` in the middle of that.
fn library(machine: u8, frames: &[u8]) -> Vec<u8> {
    const NAMES: &[u8] = b".eh_frame\0";
    let (machine, order) = [(62, 1), (183, 1), (22, 2), (183, 2)][usize::from(machine % 4)];
    let mut file = vec![0x7f, b'E', b'L', b'F', 2, order, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    let mut put = |sizes: &[usize], values: &[u64]| {
        for (&size, value) in sizes.iter().zip(values) {
            let (little, big) = (value.to_le_bytes(), value.to_be_bytes());
            file.extend(if order == 1 { &little[..size] } else { &big[8 - size..] });
        }
    };
    let (names, names_size) = (64 + 56 + 3 * 64, NAMES.len() as u64);
    let header = [3, machine, 1, 0, 64, 64 + 56, 0, 64, 56, 1, 64, 3, 2];
    put(&[2, 2, 4, 8, 8, 8, 4, 2, 2, 2, 2, 2, 2], &header);
    put(&[4, 4, 8, 8, 8, 8, 8, 8], &[1, 5, 0, 0, 0, 1 << 20, 1 << 20, 1]);
    for section in [
        [0; 10],
        [0, 1, 2, 1 << 19, names + names_size, frames.len() as u64, 0, 0, 1, 0],
        [9, 3, 0, 0, names, names_size, 0, 0, 1, 0],
    ] {
        put(&[4, 4, 8, 8, 8, 8, 4, 4, 8, 8], &section);
    }
    [&file, NAMES, frames].concat()
}

fn rule_at(table: &Table, pc: u64) -> Option<Rule> {
    table.section().unwrap().find(SectionOffset(pc as i64)).unwrap()
}

/// Each described byte has either a rule or a hole.
fn check_coverage(table: &Table, coverage: &Coverage) {
    let section = table.section().unwrap();
    section.validate().unwrap();
    let functions = section.functions().flatten().map(|it| (it.start.0 as u64, u64::from(it.size)));
    let holes = coverage.holes.iter().map(|it| (it.code.start, it.code.end - it.code.start));
    let mut all: Vec<_> = functions.chain(holes).collect();
    all.sort_unstable();
    assert!(all.is_sorted_by(|a, b| a.0 + a.1 <= b.0), "{all:x?}");
    let entry_code = coverage.entry_code.as_ref().map_or(0, |code| code.end - code.start);
    assert_eq!(
        all.iter().map(|it| it.1).sum::<u64>(),
        coverage.described_bytes + coverage.derived_bytes + entry_code
    );
}

/// Compares the plain rules at the start of each row, if gimli can read the section.
fn check_rules(elf: &Elf, table: &Table) -> Option<()> {
    use gimli::RunTimeEndian::{Big, Little};
    let blob = elf.eh_frame().ok()??;
    let mut frames = EhFrame::new(&blob.bytes, if elf.is_little_endian() { Little } else { Big });
    if elf.architecture() == Some(Architecture::Arm64) {
        frames.set_vendor(gimli::Vendor::AArch64);
    }
    let bases = BaseAddresses::default().set_eh_frame(blob.address);
    let (mut entries, mut fdes) = (frames.entries(&bases), Vec::new());
    while let Some(entry) = entries.next().ok()? {
        if let CieOrFde::Fde(partial) = entry {
            fdes.push(partial.parse(EhFrame::cie_from_offset).ok()?);
        }
    }
    // Where FDEs overlap, or follow a terminator, readers may differ.
    let code = |fde: &gimli::FrameDescriptionEntry<_>| fde.initial_address()..fde.end_address();
    fdes.sort_by_key(|fde| fde.initial_address());
    if !fdes.iter().map(code).eq(elf.function_ranges().ok()?)
        || !fdes.is_sorted_by(|a, b| a.end_address() <= b.initial_address())
    {
        return None;
    }
    let fp = gimli::Register(table.section().unwrap().header().abi.fp().0);
    let mut context = gimli::UnwindContext::new();
    for fde in fdes {
        let Ok(mut rows) = fde.rows(&frames, &bases, &mut context) else { continue };
        while let Ok(Some(row)) = rows.next_row() {
            let pc = row.start_address();
            let is_run = pc < row.end_address() && fde.contains(pc);
            let Some(rule) = rule_at(table, pc).filter(|_| is_run) else { continue };
            let ra = row.register(fde.cie().return_address_register());
            assert_eq!(rule.is_outermost(), ra == Some(RegisterRule::Undefined), "{pc:#x}");
            if rule.is_outermost() {
                continue;
            }
            assert_eq!(rule.signal, fde.is_signal_trampoline(), "{pc:#x}");
            if let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() {
                let base = Base::Register(Register(register.0));
                assert_eq!(rule.cfa, Recovery::Value(base, offset.try_into().unwrap()), "{pc:#x}");
            }
            for (found, stated) in [(rule.ra, ra), (rule.fp, row.register(fp))] {
                if let Some(RegisterRule::Offset(offset)) = stated {
                    let slot = Recovery::Saved(Base::Cfa, offset.try_into().unwrap());
                    assert_eq!(found, slot, "{pc:#x}");
                }
            }
        }
    }
    Some(())
}

fn check(elf: &Elf) {
    let _ = (elf.all_symbols(), elf.code_ranges(), elf.interpreter(), elf.address_of(0x100));
    let own = elf.sframe().ok().flatten();
    let (table, coverage) = match convert_with_progress(elf, Dialect::Extended, &mut |_, _| {}) {
        Ok(converted) => converted,
        Err(error) => return assert!(!matches!(error, Error::Encode(_)), "{error}"),
    };
    check_coverage(&table, &coverage);
    check_rules(elf, &table);
    if let Some(own) =
        own.filter(|it| Section::parse(&it.bytes).and_then(|it| it.validate()).is_ok())
    {
        let error = compare(elf, &own, &table, coverage.entry_code.as_ref()).err();
        assert!(matches!(error, None | Some(sframe::Error::ScanLimit)));
    }

    // Such a hole takes in the instruction before it, where the standard table may have another kind.
    let misleading =
        Vec::from_iter(coverage.holes.iter().filter(|it| it.reason == HoleReason::Misleading));
    let (standard, standard_coverage) =
        convert_with_progress(elf, Dialect::Standard, &mut |_, _| {}).unwrap();
    check_coverage(&standard, &standard_coverage);
    let section = Section::parse(&standard.bytes).unwrap();
    for function in section.functions().flatten() {
        for row in section.rows(&function).flatten().filter(|row| row.start.0 < function.size) {
            let pc = function.start.0 as u64 + u64::from(row.start.0);
            let misleads = misleading.iter().any(|hole| hole.code.contains(&pc));
            assert_eq!(rule_at(&table, pc), (!misleads).then_some(row.rule), "{pc:#x}");
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match bytes {
        [] | [0x7f, ..] => Elf::from_bytes(bytes.to_vec()).iter().for_each(check),
        [machine, frames @ ..] => check(&Elf::from_bytes(library(*machine, frames)).unwrap()),
    }
});
