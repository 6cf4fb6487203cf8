// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Debug information and rotation, through the commands.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::*;

const SOURCE: &str = include_str!("../../programs/names/inlined.c");

/// `inlined.c:LINE` for the line that has `text`.
fn line_of(text: &str) -> String {
    format!("inlined.c:{}", SOURCE.lines().position(|line| line.contains(text)).unwrap() + 1)
}

fn assert_has_lines(folded: &str) {
    let [main, outer, middle, inner] =
        ["\touter();", "\tmiddle();", "\tinner();", "\twork();"].map(line_of);
    let chain = format!(
        ";main ({main});outer ({outer});middle ({middle})_[i];inner ({inner})_[i];work (work.h:"
    );
    assert!(folded.contains(&chain), "no {chain} in {folded}");
}

/// Runs `command` until `is_enough` holds of the output of `report`.
fn run_until(command: &mut Command, report: &mut Command, is_enough: impl Fn(&str) -> bool) {
    let mut running = Running::spawn(command);
    wait_until("there are samples", || running.has_exited() || is_enough(&run(report).stdout));
    running.wait().success();
}

#[test]
fn a_stripped_program_in_a_mount_namespace_is_named_from_its_debug_file() {
    let folder = scratch();
    let script = r#"mkdir inside; mount -t tmpfs tmpfs inside; mkdir inside/.debug
        cp "$0" inside/prog; cp "$0.debug" inside/.debug; exec inside/prog"#;
    let mut record = runwind("record -F249 -- unshare --mount sh -ec");
    record.arg(script).arg(program("names/stripped")).current_dir(&folder);
    let report = |options: &str| {
        let mut command = runwind(&format!("report {options}"));
        command.current_dir(&folder);
        command
    };
    // Until the end, none of its five functions has a name.
    let is_working = |line: &str| line.starts_with("prog;") && line.matches(";[prog+").count() == 5;
    run_until(&mut record, &mut report("--format folded"), |it| it.lines().any(is_working));

    let text = |options| run(&mut report(options)).success().stdout;
    assert!(text("--format folded").contains(";main;outer;work;spin "));
    assert_has_lines(&text("--format folded --inline --lines"));
    assert!(text("").contains("inner (inlined)"));
    assert!(text("--format jsonl").contains(r#""inlined":[{"function":"inner","file":"#));
}

#[test]
fn samples_that_are_written_at_once_have_debug_information_from_the_first() {
    let profile = Recording::of(program("names/stripped"), "").until_spinning().finish();
    profile.assert_spins_in(&format!("{MAIN};outer;work;spin"));
    let is_unnamed = |sample: &Sample| {
        sample.user.iter().rev().skip(1).any(|it| it.function.starts_with("[stripped+"))
    };
    assert!(!profile.samples.iter().any(is_unnamed));
}

fn pprof_files(folder: &Path) -> Vec<std::path::PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "pprof")).collect()
}

#[test]
fn rotation_writes_a_file_for_each_interval() {
    let folder = scratch();
    run(&mut runwind("record --rotate 1s -o a.svg -- true")).assert_error(1, &[".pprof"]);
    let mut record = runwind("record -F249 --rotate 1s --");
    let mut running = Running::spawn(record.arg(program("names/stripped")).current_dir(&folder));
    let has_names = |path: &&std::path::PathBuf| {
        let profile = run(Command::new("gzip").arg("-dc").arg(path)).success().stdout;
        ["spin", "middle", "inlined.c"].iter().all(|name| profile.contains(name))
    };
    wait_until("three files have names", || {
        pprof_files(folder.path()).iter().filter(has_names).count() >= 3
    });
    let before_the_end = pprof_files(folder.path()).len();
    running.wait().success();
    let files = pprof_files(folder.path()).len();
    assert!(files > before_the_end && files == fs::read_dir(&folder).unwrap().count());
}

#[test]
fn generated_code_has_the_name_of_its_time_or_the_one_that_comes_at_the_exit() {
    let folder = scratch();
    run(runwind("record -F249 --").arg(program("names/generations")).current_dir(&folder))
        .success();
    let folded = run(runwind("report --format folded").current_dir(&folder)).success().stdout;
    for name in ["even", "odd", "late"] {
        let count = |caller: &str| -> u64 {
            let stacks =
                folded.lines().filter(|line| line.contains(&format!("{caller};in_{name};")));
            stacks.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
        };
        // A line that comes while the watcher is not waiting leaves a moment of doubt.
        let (named, unknown) = (count(&format!(";{name}")), count(";[unknown]"));
        assert!(named + unknown == count("") && named > 20 * unknown, "{folded}");
    }
}
