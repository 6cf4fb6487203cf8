// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Every stack that a recording has defined. A sample may refer to any of them, so this is what
//! lets a reader drop those in its tables.

use std::io;

use rustc_hash::FxHashMap;

use super::defined::{Defined, Entry};
use crate::ids::Id;
use crate::spill::Spool;
use crate::{FrameId, Scratch, StackId};

/// A stack is its callers, as a [`Slot`], and its innermost frame.
const SLOT_SIZE: usize = 8;
/// Callers mostly come just before, so this many slots are read at once.
const SLOTS_READ: u32 = 64;
/// An entry of a hash table that is half full.
const RESTORED_BYTES: usize = 32;

/// A place in the archive, from 1. Unlike the numbers in a damaged file, these have no gaps.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Slot(u32);

impl Slot {
    const NOTHING: Self = Self(0);
    const LOST: Self = Self(u32::MAX);
}

impl Id for Slot {
    fn after(self, distance: u32) -> Self {
        Self(self.0 + distance)
    }
}

pub(super) struct Archive {
    pub(super) scratch: Scratch,
    slots: Defined<Slot>,
    stacks: Spool,
    /// By number: the stacks that were put back in the tables since those were last dropped.
    pub(super) restored: FxHashMap<u64, StackId>,
}

impl Archive {
    pub(super) fn new(scratch: &Scratch) -> Self {
        let (slots, restored) = Default::default();
        Self { scratch: scratch.clone(), slots, stacks: Spool::new(scratch), restored }
    }

    pub(super) fn restored_size(&self) -> usize {
        self.restored.len() * RESTORED_BYTES
    }

    fn slot(&self, number: u64) -> Slot {
        match self.slots.get(number) {
            Some(Entry::Nothing) => Slot::NOTHING,
            Some(Entry::Known(slot)) => slot,
            Some(Entry::Lost) | None => Slot::LOST,
        }
    }

    /// Adds the stack with this `number`, which has `frame` on top of the stack number `callers`.
    pub(super) fn add(&mut self, number: u64, callers: u64, frame: FrameId) -> io::Result<()> {
        let slot = self.stacks.len() / SLOT_SIZE as u64 + 1;
        if slot >= Slot::LOST.0.into() {
            return Err(io::Error::other("the recording has too many stacks"));
        }
        let words = [self.slot(callers).0, frame.0].map(u32::to_ne_bytes);
        self.slots.skip_to(number - 1);
        self.slots.push(Slot(slot as u32));
        self.stacks.append(words.as_flattened())
    }

    /// The frames of a stack, innermost first, and whether damage has taken their callers.
    pub(super) fn frames(&self, number: u64) -> io::Result<(Vec<FrameId>, bool)> {
        let (mut slot, mut frames) = (self.slot(number), Vec::new());
        let (mut window, mut first) = ([[[0; 4]; 2]; SLOTS_READ as usize], u32::MAX);
        while slot != Slot::NOTHING && slot != Slot::LOST {
            let index = slot.0 - 1;
            if index < first {
                first = slot.0.saturating_sub(SLOTS_READ);
                let bytes = window[..(slot.0 - first) as usize].as_flattened_mut();
                let position = u64::from(first) * SLOT_SIZE as u64;
                self.stacks.read_exact_at(position, bytes.as_flattened_mut())?;
            }
            let [callers, frame] = window[(index - first) as usize].map(u32::from_ne_bytes);
            frames.push(FrameId(frame));
            slot = Slot(callers);
        }
        Ok((frames, slot == Slot::LOST))
    }
}
