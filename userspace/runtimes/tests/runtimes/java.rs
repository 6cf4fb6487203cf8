// SPDX-License-Identifier: GPL-2.0 OR MIT

//! HotSpot.

use std::process::Command;

use tempfile::TempDir;

use crate::jvms::{java, jvms};
use crate::tracer::{script, trace};

/// The flags that stop it at bytecode, at C1 and nowhere; that leave callers or callees to the
/// interpreter; and that have C2 keep a frame pointer.
const TIERS: [&str; 6] = [
    "-Xint",
    "-XX:TieredStopAtLevel=3",
    "",
    "-XX:-Inline -XX:CompileCommand=exclude,Calls::leaf",
    "-XX:-Inline -XX:CompileCommand=exclude,Calls::one_round",
    "-XX:-Inline -XX:+PreserveFramePointer",
];

fn built_programs() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    assert!(Command::new(script("java/build")).arg(folder.path()).status().unwrap().success());
    folder
}

/// A thread waits for its code, so that each run reaches the same tiers.
fn with_tier(flags: &str) -> String {
    format!("-Xbatch -XX:CompileCommand=quiet {flags}")
}

#[test]
fn each_stack_is_as_the_program_notes_it() {
    let folder = built_programs();
    let log = folder.path().join("compilation.log");
    let with_log = |flags| {
        let logging = "-XX:+UnlockDiagnosticVMOptions -XX:+LogCompilation -XX:LogFile";
        format!("{} {logging}={}", with_tier(flags), log.display())
    };
    for program in jvms() {
        for flags in ["", "-XX:+UseSerialGC -XX:-SegmentedCodeCache -Xshare:off"] {
            let run = trace(&mut java(&program, folder.path(), &with_log(flags), "Noted"));
            assert!(run.assert_as_noted() > 40);
            assert_eq!(run.incomplete, 0);
            let outline = run.outline("native");
            let through_c = "Notes.callBack;<natives>;<libjvm>;";
            assert_eq!(outline.matches(through_c).count(), 2, "{outline}");
            assert!(outline.starts_with("<libc>;<libjli>;<libjvm>;Noted.main;"), "{outline}");
            // The VM's own log shows that the program has reached what it is meant to.
            let log = std::fs::read(&log).unwrap();
            let has = |parts: &[&str]| {
                let log = String::from_utf8_lossy(&log);
                let is_found = log.lines().any(|line| parts.iter().all(|part| line.contains(part)));
                assert!(is_found, "{parts:?}");
            };
            has(&["<nmethod", "compiler='c2'", "Noted outer"]);
            has(&["<nmethod", "compile_kind='osr'", "Noted looping"]);
            has(&["<nmethod", "Noted$Made111 getAsInt"]);
            has(&["<jvms", "Noted trusting"]);
        }
    }
}

#[test]
fn no_instruction_has_an_impossible_stack() {
    let folder = built_programs();
    for program in jvms() {
        for flags in TIERS {
            let run = trace(&mut java(&program, folder.path(), &with_tier(flags), "Calls"));
            let verdicts = run.verdicts();
            println!("{verdicts:?}, {} incomplete", run.incomplete);
            verdicts.assert_whole(1000, 15);
            assert!(run.incomplete * 15 <= verdicts.whole);
        }
    }
}
