// SPDX-License-Identifier: GPL-2.0 OR MIT

//! arm64's signed return addresses and tagged pointers.

use std::process::Command;

use crate::frame_kinds::{assert_leaves_by_its_chain, assert_shape};
use crate::support::*;
use crate::{in_place, signal_frames, uprobes};

/// The name of the build with each key. With key B, leaves sign too.
fn signed(name: &str) -> [String; 2] {
    // Without these, the instructions that sign do nothing.
    assert!(std::arch::is_aarch64_feature_detected!("paca"));
    ["a", "b"].map(|key| format!("signed/{key}/{name}"))
}

#[test]
fn signed_in_a_table() {
    for name in signed("chain") {
        assert_unwinds_chain(&program(&name));
    }
}

#[test]
fn signed_in_place() {
    for name in signed("only-sframe") {
        let dump = run(runwind("sframe dump").arg(program(&name))).success().stdout;
        assert!(dump.contains("[s]"), "nothing is signed: {dump}");
        in_place::assert_unwound_from_its_section(&name);
    }
}

#[test]
fn signed_in_runwind_stack() {
    for name in signed("chain") {
        let mut target = Running::spawn(&mut Command::new(program(&name)));
        stacks_now(target.ready(), "")[0].stack.assert_chain(&format!("{MAIN};outer;middle;**"));
    }
}

#[test]
fn signed_without_cfi() {
    for name in signed("shapes") {
        let recording = Recording::of(program(&name), "without_cfi");
        assert_shape(&recording.until_spinning().finish(), "without_cfi");
    }
}

#[test]
fn signed_in_a_frame_record() {
    signed("shapes").iter().for_each(|name| assert_leaves_by_its_chain(name));
}

#[test]
fn signed_in_signal_frames() {
    let [a, b] = signed("signals");
    signal_frames::assert_unwinds_nested(&a, "plain");
    signal_frames::assert_unwinds_nested(&b, "siginfo,alternate");
}

/// The probe comes first, so it is the trampoline's address that gets signed.
#[test]
fn signed_under_uprobes() {
    let [[a, _], [_, b]] = [signed("chain"), signed("shapes")];
    uprobes::assert_module_sees_through_them(&a);
    uprobes::assert_hand_off_sees_through_them(&b);
}

#[test]
fn tagged_stack() {
    let mut shapes = Command::new(program("frames/shapes"));
    let mut target = Running::spawn(shapes.arg("with_tagged_stack"));
    let recording = Recording::of_process(target.pid()).until_warm();
    stacks_now(target.pid(), "")[1].stack.assert_chain("*;*;thread;work;**");
    target.wait().success();
    recording.finish().assert_spins_in("*;*;thread;work;spin");
}

#[test]
fn tag_in_some_frames_only() {
    for shape in ["with_tagged_frame_pointer", "with_tagged_stack_pointer"] {
        let recording = Recording::of(program("frames/shapes"), shape);
        assert_shape(&recording.until_spinning().finish(), shape);
    }
}
