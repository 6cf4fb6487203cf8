// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Going on from the module's frames.

use runwind_handoff::Method::{Dwarf, Registers, Table};
use runwind_handoff::{End, Finished, Finisher, Frame, Walked};

use crate::fixture::{at, bytes_of, frame, Thread, BASE, FIXTURE, RBX, SP};

fn resume(thread: &Thread, frames: &[Frame], last_sp: u64, depth: usize) -> Finished {
    let last_pc = BASE + frames.last().unwrap().offset;
    let walked = Walked { frames, last_pc, last_sp, last_fp: None };
    thread.finish_with(&mut Finisher::new(depth), Some(walked))
}

#[test]
fn a_second_piece_of_stack_is_enough() {
    let last_sp = SP + 0x8000;
    let mut thread = FIXTURE.thread(at("leaf"), &[]);
    thread.stack_cut = true;
    thread.memory.push((last_sp, bytes_of(&[0, at("in_root")])));
    let plain = frame(at("in_plain"), Table);
    let found = [frame(at("leaf"), Registers), plain, plain];

    let frames = [&found[..], &[frame(at("in_root"), Dwarf)]].concat();
    assert_eq!(resume(&thread, &found, last_sp, 10), Finished { frames, end: End::Outermost });
    let frames = found[..1].to_vec();
    assert_eq!(resume(&thread, &found, last_sp, 1), Finished { frames, end: End::DepthLimit });
}

#[test]
fn a_callee_saved_register_is_fetched_from_the_top() {
    let stack = [at("in_saves_rbx"), SP + 40, at("in_cfa_in_rbx"), 0, 0, at("in_root")];
    let mut thread = FIXTURE.thread(at("leaf"), &stack);
    thread.registers[RBX] = 0xbad;
    let found = [
        frame(at("leaf"), Registers),
        frame(at("in_saves_rbx"), Table),
        frame(at("in_cfa_in_rbx"), Table),
    ];
    let frames = [&found[..], &[frame(at("in_root"), Dwarf)]].concat();
    assert_eq!(resume(&thread, &found, SP + 24, 10), Finished { frames, end: End::Outermost });

    thread.memory = vec![(SP + 24, bytes_of(&stack[3..]))];
    let frames = found.to_vec();
    assert_eq!(
        resume(&thread, &found, SP + 24, 10),
        Finished { frames, end: End::UnknownRegister }
    );
}

#[test]
fn frames_after_an_impossible_one_are_dropped() {
    let thread = FIXTURE.thread(at("leaf"), &[at("after_no_call"), 0, at("in_root")]);
    let top = frame(at("leaf"), Registers);
    let found = [top, frame(at("after_no_call"), Table), frame(at("in_plain"), Table)];
    let expected = Finished { frames: vec![top], end: End::BadReturnAddress };
    assert_eq!(resume(&thread, &found, SP + 8, 10), expected);
}
