// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `runwind record` writes: formats, depth and the summary.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::*;

const TIMED_CHAIN: &str = ";main;outer;middle;work_for;spin";

/// Records a copy of `chain` in `folder`, and deletes the copy.
fn record_chain(folder: &Path, options: &str) -> Finished {
    fs::copy(program("files/chain"), folder.join("prog")).unwrap();
    let finished = run(runwind(&format!("record {options} -- ./prog 300")).current_dir(folder));
    fs::remove_file(folder.join("prog")).unwrap();
    finished.success()
}

fn assert_is_flame_graph(path: &Path) {
    let svg = fs::read_to_string(path).unwrap();
    assert!(svg.contains("<svg") && svg.trim_end().ends_with("</svg>"));
    assert!(["main", "middle", "spin"]
        .iter()
        .all(|name| svg.contains(&format!("<title>{name} ("))));
}

#[test]
fn folded() {
    let folder = scratch();
    let summary = record_chain(folder.path(), "-o out.folded").stderr;
    let stacks = read_folded(&folder.path().join("out.folded"));
    assert!(stacks
        .iter()
        .any(|(it, _)| it.starts_with("prog;_start;") && it.ends_with(TIMED_CHAIN)));
    let total: u64 = stacks.iter().map(|(_, count)| count).sum();
    assert!(summary.starts_with(&format!("{total} samples, ")), "{summary}");
}

#[test]
fn flame_graph() {
    let folder = scratch();
    record_chain(folder.path(), "-o out.svg");
    assert_is_flame_graph(&folder.path().join("out.svg"));
}

#[test]
fn recording_is_reported_in_each_format_after_the_program_is_deleted() {
    let folder = scratch();
    let summary = record_chain(folder.path(), "").stderr;
    let report = |options| run(runwind(options).current_dir(&folder)).success();
    let terminal = report("report");
    assert_eq!(terminal.stderr, summary);
    assert!(terminal.stdout.contains("spin") && terminal.stdout.contains("middle"), "{terminal:?}");

    report("report runwind.data -o out.svg");
    assert_is_flame_graph(&folder.path().join("out.svg"));

    let mut counts = BTreeMap::new();
    for sample in report("report --format jsonl").stdout.lines().map(Sample::parse) {
        if sample.is_in("spin") && sample.kernel.is_empty() {
            sample.assert_chain(&format!("_start;*;*{TIMED_CHAIN}"));
            let names = Vec::from_iter(sample.user.iter().map(|frame| frame.function.as_str()));
            *counts.entry(format!("prog;{}", names.join(";"))).or_insert(0) += 1;
        }
    }
    report("report -o out.folded");
    let mut stacks = read_folded(&folder.path().join("out.folded"));
    stacks.retain(|(stack, _)| stack.ends_with(";spin"));
    assert!(!stacks.is_empty());
    assert_eq!(stacks, Vec::from_iter(counts));
}

/// The old one was written on x86-64. As the test above reads what it wrote, that is the same too.
#[test]
fn recording_has_one_byte_order_everywhere() {
    let folder = scratch();
    let old = include_bytes!("../../../../profile/tests/data/version-1.data");
    fs::write(folder.path().join("old.data"), old).unwrap();
    let report = run(runwind("report old.data --format jsonl").current_dir(&folder)).success();
    let first = Sample::parse(report.stdout.lines().next().unwrap());
    first.assert_chain("main;work");
    assert_eq!((first.time, first.pid, first.tid, first.user[0].offset), (5, 6, 7, 0x48));
    assert!(report.stderr.contains(" 300 lost"), "{report:?}");

    run(runwind("record -- true").current_dir(&folder)).success();
    let new = fs::read(folder.path().join("runwind.data")).unwrap();
    assert!(new.starts_with(b"RUNWIND\0\x03\0\0\0"));
}

