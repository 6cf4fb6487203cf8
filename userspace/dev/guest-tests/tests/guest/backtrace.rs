// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The module's stack is the one that glibc's `backtrace()` finds in the same call.

use crate::support::*;

/// The file that `maps` has at `address`, and the offset in it.
fn locate(maps: &str, address: u64) -> (&str, u64) {
    let find = |line| {
        let fields = Vec::from_iter(str::split_whitespace(line));
        let (start, end) = fields[0].split_once('-')?;
        let inside = (hex(start)..hex(end)).contains(&address);
        inside.then(|| (fields[5], address - hex(start) + hex(fields[2])))
    };
    maps.lines().find_map(find).unwrap_or_else(|| panic!("no {address:#x} in {maps}"))
}

fn assert_agrees(name: &str) {
    let mut recording = Recording::of(program(name), "");
    let maps = proc_file(recording.runwind.ready(), "maps");
    let addresses = recording.runwind.read_line();
    let truth = Vec::from_iter(addresses.split_whitespace().rev().map(|it| locate(&maps, hex(it))));

    for sample in recording.until_warm().finish().spinning() {
        sample.assert_chain(&format!("{MAIN};**;compare;**;handler;**;witness;work;spin"));
        let callers = sample.user.iter().take_while(|frame| frame.function != "witness");
        let ours = Vec::from_iter(callers.map(|frame| (frame.object.as_str(), frame.offset)));
        assert_eq!(ours, truth, "{sample}");
    }
}

#[test]
fn dynamically_linked() {
    assert_agrees("frames/backtrace");
}

#[test]
fn statically_linked() {
    assert_agrees("frames/backtrace-static");
}
