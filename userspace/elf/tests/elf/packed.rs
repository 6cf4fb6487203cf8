// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Programs that UPX has packed.

use std::io::Read;

use runwind_elf::Elf;

const PACKED: [&str; 3] = [
    include_str!("../data/nrv2b.hex"),
    include_str!("../data/nrv2d.hex"),
    include_str!("../data/nrv2e.hex"),
];

fn bytes_of(hex: &str) -> Vec<u8> {
    let digits = String::from_iter(hex.lines().filter(|line| !line.starts_with('#')));
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    (0..digits.len()).step_by(2).map(byte).collect()
}

/// What was packed, from its code on. That has calls, conditional jumps and a distant repetition.
fn original() -> Vec<u8> {
    let mut bytes = Vec::new();
    for index in 0..24 {
        bytes.resize(bytes.len() + index % 7, 0x90);
        bytes.extend(
            [&[0xe8][..], &(-(index as i32)).to_le_bytes(), &[0x0f, 0x84, 3, 0, 0, 0]].concat(),
        );
    }
    bytes.resize(0x7000, 0);
    bytes.extend_from_within(..40);
    bytes.resize(0x8000, 0);
    [bytes, b"after the segments ".repeat(8)].concat()
}

#[test]
fn each_method_gives_the_original_back() {
    for hex in PACKED {
        let program = Elf::from_bytes(bytes_of(hex)).unwrap().unpacked().unwrap();
        let mut bytes = Vec::new();
        program.reader().read_to_end(&mut bytes).unwrap();
        assert_eq!((program.entry(), &bytes[0x1000..]), (0x40_1000, &original()[..]));
        assert!(program.unpacked().is_none());
    }
}

#[test]
fn damage_is_refused_or_unpacked_without_a_panic() {
    let mut refused = 0;
    for intact in PACKED.map(bytes_of) {
        for (place, change) in (0..intact.len()).zip([0x01, 0x80, 0xff].into_iter().cycle()) {
            let mut bytes = intact.clone();
            bytes[place] ^= change;
            refused +=
                usize::from(Elf::from_bytes(bytes).is_ok_and(|elf| elf.unpacked().is_none()));
        }
    }
    assert!(refused > 300, "{refused}");
}
