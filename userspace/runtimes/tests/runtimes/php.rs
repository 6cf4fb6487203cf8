// SPDX-License-Identifier: GPL-2.0 OR MIT

//! PHP.

use std::path::Path;

use crate::installed::interpreters;
use crate::notes::Call;
use crate::observer::{calls, Seen};
use crate::php_modes::Mode;
use crate::tracer::{script, trace, Run};

fn run(php: &Path, mode: Mode, name: &str) -> Run {
    println!("{} {mode:?}", php.display());
    trace(mode.command(php).arg(script(&format!("php/{name}"))))
}

/// For each interpreted frame at `key`, from the root: how many native frames are further out.
fn depths(run: &Run, key: &str) -> Vec<(String, usize)> {
    let (mut depths, mut depth) = (Vec::new(), 0);
    for frame in run.stacks[key].iter().rev() {
        match frame {
            Seen::Interpreted(call) => depths.push((call.name.clone(), depth)),
            Seen::Native(..) => depth += 1,
        }
    }
    depths
}

#[test]
fn each_stack_is_as_the_program_notes_it() {
    for php in interpreters("php") {
        for mode in [Mode::Plain, Mode::Opcache, Mode::TracingJit, Mode::FunctionJit] {
            let run = run(&php, mode, "noted.php");
            assert!(run.assert_as_noted() > 300);
            if matches!(mode, Mode::TracingJit | Mode::FunctionJit) {
                continue;
            }
            let outline = "<libc>;{main};through_c;usort;compare;file_exists;<libc>";
            assert_eq!(run.outline("callback"), outline);
            // Native frames stand between an internal function and its callback, and nowhere else.
            for pair in depths(&run, "callback-2").windows(2) {
                let calls_back = ["array_map", "usort"].contains(&&*pair[0].0);
                assert_eq!(pair[0].1 < pair[1].1, calls_back, "{pair:?}");
            }
            // A destructor has its own evaluator, even beneath one that has left its function.
            let distance_to_leaf = |key: &String| {
                run.stacks[key].iter().position(|frame| matches!(frame, Seen::Interpreted(_)))
            };
            let destructors = run.stacks.keys().filter(|key| key.starts_with("destructor"));
            let distances = Vec::from_iter(destructors.map(distance_to_leaf));
            assert!(distances.iter().all(|distance| *distance == distances[0]), "{distances:?}");
        }
    }
}

/// The frames that `one_round` has called, and itself.
fn in_round(stack: &[Call]) -> &[Call] {
    &stack[..stack.iter().position(|call| call.name == "one_round").map_or(0, |index| index + 1)]
}

#[test]
fn no_instruction_has_an_impossible_stack_or_an_old_line() {
    let source = std::fs::read_to_string(script("php/calls.php")).unwrap();
    let marked = source.lines().zip(1..).filter(|(text, _)| text.ends_with("// straight"));
    let straight = Vec::from_iter(marked.map(|(_, line)| line));
    for php in interpreters("php") {
        for mode in [Mode::Plain, Mode::TracingJit, Mode::FunctionJit] {
            let run = run(&php, mode, "calls.php");
            let verdicts = run.verdicts();
            println!("{verdicts:?}");
            verdicts.assert_whole(10_000, 1000);

            let noted = Vec::from_iter(run.stacks.values().map(|stack| calls(stack)));
            let innermost = run.stepped.iter().filter_map(|stack| stack.first());
            let lines = innermost.filter(|call| call.name == "straight").map(|call| call.line);
            let mut lines = Vec::from_iter(lines.filter(|&line| line != 0));
            lines.dedup();
            assert!(lines == straight || (mode != Mode::Plain && lines.is_empty()), "{lines:?}");
            for callers in run.stepped.iter().filter_map(|stack| in_round(stack).get(1..)) {
                let is_noted = noted.iter().any(|stack| in_round(stack).ends_with(callers));
                // A `yield from` has one line before its generator begins, and another after.
                assert!(is_noted || callers[0].name == "delegate", "{callers:?}");
            }
        }
    }
}

#[test]
fn frames_that_are_out_of_order_are_marked() {
    for php in interpreters("php") {
        let verdicts = run(&php, Mode::Plain, "switches.php").verdicts();
        println!("{verdicts:?}");
        verdicts.assert_whole(3000, 10);
    }
}
