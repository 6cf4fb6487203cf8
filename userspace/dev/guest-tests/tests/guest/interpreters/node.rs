// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Node, with its default flags.

use std::path::Path;
use std::process::Command;

use super::nodes::nodes;
use super::*;

fn node(program: &Path, name: &str) -> Command {
    let mut command = Command::new(program);
    command.arg(script(&format!("node/{name}")));
    command
}

#[test]
fn each_probed_stack_is_as_the_program_notes_it() {
    let addon = program("node/addon.node");
    for program in nodes() {
        let stacks = assert_as_noted(node(&program, "noted.js").arg(&addon));
        let addon = shown(&stacks["addon"]);
        let order =
            ["_start;", ";caller;", ";call_back;", ";callee;probe;"].map(|at| addon.find(at));
        assert!(
            order.is_sorted() && order[0] == Some(0) && !addon.contains("Builtins_"),
            "{addon}"
        );
        assert!(shown(&stacks["inlined-8"]).contains(";atEachTier;outer;middle;inner;probe;"));
    }
}

#[test]
fn no_sample_has_an_impossible_stack() {
    for program in nodes() {
        verdicts_under_the_timer(&mut node(&program, "calls.js"), 1000).assert_whole(1000, 50);
    }
}

#[test]
fn ordinary_work_is_complete_and_named_without_hand_offs() {
    for program in nodes() {
        assert_complete_and_named_without_hand_offs(&mut node(&program, "ordinary.js"), 1);
    }
}
