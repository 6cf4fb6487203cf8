// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kernel stack of a kprobe's hit.

use crate::kernel_stack::{from_probe, Caller};

const PROBED: u64 = 0x5000;
const HANDLER: [u64; 3] = [0x10, 0x20, 0x30];

/// The stack for a trace that has the handler's frames and then `rest`.
fn stack(rest: &[u64], pc: u64, caller: Caller) -> Vec<u64> {
    let mut buffer = [&HANDLER, rest, &[0xdead; 4]].concat();
    from_probe(&mut buffer, HANDLER.len() + rest.len(), pc, PROBED, caller).to_vec()
}

#[test]
fn the_handler_s_frames_are_dropped() {
    assert_eq!(stack(&[PROBED, 0x600, 0x700], PROBED, Caller::Traced), [PROBED, 0x600, 0x700]);
}

#[test]
fn the_frame_after_ftrace_s_call_stands_for_the_probe() {
    assert_eq!(stack(&[PROBED + 5, 0x600], PROBED, Caller::Traced), [PROBED, 0x600]);
    assert_eq!(stack(&[PROBED + 16, 0x600], PROBED, Caller::Traced), [PROBED]);
}

#[test]
fn a_caller_in_the_link_register_appears_once() {
    let (link, whole) = (Caller::InLink(0x600), [PROBED, 0x600, 0x700]);
    assert_eq!(stack(&[PROBED, 0x700], PROBED, link), whole);
    assert_eq!(stack(&[PROBED, 0x600, 0x700], PROBED, link), whole);
}

#[test]
fn a_function_that_has_returned_stands_above_its_caller() {
    assert_eq!(stack(&[0x600, 0x700], 0x600, Caller::AtPc), [PROBED, 0x600, 0x700]);
}

#[test]
fn an_empty_trace_gives_what_the_registers_say() {
    assert_eq!(from_probe(&mut [0; 4], 0, 0x600, PROBED, Caller::AtPc), [PROBED, 0x600]);
}
