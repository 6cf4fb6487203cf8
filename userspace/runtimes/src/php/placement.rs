// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where PHP's frames stand among the native ones.
//!
//! Groups and the evaluator's frames are paired in order. An evaluator that frees a function's
//! variables has no group any more, though destructors may run beneath it. A group's anchor is where
//! its result goes, and C callers mostly have that on their stack: it shows which evaluators are
//! further out.

use runwind_symbols::{InterpretedFrame, Omission};

use crate::placement::{adding_to, Found, Group, NativeStack, Placed};

/// The anchor of the frames that no evaluator runs, at the root of a thread's or a fiber's stack.
pub(super) const END_OF_STACK: u64 = 2;
/// Each other anchor has this bit, so that none is 0.
pub(super) const HAS_EVALUATOR: u64 = 1;

pub(super) fn place(
    object: u32,
    native: NativeStack<'_>,
    evaluators: &[usize],
    Found { frames, groups, omission }: Found<'_>,
    placed: &mut Vec<Placed>,
) {
    // The globals are those of whichever thread runs PHP, and libraries may start others.
    if native.is_complete && native.frames.iter().all(|frame| frame.object != object) {
        return;
    }
    let past_root = native.frames.len();
    // The frames of those that resumed a fiber are on other stacks.
    let here = groups.iter().position(|group| group.anchor == END_OF_STACK);
    let (mut homes, is_sure) = match here {
        Some(count) if native.is_complete && evaluators.len() < count => {
            pair(native, &with_compiled_code(object, native, evaluators), &groups[..count])
        }
        Some(count) => pair(native, evaluators, &groups[..count]),
        None => (Vec::from_iter(evaluators.iter().copied().take(groups.len())), true),
    };
    if here == Some(homes.len()) {
        let start = homes.last().map_or(0, |home| home + 1);
        homes.extend((start..past_root).find(|&index| native.frames[index].object == object));
    }
    let mut add = adding_to(placed);
    let mut outermost = 0;
    for (index, group) in groups.iter().enumerate() {
        outermost = homes.get(index).copied().unwrap_or(past_root);
        add(outermost, &frames[group.frames.clone()]);
    }
    if let Some(reason) = omission {
        let next = evaluators.get(groups.len()).copied().filter(|_| here.is_none());
        let home = next.unwrap_or(past_root).max(outermost);
        // What led the steps astray may have been wrong before they noticed.
        if !matches!(reason, Omission::HalfMade | Omission::Unreadable) {
            add(home, &frames[groups.last().map_or(0, |group| group.frames.end)..]);
        }
        add(home, &[InterpretedFrame::Omitted(reason)]);
    } else if !is_sure {
        add(outermost, &[InterpretedFrame::Omitted(Omission::Unplaced)]);
    }
}

/// The JIT's code takes over an evaluator's frame. Like an extension, it is code outside PHP that PHP
/// has called, so all such frames are added. Pairing leaves those that are spare.
fn with_compiled_code(object: u32, native: NativeStack<'_>, evaluators: &[usize]) -> Vec<usize> {
    // The root only calls the C library.
    let frames = native.frames.split_last().map_or(native.frames, |(_, others)| others);
    let calls = frames.windows(2).enumerate();
    let outside = calls.filter(|(_, pair)| pair[0].object != object && pair[1].object == object);
    let mut all = Vec::from_iter(outside.map(|(index, _)| index).chain(evaluators.iter().copied()));
    all.sort_unstable();
    all
}

/// The index of a native frame for the first `groups`, and whether those are sure. Any others lie
/// past the end of the stack.
fn pair(native: NativeStack<'_>, evaluators: &[usize], groups: &[Group]) -> (Vec<usize>, bool) {
    let Some(mut spare) = evaluators.len().checked_sub(groups.len()) else {
        if !native.is_complete {
            return (evaluators.to_vec(), true);
        }
        // The innermost group is linked before its evaluator is called.
        let missing = groups.len() - evaluators.len();
        let early = std::iter::repeat_n(evaluators.first().copied().unwrap_or(0), missing);
        let is_sure = missing == 1 && !evaluators.is_empty();
        return (early.chain(evaluators.iter().copied()).collect(), is_sure);
    };
    let sp = |index: usize| native.frames.get(index).map_or(0, |frame| frame.sp);
    let lowest = native.frames.iter().map(|frame| frame.sp).find(|&sp| sp != 0).unwrap_or(0);
    let mut from_root = evaluators.iter().copied().rev().peekable();
    let mut homes = Vec::with_capacity(groups.len());
    for group in groups.iter().rev() {
        let is_further_out = |&index: &usize| (lowest..sp(index + 1)).contains(&group.anchor);
        while spare > 0 && from_root.next_if(is_further_out).is_some() {
            spare -= 1;
        }
        homes.extend(from_root.next());
    }
    homes.reverse();
    (homes, true)
}
