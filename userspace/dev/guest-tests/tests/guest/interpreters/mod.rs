// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The frames of interpreters, against the stacks that their programs note of themselves.
//! Not every mirror has more than Python for s390x.

#[path = "../../../../../runtimes/tests/runtimes/installed.rs"]
mod installed;
#[cfg(not(target_arch = "s390x"))]
mod java;
#[cfg(not(target_arch = "s390x"))]
#[path = "../../../../../runtimes/tests/runtimes/jvms.rs"]
mod jvms;
#[cfg(not(target_arch = "s390x"))]
mod node;
#[cfg(not(target_arch = "s390x"))]
#[path = "../../../../../runtimes/tests/runtimes/nodes.rs"]
mod nodes;
#[path = "../../../../../runtimes/tests/runtimes/notes.rs"]
mod notes;
#[cfg(not(target_arch = "s390x"))]
mod php;
#[cfg(not(target_arch = "s390x"))]
#[path = "../../../../../runtimes/tests/runtimes/php_modes.rs"]
mod php_modes;
mod python;
#[cfg(not(target_arch = "s390x"))]
#[path = "../../../../../runtimes/tests/runtimes/rubies.rs"]
mod rubies;
#[cfg(not(target_arch = "s390x"))]
mod ruby;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use notes::{Call, Notes, Verdicts, NOTED};
use serde_json::Value;

use crate::support::*;

/// A file of the runtimes' test programs.
fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../runtimes/tests/programs").join(name)
}

/// The interpreted frames and the marks, innermost first.
fn calls(stack: &Stack) -> Vec<Call> {
    let frames = stack
        .user
        .iter()
        .rev()
        .filter(|frame| ["interpreted", "omission"].contains(&&*frame.method));
    frames
        .map(|frame| Call {
            name: frame.function.clone(),
            file: frame.file.clone(),
            line: frame.line,
        })
        .collect()
}

/// The names from the root, with interpreters' own native frames left out.
fn shown(stack: &Stack) -> String {
    let frames = stack.user.iter().filter(|frame| !frame.is_machinery);
    Vec::from_iter(
        frames.map(|frame| if frame.function.is_empty() { "?" } else { &frame.function }),
    )
    .join(";")
}

/// Probes each noted call of `command`, and asserts that its stack is complete and as noted.
#[track_caller]
fn assert_as_noted(command: &Command) -> BTreeMap<String, Stack> {
    let stacks = assert_calls_as_noted(command);
    for (key, stack) in &stacks {
        assert_eq!(stack.complete, Some(true), "{key}: {stack}");
    }
    stacks
}

/// Like [`assert_as_noted`], where the native frames may end early.
#[track_caller]
fn assert_calls_as_noted(command: &Command) -> BTreeMap<String, Stack> {
    let (stdout, hits) = accesses(command);
    let noted = |(path, stack): (String, _)| Some((path.strip_prefix(NOTED)?.to_owned(), stack));
    let stacks = BTreeMap::from_iter(hits.into_iter().filter_map(noted));
    Notes::parse(&stdout)
        .assert_seen(&stacks.iter().map(|(key, stack)| (key.clone(), calls(stack))).collect());
    stacks
}

/// What `command` prints, and the path and the stack of each of its calls of `access`.
#[track_caller]
fn accesses(command: &Command) -> (String, Vec<(String, Stack)>) {
    println!("{command:?}");
    let folder = scratch();
    let output = folder.path().join("hits.jsonl");
    let mut probe = runwind("probe --max-stack 16384 -e");
    probe.args(["libc:access:entry path=$arg1:string", "-o"]).arg(&output).arg("--");
    let finished = run(probe.arg(command.get_program()).args(command.get_args())).success();
    let parse = |line: &str| {
        let hit: Value = serde_json::from_str(line).unwrap();
        Some((hit["args"]["path"].as_str()?.to_owned(), Stack::from(&hit)))
    };
    (finished.stdout, std::fs::read_to_string(output).unwrap().lines().filter_map(parse).collect())
}

/// Whether a frame's name is `name`, or that with a qualifier.
fn has_method(stack: &Stack, name: &str) -> bool {
    stack.user.iter().any(|frame| frame.function.ends_with(name))
}

