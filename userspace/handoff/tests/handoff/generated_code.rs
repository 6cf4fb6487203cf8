// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Code that no file holds.

use runwind_core::address::FunctionOffset;
use runwind_core::arch::{Arch, X86_64};
use runwind_core::rule::{Base, Recovery, Rule};
use runwind_core::sframe::Abi;
use runwind_elf::encode::{Encoder, Format, Function};
use runwind_handoff::{End, Frame, Mapping, Method};

use crate::fixture::{at, bytes_of, frame, Thread, FIXTURE, RBP, SP};

const CODE: u64 = 0x6000_0000;
const SECTION: u64 = 0x6001_0000;

/// A thread in a function that generated code has called. That code is not in the snapshot.
fn called_from_generated_code() -> Thread {
    let mut thread = FIXTURE.thread(at("leaf"), &[CODE + 20, 0, 0, at("in_root")]);
    let (start, end, object) = (CODE, CODE + 4096, Frame::NO_OBJECT);
    thread.mappings.push(Mapping { start, end, file_offset: start, object, section: None });
    thread
}

fn callers(method: Method) -> [Frame; 2] {
    let object = Frame::NO_OBJECT;
    let generated = Frame { offset: CODE + 20, object, method: Method::Dwarf, interrupted: false };
    [generated, frame(at("in_root"), method)]
}

#[test]
fn a_registered_section_is_used_and_a_damaged_one_named() {
    let cfa = Recovery::Value(Base::Register(X86_64::SP), 24);
    let rows = [(FunctionOffset(0), Rule { cfa, ..X86_64::FRAME_POINTER_RULE })];
    let mut encoder = Encoder::new(Format::new(Abi::Amd64));
    encoder.add(&Function::new(CODE, 64, &rows)).unwrap();
    let section = encoder.finish(SECTION).unwrap();

    let mut thread = called_from_generated_code();
    thread.mappings[1].section = Some(SECTION..SECTION + section.len() as u64);
    thread.memory.push((SECTION, section));
    assert_eq!(thread.finish().frames[1..], callers(Method::InPlace));
    thread.memory[1].1[0] ^= 0xff;
    assert_eq!(thread.finish().end, End::BadTable);
}

#[test]
fn without_a_section_it_takes_a_frame_pointer() {
    let mut thread = called_from_generated_code();
    assert_eq!(thread.finish().end, End::NoUnwindData);
    thread.registers[RBP] = SP + 16;
    assert_eq!(thread.finish().frames[1..], callers(Method::FramePointer));
}

#[test]
fn mappings_are_found_among_many_in_any_order() {
    let mut thread = called_from_generated_code();
    thread.registers[RBP] = SP + 16;
    let expected = thread.finish();
    for start in (1..=500).flat_map(|index| [index << 16, SP + (index << 16)]) {
        let (end, object) = (start + 4096, Frame::NO_OBJECT);
        thread.mappings.push(Mapping { start, end, file_offset: start, object, section: None });
    }
    thread.mappings.sort_by_key(|mapping| mapping.start);
    assert_eq!((thread.finish(), expected.end), (expected.clone(), End::Outermost));
    fastrand::Rng::with_seed(1).shuffle(&mut thread.mappings);
    assert_eq!(thread.finish(), expected);
}

/// The same, with `local` in the generated frame, between its SP and where FP points.
fn with_local(local: u64) -> Thread {
    let mut thread = called_from_generated_code();
    thread.memory[0].1 = bytes_of(&[CODE + 20, local, 0, at("in_root")]);
    thread.registers[RBP] = SP + 16;
    thread
}

#[test]
fn a_frame_pointer_that_may_skip_a_caller_leaves_a_marked_gap() {
    let [generated, root] = callers(Method::FramePointer);
    for local in [at("in_plain"), CODE + 100] {
        let finished = with_local(local).finish();
        assert_eq!(
            (&finished.frames[1..], finished.end),
            (&[generated, Frame::GAP, root][..], End::NoUnwindData)
        );
    }
}

#[test]
fn a_pointer_into_an_object_that_follows_no_call_is_no_caller() {
    let finished = with_local(at("after_no_call")).finish();
    assert_eq!(
        (&finished.frames[1..], finished.end),
        (&callers(Method::FramePointer)[..], End::Outermost)
    );
}

/// HotSpot's interpreter pushes its return addresses by hand.
#[test]
fn a_pointer_into_generated_code_may_be_a_caller_without_a_call() {
    let mut thread = with_local(CODE + 100);
    thread.memory.push((CODE + 84, vec![0x90; 32]));
    let finished = thread.finish();
    assert_eq!((finished.frames[2], finished.end), (Frame::GAP, End::NoUnwindData));
}

#[test]
fn a_copy_of_a_frame_s_own_address_hides_no_caller() {
    let finished = with_local(CODE + 20).finish();
    assert_eq!(
        (&finished.frames[1..], finished.end),
        (&callers(Method::FramePointer)[..], End::Outermost)
    );
}

#[test]
fn its_epilogue_shows_that_code_keeps_a_frame_pointer_despite_a_stale_return_address() {
    let mut thread = with_local(at("in_plain"));
    // Padding; call *%rax; leave; ret
    thread.memory.push((CODE, [&[0x90; 18][..], &[0xff, 0xd0, 0xc9, 0xc3]].concat()));
    let finished = thread.finish();
    assert_eq!(
        (&finished.frames[1..], finished.end),
        (&callers(Method::Inferred)[..], End::Outermost)
    );
}

/// A trace that has spilled `spilled` bytes, in the frame of an interpreter that returns to `caller`.
fn in_trace(spilled: usize, caller: &str) -> Thread {
    let mut thread = called_from_generated_code();
    // Beneath the smallest frame, a return address is stale.
    let frame = [&[CODE + 20, 0, at("in_plain")], &vec![0; 9 + spilled / 8][..], &[at(caller)]];
    thread.memory[0].1 = bytes_of(&frame.concat());
    thread
}

#[test]
fn a_trace_of_luajit_returns_to_the_caller_of_its_interpreter() {
    for spilled in [0, 48] {
        let finished = in_trace(spilled, "after_interpreter").finish();
        let caller = frame(at("after_interpreter"), Method::Inferred);
        assert_eq!((&finished.frames[2..], finished.end), (&[caller][..], End::Outermost));
    }
    let finished = in_trace(0, "in_root").finish();
    assert_eq!((finished.frames.len(), finished.end), (2, End::NoUnwindData));
}
