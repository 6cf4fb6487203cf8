// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Code that is not mapped from the start of its own file.

use std::fs;

use crate::support::*;

/// Each frame has its name, and in the end the module finds them on its own.
fn assert_sees_through_move(name: &str, extent: &str) {
    let profile = Recording::of(program(&format!("frames/{name}")), extent).until_warm().finish();
    profile.assert_spins_in(&format!("{MAIN};outer;between;middle;inner;work;spin"));
    for sample in profile.spinning() {
        assert!(sample.user.iter().all(|frame| frame.method != "frame pointer"), "{sample}");
    }
}

#[test]
fn a_page_of_text_moved_to_anonymous_memory() {
    assert_sees_through_move("moved", "page");
}

#[test]
fn all_text_of_a_program_and_its_libraries_moved() {
    assert_sees_through_move("moved", "all");
}

/// Its segments share pages of the file, and no two have the same distance from their offsets.
#[cfg(target_arch = "x86_64")]
#[test]
fn text_that_lld_has_linked_moved() {
    assert_sees_through_move("moved-lld", "all");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn text_moved_to_a_huge_page() {
    let _pages = huge_pages(2);
    assert_sees_through_move("moved-huge", "huge");
}

#[test]
fn libraries_inside_one_file() {
    const PLACES: [usize; 2] = [16 << 10, 256 << 10];
    let (folder, mut bytes) = (scratch(), vec![0; 512 << 10]);
    for (name, place) in ["frames/first.so", "frames/second.so"].into_iter().zip(PLACES) {
        let library = fs::read(program(name)).unwrap();
        bytes[place..][..library.len()].copy_from_slice(&library);
    }
    let archive = folder.path().join("bundle");
    fs::write(&archive, bytes).unwrap();
    let record = |places| {
        Recording::of(program("frames/archived"), &format!("{} {places}", archive.display()))
    };

    let profile = record(PLACES[1].to_string()).until_warm().finish();
    profile.assert_spins_in(&format!("{MAIN};second;between;work;spin"));
    assert!(profile.spinning()[0].frame("second").object.ends_with("/bundle!/0x40000"));
    let profile = record(format!("{} {}", PLACES[0], PLACES[1])).until_spinning().finish();
    profile.assert_spins_in(&format!("{MAIN};first;between;second;work;spin"));
}
