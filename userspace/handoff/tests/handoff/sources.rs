// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Each source of rules, the label that it gives a frame, and the reasons for stopping.

use runwind_handoff::Method::{Dwarf, FramePointer, InPlace, Inferred, Registers};
use runwind_handoff::{End, Finished, Finisher};

use crate::fixture::{at, frame, Fixture, FIXTURE, RBP, SP};

#[test]
fn cfi_and_instructions_label_their_frames() {
    let finished = FIXTURE.thread(at("bare"), &[0, at("in_plain"), 0, at("in_root")]).finish();
    let frames = vec![
        frame(at("bare"), Registers),
        frame(at("in_plain"), Inferred),
        frame(at("in_root"), Dwarf),
    ];
    assert_eq!(finished, Finished { frames, end: End::Outermost });
}

#[test]
fn the_cfa_can_return_to_its_register_after_an_expression() {
    let stack = [at("in_cfa_register_again"), 0, at("in_root")];
    let finished = FIXTURE.thread(at("leaf"), &stack).finish();
    assert_eq!(finished.frames.last(), Some(&frame(at("in_root"), Dwarf)));
    assert_eq!((finished.frames.len(), finished.end), (3, End::Outermost));
}

#[test]
fn sframe_serves_an_object_without_cfi() {
    let fixture = Fixture::build("-DSFRAME_ONLY -Wa,--gsframe", "-R .eh_frame -R .eh_frame_hdr");
    let [leaf, plain, root] = ["leaf", "in_plain", "in_root"].map(|label| fixture.at(label));
    let frames = fixture.thread(leaf, &[plain, 0, root]).finish().frames;
    assert_eq!(frames, [frame(leaf, Registers), frame(plain, InPlace), frame(root, InPlace)]);
}

#[test]
fn the_frame_pointer_is_followed_only_if_it_skips_no_return_address() {
    let finish = |local| {
        let mut thread = FIXTURE.thread(at("opaque"), &[local, 0, 0, at("in_root")]);
        thread.registers[RBP] = SP + 16;
        thread.finish()
    };
    let top = frame(at("opaque"), Registers);
    let frames = vec![top, frame(at("in_root"), FramePointer)];
    assert_eq!(finish(42), Finished { frames, end: End::Outermost });
    assert_eq!(finish(at("in_plain")), Finished { frames: vec![top], end: End::NoUnwindData });
}

#[test]
fn the_frame_pointer_of_a_realigned_frame_is_not_followed() {
    let mut thread = FIXTURE.thread(at("opaque"), &[0, at("in_plain"), 0, at("in_plain")]);
    thread.registers[RBP] = SP;
    let finished = thread.finish();
    assert_eq!((finished.frames.len(), finished.end), (1, End::NoUnwindData));
}

#[test]
fn a_return_address_needs_a_call_before_it() {
    for address in [at("after_no_call"), 0, 0x1234] {
        let finished = FIXTURE.thread(at("leaf"), &[address, at("in_root")]).finish();
        assert_eq!((finished.frames.len(), finished.end), (1, End::BadReturnAddress));
    }
}

#[test]
fn a_cut_stack_is_told_from_a_wild_one() {
    let mut thread = FIXTURE.thread(at("leaf"), &[at("in_plain"), 0]);
    assert_eq!(thread.finish().end, End::UnreadableMemory);
    thread.stack_cut = true;
    let finished = thread.finish();
    assert_eq!((finished.frames.len(), finished.end), (2, End::StackCopyTooShort));
}

#[test]
fn a_stack_of_exactly_the_depth_limit_is_complete() {
    let thread = FIXTURE.thread(at("leaf"), &[at("in_plain"), 0, at("in_root")]);
    for (depth, end) in [(0, End::DepthLimit), (2, End::DepthLimit), (3, End::Outermost)] {
        let finished = thread.finish_with(&mut Finisher::new(depth), None);
        assert_eq!((finished.frames.len(), finished.end), (depth, end));
    }
}

#[test]
fn an_object_that_was_missing_is_asked_for_again() {
    let mut thread = FIXTURE.thread(at("leaf"), &[at("in_root")]);
    let (mut finisher, elf) = (Finisher::new(10), thread.elf.take());
    assert_eq!(thread.finish_with(&mut finisher, None).end, End::NoUnwindData);
    thread.elf = elf;
    let on_another_thread = std::thread::spawn(move || thread.finish_with(&mut finisher, None));
    assert_eq!(on_another_thread.join().unwrap().end, End::Outermost);
}

#[test]
fn a_fibre_of_boost_ends_at_the_address_that_was_planted_for_it() {
    let finished = FIXTURE.thread(at("leaf"), &[at("fibre_exit"), at("in_root")]).finish();
    let root = frame(at("fibre_exit"), Dwarf);
    assert_eq!((&finished.frames[1..], finished.end), (&[root][..], End::Outermost));
}
