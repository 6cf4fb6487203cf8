// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whole stacks, and each reason for which one ends.

use runwind_core::address::Address;
use runwind_core::arch::X86_64;
use runwind_core::rule::Recovery::{Retained, Undefined, Value};
use runwind_core::rule::Rule;
use runwind_core::sframe::Error;
use runwind_core::trace::{End, Frame, Method};
use runwind_core::walk::DEFAULT_DEPTH;

use crate::machine::{frame, register, slot, Biased, Code, Thread, FP, STACK};

fn offsets(frames: &[Frame]) -> Vec<u64> {
    frames.iter().map(|frame| frame.offset).collect()
}

fn trace(thread: &Thread, code: &mut Code) -> (Vec<u64>, End) {
    let (frames, outcome) = thread.walk::<X86_64>(code, 16);
    (offsets(&frames), outcome.end)
}

#[test]
fn frames_are_offsets_in_their_objects() {
    let mut code = Code::new(&[frame(16), Rule::OUTERMOST]);
    code.map(0x5000, 2, &[frame(8)], 8);
    code.regions[1].object_base = Address(0x4000);
    code.regions[1].rules.method = Method::InPlace;
    let (frames, outcome) = Thread::new(0x1010, &[0, 0x5020, 0x1130]).walk::<X86_64>(&mut code, 3);
    let expected = [
        Frame { offset: 0x1010, object: 1, method: Method::Registers, interrupted: true },
        Frame { offset: 0x1020, object: 2, method: Method::Table, interrupted: false },
        Frame { offset: 0x1130, object: 1, method: Method::InPlace, interrupted: false },
    ];
    assert_eq!((&frames[..], outcome.end), (&expected[..], End::Outermost));
    assert_eq!((outcome.last.pc, outcome.last.sp), (Address(0x1130), Address(STACK + 24)));
}

#[test]
fn a_caller_is_looked_up_before_its_return_address() {
    // The same address starts one function, and follows the last call of another.
    let mut code = Code::new(&[frame(16), frame(8), Rule::OUTERMOST]);
    let thread = Thread::new(0x1100, &[0x1100, 0xbad, 0x1300]);
    for _cold_then_warm in 0..2 {
        assert_eq!(trace(&thread, &mut code), (vec![0x1100, 0x1100, 0x1300], End::Outermost));
    }
    let mut code = Code::new(&[[frame(8); 15].as_slice(), &[Rule::OUTERMOST]].concat());
    assert_eq!(trace(&Thread::new(0x1000, &[0x2000]), &mut code).1, End::Outermost);
}

#[test]
fn sp_off_carries_through_a_whole_walk() {
    let leaf = Rule { ra: Retained, ..frame(160) };
    let mut code = Code::new(&[leaf, Rule { ra: slot(-48), ..frame(224) }, Rule::OUTERMOST]);
    let mut thread = Thread::new(0x1000, &[]);
    thread.registers.insert(14, 0x1110);
    thread.store(STACK + 176, &[0x1120]);
    thread.store(STACK + 240, &[0x1230]);
    let (frames, outcome) = thread.walk::<Biased>(&mut code, 8);
    assert_eq!(offsets(&frames), [0x1000, 0x1110, 0x1120, 0x1230]);
    assert_eq!((outcome.end, outcome.last.sp), (End::Outermost, Address(STACK + 128)));
}

