// SPDX-License-Identifier: GPL-2.0 OR MIT

//! HotSpot, with its default flags.

use std::path::Path;
use std::process::Command;

use super::jvms::{self, jvms};
use super::*;

fn java(jvm: &Path, flags: &str, class: &str) -> Command {
    jvms::java(jvm, program("java/natives.so").parent().unwrap(), flags, class)
}

#[test]
fn each_probed_stack_is_as_the_program_notes_it() {
    for jvm in jvms() {
        let stacks = assert_as_noted(&java(&jvm, "", "Noted"));
        let through_c = shown(&stacks["native"]);
        assert_eq!(
            through_c.matches(";Notes.callBack;Java_Notes_callBack;").count(),
            2,
            "{through_c}"
        );
        assert!(shown(&stacks["inlined-8"]).contains(";Noted.outer;Noted.middle;Noted.inner;"));
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn its_code_may_be_in_large_pages() {
    let _pages = huge_pages(64);
    let folder = scratch();
    let log = folder.path().join("pages.log");
    let flags = "-XX:+UseLargePages -Xmx48m -XX:ReservedCodeCacheSize=32m -Xlog:pagesize:file";
    for jvm in jvms() {
        assert_as_noted(&java(&jvm, &format!("{flags}={}", log.display()), "Noted"));
        let log = std::fs::read_to_string(&log).unwrap();
        assert!(
            log.lines().any(|line| line.contains("CodeCache") && line.contains("page_size=2M")),
            "{log}"
        );
    }
}

#[test]
fn no_sample_has_an_impossible_stack() {
    for jvm in jvms() {
        verdicts_under_the_timer(&mut java(&jvm, "", "Calls"), 1000).assert_whole(1000, 15);
    }
}

#[test]
fn ordinary_work_is_complete_and_named_without_hand_offs() {
    for jvm in jvms() {
        // Under emulation the VM compiles for minutes, and so patches calls and deoptimises throughout.
        assert_complete_and_named_without_hand_offs(&mut java(&jvm, "", "Ordinary"), 5);
    }
}
