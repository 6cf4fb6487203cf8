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
    for python in interpreters("python3") {
        let verdicts = run(&python, "calls.py").verdicts();
        println!("{verdicts:#?}");
        // Some builds of 3.12 unlink a generator a dozen instructions early.
        verdicts.assert_whole(5000, 200);
    }
}
