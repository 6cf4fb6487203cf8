// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Node.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::nodes::nodes;
use crate::observer::Seen;
use crate::tracer::{script, trace, Run};

/// The flags that stop V8 at bytecode, at baseline code, at Maglev if it has that, and nowhere.
const TIERS: [&str; 4] =
    ["--no-opt --no-maglev --no-sparkplug", "--no-opt --no-maglev", "--no-opt", ""];
/// People who have profiled Node with perf run it with this.
const COPIED_INTERPRETER: [&str; 2] = [
    "--interpreted-frames-native-stack --no-opt --no-maglev --no-sparkplug",
    "--interpreted-frames-native-stack --no-opt",
];

/// Code is compiled in the thread that runs it, so that each run reaches the same tiers.
fn command(node: &Path, flags: &str, name: &str) -> Command {
    println!("{} {flags}", node.display());
    let mut command = Command::new(node);
    command.arg("--single-threaded").args(flags.split_whitespace());
    command.arg(script(&format!("node/{name}")));
    command
}

/// Builds the add-on from `source`, into `folder`.
fn build_addon(source: &Path, folder: &Path) -> PathBuf {
    let addon = folder.join("addon.node");
    let mut gcc = Command::new("gcc");
    gcc.args(["-O2", "-shared", "-fPIC", "-o"]).arg(&addon).arg(source);
    assert!(gcc.status().unwrap().success());
    addon
}

/// Whether `callee` and its caller have one native frame at `key`.
fn is_inlined(run: &Run, key: &str, callee: &str) -> bool {
    run.stacks[key].windows(2).any(|pair| {
        matches!(pair, [Seen::Interpreted(call), Seen::Interpreted(_)] if call.name == callee)
    })
}

#[test]
fn each_stack_is_as_the_program_notes_it() {
    let folder = tempfile::tempdir().unwrap();
    let addon = build_addon(&script("node/addon.c"), folder.path());
    for node in nodes() {
        for flags in [TIERS[2], TIERS[3], COPIED_INTERPRETER[1]] {
            let run = trace(command(&node, flags, "noted.js").arg(&addon));
            assert!(run.assert_as_noted() > 150);
            assert_eq!(run.incomplete, 0);
            let has = |key: &str, part: &str| {
                let outline = run.outline(key).replace("<libnode>", "<node>");
                assert!(outline.contains(part), "{outline}");
            };
            has("addon", ";caller;<node>;<addon>;<node>;callee;probe;");
            has("sort", ";throughBuiltins;sort;compare;probe;");
            has("reviver", ";throughBuiltins;parse;<node>;revive;probe;");
            assert!(!is_inlined(&run, "inlined", "inner"));
            if flags.is_empty() {
                assert!(is_inlined(&run, "inlined-8", "inner"));
                assert!(is_inlined(&run, "invalid-5", "trusting"));
            }
        }
    }
}

#[test]
fn no_instruction_has_an_impossible_stack() {
    for node in nodes() {
        for flags in TIERS.into_iter().chain(COPIED_INTERPRETER) {
            let run = trace(&mut command(&node, flags, "calls.js"));
            let verdicts = run.verdicts();
            let innermost = run
                .stepped
                .iter()
                .filter_map(|stack| stack.iter().find(|call| !call.file.is_empty()));
            let without_line = innermost.filter(|call| call.line == 0).count();
            println!("{verdicts:?}, {} incomplete, {without_line} without a line", run.incomplete);
            // A copy is marked until it has built its frame.
            verdicts.assert_whole(3000, if flags == COPIED_INTERPRETER[0] { 20 } else { 50 });
            assert!(run.incomplete * 100 <= verdicts.whole && without_line * 4 <= verdicts.whole);
        }
    }
}
