// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Leaf functions whose return address or frame pointer is in another register.

use std::process::Command;

use crate::support::*;

/// In the order of `leaves` in the architecture's assembly.
const LEAVES: &[&str] = by_arch(
    &["ra_in_register", "fp_in_register"],
    &["ra_in_register", "fp_in_register", "in_prologue"],
    &["ra_in_register", "fp_in_register", "both_in_float_registers"],
);

/// The module itself gets out of each leaf, by `method`.
fn assert_unwinds_from_the_top(name: &str, method: &str) {
    let walked = |sample: &Sample, leaf| sample.is_in(leaf) && !sample.handed_off;
    let mut recording = Recording::of(program(name), "spin");
    for leaf in LEAVES {
        recording = recording.until(ENOUGH, |sample| walked(sample, leaf));
    }
    let profile = recording.finish();
    for leaf in LEAVES {
        for sample in profile.select(|sample| sample.is_in(leaf)) {
            sample.assert_chain(&format!("{MAIN};outer;{leaf}"));
            assert!(sample.handed_off || sample.frame("outer").method == method, "{sample}");
        }
    }
}

fn chain_of_faults() -> String {
    let frames: String = LEAVES.iter().map(|leaf| format!(";outer;{leaf};*;handler")).collect();
    format!("{MAIN}{frames}")
}

/// Their registers are then in the signal frame.
fn assert_unwinds_beneath_signals(name: &str) {
    for kind in ["plain", "siginfo"] {
        let profile = Recording::of(program(name), kind).until_warm().finish();
        profile.assert_spins_in(&format!("{};work;spin", chain_of_faults()));
    }
}

/// The table has flexible functions for them.
#[test]
fn at_the_top() {
    assert_unwinds_from_the_top("frames/leaves", "table");
}

#[test]
fn beneath_signals() {
    assert_unwinds_beneath_signals("frames/leaves");
}

#[test]
fn handed_off_beneath_signals() {
    for kind in ["plain", "siginfo"] {
        let mut target = Running::spawn(Command::new(program("frames/leaves")).arg(kind));
        let stack = &stacks_now(target.ready(), "")[0].stack;
        stack.assert_chain(&format!("{};**", chain_of_faults()));
    }
}

/// A stopped thread's registers are not on the CPU that walks it.
#[test]
fn handed_off_in_a_stopped_thread() {
    use nix::sys::signal::Signal;

    let target = Running::spawn(Command::new(program("frames/leaves")).arg("spin"));
    let last = LEAVES[LEAVES.len() - 1];
    wait_until("it has stopped in the last leaf", || {
        target.signal(Signal::SIGSTOP);
        wait_for_state(target.pid(), 'T');
        let stack = &stacks_now(target.pid(), "")[0].stack;
        target.signal(Signal::SIGCONT);
        if let Some(leaf) = LEAVES.iter().find(|leaf| stack.is_in(leaf)) {
            stack.assert_chain(&format!("{MAIN};outer;{leaf}"));
        }
        stack.is_in(last)
    });
}

/// Only here can version 2 name a register, by an odd offset. The program has no other unwind data.
#[cfg(target_arch = "s390x")]
#[test]
fn in_a_section_of_version_2() {
    assert_unwinds_from_the_top("frames/leaves-sframe", "sframe");
    assert_unwinds_beneath_signals("frames/leaves-sframe");
}
