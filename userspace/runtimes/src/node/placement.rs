// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where JavaScript's frames stand among the native ones.
//!
//! Each is a native frame too, and its anchor is its frame pointer. The native walk knows the rules of
//! the builtins, which the steps do not, so it checks what they have guessed and what they have missed.

use runwind_core::trace::Frame;
use runwind_symbols::{InterpretedFrame, Omission};

use crate::placement::{adding_to, Found, NativeFrame, NativeStack, Placed};

/// What an anchor has besides a frame pointer.
pub(super) mod anchor {
    /// The frame's function is taken to be running in a builtin, such as the interpreter.
    pub(in super::super) const IN_BUILTIN: u64 = 1;
    /// It is taken to be at the address whose low bits are the anchor's highest.
    pub(in super::super) const AT_ADDRESS: u64 = 2;
    /// Its code was not found.
    pub(in super::super) const LOST: u64 = 3;
    pub(in super::super) const CLAIM: u64 = 7;
    pub(in super::super) const ADDRESS_SHIFT: u64 = 48;
    /// The whole anchor of innermost code that has no frame.
    pub(in super::super) const INNERMOST: u64 = 8;
}

pub(super) fn place(
    object: u32,
    native: NativeStack<'_>,
    builtins: &[usize],
    Found { frames, groups, omission }: Found<'_>,
    placed: &mut Vec<Placed>,
) {
    let all = native.frames;
    let is_generated = |frame: &NativeFrame| frame.object == Frame::NO_OBJECT;
    let is_v8 =
        |&index: &usize| is_generated(&all[index]) || builtins.binary_search(&index).is_ok();
    let mut add = adding_to(placed);
    let half_made = [InterpretedFrame::Omitted(Omission::HalfMade)];
    // Only the innermost frame may be without an anchor.
    let (mut home, mut unanchored) = (0, 1);
    for group in groups {
        let fp = group.anchor & ((1 << anchor::ADDRESS_SHIFT) - 1) & !anchor::CLAIM;
        let holds = |&index: &usize| {
            fp == anchor::INNERMOST
                || match all.get(index + 1) {
                    Some(caller) => (all[index].sp..caller.sp).contains(&fp),
                    None => !native.is_complete && fp >= all[index].sp,
                }
        };
        let Some(found) = (home..all.len()).find(holds) else {
            return add(home, &half_made);
        };
        if let Some(missed) = (unanchored..found).find(is_v8) {
            add(missed, &half_made);
        }
        (home, unanchored) = (found, found + 1);
        let is_borne_out = match group.anchor & anchor::CLAIM {
            // Where V8 cannot map its builtins a second time, it copies them.
            anchor::IN_BUILTIN => all[home].object == object || is_generated(&all[0]),
            anchor::AT_ADDRESS => {
                all[home].offset as u16 == (group.anchor >> anchor::ADDRESS_SHIFT) as u16
            }
            claim => claim != anchor::LOST,
        };
        let is_beyond = home + 1 == all.len() && !native.is_complete;
        let calls = &frames[group.frames.clone()];
        // A builtin has taken the frame over, and the guess was of an earlier call of the frame's function.
        let is_taken_over =
            group.anchor & anchor::CLAIM == anchor::AT_ADDRESS && all[home].object == object;
        let without_line = match calls.last() {
            Some(&InterpretedFrame::Call { function, .. }) if is_taken_over => {
                [InterpretedFrame::Call { function, line: 0 }]
            }
            _ => half_made,
        };
        add(home + usize::from(is_beyond), if is_borne_out { calls } else { &without_line });
    }
    let missed = (unanchored..all.len()).find(|index| builtins.binary_search(index).is_ok());
    match omission {
        Some(reason) => add(missed.unwrap_or(all.len()), &[InterpretedFrame::Omitted(reason)]),
        None => missed.into_iter().for_each(|index| add(index, &half_made)),
    }
}
