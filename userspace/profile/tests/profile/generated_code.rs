// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names from perf maps.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use runwind_profile::recording::Reader;
use runwind_profile::{text, Format, Output, RawSample, Sample, Symbolizer, Tables};
use runwind_symbols::{clock, PerfMaps};

use crate::support::{interrupted, names, returning, BLANK};

/// A `/proc` and `/tmp` of the test's own.
pub struct Machine {
    root: tempfile::TempDir,
    pub symbolizer: Symbolizer,
    maps: Arc<PerfMaps>,
}

impl Machine {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let maps = Arc::new(PerfMaps::new(root.path().into()));
        let mut symbolizer = Symbolizer::with_root(root.path().into());
        symbolizer.use_perf_maps(maps.clone());
        Self { root, symbolizer, maps }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn append(&self, name: &str, text: &(impl AsRef<[u8]> + ?Sized)) {
        let mut file = fs::File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(text.as_ref()).unwrap();
    }

    pub fn sample(&mut self, pid: u32, address: u64, time: u64) -> Sample {
        self.symbolizer.symbolize(&RawSample {
            pid,
            time,
            user: &[interrupted(0, address)],
            ..BLANK
        })
    }

    pub fn name_at(&mut self, pid: u32, address: u64, time: u64) -> String {
        let sample = self.sample(pid, address, time);
        name_in(self.symbolizer.tables(), &sample)
    }

    pub fn name(&mut self, pid: u32, address: u64) -> String {
        self.name_at(pid, address, soon())
    }
}

/// A time after all that has been written.
pub fn soon() -> u64 {
    clock::now() + 1_000_000_000
}

fn middle_of_a_while() -> u64 {
    sleep(Duration::from_millis(100));
    let time = clock::now();
    sleep(Duration::from_millis(100));
    time
}

pub fn name_in(tables: &Tables, sample: &Sample) -> String {
    text::frame_name(tables, tables.frames_of(sample).next().unwrap())
}

const MAP: &str = "tmp/perf-42.map";

#[test]
fn ranges_name_their_own_process_only() {
    let mut machine = Machine::new();
    let junk =
        format!("junk\n\nffffffffffffffff 10 wraps\n1020 0 empty\n{}\n", "x".repeat(200_000));
    machine.append(MAP, &format!("1000 10 first one\n{junk}0x1010 0x10 second\r\n"));
    let found = [0xfff, 0x1000, 0x100f, 0x1010, 0x1020].map(|address| machine.name(42, address));
    assert_eq!(found, ["[unknown]", "first one", "first one", "second", "[unknown]"]);
    let user = [returning(0, 0x1010)];
    assert_eq!(
        names(&mut machine.symbolizer, RawSample { user: &user, time: soon(), ..BLANK }),
        ["first one"]
    );
    assert_eq!(machine.name(42, 0x1000), "first one");
    assert_eq!(machine.name(43, 0x1000), "[unknown]");
}

#[test]
fn a_map_is_followed_as_it_appears_grows_and_starts_afresh() {
    let mut machine = Machine::new();
    assert_eq!(machine.name(42, 0x1000), "[unknown]");
    machine.append(MAP, "1000 10 old\n2000 10 hal");
    assert_eq!(machine.name(42, 0x1000), "old");
    machine.append(MAP, "f written\n1000 10 reused\n");
    assert_eq!([machine.name(42, 0x1000), machine.name(42, 0x2000)], ["reused", "half written"]);

    fs::write(machine.path(MAP), format!("2000 10 {}\n", "y".repeat(60))).unwrap();
    assert_eq!(
        [machine.name(42, 0x1000), machine.name(42, 0x2000)],
        ["[unknown]", &"y".repeat(60)]
    );
    fs::remove_file(machine.path(MAP)).unwrap();
    assert_eq!(machine.name(42, 0x2001), "y".repeat(60));
    machine.append(MAP, "2000 10 new file");
    assert_eq!(machine.name(42, 0x2001), "new file");
}

#[test]
fn the_last_line_to_cover_an_address_wins() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut machine = Machine::new();
    let mut memory = vec!["[unknown]".to_owned(); 300];
    for function in 0..100 {
        let (start, size) = (random.usize(..250), random.usize(..50));
        memory[start..start + size].fill(format!("f{function}"));
        machine.append(MAP, &format!("{start:x} {size:x} f{function}\n"));
        let found: Vec<_> = (0..300).map(|address| machine.name(42, address)).collect();
        assert_eq!(found, memory);
    }
}

#[test]
fn a_container_is_named_from_its_own_map_even_after_it_exits() {
    let mut machine = Machine::new();
    let map = "proc/42/root/tmp/perf-1.map";
    machine.append("proc/42/status", "Name:\tjit\nNSpid:\t42\t7\t1\n");
    machine.append(map, "1000 10 inside\n");
    machine.append("tmp/perf-1.map", "1000 10 of another process\n");
    assert_eq!(machine.name(42, 0x1000), "inside");
    machine.append(map, "2000 10 last words\n");
    fs::remove_dir_all(machine.path("proc/42")).unwrap();
    assert_eq!(machine.name(42, 0x2000), "last words");
}

#[test]
fn only_regular_files_are_read() {
    let mut machine = Machine::new();
    machine.append("secret", "1000 10 secret\n");
    std::os::unix::fs::symlink(machine.path("secret"), machine.path("tmp/perf-1.map")).unwrap();
    assert!(Command::new("mkfifo").arg(machine.path("tmp/perf-2.map")).status().unwrap().success());
    fs::create_dir(machine.path("tmp/perf-3.map")).unwrap();
    assert_eq!([1, 2, 3].map(|pid| machine.name(pid, 0x1000)), ["[unknown]"; 3]);
}