/// The user stacks of the thread that has a `wanted` one. Runtimes have others, which run none of
/// the program's code.
fn of_thread_in(profile: &Profile, wanted: impl Fn(&Sample) -> bool) -> Vec<&Sample> {
    let tid = profile.select(wanted)[0].tid;
    profile.select(|sample| sample.tid == tid && sample.complete.is_some())
}

/// Samples `command`, which notes each stack that it can have and then repeats `one_round` until it
/// is killed, until `count` samples are in that.
#[track_caller]
fn verdicts_under_the_timer(command: &mut Command, count: usize) -> Verdicts {
    println!("{command:?}");
    let mut target = Running::spawn(command.arg("1000000000"));
    let lines = std::iter::repeat_with(|| target.read_line()).take_while(|line| line != "ready");
    let notes = Notes::parse(&Vec::from_iter(lines).join("\n"));
    let is_in_round = |sample: &Sample| has_method(sample, "one_round");
    let recording = Recording::of_process(target.pid()).until(count, is_in_round);
    drop(target);
    let profile = recording.finish();
    let stacks = of_thread_in(&profile, is_in_round);
    let stacks = Vec::from_iter(stacks.iter().map(|sample| calls(sample)));
    let verdicts = notes.judge(stacks.iter().map(Vec::as_slice));
    println!("{verdicts:#?}");
    verdicts
}

/// Attaches to `command`, which does ordinary work beneath `serve` or an event loop, and asserts that 99.9%
/// of its samples have that, and miss no frame.
#[track_caller]
fn assert_nearly_all_whole(command: &mut Command) {
    let mut target = Running::spawn(command);
    target.read_line();
    let folder = scratch();
    // As JSON, such deep stacks would fill the guest's memory faster than the test can read them.
    let output = folder.path().join("out.folded");
    let (mut whole, mut missed, mut example) = (0, 0, String::new());
    while whole + missed < 4000 {
        run(runwind(&format!("record -t {} --duration 3s -o", target.pid())).arg(&output))
            .success();
        for (stack, count) in read_folded(&output) {
            let has_root = stack.contains("serve (") || stack.contains("run_forever (");
            if has_root && !stack.contains(" frames missing") {
                whole += count;
            } else {
                (missed, example) = (missed + count, stack);
            }
        }
    }
    println!("{command:?}: {whole} whole, {missed} not");
    assert!(missed * 999 <= whole, "{example}");
}

/// Attaches to `command`, which does ordinary work beneath `serve` in generated code. Asserts that once
/// runwind is warm, under `limit` percent of that thread's samples are incomplete, and so for those that are
/// handed off, and those that lack a frame of the language.
#[cfg(not(target_arch = "s390x"))]
#[track_caller]
fn assert_complete_and_named_without_hand_offs(command: &mut Command, limit: usize) {
    const COUNT: usize = 2000;
    println!("{command:?}");
    let mut target = Running::spawn(command);
    target.read_line();
    // The module walks a whole stack only once it has the tables.
    let is_warm = |sample: &Sample| has_method(sample, "serve") && !sample.handed_off;
    let recording = Recording::of_process(target.pid()).until(2 * COUNT, is_warm);
    drop(target);
    let profile = recording.finish();
    let busy = of_thread_in(&profile, is_warm);
    let warm = &busy[busy.len() - COUNT..];
    let percent = |what: &str, is_wrong: &dyn Fn(&Sample) -> bool| {
        let wrong = Vec::from_iter(warm.iter().filter(|sample| is_wrong(sample)));
        wrong.iter().take(5).for_each(|sample| println!("{sample}"));
        println!("{} of {COUNT} {what}", wrong.len());
        wrong.len() * 100 / COUNT
    };
    let is_marked = |sample: &Sample| sample.user.iter().any(|frame| frame.method == "omission");
    let incomplete = percent("incomplete", &|sample| sample.complete != Some(true));
    let handed_off = percent("handed off", &|sample| sample.handed_off);
    let unnamed =
        percent("lack a name", &|sample| is_marked(sample) || !has_method(sample, "serve"));
    assert!(incomplete.max(handed_off).max(unnamed) < limit);
}
