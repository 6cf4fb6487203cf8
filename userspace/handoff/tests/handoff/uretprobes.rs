// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Return addresses that a uretprobe has replaced.

use runwind_handoff::Method::{Dwarf, FramePointer, Inferred, Registers};
use runwind_handoff::{End, Finished, Hijack};

use crate::fixture::{at, frame, FIXTURE, RBP, SP};

const TRAMPOLINE: u64 = 0x7fff_ffff_e000;

fn hijack(sp: u64, label: &str) -> Hijack {
    Hijack { sp, return_address: at(label), trampoline: TRAMPOLINE }
}

#[test]
fn each_caller_gets_the_address_that_was_taken_at_its_stack_pointer() {
    let mut thread = FIXTURE.thread(at("bare"), &[0, TRAMPOLINE, 0, TRAMPOLINE]);
    thread.hijacks = vec![hijack(SP + 16, "in_plain"), hijack(SP + 32, "in_root")];
    let frames = vec![
        frame(at("bare"), Registers),
        frame(at("in_plain"), Inferred),
        frame(at("in_root"), Dwarf),
    ];
    assert_eq!(thread.finish(), Finished { frames, end: End::Outermost });

    thread.hijacks[1].sp += 8;
    let finished = thread.finish();
    assert_eq!((finished.frames.len(), finished.end), (2, End::BadReturnAddress));
}

#[test]
fn a_probe_that_longjmp_left_behind_changes_nothing() {
    let mut thread = FIXTURE.thread(at("leaf"), &[at("in_root")]);
    thread.hijacks = vec![hijack(SP + 8, "in_plain")];
    assert_eq!(thread.finish().frames[1..], [frame(at("in_root"), Dwarf)]);
}

#[test]
fn the_frame_pointer_leads_to_a_replaced_address_but_not_past_one() {
    let mut thread = FIXTURE.thread(at("opaque"), &[TRAMPOLINE, 0, 0, TRAMPOLINE]);
    thread.registers[RBP] = SP + 16;
    thread.hijacks = vec![hijack(SP + 32, "in_root")];
    assert_eq!(thread.finish().frames[1..], [frame(at("in_root"), FramePointer)]);
    thread.hijacks.insert(0, hijack(SP + 8, "in_plain"));
    assert_eq!(thread.finish().end, End::NoUnwindData);
}
