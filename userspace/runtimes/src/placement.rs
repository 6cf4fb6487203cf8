// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where an interpreter's frames stand among the native ones.
//!
//! Each frame of the evaluator runs a group of them. A group's anchor is an address in that frame.
//! Without anchors, groups and the evaluator's frames are paired from the root, where none is half made.

use std::ops::Range;

use runwind_symbols::{InterpretedFrame, Omission};

/// An evaluator that is setting up or leaving its group calls no deeper than this.
const CALLS_WITHOUT_GROUP: usize = 2;
/// One that is counted may also be passing an exception on, through the C library's `longjmp`.
const CALLS_WITHOUT_COUNTED_GROUP: usize = 5;

/// A native frame.
#[derive(Clone, Copy, Debug)]
pub struct NativeFrame {
    /// The object that holds its code.
    pub object: u32,
    /// The file offset of a byte of the instruction that it is in.
    pub offset: u64,
    /// Its stack pointer. It may be 0 if neither the frame nor its callee is in an interpreter.
    pub sp: u64,
}

/// A thread's native frames.
#[derive(Clone, Copy, Debug)]
pub struct NativeStack<'a> {
    /// Innermost first.
    pub frames: &'a [NativeFrame],
    /// The last of them has no caller.
    pub is_complete: bool,
}

/// An interpreted frame or a mark. Those with one place come innermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placed {
    /// How many of the native frames are further in.
    pub callee_count: usize,
    /// What stands there.
    pub frame: InterpretedFrame,
}

/// Adds frames to `placed`, all beneath the same count of callees.
pub(crate) fn adding_to(placed: &mut Vec<Placed>) -> impl FnMut(usize, &[InterpretedFrame]) + '_ {
    |callee_count, frames| placed.extend(frames.iter().map(|&frame| Placed { callee_count, frame }))
}

pub(crate) struct Group {
    pub(crate) frames: Range<usize>,
    /// 0 if the interpreter has none.
    pub(crate) anchor: u64,
}

/// What the steps have found. Frames after the last group did not get as far as their anchor,
/// or else are built-in functions that were called from outside any evaluator.
#[derive(Clone, Copy)]
pub(crate) struct Found<'a> {
    pub(crate) frames: &'a [InterpretedFrame],
    pub(crate) groups: &'a [Group],
    /// Why the steps did not come to their end.
    pub(crate) omission: Option<Omission>,
}

/// [`place`], or what an interpreter has instead whose anchors mean something else.
pub(crate) type Placement = fn(u32, NativeStack<'_>, &[usize], Found<'_>, &mut Vec<Placed>);

/// `evaluators` are the indices of the evaluator's frames in `native`, as far as symbols tell.
pub(crate) fn place(
    object: u32,
    native: NativeStack<'_>,
    evaluators: &[usize],
    found: Found<'_>,
    placed: &mut Vec<Placed>,
) {
    let Found { frames, groups, omission } = found;
    let is_counted = groups.first().is_some_and(|group| group.anchor == 0);
    let (homes, is_sure) = if is_counted {
        count(native, evaluators, found)
    } else {
        (find_anchors(object, native, groups), true)
    };
    let mut add = adding_to(placed);
    let mark = |reason| [InterpretedFrame::Omitted(reason)];

    let mut has_stray = false;
    for (group, home) in groups.iter().zip(&homes) {
        match home {
            Some(home) => add(*home, &frames[group.frames.clone()]),
            None => has_stray |= !is_counted && !group.frames.is_empty(),
        }
    }
    let rest = &frames[groups.last().map_or(0, |group| group.frames.end)..];
    if omission.is_none() && !rest.is_empty() {
        let entry = native.frames.iter().rposition(|frame| frame.object == object);
        add(entry.filter(|_| native.is_complete).unwrap_or(native.frames.len()), rest);
    }
    let mut taken = Vec::from_iter(homes.into_iter().flatten());
    taken.sort_unstable();
    let mut idle = evaluators.iter().copied().filter(|index| taken.binary_search(index).is_err());
    // Until a frame's extent is known, nothing shows whether an anchor lies in it.
    let calls = if is_counted { CALLS_WITHOUT_COUNTED_GROUP } else { CALLS_WITHOUT_GROUP };
    let is_due_a_group =
        |&index: &usize| (index > calls || groups.is_empty()) && index + 1 < native.frames.len();
    let outermost = taken.last().copied();
    if let Some(reason) = omission {
        let next = idle.find(|&index| Some(index) > outermost);
        let home = next.or(outermost).unwrap_or(native.frames.len());
        // What led the steps astray may have been wrong before they noticed.
        if !matches!(reason, Omission::HalfMade | Omission::Unreadable) {
            add(home, rest);
        }
        add(home, &mark(reason));
    } else if !is_sure {
        add(outermost.unwrap_or(native.frames.len()), &mark(Omission::Unplaced));
    } else if let Some(home) = idle.find(|index| has_stray || is_due_a_group(index)) {
        add(home, &mark(Omission::HalfMade));
    } else if has_stray {
        add(outermost.unwrap_or(native.frames.len()), &mark(Omission::HalfMade));
    }
}

