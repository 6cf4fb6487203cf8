// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names and lines from jitdump files, which are written here byte by byte.

use runwind_profile::text;
use runwind_symbols::clock;

use crate::generated_code::{name_in, soon, Machine};

const DUMP: &str = "tmp/jit-42.dump";

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn header(padding: u64, flags: u64) -> Vec<u8> {
    words(&[0x4a69_5444 | 1 << 32, 40 | 62 << 32, padding | 42 << 32, 0, flags])
}

fn record(kind: u64, time: u64, body: &[u8]) -> Vec<u8> {
    [&words(&[kind | (16 + body.len() as u64) << 32, time]), body].concat()
}

/// A function of 256 bytes.
fn load(time: u64, start: u64, name: &str) -> Vec<u8> {
    let fields = words(&[0, start, start, 256, 0]);
    record(0, time, &[&fields, name.as_bytes(), b"\0", &[0x90; 256]].concat())
}

fn lines(start: u64, entries: &[(u64, u64, &[u8])]) -> Vec<u8> {
    let mut body = words(&[start, entries.len() as u64]);
    for &(address, line, file) in entries {
        body.extend([&words(&[address, line]), file, b"\0"].concat());
    }
    record(2, 0, &body)
}

fn source(machine: &mut Machine, address: u64) -> Option<String> {
    let sample = machine.sample(42, address, soon());
    let tables = machine.symbolizer.tables();
    text::source_line(tables, &tables.places(tables.frames_of(&sample).next()?).next()?)
}

#[test]
fn a_sample_has_the_function_of_its_own_time() {
    let mut machine = Machine::new();
    let moved = record(1, 300, &words(&[0, 0x2000, 0x1000, 0x2000, 256, 0]));
    let records = [
        load(100, 0x1000, "first"),
        load(200, 0x1000, "second"),
        moved,
        load(400, 0x2000, "third"),
    ];
    machine.append(DUMP, &[header(0, 0), records.concat()].concat());
    let samples = [(0x1000, 199), (0x10ff, 200), (0x1100, 200), (0x2010, 399), (0x2010, 400)];
    let names = samples.map(|(address, time)| machine.name_at(42, address, time));
    assert_eq!(names, ["first", "second", "[unknown]", "second", "third"]);
}

#[test]
fn times_of_another_clock_do_not_choose_between_functions() {
    let mut machine = Machine::new();
    let records =
        [load(100, 0x1000, "first"), load(200, 0x1000, "second"), load(200, 0x2000, "only")];
    machine.append(DUMP, &[header(0, 1), records.concat()].concat());
    assert_eq!(
        [0x1000, 0x2000].map(|address| machine.name_at(42, address, 150)),
        ["[unknown]", "only"]
    );
}

#[test]
fn lines_belong_to_the_next_function_and_v8_shifts_them() {
    for (padding, shift) in [(0, 0), (0xdead_beef, 64)] {
        let mut machine = Machine::new();
        let entries = [
            (0x1008 + shift, 3, &b"a.js"[..]),
            (0x1010 + shift, 4, b"\xff"),
            (0x1020 + shift, 9, b"b.js"),
        ];
        let records =
            [lines(0x1000, &entries), load(1, 0x1000, "described"), load(2, 0x2000, "bare")];
        machine.append(DUMP, &[header(padding, 0), records.concat()].concat());
        let found =
            [0x1007, 0x100f, 0x1010, 0x10ff, 0x2010].map(|address| source(&mut machine, address));
        assert_eq!(
            found.each_ref().map(Option::as_deref),
            [None, Some("a.js:3"), Some("a.js:4"), Some("b.js:9"), None]
        );
    }
}

#[test]
fn it_is_found_by_its_mapping_and_read_beside_a_perf_map() {
    let mut machine = Machine::new();
    let maps = "00010000-00011000 r-xp 00000000 08:01 7 /a/jit-41.dump\n\
                00020000-00021000 r-xp 00000000 08:01 8 /a b/jit-42.dump (deleted)\n";
    machine.append("proc/42/maps", maps);
    machine.append(
        "proc/42/map_files/10000-11000",
        &[header(0, 0), load(1, 0x1000, "inherited")].concat(),
    );
    machine
        .append("proc/42/map_files/20000-21000", &[header(0, 0), load(1, 0x1000, "own")].concat());
    machine.append("tmp/perf-42.map", "2000 10 listed\n");
    assert_eq!([0x1000, 0x2000].map(|address| machine.name(42, address)), ["own", "listed"]);
}

#[test]
fn a_record_that_is_completed_later_names_earlier_samples() {
    let mut machine = Machine::new();
    let late = load(clock::now(), 0x1000, "late");
    machine.append(DUMP, &[&header(0, 0), &late[..100]].concat());
    let sample = machine.sample(42, 0x1000, clock::now());
    assert_eq!(name_in(machine.symbolizer.tables(), &sample), "[unknown]");
    machine.append(DUMP, &late[100..]);
    machine.symbolizer.read_late_names();
    assert_eq!(name_in(machine.symbolizer.tables(), &sample), "late");
}

#[test]
fn damage_leaves_the_names_before_it() {
    let unwind_data = record(4, 0, &words(&[8, 0, 0, 0]));
    let rest = [lines(0x2000, &[(0x2000, 1, b"a")]), unwind_data, load(2, 0x2000, "b")].concat();
    for place in 0..rest.len() - 256 {
        for byte in [0, 0xff] {
            let (mut machine, mut rest) = (Machine::new(), rest.clone());
            rest[place] = byte;
            machine.append(DUMP, &[header(0, 0), load(1, 0x55_5500, "sound"), rest].concat());
            source(&mut machine, 0x2000);
            assert_eq!(machine.name_at(42, 0x55_5500, 1), "sound", "{byte} at {place}");
        }
    }
}
