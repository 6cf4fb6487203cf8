// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The outer frames of each lane's last trace, which the next one need not repeat.
//!
//! Successive stacks differ mostly in their innermost frames. A lane is read in the order in which
//! it was written, so its reader always has the frames that a trace leaves out.

use core::iter::zip;

use kernel::cpu::nr_cpu_ids;
use kernel::prelude::*;

use crate::runwind_core::trace::{shared_depth, FrameWords};
use crate::sys::per_cpu::PerCpu;
use crate::sys::slot::Slot;
use crate::sys::{self, charged, filled};

/// The most frames that a trace leaves out.
const MOST_SHARED: usize = 256;

/// How many outer frames a trace has in common with the last one of a lane.
#[derive(Clone, Copy)]
pub(super) struct Sharing {
    pub(super) lane: u32,
    pub(super) depth: u32,
}

struct LastTrace {
    /// The outermost comes first.
    frames: KVVec<FrameWords>,
    depth: usize,
}

impl LastTrace {
    /// Keeps the `shared` outer frames, and puts `inner` on top of them.
    #[inline(always)]
    fn update(&mut self, shared: usize, inner: &[FrameWords]) {
        let free = self.frames.get_mut(shared..).unwrap_or_default();
        self.depth = shared.saturating_add(free.len().min(inner.len()));
        zip(free, inner.iter().rev()).for_each(|(slot, frame)| *slot = *frame);
    }
}

/// Whoever has taken a lane's last trace out of its slot is the only one to share frames there.
pub(super) struct LastTraces(PerCpu<Slot<LastTrace>>);

impl LastTraces {
    /// The memory that they take.
    pub(super) fn size() -> usize {
        (nr_cpu_ids() as usize).saturating_mul(size_of::<[FrameWords; MOST_SHARED]>())
    }

    /// Sleeps.
    pub(super) fn new() -> Result<Self> {
        let lanes = PerCpu::<Slot<LastTrace>>::new()?;
        for slot in lanes.iter() {
            let frames = filled(MOST_SHARED, charged(), FrameWords::default)?;
            slot.replace(Some(KBox::new(LastTrace { frames, depth: 0 }, charged())?));
        }
        Ok(Self(lanes))
    }

    /// Gives `write` the inner `frames` that the last trace of this CPU's lane lacks. It reserves a
    /// record in that lane, which must not be discarded, or returns `None`. Sleeping contexts only.
    #[inline(always)]
    pub(super) fn share<T>(
        &self,
        frames: &[FrameWords],
        write: impl FnOnce(&[FrameWords], Sharing) -> Option<T>,
    ) -> Option<T> {
        let lane = sys::cpu();
        let slot = self.0.of(lane)?;
        let mut last = slot.replace(None)?;
        let shared = shared_depth(last.frames.get(..last.depth).unwrap_or_default(), frames);
        let inner = frames.get(..frames.len().saturating_sub(shared)).unwrap_or_default();
        let written = write(inner, Sharing { lane, depth: shared as u32 });
        if written.is_some() {
            last.update(shared, inner);
        }
        slot.replace(Some(last));
        written
    }
}
