// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A thread's stacks, while other threads of its process keep changing the mappings.

use std::process::Command;

use crate::support::*;

fn start(name: &str, way: &str) -> Running {
    let mut target = Running::spawn(Command::new(program(name)).arg(way));
    target.ready();
    target
}

/// Checks every sample of the main thread. Returns how often it slept in its last `ENOUGH` or more.
fn sleeps_while_recorded(name: &str, way: &str) -> usize {
    let target = start(name, way);
    let pid = target.pid();
    let sleeps = || status_field(pid, "voluntary_ctxt_switches").parse::<usize>().unwrap();
    let is_warm = |it: &Sample| it.is_in("spin") && !it.handed_off;

    let recording = Recording::of_process(pid).until(ENOUGH, is_warm);
    let (before, seen) = (sleeps(), recording.count(is_warm));
    let recording = recording.until(seen + 4 * ENOUGH, is_warm);
    let slept = sleeps() - before;
    drop(target);

    let profile = recording.finish();
    profile.assert_spins_in(CHAIN);
    for sample in profile.during("work") {
        sample.assert_chain(&format!("{MAIN};outer;middle;work;**"));
    }
    slept
}

/// The thread never sleeps by itself. If a walk waited for the lock, it would at every sample.
#[test]
fn a_held_mmap_lock_neither_cuts_a_stack_nor_stops_its_thread() {
    for name in ["record/mappings", "record/mappings-sframe"] {
        let slept = sleeps_while_recorded(name, "hold");
        assert!(slept < ENOUGH, "{name} slept {slept} times");
    }
}

#[test]
fn the_stack_and_the_code_are_split_and_merged() {
    sleeps_while_recorded("record/mappings", "split");
}

#[test]
fn the_process_forks_without_pause() {
    sleeps_while_recorded("record/mappings", "fork");
}

#[test]
fn a_stack_is_copied_past_its_untouched_pages() {
    let target = start("record/mappings", "hold");
    for _ in 0..3 {
        let groups = stacks_now(target.pid(), "");
        let main = groups.iter().find(|group| group.tids.contains(&target.pid())).unwrap();
        main.stack.assert_chain(&format!("{MAIN};outer;middle;work;**"));
    }
}
