// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Why threads wait, and who wakes them. The waits are those of record/reasons.c.

use std::path::Path;

use crate::support::*;

const MILLISECOND: u64 = 1_000_000;

/// The nanoseconds of the folded stacks that have all of `parts`, in that order.
fn time_with(stacks: &[(String, u64)], parts: &[&str]) -> u64 {
    let has_all = |stack: &str| {
        parts.iter().try_fold(stack, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    };
    stacks.iter().filter(|(stack, _)| has_all(stack)).map(|(_, time)| time).sum()
}

fn report(folder: &Path, options: &str) -> Vec<(String, u64)> {
    run(runwind(&format!("report -o waits.folded {options}")).current_dir(folder)).success();
    read_folded(&folder.join("waits.folded"))
}

#[test]
fn a_sleep_has_its_waker_and_a_wait_for_the_cpu_has_none() {
    let folder = scratch();
    run(runwind("record --wakers").arg(program("record/reasons")).current_dir(&folder)).success();
    let stacks = report(folder.path(), "");
    let by_producer = time_with(
        &stacks,
        &[";main;consume;", ";[asleep];", "pipe_write", ";produce;main;", ";[woken by producer]"],
    );
    let by_timer = time_with(
        &stacks,
        &[";main;nap;", ";[asleep];", "hrtimer_wakeup", ";[woken by an interrupt]"],
    );
    assert!(by_producer > 250 * MILLISECOND && by_timer > 100 * MILLISECOND, "{stacks:#?}");
    assert_eq!(
        by_producer,
        time_with(&stacks, &[";main;consume;", ";[asleep];", "[woken by producer]"])
    );
    let runnable = time_with(&stacks, &[";compete;", ";[runnable]"]);
    assert!(
        runnable > 150 * MILLISECOND && time_with(&stacks, &["[runnable];"]) == 0,
        "{stacks:#?}"
    );

    let only_runnable = report(folder.path(), "--state runnable");
    assert_eq!(time_with(&only_runnable, &[]), time_with(&stacks, &["[runnable]"]));
    let overview = run(runwind("report").current_dir(&folder)).success().stdout;
    let (_, wakers) = overview.split_once("wakers that ended").expect(&overview);
    assert!(wakers.contains("produce\n") && wakers.contains("[interrupts]"), "{overview}");
}

#[test]
fn a_wait_for_a_page_is_in_io_and_one_that_goes_on_is_asleep() {
    let (folder, reasons) = (scratch(), program("record/reasons"));
    let served = Fuse::serving(&reasons, 0);
    run(runwind("record --off-cpu").arg(&reasons).arg(served.file("file")).current_dir(&folder))
        .success();
    let in_io = report(folder.path(), "--state io");
    assert!(time_with(&in_io, &[";read_file;", "filemap_get_pages"]) > 0, "{in_io:#?}");
    assert_eq!(time_with(&in_io, &["request_wait_answer"]), 0, "{in_io:#?}");

    let mut sleeper = Running::spawn(std::process::Command::new("cat").arg("-"));
    wait_until("cat reads", || proc_file(sleeper.pid(), "wchan").contains("pipe"));
    let summary = run(runwind(&format!("record --off-cpu --duration 300ms -p {}", sleeper.pid()))
        .current_dir(&folder))
    .success();
    assert!(summary.stderr.contains(" s asleep, 0.000 s in I/O, 0.000 s runnable"), "{summary:?}");
    assert!(
        time_with(&report(folder.path(), "--state asleep"), &["pipe_read"]) >= 300 * MILLISECOND
            && !sleeper.has_exited()
    );
}
