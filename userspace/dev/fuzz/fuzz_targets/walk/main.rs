// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The walk: its caches, its hot loop and its frame cache change nothing. Also a probe's steps.
//!
//! An input starts with an SFrame section. All else is chosen by its bytes from the end backwards.

#![no_main]

mod choices;
mod code;
mod steps;
mod thread;

use runwind_core::arch::{Arch, Arm64, S390x, X86_64};
use runwind_core::frame_cache::{CachedFrame, FrameCache, FRAME_CACHE_LENGTH};
use runwind_core::sframe::{Dialect, Section};
use runwind_core::trace::{End, Frame, FrameWords, Method, PlacedFrame};
use runwind_core::walk::{walk, Outcome};

use choices::Choices;
use code::{Code, Tables};
use thread::Thread;

const MOST_WALKS: usize = 12;
/// No step needs more, even one that looks for each kind of signal trampoline in vain.
const READS_PER_FRAME: usize = 16;

fn trace<A: Arch>(
    thread: &Thread,
    code: &mut Code,
    frame_cache: &mut FrameCache<Vec<CachedFrame>>,
    depth: usize,
) -> (Vec<Frame>, Outcome) {
    let blank = Frame { offset: 0, object: u32::MAX, method: Method::Signal, interrupted: false };
    let mut frames = vec![blank; depth];
    let outcome = walk::<A, _, _>(thread, thread, code, frame_cache, &mut frames);
    assert!(thread.reads.take() <= READS_PER_FRAME * (outcome.depth + 1));
    assert!(frames.drain(outcome.depth..).all(|frame| frame == blank) && !frames.contains(&blank));
    assert!(outcome.end != End::DepthLimit || outcome.depth == depth);
    if outcome.end == End::Outermost {
        assert!(code.is_outermost(outcome.last.lookup_address()), "only a rule ends a stack");
    }
    (frames, Outcome { cache_misses: 0, ..outcome })
}

fn placed_frames<A: Arch>(
    thread: &Thread,
    code: &mut Code,
    frame_cache: &mut FrameCache<Vec<CachedFrame>>,
    depth: usize,
) -> Vec<PlacedFrame> {
    let mut frames = vec![[0; 3]; depth];
    let outcome = walk::<A, _, _>(thread, thread, code, frame_cache, &mut frames);
    thread.reads.take();
    frames.truncate(outcome.depth);
    assert!(frames.last().is_none_or(|&[.., sp]| sp == outcome.last.sp.0));
    frames
}

fn compare_walks<A: Arch>(bytes: &[u8], choices: &mut Choices, trampolines: [&'static [u8]; 2]) {
    let section = Section::parse_as(bytes, Dialect::Extended).ok();
    let tables = Tables::new::<A>(section, choices);
    let room = choices.of([4, 2, 1]);
    let (mut plain, mut cached) = (Code::new(&tables, false, 4), Code::new(&tables, true, room));
    let mut no_frame_cache = FrameCache::new(Vec::new());
    let mut frame_cache = FrameCache::new(vec![CachedFrame::default(); FRAME_CACHE_LENGTH]);
    let mut thread = Thread::new(trampolines, choices);
    for _ in 0..3 + choices.below(MOST_WALKS - 2) {
        thread.run::<A>(choices);
        if choices.below(16) == 15 {
            plain.remap();
            cached.remap();
        }
        let depth = choices.of([24, 24, 24, 64, 0, 1, 2, 5]);
        let expected = trace::<A>(&thread, &mut plain, &mut no_frame_cache, depth);
        assert_eq!(trace::<A>(&thread, &mut cached, &mut frame_cache, depth), expected);
        let placed = placed_frames::<A>(&thread, &mut cached, &mut frame_cache, depth);
        assert_eq!(placed, placed_frames::<A>(&thread, &mut plain, &mut no_frame_cache, depth));
        let words = placed.iter().map(|&[offset, fields, _]| [offset, fields]);
        assert!(words.eq(expected.0.into_iter().map(FrameWords::from)));
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let choices = &mut Choices(bytes);
    match choices.below(4) {
        0 => {
            let trampolines: [&[u8]; 2] =
                [b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", b"\xb8\x0f\0\0\0\x0f\x05"];
            compare_walks::<X86_64>(bytes, choices, trampolines);
        }
        1 => compare_walks::<Arm64>(bytes, choices, [b"\x68\x11\x80\xd2\x01\0\0\xd4"; 2]),
        2 => compare_walks::<S390x>(bytes, choices, [b"\x0a\xad", b"\x0a\x77"]),
        _ => steps::check(choices),
    }
});
