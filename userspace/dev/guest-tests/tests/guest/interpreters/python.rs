// SPDX-License-Identifier: GPL-2.0 OR MIT

//! CPython.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;

use super::installed::interpreters;
use super::*;

const DEBIAN: &str = "/usr/bin/python3";
const SPIN: &str = "def spin():\n while True: pass\nprint(flush=True); spin()";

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
        let at = |name| callback.find(name).unwrap_or_else(|| panic!("no {name} in {callback}"));
        assert!([";through_c;", "ffi", ";qsort", ";compare;"].map(at).is_sorted(), "{callback}");
        assert!(callback.starts_with("_start;") && !callback.contains(";_PyEval"), "{callback}");
    }
}

#[test]
fn no_sample_has_an_impossible_stack() {
    for program in interpreters("python3") {
        verdicts_under_the_timer(&mut python(&program, "calls.py"), 3000).assert_whole(3000, 200);
    }
}

fn names(stack: &Stack) -> String {
    Vec::from_iter(calls(stack).into_iter().rev().map(|call| call.name)).join(";")
}

/// The only sample is a hit, so no earlier one can have shown runwind the interpreter.
#[test]
fn the_only_samples_of_a_short_life_have_their_frames() {
    let folder = scratch();
    let source = "import os\ndef brief(): os.getpriority(0, 0)\nbrief()";
    let script = folder.path().join("script");
    fs::write(&script, format!("#!/usr/bin/env python3\n{source}")).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    // By then, an object that nobody maps would have been retired.
    let later = format!("sleep 4; python3 -c '{source}'");
    for command in
        [&["python3", "-c", source][..], &[script.to_str().unwrap()], &["sh", "-c", &later]]
    {
        let output = folder.path().join("hits.jsonl");
        let libc = fs::read_to_string("/proc/self/maps").unwrap();
        let libc = libc.split_whitespace().find(|word| word.ends_with("/libc.so.6")).unwrap();
        run(runwind(&format!("probe -e {libc}:getpriority:entry -o"))
            .arg(&output)
            .arg("--")
            .args(command))
        .success();
        let hits = Vec::from_iter(fs::read_to_string(output).unwrap().lines().map(Sample::parse));
        assert_eq!(
            Vec::from_iter(hits.iter().map(|hit| names(hit))),
            ["<module>;brief"],
            "{command:?}"
        );
    }
}

#[test]
fn waiting_threads_have_their_frames() {
    for program in interpreters("python3") {
        let mut target = Running::spawn(&mut python(&program, "waiting.py"));
        let pid = target.ready();
        wait_for_state(pid, 'S');
        let recording = Recording::start(|record| record.args(["--off-cpu", &format!("-p{pid}")]));
        let recording = recording.until(20, |sample| names(sample).ends_with("run;nap"));

        let stacks = stacks_now(pid, "");
        let leaves = stacks.iter().map(|group| calls(&group.stack).remove(0));
        let mut leaves = Vec::from_iter(leaves.map(|call| (call.name, call.line)));
        leaves.sort();
        assert!(
            matches!(&leaves[..], [(a, 15), (b, 10 | 11), (c, 24)] if [a, b, c] == ["blocked", "nap", "serve"]),
            "{leaves:?}"
        );
        let text = |options| {
            run(&mut runwind(&format!("stack --timeout 300 {options} {pid}"))).success().stdout
        };
        assert!(
            text("").contains("waiting.py:24") && !text("").contains("_PyEval_EvalFrameDefault")
        );
        assert!(
            text("--native").contains("waiting.py:24")
                && text("--native").contains("_PyEval_EvalFrameDefault")
        );
        assert!(!text("--no-interpreters").contains("waiting.py"));

        target.wait().success();
        let profile = recording.finish();
        let first = profile.select(|sample| sample.tid == pid)[0];
        assert!(names(first) == "<module>;serve" && first.has_kernel("read"), "{first}");
    }
}

