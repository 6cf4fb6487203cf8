// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Traces that leave out the outer frames of the one before.

use std::time::Duration;

use runwind_client::{uapi, Config, Records, Session, SharedFrames, Target};

use super::stub::{return_into_root, return_into_stub, unwind, Pages, FRAME};

/// It is more than the module remembers of a trace.
const HEIGHT: usize = 300;
/// The second stack differs from the first in the frame that is this far from the root.
const FORK: usize = 41;
const DEPTHS: [usize; 6] = [HEIGHT, 3, FORK + 2, HEIGHT - 1, 100, FORK - 1];

/// The return addresses of one of the two stacks, from the root.
fn callers(is_second: bool) -> Vec<u64> {
    let stub = |level| return_into_stub() - 2 * u64::from(level % 7 == 0);
    let mut callers = Vec::from_iter((0..HEIGHT).map(stub));
    callers[0] = return_into_root();
    callers[FORK] -= u64::from(is_second) * 2;
    callers
}

fn stack_of(callers: &[u64]) -> Pages {
    let mut pages = Pages::anonymous(HEIGHT);
    for (frame, caller) in pages.bytes().chunks_mut(FRAME).rev().zip(callers) {
        frame[FRAME - 8..].copy_from_slice(&caller.to_ne_bytes());
    }
    pages
}

/// Samples a thread that changes between stacks, and checks each complete trace once it is restored.
/// The ring is read when so many samples are `unread`. Returns how many came short, and how many whole.
fn short_and_whole_traces(share_frames: bool, unread: u64) -> (u32, u32) {
    let session = Session::open().unwrap();
    let config = Config { ring_size: 256 << 10, no_handoff: true, ..Config::default() };
    session.configure(Config { share_frames, ..config }).unwrap();
    let _section = Pages::anonymous(1).registered(&session);
    let base = return_into_root() - session.find_object(return_into_root()).unwrap().1;
    let address = |frame: uapi::rust_unwind_frame| base + frame.offset;
    let expected = [callers(false), callers(true)];
    let stacks = [stack_of(&expected[0]), stack_of(&expected[1])];
    session.start(Target::Thread { tid: 0, inherit: false, on_exec: false }, 499).unwrap();

    let (mut shared, mut buffer) = (SharedFrames::default(), Vec::new());
    let (mut short, mut whole, mut read_at) = (0, 0, unread);
    for (stack, depth) in stacks.iter().flat_map(|stack| DEPTHS.map(|depth| (stack, depth))).cycle()
    {
        unwind(&session, stack.address + ((HEIGHT - depth) * FRAME) as u64);
        if depth != HEIGHT || session.counters().unwrap().samples < read_at {
            continue;
        }
        for trace in Records::new(session.read(&mut buffer, Duration::ZERO).unwrap()).traces() {
            let mut restored = trace;
            shared.restore(&mut restored).unwrap();
            if restored.fields.end != uapi::RUST_UNWIND_END_OUTERMOST {
                continue;
            }
            let found = Vec::from_iter(restored.frames().skip(1).rev().map(address));
            assert!(DEPTHS.contains(&found.len()), "{found:x?}");
            assert!(expected.iter().any(|callers| callers.starts_with(&found)), "{found:x?}");
            *if trace.fields.depth < restored.fields.depth { &mut short } else { &mut whole } += 1;
        }
        if short + whole >= 200 {
            break;
        }
        read_at += unread;
    }
    (short, whole)
}

#[test]
fn traces_are_whole_unless_sharing_is_asked_for() {
    assert_eq!(short_and_whole_traces(false, 4).0, 0);
}

#[test]
fn the_frames_that_are_left_out_are_those_of_the_last_trace() {
    let (short, whole) = short_and_whole_traces(true, 4);
    assert!(short > whole, "{short} short and {whole} whole traces");
}

#[test]
fn sharing_goes_on_after_a_lane_was_full() {
    let (short, whole) = short_and_whole_traces(true, 100);
    assert!(short > 10 && whole > 10, "{short} short and {whole} whole traces");
}
