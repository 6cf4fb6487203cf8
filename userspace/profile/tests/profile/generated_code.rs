// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names from perf maps.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use runwind_profile::{RawSample, Symbolizer};

use crate::support::{interrupted, names, returning, BLANK};

/// A `/proc` and `/tmp` of the test's own, where a second passes between samples.
struct Machine {
    root: tempfile::TempDir,
    symbolizer: Symbolizer,
    time: u64,
}

impl Machine {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        Self { symbolizer: Symbolizer::with_root(root.path().into()), root, time: 0 }
    }

    fn path(&self, name: &str) -> PathBuf {
        let path = self.root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn append(&self, name: &str, text: &str) {
        let mut file = fs::File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    fn name(&mut self, pid: u32, address: u64) -> String {
        self.time += 1_000_000_000;
        let sample = RawSample { pid, time: self.time, user: &[interrupted(0, address)], ..BLANK };
        names(&mut self.symbolizer, sample).remove(0)
    }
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
    assert_eq!(names(&mut machine.symbolizer, RawSample { user: &user, ..BLANK }), ["first one"]);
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
