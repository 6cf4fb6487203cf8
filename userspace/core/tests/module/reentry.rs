// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A walk must not cause its own next sample without end.

use crate::last_walk::{digest, LastWalk};
use crate::rule::{judge_in_kernel, Origin, OwnWalk, Verdict, LAST_GENERATION};

/// How many walks follow each other, if a sample of `origin` comes at the same point of each.
fn chain_length(origin: Origin, own: impl Fn() -> OwnWalk<()>) -> usize {
    let next = |&walking: &u8| match judge_in_kernel(origin, Some(walking), own()) {
        Verdict::Queue { generation } => Some(generation),
        _ => None,
    };
    std::iter::successors(Some(0), next).take(100).count()
}

#[test]
fn every_chain_of_walks_ends() {
    let longest = usize::from(LAST_GENERATION) + 1;
    for (origin, in_another_session, in_its_own) in [
        (Origin::Timer, longest, longest),
        (Origin::Counter, longest, 1),
        (Origin::Switch, longest, 1),
        (Origin::Fault, 1, 1),
        (Origin::KernelProbe, 1, 1),
        (Origin::KernelProbeAfterWalk, 1, 1),
    ] {
        assert_eq!(chain_length(origin, || OwnWalk::None), in_another_session);
        assert_eq!(chain_length(origin, || OwnWalk::Closing), in_its_own);
        assert_eq!(chain_length(origin, || OwnWalk::Open(())), 1);
    }
}

#[test]
fn a_sample_shares_an_open_walk_unless_that_walk_caused_it() {
    let judge = |origin, walking| judge_in_kernel(origin, walking, OwnWalk::Open("walk"));
    assert_eq!(judge(Origin::Timer, Some(0)), Verdict::Share("walk"));
    assert_eq!(judge(Origin::Fault, None), Verdict::Share("walk"));
    assert_eq!(judge(Origin::Fault, Some(0)), Verdict::Ignore);
    assert_eq!(judge(Origin::KernelProbe, Some(0)), Verdict::NotReached);
}

#[test]
fn a_hit_on_the_way_out_of_a_walk_queues_no_other() {
    let judge = |origin| judge_in_kernel::<()>(origin, None, OwnWalk::None);
    assert_eq!(judge(Origin::KernelProbe), Verdict::Queue { generation: 0 });
    assert_eq!(judge(Origin::KernelProbeAfterWalk), Verdict::NotReached);
}

const RUNNER: u64 = 0x20;
const EXIT_LOOP: u64 = 0x30;
const AFTER_SYSTEM_CALL: u64 = 0x40;
const IN_SYSTEM_CALL: u64 = 0x38;
const ENTRY: u64 = 0x50;

#[test]
fn a_hit_is_the_last_walk_s_only_on_its_way_out_with_the_same_registers() {
    let (last, same, changed) = (LastWalk::new(), || digest(1, 2, &[3]), || digest(1, 2, &[4]));
    last.note(&[0x10, RUNNER, EXIT_LOOP, AFTER_SYSTEM_CALL, ENTRY], RUNNER, 0, same);
    let leaving = [0x99, EXIT_LOOP + 4, AFTER_SYSTEM_CALL, ENTRY];
    let next_call = [0x99, IN_SYSTEM_CALL, ENTRY];
    assert!(last.has_caused(&leaving, false, same));
    assert!(!last.has_caused(&leaving, false, changed));
    assert!(!last.has_caused(&next_call, false, same));
    // With interrupts off, the thread is past every loop.
    assert!(last.has_caused(&next_call, true, same));
    assert!(!last.has_caused(&next_call, true, changed));
}

#[test]
fn a_walk_deep_in_a_system_call_is_known_by_a_frame_near_the_entry() {
    let last = LastWalk::new();
    last.note(&[RUNNER, 0x61, 0x62, 0x63, 0x64, 0x65, 0x66, ENTRY], RUNNER, 0, || 1);
    assert!(last.has_caused(&[0x99, 0x64, 0x65, 0x66, ENTRY], false, || 1));
    assert!(!last.has_caused(&[0x99, 0x65, 0x66, ENTRY], false, || 1));
}

#[test]
fn a_stack_without_the_runner_notes_nothing() {
    let last = LastWalk::new();
    last.note(&[0x10, EXIT_LOOP, AFTER_SYSTEM_CALL, ENTRY], RUNNER, 0, || 1);
    assert!(!last.has_caused(&[AFTER_SYSTEM_CALL, ENTRY], true, || 1));
}

#[test]
fn a_walk_has_just_ended_for_a_millisecond() {
    let last = LastWalk::new();
    last.note(&[0x10, RUNNER, EXIT_LOOP, AFTER_SYSTEM_CALL, ENTRY], RUNNER, 7_000_000, || 5);
    assert!(last.is_of(5) && !last.is_of(6));
    assert!(last.has_just_ended(7_999_999) && !last.has_just_ended(8_000_000));
}
