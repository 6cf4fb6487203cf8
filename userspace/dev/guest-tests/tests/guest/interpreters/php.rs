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
        for mode in [Mode::Plain, Mode::FunctionJit] {
            let stacks = assert_calls_as_noted(&php(&program, mode, "noted.php"));
            if mode != Mode::Plain {
                continue;
            }
            // The end of a fiber's native stack is known only on x86-64.
            for (key, stack) in &stacks {
                let is_in_fiber = calls(stack).iter().any(|call| call.name == "in_fiber");
                let may_be_cut = is_in_fiber && !cfg!(target_arch = "x86_64");
                assert!(may_be_cut || stack.complete == Some(true), "{key}: {stack}");
            }
            let callback = shown(&stacks["callback"]);
            assert!(callback.starts_with("_start;") && !callback.contains("zend"), "{callback}");
            assert!(
                callback.contains(";{main};through_c;usort;compare;file_exists;"),
                "{callback}"
            );
        }
    }
}

#[test]
fn no_sample_has_an_impossible_stack() {
    for program in interpreters("php") {
        for (mode, count) in [(Mode::Plain, 2000), (Mode::TracingJit, 1000)] {
            let mut command = php(&program, mode, "calls.php");
            verdicts_under_the_timer(&mut command, count).assert_whole(count, 1000);
        }
    }
}

#[test]
fn ordinary_work_has_its_whole_chain() {
    for program in interpreters("php") {
        assert_nearly_all_whole(&mut php(&program, Mode::Plain, "ordinary.php"));
    }
}