/// The index of the native frame that holds each group's anchor. One that lies past the end of an
/// incomplete stack is further out than all.
fn find_anchors(object: u32, native: NativeStack<'_>, groups: &[Group]) -> Vec<Option<usize>> {
    let pairs = native.frames.windows(2).enumerate().filter(|(_, pair)| pair[0].object == object);
    let mut extents = Vec::from_iter(pairs.map(|(index, pair)| (pair[0].sp..pair[1].sp, index)));
    // A signal handler may have a stack of its own.
    extents.sort_by_key(|(extent, _)| extent.start);
    let last_sp = native.frames.last().map_or(0, |last| last.sp);
    let home = |Group { frames, anchor }: &Group| {
        let below = &extents[..extents.partition_point(|(extent, _)| extent.start <= *anchor)];
        let inside = below.last().filter(|(extent, _)| extent.contains(anchor));
        let is_beyond = !native.is_complete && *anchor >= last_sp && !frames.is_empty();
        inside.map(|&(_, index)| index).or(is_beyond.then_some(native.frames.len()))
    };
    groups.iter().map(home).collect()
}

/// The evaluator's frame for each group, and whether that is sure. Either may be one ahead of the
/// other at the top: a group that has no evaluator yet has not begun, and is left out.
fn count(
    native: NativeStack<'_>,
    evaluators: &[usize],
    found: Found<'_>,
) -> (Vec<Option<usize>>, bool) {
    let groups = found.groups.len();
    let from_top = |skipped: usize| {
        let homes =
            evaluators.iter().copied().skip(skipped).chain(std::iter::repeat(native.frames.len()));
        homes.map(Some).take(groups).collect()
    };
    let has_root = native.is_complete && found.omission.is_none();
    match evaluators.len().checked_sub(groups) {
        // No group is left for an evaluator beyond the end of the native frames.
        Some(surplus @ (0 | 1)) if found.omission.is_none() => (from_top(surplus), true),
        None if has_root && groups == evaluators.len() + 1 && found.groups[0].frames.len() <= 1 => {
            (std::iter::once(None).chain(evaluators.iter().copied().map(Some)).collect(), true)
        }
        _ => (from_top(0), false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `native` has `E` for the evaluator, `i` for the interpreter's other code and `x` for a library,
    /// innermost first, with stack pointers 100 apart. Each of `anchors` ends a group of one frame.
    fn merged(
        native: &str,
        is_complete: bool,
        anchors: &[u64],
        omission: Option<Omission>,
    ) -> String {
        let frame = |(kind, index): (char, u64)| NativeFrame {
            object: u32::from(kind != 'x'),
            offset: 0,
            sp: 100 * index,
        };
        let frames = Vec::from_iter(native.chars().zip(1u64..).map(frame));
        let evaluators = Vec::from_iter(native.match_indices('E').map(|(index, _)| index));
        let count = anchors.len() + usize::from(omission.is_some());
        let calls = Vec::from_iter(
            (0..count as u32).map(|function| InterpretedFrame::Call { function, line: 1 }),
        );
        let groups = anchors
            .iter()
            .zip(0..)
            .map(|(&anchor, index)| Group { frames: index..index + 1, anchor });
        let found = Found { frames: &calls, groups: &Vec::from_iter(groups), omission };
        let mut placed = Vec::new();
        place(1, NativeStack { frames: &frames, is_complete }, &evaluators, found, &mut placed);
        let mut text = native.to_owned();
        placed.sort_by_key(|placed| placed.callee_count);
        for Placed { callee_count, frame } in placed.into_iter().rev() {
            match frame {
                InterpretedFrame::Call { function, .. } => {
                    text.insert_str(callee_count, &function.to_string())
                }
                InterpretedFrame::Omitted(reason) => {
                    text.insert_str(callee_count, &format!("[{reason:?}]"))
                }
            }
        }
        text
    }

    #[test]
    fn a_group_stands_in_the_frame_that_holds_its_anchor() {
        assert_eq!(merged("xEixEix", true, &[200, 599], None), "x0Eix1Eix");
        // The innermost evaluator has not linked its group yet.
        assert_eq!(merged("EixEix", true, &[450], None), "Eix0Eix");
        assert_eq!(merged("xEx", false, &[250, 900], None), "x0Ex1");
    }

    #[test]
    fn a_stray_anchor_and_an_idle_evaluator_are_marked() {
        assert_eq!(merged("xEix", true, &[150], None), "x[HalfMade]Eix");
        assert_eq!(merged("EixEix", true, &[150], None), "0Eix[HalfMade]Eix");
    }

    #[test]
    fn frames_before_a_limit_stay_and_those_before_an_inconsistency_go() {
        assert_eq!(
            merged("EiEix", true, &[150], Some(Omission::DepthLimit)),
            "0Ei1[DepthLimit]Eix"
        );
        assert_eq!(merged("EiEix", true, &[150], Some(Omission::HalfMade)), "0Ei[HalfMade]Eix");
    }

    #[test]
    fn groups_without_anchors_are_paired_from_the_root() {
        assert_eq!(merged("EiEiEx", true, &[0, 0], None), "Ei0Ei1Ex");
        assert_eq!(merged("iEiEx", true, &[0, 0, 0], None), "i1Ei2Ex");
        assert_eq!(merged("iEx", false, &[0, 0, 0], None), "i0Ex12[Unplaced]");
    }
}