#[test]
fn a_renamed_copy_that_runs_already_in_a_container_has_its_frames_from_the_first_sample() {
    let script =
        "mount -t tmpfs none /mnt; cp /usr/bin/python3 /mnt/server; exec /mnt/server -c \"$0\"";
    let mut unshare = Command::new("unshare");
    let mut target =
        Running::spawn(unshare.args(["-mpf", "--kill-child", "sh", "-ec", script, SPIN]));
    target.read_line();
    let is_its = |sample: &Sample| sample.process == "server";
    let recording =
        Recording::of_machine().until(ENOUGH, |sample| is_its(sample) && sample.has("spin"));
    recording.runwind.signal(Signal::SIGINT);
    for sample in recording.finish().select(is_its) {
        assert!(["<module>;spin", "<module>"].contains(&&*names(sample)), "{sample}");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_program_that_embeds_it_keeps_its_own_frames() {
    let is_called_back = |sample: &Sample| names(sample) == "<module>;script";
    for name in ["shared", "linked-in"] {
        let profile =
            Recording::of(program(&format!("interpreters/{name}")), "").until_warm().finish();
        for sample in profile.spinning() {
            assert!(
                shown(sample).ends_with(";main;<module>;script;host_callback;work;spin"),
                "{name}: {}",
                shown(sample)
            );
        }
    }
    // Only a section is left to show that it has Python.
    Recording::of(program("interpreters/stripped"), "").until(ENOUGH, is_called_back).finish();
}

#[cfg(target_arch = "x86_64")]
#[test]
fn code_of_a_restarted_python_has_its_own_name() {
    let (_, hits) = accesses(&Command::new(program("interpreters/lives")));
    let lives = Vec::from_iter(hits.iter().filter(|(path, _)| path.starts_with("life")));
    assert_eq!(lives.len(), 8);
    for (path, stack) in lives {
        assert_eq!(names(stack), format!("<module>;{path}"));
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn an_unknown_version_is_marked() {
    let folder = scratch();
    let (copy, mut bytes) = (folder.path().join("python3"), fs::read(DEBIAN).unwrap());
    let runtime = runwind_elf::Elf::from_bytes(bytes.clone())
        .unwrap()
        .section(".PyRuntime")
        .unwrap()
        .unwrap()
        .bytes;
    let start = bytes.windows(64).position(|window| window == &runtime[..64]).unwrap();
    // The minor version, after the cookie.
    bytes[start + 10] = 99;
    fs::write(&copy, bytes).unwrap();
    fs::set_permissions(&copy, fs::Permissions::from_mode(0o755)).unwrap();
    let mut target = Running::spawn(Command::new(copy).args(["-c", SPIN]));
    target.read_line();
    let recording = Recording::of_process(target.pid()).until(ENOUGH, |sample| !sample.handed_off);
    drop(target);
    let profile = recording.finish();
    assert!(
        profile.finished.stderr.contains("Python 3.99 cannot be read"),
        "{}",
        profile.finished.stderr
    );
    for sample in profile.select(|sample| sample.has("_PyEval_EvalFrameDefault")) {
        assert_eq!(names(sample), "[Python frames missing: unknown version]");
    }
}

#[test]
fn corrupt_frames_spoil_only_their_own_stacks() {
    let mut targets = ["corrupting.py", "waiting.py"]
        .map(|name| Running::spawn(&mut python(DEBIAN.as_ref(), name)));
    let [corrupt, sound] = targets.each_mut().map(Running::ready);
    let is_marked = |sample: &Sample| names(sample).contains("[Python frames missing");
    let recording = Recording::start(|record| {
        record.args(["--off-cpu", "--max-stack=64", &format!("-p{corrupt},{sound}")])
    })
    .until(2 * ENOUGH, |sample| sample.pid == corrupt && is_marked(sample))
    .until(ENOUGH, |sample| sample.pid == sound && sample.has("nap"));
    drop(targets);
    for sample in recording.finish().samples.iter().filter(|sample| sample.complete == Some(true)) {
        assert_eq!(
            sample.pid == corrupt && names(sample) != "<module>;corrupt",
            is_marked(sample),
            "{sample}"
        );
    }
}

#[test]
fn ordinary_work_has_its_whole_chain() {
    for program in interpreters("python3") {
        assert_nearly_all_whole(&mut python(&program, "ordinary.py"));
    }
}
