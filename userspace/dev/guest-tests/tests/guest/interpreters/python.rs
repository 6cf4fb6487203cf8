// SPDX-License-Identifier: GPL-2.0 OR MIT

//! CPython.

use std::path::Path;
use std::process::Command;

use super::installed::interpreters;
use super::*;

fn python(program: &Path, name: &str) -> Command {
    let mut command = Command::new(program);
    command.arg("-B").arg(script(&format!("python/{name}")));
    command
}

#[test]
fn each_probed_stack_is_as_the_program_notes_it() {
    for program in interpreters("python3") {
        let stacks = assert_as_noted(&python(&program, "noted.py"));
        let callback = shown(&stacks["callback"]);
        let at = |name| callback.find(name).unwrap_or_else(|| panic!("no{name} in {callback}"));
        assert!(
            [";through_c;", ";ffi_call;", ";qsort", ";compare;"].map(at).is_sorted(),
            "{callback}"
        );
        assert!(callback.starts_with("_start;") && !callback.contains("Py"), "{callback}");
    }
}

#[test]
fn no_sample_has_an_impossible_stack() {
    for program in interpreters("python3") {
        verdicts_under_the_timer(&mut python(&program, "calls.py"), 3000).assert_whole(3000, 200);
    }
}