#[test]
fn many_processes_keep_their_names() {
    let mut machine = Machine::new();
    (0..600)
        .for_each(|pid| machine.append(&format!("tmp/perf-{pid}.map"), &format!("10 1 f{pid}\n")));
    for pid in (0..600).chain(0..600) {
        assert_eq!(machine.name(pid, 0x10), format!("f{pid}"));
    }
}

#[test]
fn lines_are_read_however_they_are_spelled() {
    let mut machine = Machine::new();
    let lines = "\u{feff}1000 10 a b\n0X2000 0XA a b\n    3000    10 a b \r\n4000\t10\ta b\n0x0000500A 10 a b";
    machine.append(MAP, lines);
    assert_eq!(
        [0x1000, 0x2009, 0x3000, 0x4000, 0x500a].map(|address| machine.name(42, address)),
        ["a b"; 5]
    );
}

#[test]
fn a_sample_has_the_name_of_its_own_time_however_late_it_is_named() {
    let mut machine = Machine::new();
    machine.append(MAP, "1000 10 first\n");
    machine.maps.follow(42);
    let first = middle_of_a_while();
    machine.append(MAP, "2000 10 elsewhere\nff8 10 second\n");
    let second = middle_of_a_while();
    fs::write(machine.path(MAP), "1000 10 written anew\n").unwrap();
    let third = middle_of_a_while();
    fs::write(machine.path("new"), "1000 10 renamed\n").unwrap();
    fs::rename(machine.path("new"), machine.path(MAP)).unwrap();
    let fourth = middle_of_a_while();
    let found = [first, second, third, fourth].map(|time| machine.name_at(42, 0x1000, time));
    assert_eq!(found, ["first", "second", "written anew", "renamed"]);
}

#[test]
fn lines_of_unknown_time_name_an_address_only_if_they_agree() {
    let mut machine = Machine::new();
    let before = middle_of_a_while();
    machine.append(MAP, "1000 10 first\n1000 10 second\n2000 10 same\n2000 20 same\n");
    assert_eq!(
        [0x1000, 0x2000].map(|address| machine.name_at(42, address, before)),
        ["[unknown]", "same"]
    );
    assert_eq!(machine.name(42, 0x1000), "second");
}

#[test]
fn names_that_come_late_reach_the_samples_of_their_own_process_and_the_recording() {
    let mut machine = Machine::new();
    machine.append("tmp/perf-44.map", "1000 10 cut sh");
    let samples = [42, 43, 44, 45].map(|pid| machine.sample(pid, 0x1000, clock::now()));
    let path = machine.path("out");
    let mut output = Output::with_format(&path, Format::Recording).unwrap();
    samples.iter().for_each(|sample| output.write(machine.symbolizer.tables(), sample).unwrap());
    machine.append(MAP, "1000 10 of one\n");
    machine.append("tmp/perf-43.map", "1000 10 of another\n");
    machine.append("tmp/perf-44.map", "ort\n");
    machine.symbolizer.read_late_names();
    output.finish(machine.symbolizer.tables()).unwrap();

    let mut reader = Reader::new(fs::File::open(path).unwrap()).unwrap();
    let read: Vec<_> = std::iter::from_fn(|| reader.next_sample().unwrap()).collect();
    for (tables, samples) in [(machine.symbolizer.tables(), &samples[..]), (reader.tables(), &read)]
    {
        let found: Vec<_> = samples.iter().map(|sample| name_in(tables, sample)).collect();
        assert_eq!(found, ["of one", "of another", "cut short", "[unknown]"]);
    }
}

#[test]
fn a_map_that_a_container_writes_as_it_exits_is_found() {
    let mut machine = Machine::new();
    machine.append("proc/42/status", "NSpid:\t42\t1\n");
    fs::create_dir(machine.path("proc/42/root/tmp")).unwrap();
    let sample = machine.sample(42, 0x1000, clock::now());
    fs::rename(machine.path("proc/42"), machine.path("unmounted")).unwrap();
    machine.append("unmounted/root/tmp/perf-1.map", "1000 10 at exit\n");
    machine.symbolizer.read_late_names();
    assert_eq!(name_in(machine.symbolizer.tables(), &sample), "at exit");
}

#[test]
fn the_map_of_an_earlier_process_with_the_same_pid_is_passed_over() {
    let mut machine = Machine::new();
    machine.append(MAP, "1000 10 left over\n");
    middle_of_a_while();
    let started = Command::new("cat").arg("/proc/self/stat").output().unwrap().stdout;
    fs::write(machine.path("proc/42/stat"), started).unwrap();
    assert_eq!(machine.name(42, 0x1000), "[unknown]");
    machine.append(MAP, "2000 10 its own\n");
    assert_eq!([0x1000, 0x2000].map(|address| machine.name(42, address)), ["[unknown]", "its own"]);
}

#[test]
fn a_line_that_nothing_watched_for_has_the_time_of_its_file() {
    let mut machine = Machine::new();
    machine.append(MAP, "1000 10 first\n");
    assert_eq!(machine.name(42, 0x1000), "first");
    // No watch is kept on a deleted file.
    let mut deleted = fs::File::options().append(true).open(machine.path(MAP)).unwrap();
    fs::remove_file(machine.path(MAP)).unwrap();
    let first = middle_of_a_while();
    deleted.write_all(b"1000 10 second\n").unwrap();
    let second = middle_of_a_while();
    assert_eq!([second, first].map(|time| machine.name_at(42, 0x1000, time)), ["second", "first"]);
}
