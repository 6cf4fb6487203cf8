// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind report FOLDER`, and times by the wall clock.

use runwind_profile::{Description, Quantity, Timestamp};

use crate::planted::{described, plant, START};
use crate::sframe::Shell;

/// 2027-01-15T08:00:00Z.
const FIRST: u64 = 1_800_000_000;

/// Each recording lasts a minute, and has the same `CLOCK_MONOTONIC`, as if after a boot.
fn add(shell: &Shell, second: u64, frequency: u32, samples: &str) {
    let start = Some(Timestamp { wall: second * 1_000_000_000, monotonic: START });
    let description = Description { start, ..described("cpu-clock", Quantity::CpuTime, frequency) };
    shell.run("mkdir -p kept");
    plant(shell, &format!("kept/runwind.{second}.data"), description, 60_000, samples);
}

fn three_minutes() -> Shell {
    let shell = Shell::new();
    add(&shell, FIRST, 19, "app 1 1 1000 1 on main;early \n app 1 1 50000 2 on main;common");
    add(
        &shell,
        FIRST + 60,
        19,
        "db 2 2 1000 4 on start;query+peek \n app 1 1 2000 8 on main;common",
    );
    add(&shell, FIRST + 120, 19, "app 1 1 30000 16 on main;late");
    shell
}

fn folded(shell: &Shell, arguments: &str) -> String {
    shell.run(&format!("TZ=CET-1 runwind report --format folded {arguments}"))
}

fn error(shell: &Shell, arguments: &str) -> String {
    let (status, _, errors) = shell.try_run(&format!("runwind report {arguments}"));
    assert_eq!(status, 1, "{errors}");
    errors
}

#[test]
fn a_folder_is_read_as_one_recording() {
    let shell = three_minutes();
    shell.run("echo notes >kept/notes.data");
    let all = "app;main;common 10\napp;main;early 1\napp;main;late 16\ndb;start;query;peek_[i] 4\n";
    assert_eq!(folded(&shell, "kept --inline"), all);
    shell.run("runwind report kept -o all.data");
    assert_eq!(folded(&shell, "all.data --inline"), all);
    assert_eq!(folded(&shell, "kept --comm db"), "db;start;query 4\n");
}

#[test]
fn a_wait_keeps_its_states_on_the_folder_s_clock() {
    let shell = Shell::new();
    shell.run("mkdir kept");
    let (file, wait) =
        (format!("kept/runwind.{FIRST}.data"), "app 1 1 1000 100 off main asleep 70");
    let start = Some(Timestamp { wall: FIRST * 1_000_000_000, monotonic: START });
    let description = Description { start, ..described("wall", Quantity::WallTime, 19) };
    plant(&shell, &file, description, 60_000, wait);
    assert_eq!(folded(&shell, "kept --state asleep"), "app;main 70000000\n");
    assert_eq!(folded(&shell, "kept --state runnable"), "app;main 30000000\n");
}

#[test]
fn a_time_reaches_across_recordings_in_each_of_its_forms() {
    let shell = three_minutes();
    for range in [
        "30s..61.5s",
        "@1800000030..@1800000061.5",
        "2027-01-15T08:00:30Z..2027-01-15T08:01:01.5Z",
        "2027-01-15T09:00:30..2027-01-15T10:01:02+02",
    ] {
        let expected = "app;main;common 2\ndb;start;query 4\n";
        assert_eq!(folded(&shell, &format!("kept --time {range}")), expected, "{range}");
    }
    assert_eq!(folded(&shell, "kept --time 140s.."), "app;main;late 16\n");
    let one = "kept/runwind.1800000000.data --time 2027-01-15..2027-01-15T09:00:30";
    assert_eq!(folded(&shell, one), "app;main;early 1\n");
}

#[test]
fn a_time_may_be_so_long_ago_or_of_today() {
    let shell = Shell::new();
    let now = shell.run("date +%s").trim().parse::<u64>().unwrap();
    add(&shell, now - 3000, 19, "app 1 1 0 1 on old");
    add(&shell, now - 600, 19, "app 1 1 0 1 on recent");
    assert_eq!(folded(&shell, "kept --time -30m.."), "app;recent 1\n");
    assert_eq!(folded(&shell, "kept --time -1h..-30m"), "app;old 1\n");
    // In this zone it is about noon, so that both recordings are of today.
    let zone = format!("export TZ=XXX{:+}", (now / 3600 % 24) as i64 - 12);
    let script =
        format!("{zone}; runwind report kept --format folded --time $(date -d -30min +%R)..");
    assert_eq!(shell.run(&script), "app;recent 1\n");
}

#[test]
fn a_damaged_recording_costs_only_itself() {
    let shell = three_minutes();
    let script = ": >kept/runwind.1800000060.data; runwind report kept --format folded";
    let (status, output, errors) = shell.try_run(script);
    assert_eq!((status, &*output), (0, "app;main;common 2\napp;main;early 1\napp;main;late 16\n"));
    assert!(errors.contains("kept is damaged"), "{errors}");
}

#[test]
fn what_cannot_be_answered_says_why() {
    let shell = three_minutes();
    assert!(error(&shell, ".").contains("the folder has no recordings"));
    let errors = error(&shell, "kept --time ..2027-01-01");
    assert!(errors.contains("first recording begins at 2027-01-15T08:00:00Z"), "{errors}");
    add(&shell, FIRST + 180, 99, "app 1 1 0 1 on faster");
    assert!(error(&shell, "kept").contains("changed at 2027-01-15T08:03:00Z"));
    assert_eq!(folded(&shell, "kept --time 2027-01-15T08:03:00Z.."), "app;faster 1\n");
    assert_eq!(folded(&shell, "kept --time 2m..2027-01-15T08:03:00Z"), "app;main;late 16\n");
}
