// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Generated code without frame pointers: once a hand-off has left it, the module does so itself.

use crate::support::*;

/// Asserts that both functions at the one address get their own caller, by `method`, and without a hand-off.
#[track_caller]
fn assert_learns_both(name: &str, mode: &str, methods: &[&str]) {
    let mut recording = Recording::of(program(&format!("generated/{name}")), mode);
    for caller in ["first", "second"] {
        let is_warm =
            |sample: &Sample| sample.has(caller) && sample.is_in("spin") && !sample.handed_off;
        recording = recording.until(ENOUGH, is_warm);
        recording.runwind.tell();
    }
    let profile = recording.finish();
    let second = profile.select(|sample| sample.has("second"))[0].time;
    for sample in profile.spinning() {
        let caller = if sample.time < second { "first" } else { "second" };
        sample.assert_chain(&format!("{MAIN};{caller};*;callee;work;spin"));
        assert_eq!(
            sample.frame(caller).method,
            methods[usize::from(sample.handed_off)],
            "{sample}"
        );
    }
}

#[test]
fn by_its_instructions() {
    assert_learns_both("reusing", "inferred", &["inferred", "inferred"]);
}

#[test]
fn by_the_cfi_that_libgcc_was_given() {
    assert_learns_both("reusing", "libgcc", &["table", "dwarf"]);
    assert_learns_both("reusing-static", "libgcc", &["table", "dwarf"]);
}

#[test]
fn by_the_cfi_that_is_listed_for_gdb() {
    assert_learns_both("reusing", "gdb", &["table", "dwarf"]);
}
