// SPDX-License-Identifier: GPL-2.0 OR MIT

//! CPython.

use std::path::Path;
use std::process::Command;

use crate::installed::interpreters;
use crate::tracer::{script, trace, Run};

fn run(python: &Path, name: &str) -> Run {
    println!("{}", python.display());
    trace(Command::new(python).arg("-B").arg(script(&format!("python/{name}"))))
}

#[test]
fn each_stack_is_as_the_program_notes_it() {
    for python in interpreters("python3") {
        let run = run(&python, "noted.py");
        assert!(run.assert_as_noted() > 200);
        assert_eq!(
            run.outline("callback"),
            "<libc>;<module>;through_c;<_ctypes>;<libffi>;<libc>;<libffi>;<_ctypes>;compare;<libc>"
        );
    }
}

#[test]
fn no_instruction_has_an_impossible_stack() {
    let mut all = Vec::new();
    for python in interpreters("python3") {
        let verdicts = run(&python, "calls.py").verdicts();
        println!("{verdicts:#?}");
        all.push(verdicts);
    }
    all.iter().for_each(|verdicts| verdicts.assert_whole(5000, 1000));
}
