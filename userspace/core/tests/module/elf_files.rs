// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The module's reading of program headers and build IDs, compared with readelf's.

use std::process::Command;

use crate::program_headers::{build_id, list, Read, Unreadable, LOAD};

const FILES: [&str; 3] =
    ["/usr/bin/cat", "/usr/bin/python3", "/usr/lib/x86_64-linux-gnu/libc.so.6"];

fn reader(bytes: &[u8]) -> impl Read + '_ {
    |offset: u64, buffer: &mut [u8]| {
        let there = bytes.get(offset as usize..).and_then(|rest| rest.get(..buffer.len()));
        there.map(|there| buffer.copy_from_slice(there)).is_some()
    }
}

fn readelf(option: &str, file: &str) -> String {
    String::from_utf8(Command::new("readelf").args([option, file]).output().unwrap().stdout)
        .unwrap()
}

#[test]
fn segments_and_build_ids_are_readelf_s() {
    for file in FILES {
        let bytes = std::fs::read(file).unwrap();
        let read = reader(&bytes);
        let loaded = list(&read).unwrap().map(Result::unwrap).filter(|header| header.kind == LOAD);
        let ours = loaded
            .map(|it| (it.file_offset, it.file_offset + it.shift, it.file_size, it.is_executable));
        let listing = readelf("-lW", file);
        let theirs = listing.lines().filter(|line| line.starts_with("  LOAD")).map(|line| {
            let words = Vec::from_iter(line.split_whitespace());
            let number = |index: usize| u64::from_str_radix(&words[index][2..], 16).unwrap();
            (number(1), number(2), number(4), words.contains(&"E"))
        });
        let theirs = Vec::from_iter(theirs);
        assert!(theirs.len() >= 2 && Vec::from_iter(ours) == theirs, "{listing}");

        let id = build_id::<20>(&read).unwrap().unwrap().map(|byte| format!("{byte:02x}")).concat();
        assert!(readelf("-n", file).contains(&format!("Build ID: {id}\n")), "{file}");
        assert_eq!(build_id::<16>(&read), Ok(None));
    }
}

#[test]
fn other_files_have_no_headers_and_a_cut_one_is_unreadable() {
    let mut bytes = std::fs::read(FILES[0]).unwrap();
    assert_eq!(build_id::<20>(&reader(&bytes[..100])), Err(Unreadable));
    // This makes it a 32-bit file.
    bytes[4] = 1;
    assert_eq!(list(&reader(&bytes)).unwrap().count(), 0);
    assert_eq!(build_id::<20>(&reader(&bytes)), Ok(None));
}

#[test]
fn damaged_headers_take_few_reads() {
    let (start, mut random) =
        (&std::fs::read(FILES[0]).unwrap()[..4096], fastrand::Rng::with_seed(1));
    for _ in 0..20_000 {
        let (mut bytes, reads) = (start.to_vec(), std::cell::Cell::new(0));
        for _ in 0..random.usize(1..24) {
            let (at, byte) = (random.usize(6..1000), *random.choice(&[0, 4, 0x80, 0xff]).unwrap());
            bytes[at..][..random.usize(1..=8)].fill(byte);
        }
        let _ = build_id::<20>(&|offset, buffer: &mut [u8]| {
            reads.set(reads.get() + 1);
            reader(&bytes)(offset, buffer)
        });
        assert!(reads.get() <= 2 + 32 * 17);
    }
}
