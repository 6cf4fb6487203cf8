// SPDX-License-Identifier: GPL-2.0 OR MIT

//! CRuby.

use std::process::Command;

use super::rubies::rubies;
use super::*;

fn commands(name: &str) -> Vec<Command> {
    let mut all = rubies();
    for ruby in &mut all {
        // RubyGems takes seconds to load in an emulator.
        if name != "noted.rb" {
            ruby.arg("--disable-gems");
        }
        ruby.arg(script(&format!("ruby/{name}")));
    }
    all
}

#[test]
fn each_probed_stack_is_as_the_program_notes_it() {
    for command in commands("noted.rb") {
        let stacks = assert_as_noted(&command);
        let callback = shown(&stacks["callback"]);
        let at = |name| callback.rfind(name).unwrap_or_else(|| panic!("no {name} in {callback}"));
        assert!(["through_c;", ";qsort", "call;"].map(at).is_sorted(), "{callback}");
        assert!(!callback.contains(";rb_"), "{callback}");
    }
}

#[test]
fn no_sample_has_an_impossible_stack() {
    for mut command in commands("calls.rb") {
        verdicts_under_the_timer(&mut command, 2000).assert_whole(2000, 100);
    }
}

#[test]
fn no_sample_has_an_impossible_stack_while_code_is_freed_and_moved() {
    for mut command in commands("collected.rb") {
        verdicts_under_the_timer(&mut command, 500).assert_whole(500, 10);
    }
}

#[test]
fn ordinary_work_has_its_whole_chain() {
    commands("ordinary.rb").iter_mut().for_each(assert_nearly_all_whole);
}
