// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Each distinct stack, stored once, in four bytes for each frame that no earlier stack shares.
//!
//! A stack is its innermost frame on top of a shorter stack. The stacks that a sample adds each
//! extend the one before, so they form a run, of which only the first must name its callers.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::{FrameId, StackId};

/// Marks the frame that starts a run, so that it equals no frame's id.
const STARTS_RUN: u32 = 1 << 31;
const INDEX_STEP: usize = 32;
/// With its entry in a hash table that is half full.
const RUN_BYTES: usize = size_of::<Run>() + 32;

struct Run {
    /// The index of its first frame.
    start: u32,
    callers: StackId,
    // These two sum up whole stacks, so that counting a sample need not walk them.
    outermost: FrameId,
    /// The stacks of the run from this number on have a guessed frame.
    guessed_from: u32,
}

#[derive(Default)]
pub(crate) struct Stacks {
    /// The innermost frame of stack N is at index N - 1.
    frames: Vec<u32>,
    runs: Vec<Run>,
    /// The run of every [`INDEX_STEP`]th frame, up to the start of the last run.
    index: Vec<u32>,
    /// The first stack of each run, by its callers and its frame.
    branches: FxHashMap<(StackId, FrameId), StackId>,
    /// How many sets of stacks the same tables have had before this one.
    pub(crate) generation: u64,
}

impl Stacks {
    /// Empties it, and returns what it had.
    pub(crate) fn take(&mut self) -> Self {
        std::mem::replace(self, Self { generation: self.generation + 1, ..Self::default() })
    }

    /// About how much memory they take.
    pub(crate) fn size(&self) -> usize {
        size_of_val(&self.frames[..]) + self.runs.len() * RUN_BYTES
    }

    /// The id of the stack that has `frame` on top of `callers`.
    #[inline(always)]
    pub(crate) fn add(&mut self, callers: StackId, frame: FrameId, is_guess: bool) -> StackId {
        let next = StackId(callers.0.wrapping_add(1));
        match self.frames.get(callers.0 as usize) {
            Some(&known) if known == frame.0 => next,
            // Nothing is on top of the latest stack yet.
            None if callers != StackId::EMPTY => {
                self.frames.push(frame.0);
                if is_guess {
                    self.note_guess();
                }
                next
            }
            _ => self.branch(callers, frame, is_guess),
        }
    }

    fn branch(&mut self, callers: StackId, frame: FrameId, is_guess: bool) -> StackId {
        let start = self.frames.len() as u32;
        let id = match self.branches.entry((callers, frame)) {
            Entry::Occupied(known) => return *known.get(),
            Entry::Vacant(new) => *new.insert(StackId(start + 1)),
        };
        let below = self.run_of(callers);
        let outermost = below.map_or(frame, |run| run.outermost);
        let has_guess = is_guess || below.is_some_and(|run| callers.0 >= run.guessed_from);
        let guessed_from = if has_guess { id.0 } else { u32::MAX };
        let latest = self.runs.len().saturating_sub(1) as u32;
        self.index.resize(self.frames.len().div_ceil(INDEX_STEP), latest);
        self.runs.push(Run { start, callers, outermost, guessed_from });
        self.frames.push(frame.0 | STARTS_RUN);
        id
    }

    /// The latest stack has a guessed frame.
    fn note_guess(&mut self) {
        if let Some(run) = self.runs.last_mut() {
            run.guessed_from = run.guessed_from.min(self.frames.len() as u32);
        }
    }

    /// The number of the run that has the frame at `position`.
    #[inline(always)]
    fn run_at(&self, position: usize) -> usize {
        // A sample's stack is mostly the one that it has just added.
        if self.runs.last().is_some_and(|latest| latest.start as usize <= position) {
            return self.runs.len() - 1;
        }
        let first = self.index[position / INDEX_STEP];
        let later = self.runs[first as usize + 1..].iter();
        first as usize + later.take_while(|run| run.start as usize <= position).count()
    }

    #[inline(always)]
    fn run_of(&self, id: StackId) -> Option<&Run> {
        Some(&self.runs[self.run_at(id.0.checked_sub(1)? as usize)])
    }

    pub(crate) fn outermost(&self, id: StackId) -> Option<FrameId> {
        self.run_of(id).map(|run| run.outermost)
    }

    #[inline]
    pub(crate) fn has_guess(&self, id: StackId) -> bool {
        self.run_of(id).is_some_and(|run| id.0 >= run.guessed_from)
    }

    /// The frames of a stack, innermost first.
    pub(crate) fn frames(&self, id: StackId) -> impl Iterator<Item = FrameId> + '_ {
        self.calls(id).map(|(_, frame)| frame)
    }

    /// The [`frames`](Self::frames) of a stack, each after the stack of its callers.
    pub(crate) fn calls(&self, mut id: StackId) -> impl Iterator<Item = (StackId, FrameId)> + '_ {
        std::iter::from_fn(move || {
            let position = id.0.checked_sub(1)?;
            let word = self.frames[position as usize];
            id = if word & STARTS_RUN == 0 { StackId(position) } else { self.run_of(id)?.callers };
            Some((id, FrameId(word & !STARTS_RUN)))
        })
    }

    /// The frames of all stacks, in no particular order and some more than once.
    pub(crate) fn all_frames(&self) -> impl Iterator<Item = FrameId> + '_ {
        self.frames.iter().map(|word| FrameId(word & !STARTS_RUN))
    }

    /// The stacks that follow the first `count` and each extend the one before: the callers of the
    /// first, and the innermost frame of each.
    #[inline]
    pub(crate) fn run_after(
        &self,
        count: usize,
    ) -> Option<(StackId, impl ExactSizeIterator<Item = FrameId> + '_)> {
        let is_start = self.frames.get(count)? & STARTS_RUN != 0;
        let run = self.run_at(count);
        let callers = if is_start { self.runs[run].callers } else { StackId(count as u32) };
        let end = self.runs.get(run + 1).map_or(self.frames.len(), |next| next.start as usize);
        Some((callers, self.frames[count..end].iter().map(|word| FrameId(word & !STARTS_RUN))))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn random_stacks_come_back_and_equal_ones_share_an_id() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut stacks, mut ids) = (Stacks::default(), HashMap::new());
        let mut known = vec![(StackId::EMPTY, Vec::new())];
        for _ in 0..3000 {
            let (mut id, mut frames) = random.choice(&known).unwrap().clone();
            let most = if random.bool() { 3 } else { 80 };
            for _ in 0..random.usize(..most).min(200 - frames.len()) {
                let frame = FrameId(if random.u8(..100) == 0 { 0 } else { random.u32(1..4) });
                id = stacks.add(id, frame, frame == FrameId(0));
                frames.insert(0, frame);
                assert_eq!(*ids.entry(frames.clone()).or_insert(id), id);
                known.push((id, frames.clone()));
            }
        }
        for (id, frames) in known {
            assert_eq!(Vec::from_iter(stacks.frames(id)), frames);
            assert_eq!(stacks.outermost(id), frames.last().copied());
            assert_eq!(stacks.has_guess(id), frames.contains(&FrameId(0)));
        }
    }
}
