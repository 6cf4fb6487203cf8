// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Files that are cut short or corrupted.

use runwind_core::sframe;
use runwind_elf::{compare, convert, Elf, Error};

use crate::support::{rule_at, Workshop};

fn read_everything(bytes: Vec<u8>) -> Result<(), Error> {
    let elf = Elf::from_bytes(bytes)?;
    let _ = (elf.symbols(), elf.function_ranges(), elf.sframe(), elf.code_ranges());
    let _ = (elf.address_of(0x1000), elf.read(elf.entry(), 64));
    let table = convert(&elf)?;
    assert_eq!(table.section().and_then(|section| section.validate()), Ok(()));
    Ok(())
}

#[test]
fn a_mutated_file_gives_an_error_or_a_valid_table() {
    let workshop = Workshop::after(
        "gcc -O2 -g -gz -Wa,--gsframe -Wl,-z,noseparate-code,-z,norelro main.c -o out
         objcopy --strip-section-headers out bare; gcc -c -Wa,--gsframe main.c",
    );
    let mut random = fastrand::Rng::with_seed(1);
    let mut converted = 0;
    for original in ["out", "bare", "main.o"].map(|name| workshop.bytes(name)) {
        for _ in 0..10_000 {
            let mut bytes = original.clone();
            for _ in 0..random.usize(1..20) {
                let start = random.usize(..bytes.len() - 8);
                let value = [0, 0xff, random.u8(..)][random.usize(..3)];
                bytes[start..][..[1, 1, 8][random.usize(..3)]].fill(value);
            }
            match read_everything(bytes) {
                Ok(()) => converted += 1,
                Err(error) => assert!(!matches!(error, Error::Encode(_)), "{error}"),
            }
        }
        for size in (0..original.len()).step_by(7) {
            assert!(read_everything(original[..size].to_vec()).is_err() || size > 64);
        }
    }
    assert!(converted > 10_000);
}

#[test]
fn one_bad_fde_does_not_lose_the_others() {
    let workshop = Workshop::after("gcc -O2 main.c -o out");
    let (original, symbols) = (workshop.bytes("out"), workshop.symbols("out"));
    let expected = convert(&workshop.elf("out")).unwrap();
    // The entry after the first CIE is the FDE of `_start`.
    let section = workshop.file_range("out", ".eh_frame").start;
    let fde = section + 4 + usize::from(original[section]);
    for (field, value) in [(0, 0u32), (0, 5), (0, 0x7fff_0000), (0, 0xffff_fff5), (4, 0x1234)] {
        let mut bytes = original.clone();
        bytes[fde + field..][..4].copy_from_slice(&value.to_le_bytes());
        let table = convert(&Elf::from_bytes(bytes).unwrap()).unwrap();
        for pc in symbols["main"].clone().chain(symbols["worker"].clone()) {
            assert_eq!(rule_at(&table, pc).unwrap(), rule_at(&expected, pc).unwrap());
        }
    }
}

#[test]
fn more_code_than_the_file_holds_is_not_compared() {
    let workshop =
        Workshop::after("gcc -shared -Wa,--gsframe -Wl,-z,noseparate-code main.c -o out");
    let (mut bytes, section) = (workshop.bytes("out"), workshop.file_range("out", ".sframe").start);
    let outcome = |bytes: &[u8]| {
        let elf = Elf::from_bytes(bytes.to_vec()).unwrap();
        compare(&elf, &elf.sframe().unwrap().unwrap(), &convert(&elf).unwrap(), None).err()
    };
    assert_eq!(outcome(&bytes), None);
    // The sizes of the first segment, and of the second function: the PLT's repeating one.
    for field in [64 + 32, section + 28 + 20 + 4] {
        bytes[field..][..4].fill(0x7f);
    }
    assert_eq!(outcome(&bytes), Some(sframe::Error::ScanLimit));
}

#[test]
fn a_file_that_shrinks_while_open_gives_an_error() {
    let workshop = Workshop::after("gcc main.c -o out");
    let elf = workshop.elf("out");
    workshop.write("out", "");
    assert!(matches!(convert(&elf), Err(Error::Overwritten)));
}

#[test]
fn other_files_are_not_elf() {
    for bytes in [&b""[..], b"\x7fEL", b"#!/bin/sh\n"] {
        assert!(matches!(Elf::from_bytes(bytes.to_vec()), Err(Error::NotElf)));
    }
}