#[test]
fn a_signal_frame_gives_every_register_of_the_interrupted_frame() {
    let restorers: [&[u8]; 2] = [b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", b"\xb8\x0f\0\0\0\x0f\x05"];
    for restorer in restorers {
        // The signal hit the first byte of a function that keeps its CFA in rbx, on a lower stack.
        let in_rbx = Rule { cfa: Value(register(3), 8), ..frame(0) };
        let mut code = Code::new(&[frame(8), in_rbx, Rule::OUTERMOST]);
        let mut context = [0; 22];
        (context[16], context[20], context[21]) = (0x6000, 0x5ff0, 0x1100);
        let mut thread = Thread::new(0x1000, &[&[0x1080], &context[..]].concat());
        thread.store_bytes(0x1080, restorer.iter().copied());
        thread.store(0x6000, &[0x1210]);
        let (frames, outcome) = thread.walk::<X86_64>(&mut code, 8);
        assert_eq!(
            (offsets(&frames), outcome.end),
            (vec![0x1000, 0x1080, 0x1100, 0x1210], End::Outermost)
        );
        assert_eq!((frames[2].method, frames[2].interrupted), (Method::Signal, true));

        thread.pc = 0x1080 + restorer.len() as u64 - 2;
        thread.registers.insert(7, STACK + 8);
        assert_eq!(trace(&thread, &mut code), (vec![thread.pc, 0x1100, 0x1210], End::Outermost));
    }
}

#[test]
fn a_table_can_mark_a_signal_frame() {
    let mut code = Code::new(&[Rule { signal: true, ..frame(8) }, Rule::OUTERMOST]);
    let thread = Thread::new(0x1000, &[0x1100]);
    assert_eq!(trace(&thread, &mut code), (vec![0x1000, 0x1100], End::Outermost));
}

#[test]
fn the_depth_is_1024_unless_raised() {
    for (depth, capacity, expected) in [
        (1024, DEFAULT_DEPTH as usize, (1024, End::Outermost)),
        (1025, DEFAULT_DEPTH as usize, (1024, End::DepthLimit)),
        (5000, 8192, (5000, End::Outermost)),
        (2, 0, (0, End::DepthLimit)),
    ] {
        let thread = Thread::new(0x1000, &[vec![0x1010; depth - 2], vec![0x1110]].concat());
        let mut code = Code::new(&[frame(8), Rule::OUTERMOST]);
        let (_, outcome) = thread.walk::<X86_64>(&mut code, capacity);
        assert_eq!((outcome.depth, outcome.end), expected);
    }
}

#[test]
fn a_walk_that_cannot_go_on_says_why() {
    for (second, end) in [
        (Err(Error::BadRow), End::BadTable),
        (Err(Error::Unreadable), End::UnreadableMemory),
        (Ok(frame(64)), End::UnreadableMemory),
        (Ok(frame(0)), End::WrongDirection),
        (Ok(frame(4)), End::MisalignedStack),
        (Ok(frame(8)), End::BadReturnAddress),
        (Ok(Rule { cfa: Value(FP, 16), ..frame(0) }), End::UnknownRegister),
    ] {
        let mut code = Code::new(&[Rule { fp: Undefined, ..frame(8) }]);
        code.regions[0].rules.rows.push((0x1100..0x1200, second));
        let thread = Thread::new(0x1000, &[0x1110, 0xdead_0000]);
        assert_eq!(trace(&thread, &mut code), (vec![0x1000, 0x1110], end));
    }
    for pc in [0x1800, 0xdead_0000] {
        assert_eq!(
            trace(&Thread::new(pc, &[]), &mut Code::new(&[])),
            (vec![pc], End::NoUnwindData)
        );
    }
}

#[test]
fn the_frame_pointer_is_followed_only_in_code_without_a_file() {
    let walk = |pc, object, return_address| {
        let mut code = Code::new(&[frame(8), Rule::OUTERMOST]);
        code.map(0x5000, object, &[], 0);
        let mut thread = Thread::new(pc, &[0x5010, 0, 0, return_address]);
        thread.registers.insert(6, STACK + 16);
        let (frames, outcome) = thread.walk::<X86_64>(&mut code, 8);
        (frames.len(), frames.last().unwrap().method, outcome.end)
    };
    assert_eq!(walk(0x1000, Frame::NO_OBJECT, 0x1110), (3, Method::FramePointer, End::Outermost));
    assert_eq!(walk(0x1000, Frame::NO_OBJECT, 0xbad), (2, Method::Table, End::NoUnwindData));
    assert_eq!(walk(0x1000, 2, 0x1110), (2, Method::Table, End::NoUnwindData));
    assert_eq!(walk(0x5000, Frame::NO_OBJECT, 0x1110), (1, Method::Registers, End::NoUnwindData));
}

#[test]
fn the_frame_pointer_is_not_followed_past_a_return_address() {
    let walk = |local| {
        let mut code = Code::new(&[frame(8), Rule::OUTERMOST]);
        code.map(0x5000, Frame::NO_OBJECT, &[], 0);
        let mut thread = Thread::new(0x1000, &[0x5010, 0, local, 0, 0x1110]);
        thread.registers.insert(6, STACK + 24);
        trace(&thread, &mut code)
    };
    assert_eq!(walk(STACK), (vec![0x1000, 0x5010, 0x1110], End::Outermost));
    for skipped in [0x1020, 0x5020] {
        assert_eq!(walk(skipped), (vec![0x1000, 0x5010], End::NoUnwindData));
    }
}

#[test]
fn a_hijacked_return_address_is_restored_once() {
    let mut code = Code::new(&[frame(8), Rule::OUTERMOST]);
    let thread = Thread::new(0x1000, &[0xffff_0000]);
    code.hijacked = Some(0x1110);
    assert_eq!(trace(&thread, &mut code), (vec![0x1000, 0x1110], End::Outermost));
    code.hijacked = Some(0xffff_0000);
    assert_eq!(trace(&thread, &mut code), (vec![0x1000], End::BadReturnAddress));
}
