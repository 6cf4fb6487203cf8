// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The frames of objects that have been named.
//!
//! Every frame that a sample changes is looked up here, and most samples add one. A table of indices
//! does that in half the instructions of a `HashMap`, and touches far less memory as it grows.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::{FrameId, PackedFrame};

const VACANT: u32 = u32::MAX;
/// There are at least so many slots for each entry, which keeps searches short.
const SLOTS_PER_ENTRY: usize = 3;

/// What adding a frame to a stack takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Named {
    pub(super) id: FrameId,
    pub(super) is_guess: bool,
}

#[derive(Default)]
pub(super) struct KnownFrames {
    entries: Vec<(PackedFrame, Named)>,
    /// A power of two of indices. Each is in the first slot that was vacant, from its frame's hash on.
    slots: Vec<u32>,
}

impl KnownFrames {
    #[inline(always)]
    pub(super) fn get(&self, frame: &PackedFrame) -> Option<Named> {
        let mask = self.slots.len().checked_sub(1)?;
        let mut slot = FxBuildHasher.hash_one(frame) as usize;
        loop {
            let (key, named) = self.entries.get(self.slots[slot & mask] as usize)?;
            if key == frame {
                return Some(*named);
            }
            slot = slot.wrapping_add(1);
        }
    }

    /// Adds a frame. If that is known already, the earlier entry holds.
    #[inline]
    pub(super) fn insert(&mut self, frame: PackedFrame, named: Named) {
        let index = self.entries.len();
        self.entries.push((frame, named));
        if self.slots.len() < SLOTS_PER_ENTRY * self.entries.len() {
            self.rebuild();
        } else {
            place(&mut self.slots, &frame, index);
        }
    }

    pub(super) fn retain(&mut self, is_kept: impl Fn(&PackedFrame) -> bool) {
        self.entries.retain(|(frame, _)| is_kept(frame));
        self.rebuild();
    }

    #[cold]
    fn rebuild(&mut self) {
        self.slots = vec![VACANT; (SLOTS_PER_ENTRY * self.entries.len()).next_power_of_two()];
        for (index, (frame, _)) in self.entries.iter().enumerate() {
            place(&mut self.slots, frame, index);
        }
    }
}

#[inline(always)]
fn place(slots: &mut [u32], frame: &PackedFrame, index: usize) {
    let (mut slot, mask) = (FxBuildHasher.hash_one(frame) as usize, slots.len() - 1);
    while slots[slot & mask] != VACANT {
        slot = slot.wrapping_add(1);
    }
    slots[slot & mask] = index as u32;
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use runwind_client::uapi::rust_unwind_frame;

    use super::*;

    #[test]
    fn it_agrees_with_a_hash_map() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut known, mut model) = (KnownFrames::default(), HashMap::new());
        for number in 0..50_000 {
            let (offset, object) = (random.u64(..2000) << random.u8(..40), random.u32(1..4));
            let frame = PackedFrame(rust_unwind_frame { offset, object, ..Default::default() });
            assert_eq!(known.get(&frame), model.get(&frame).copied());
            model.entry(frame).or_insert_with(|| {
                let named = Named { id: FrameId(number), is_guess: random.bool() };
                known.insert(frame, named);
                named
            });
            if number % 9000 == 0 {
                known.retain(|frame| frame.0.object != object);
                model.retain(|frame, _| frame.0.object != object);
            }
        }
    }
}
