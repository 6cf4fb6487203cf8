// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Node, with its default flags.

use std::path::Path;
use std::process::Command;

use super::nodes::{build_addon, nodes};
use super::*;

fn node(program: &Path, name: &str) -> Command {
    let mut command = Command::new(program);
    command.arg(script(&format!("node/{name}")));
    command
}

#[test]
fn each_probed_stack_is_as_the_program_notes_it() {
    let folder = scratch();
    let addon = build_addon(&script("node/addon.c"), folder.path());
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
    const COUNT: usize = 2000;
    for program in nodes() {
        let mut target = Running::spawn(&mut node(&program, "ordinary.js"));
        target.read_line();
        // The module walks a whole stack only once it has the tables.
        let is_warm = |sample: &Sample| sample.has("serve") && !sample.handed_off;
        let recording = Recording::of_process(target.pid()).until(2 * COUNT, is_warm);
        drop(target);
        let profile = recording.finish();
        let busy = profile.select(|sample| sample.tid == sample.pid && sample.complete.is_some());
        let warm = &busy[busy.len() - COUNT..];
        let share = |what: &str, is_wrong: &dyn Fn(&Sample) -> bool| {
            let wrong = Vec::from_iter(warm.iter().filter(|sample| is_wrong(sample)));
            wrong.iter().take(5).for_each(|sample| println!("{sample}"));
            println!("{}: {} of {COUNT} {what}", program.display(), wrong.len());
            wrong.len() * 100 / COUNT
        };
        let is_marked =
            |sample: &Sample| sample.user.iter().any(|frame| frame.method == "omission");
        let percents = [
            share("incomplete", &|sample| sample.complete != Some(true)),
            share("handed off", &|sample| sample.handed_off),
            share("lack a name", &|sample| is_marked(sample) || !sample.has("serve")),
        ];
        assert_eq!(percents, [0; 3]);
    }
}
