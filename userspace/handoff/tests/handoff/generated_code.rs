// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Code that no file holds.

use runwind_core::address::FunctionOffset;
use runwind_core::arch::{Arch, X86_64};
use runwind_core::rule::{Base, Recovery, Rule};
use runwind_core::sframe::Abi;
use runwind_elf::encode::{Encoder, Format, Function};
use runwind_handoff::{End, Frame, Mapping, Method};

use crate::fixture::{at, frame, Thread, FIXTURE, RBP, SP};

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
