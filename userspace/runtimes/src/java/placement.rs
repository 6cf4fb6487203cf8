// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where Java's frames stand among the native ones. Each run of them is one frame of generated code there.

use runwind_symbols::{InterpretedFrame, Omission};

use crate::placement::{adding_to, Found, NativeStack, Placed};

/// `generated` are the indices of the frames of generated code.
pub(super) fn place(
    _: u32,
    native: NativeStack<'_>,
    generated: &[usize],
    Found { frames, groups, omission }: Found<'_>,
    placed: &mut Vec<Placed>,
) {
    let all = native.frames;
    let mut add = adding_to(placed);
    let mark = |reason| [InterpretedFrame::Omitted(reason)];
    let mut homes = generated.iter().copied().peekable();
    for group in groups {
        let is_beneath =
            |&index: &usize| all.get(index + 1).is_some_and(|caller| caller.sp <= group.anchor);
        if let Some(missed) = homes.next_if(is_beneath) {
            add(missed, &mark(Omission::HalfMade));
        }
        while homes.next_if(is_beneath).is_some() {}
        let home = homes.next_if(|&index| all[index].sp <= group.anchor);
        match home.or((!native.is_complete).then_some(all.len())) {
            Some(home) => add(home, &frames[group.frames.clone()]),
            None => add(all.len() - 1, &mark(Omission::HalfMade)),
        }
    }
    let rest = &frames[groups.last().map_or(0, |group| group.frames.end)..];
    let (home, reason) = match (homes.next(), omission) {
        (None, None) if rest.is_empty() => return,
        (home, Some(reason)) => (home, reason),
        (home, None) if rest.is_empty() => (home, Omission::HalfMade),
        // The callers are a virtual thread's, and are still in the heap.
        (home, None) => (home, Omission::Unreadable),
    };
    let home = home.unwrap_or(all.len());
    // What led the steps astray may have been wrong before they noticed.
    if !matches!(omission, Some(Omission::HalfMade | Omission::Unreadable)) {
        add(home, rest);
    }
    add(home, &mark(reason));
}
