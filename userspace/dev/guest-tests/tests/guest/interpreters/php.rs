// SPDX-License-Identifier: GPL-2.0 OR MIT

//! PHP.

use std::path::Path;
use std::process::Command;

use super::installed::interpreters;
use super::php_modes::Mode;
use super::*;

fn php(program: &Path, mode: Mode, name: &str) -> Command {
    let mut command = mode.command(program);
    command.arg(script(&format!("php/{name}")));
    command
}

#[test]
fn each_probed_stack_is_as_the_program_notes_it() {
    for program in interpreters("php") {
        for mode in [Mode::Plain, Mode::Opcache] {
            let stacks = assert_as_noted(&php(&program, mode, "noted.php"));
            let callback = shown(&stacks["callback"]);
            assert!(callback.starts_with("_start;") && !callback.contains("zend"), "{callback}");
            assert!(callback.contains(";{main};through_c;usort;compare;file_exists;"), "{callback}");
        }
    }
}

#[test]
fn no_sample_has_an_impossible_stack() {
    for program in interpreters("php") {
        for mode in Mode::ALL {
            let mut command = php(&program, mode, "calls.php");
            verdicts_under_the_timer(&mut command, 3000).assert_whole(3000, 1000);
        }
    }
}