#[test]
fn kernel_frames_follow_user_frames_in_folded_output() {
    let folder = scratch();
    let mut record =
        runwind("record -o out.folded -- dd if=/dev/zero of=/dev/null bs=1M count=300");
    run(record.current_dir(&folder)).success();
    let mut stacks = read_folded(&folder.path().join("out.folded"));
    stacks.retain(|(stack, _)| stack.contains(";read_zero_[k]"));
    // The other kernels' own unwinders skip a caller while its callee has no frame. On s390x,
    // `read_zero` never has one.
    let call = format!(";{}_[k];read_zero_[k]", by_arch("vfs_read", "vfs_read", "ksys_read"));
    let whole = stacks.iter().filter(|it| it.0.contains(&call)).count();
    assert!(whole > 0 && (whole == stacks.len() || by_arch(false, true, true)), "{stacks:#?}");
    for (stack, _) in stacks {
        let first_mark = stack.find("_[k]").unwrap();
        let (user, kernel) = stack.split_at(stack[..first_mark].rfind(';').unwrap() + 1);
        assert!(kernel.contains(&format!(";{SYSTEM_CALL}_[k];")), "{stack}");
        // Elsewhere, glibc's `read` may jump to a function that has no name.
        let top = user.rsplit(';').nth(1).unwrap();
        let in_read = user.contains(";read") || by_arch(false, true, true) && top.contains("libc");
        assert!(user.starts_with("dd;[dd+") && in_read, "{stack}");
        assert!(
            !user.contains("_[k]") && kernel.split(';').all(|it| it.ends_with("_[k]")),
            "{stack}"
        );
    }
}

/// `deep` has this many frames besides those of `recurse`.
const OTHER_FRAMES: usize = 6;

/// Behind `env`, the first samples are handed off, so the limit is checked on both sides.
fn record_deep(frames: usize, options: &str) -> Profile {
    let recording = Recording::start(|record| {
        record.arg("-F29").args(options.split_whitespace()).args(["--", "env"]);
        record.arg(program("record/deep")).arg((frames - OTHER_FRAMES).to_string())
    });
    recording.until(3, |sample| sample.is_in("spin") && !sample.handed_off).finish()
}

fn assert_whole(profile: &Profile, frames: usize) {
    let recursion = "recurse;".repeat(frames - OTHER_FRAMES);
    profile.assert_spins_in(&format!("{MAIN};{recursion}work;spin"));
}

#[test]
fn stack_of_1024_frames_is_complete() {
    assert_whole(&record_deep(1024, ""), 1024);
}

#[test]
fn deeper_stack_is_cut_at_1024_frames_and_says_so() {
    for sample in record_deep(1025, "").spinning() {
        assert_eq!((sample.complete, sample.end.as_str()), (Some(false), "depth limit"));
        assert_eq!(sample.user.len(), 1024);
    }
}

#[test]
fn max_stack_raises_the_limit() {
    assert_whole(&record_deep(2000, "--max-stack 2000"), 2000);

    let mut deep = Running::spawn(Command::new(program("record/deep")).arg("2000"));
    let pid = deep.ready();
    assert_eq!(stacks_now(pid, "")[0].stack.end, "depth limit");
    stacks_now(pid, "--max-stack 2100")[0].stack.assert_chain(&format!("{MAIN};recurse;**"));
}

#[test]
fn summary_counts_the_samples_and_names_the_reasons() {
    let recording = Recording::start(|record| {
        record.args(["--", "sh", "-c", "../files/chain 100; ./shapes with_forged_return"]);
        record.current_dir(program("frames"))
    });
    let cut = |sample: &Sample| sample.end == "no unwind data" && sample.has("without_cfi");
    let profile = recording.until(ENOUGH, cut).finish();

    let count = |wanted: &dyn Fn(&Sample) -> bool| profile.select(wanted).len();
    let (all, complete) = (profile.samples.len(), count(&|it| it.complete == Some(true)));
    let with_stack = count(&|sample| sample.complete.is_some());
    let per_mille = complete * 1000 / with_stack;
    let share =
        format!("{}.{}% complete ({complete} of {with_stack})", per_mille / 10, per_mille % 10);
    let summary = &profile.finished.stderr;
    assert!(summary.starts_with(&format!("{all} samples, {share}, ")), "{share}: {summary}");
    assert!(summary.lines().next().unwrap().ends_with(" lost"), "{summary}");
    let reason = format!("\n  {} incomplete: no unwind data in shapes\n", count(&cut));
    assert!(summary.contains(&reason), "{reason}: {summary}");
    assert!(
        summary.ends_with(&format!(" {} handed off\n", count(&|it| it.handed_off))),
        "{summary}"
    );
}

#[test]
fn the_module_s_work_is_one_frame_of_overhead() {
    const OVERHEAD: &str = "[runwind profiler overhead]";
    let in_walk = |sample: &Sample| sample.has_kernel(OVERHEAD) && sample.has_kernel("sys_ioctl");
    let profile = Recording::of(program("record/in_module"), "").until(ENOUGH, in_walk).finish();
    for sample in &profile.samples {
        let callers = sample.kernel.split_last().map_or(&[][..], |(_, callers)| callers);
        assert!(!callers.iter().any(|name| name == OVERHEAD), "{sample}");
        assert!(!sample.has_kernel("module::"), "{sample}");
    }
}
