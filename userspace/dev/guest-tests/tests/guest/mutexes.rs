// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind stack` on the threads of stack/mutexes.c.

use std::process::Command;

use serde_json::{json, Value};

use crate::support::*;

/// What `runwind stack` prints once all threads wait, as text and as JSON, and the TID of each name.
fn examine(
    command: &mut Command,
    find_pid: impl Fn(&Running) -> u32,
) -> (String, Value, impl Fn(&str) -> u32) {
    let mut target = Running::spawn(command);
    target.ready();
    let (pid, mut json) = (find_pid(&target), Value::Null);
    let names =
        Vec::from_iter(threads_of(pid).into_iter().map(|tid| (proc_file(tid, "comm"), tid)));
    wait_until("no thread is at the barrier", || {
        threads_of(pid).into_iter().for_each(|tid| wait_for_state(tid, 'S'));
        let printed = run(&mut runwind(&format!("stack --json {pid}"))).success().stdout;
        json = serde_json::from_str(&printed).unwrap();
        !printed.contains("barrier")
    });
    let text = run(&mut runwind(&format!("stack {pid}"))).success().stdout;
    (text, json, move |name| {
        names.iter().find(|(own, _)| own.trim() == name).map_or(pid, |&(_, tid)| tid)
    })
}

#[track_caller]
fn assert_as_planted((text, json, tid): (String, Value, impl Fn(&str) -> u32)) {
    let [first, second, third, behind, patient, main] =
        ["first", "second", "third", "behind", "patient", ""].map(tid);
    let mutexes = json["mutexes"]
        .as_array()
        .expect(&text)
        .iter()
        .map(|mutex| json!([mutex["owner"], mutex["waiters"]]));
    let expected =
        json!([[first, [third]], [second, [first, behind]], [third, [second]], [main, [patient]]]);
    assert_eq!(
        (Value::from_iter(mutexes), &json["deadlocks"]),
        (expected, &json!([[first, second, third]])),
        "{text}"
    );
    let cycle = format!("deadlock: thread {first} (first) waits for {second} (second), which waits for {third} (third), which waits for {first} (first)\n");
    assert!(
        text.ends_with(&cycle)
            && text.contains(&format!(
                ": held by thread {second} (second); waiting: {first} {behind}\n"
            )),
        "{text}"
    );
}

#[test]
fn owners_and_the_cycle_are_named() {
    for (name, kind) in [
        ("", "plain"),
        ("", "recursive"),
        ("", "robust"),
        ("-stripped", "plain"),
        ("-musl", "recursive"),
    ] {
        println!("{name} {kind}");
        assert_as_planted(examine(
            Command::new(program(&format!("stack/mutexes{name}"))).arg(kind),
            Running::pid,
        ));
    }
}

#[test]
fn owners_in_a_container_have_our_numbers() {
    let mut contained = Command::new("unshare");
    contained.args(["--pid", "--kill-child"]).arg(program("stack/mutexes")).arg("plain");
    let child = |parent: &Running| {
        let pids = std::fs::read_dir("/proc").unwrap();
        let mut pids = pids.filter_map(|entry| entry.unwrap().file_name().to_str()?.parse().ok());
        let line = format!("PPid:\t{}\n", parent.pid());
        let status = |pid: &u32| std::fs::read_to_string(format!("/proc/{pid}/status"));
        pids.find(|pid| status(pid).is_ok_and(|status| status.contains(&line))).unwrap()
    };
    assert_as_planted(examine(&mut contained, child));
}

#[test]
fn an_owner_that_musl_does_not_record_is_not_guessed() {
    let (text, json, _) =
        examine(Command::new(program("stack/mutexes-musl")).arg("plain"), Running::pid);
    assert_eq!(text.matches("held by a thread that it does not record").count(), 4, "{text}");
    assert!(json["deadlocks"].is_null() && json["mutexes"][0]["owner"].is_null(), "{json}");
}
