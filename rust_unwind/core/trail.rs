// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What earlier walks found at each height of the stack.
//!
//! A thread's samples share most of their callers, at the same stack pointers. Looking a frame up
//! by its SP spares the search for its region and its rule, and above all it lets the CPU go on to
//! the next frame while the return address is still being loaded: that is only compared.

use core::ops::DerefMut;

use super::address::Address;
use super::packed::PackedRule;
use super::trace::{Frame, Method};

/// The number of frames in a trail. Frames within 16 KiB of each other seldom share a place.
const PLACES: usize = 1024;
/// The number of footprints in a trail.
pub const TRAIL_LENGTH: usize = 2 * PLACES;

/// Half of what is known about a frame.
///
/// The first holds its rule, below the epoch in which that is true, and its return address. The
/// second, [`PLACES`] further on, holds its offset and its object. With 16 bytes to each, masking an
/// SP gives their address, and that is all that lies between one frame's rule and the next's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint(u64, u64);

/// The footprints of one walker, which are true of one address space and one set of tables.
pub struct Trail<S> {
    footprints: S,
    epoch: u32,
}

impl<S: DerefMut<Target = [Footprint]>> Trail<S> {
    /// An empty trail, in [`TRAIL_LENGTH`] default footprints. With fewer, walks are only slower.
    pub fn new(footprints: S) -> Self {
        Self { footprints, epoch: 1 }
    }

    /// A walk does this when it discovers a region. Whoever changes one in another way must too.
    pub fn forget(&mut self) {
        self.epoch = self.epoch.checked_add(1).unwrap_or_else(|| {
            self.footprints.fill(Footprint::default());
            1
        });
    }

    #[inline]
    pub(super) fn open(&mut self) -> Option<OpenTrail<'_>> {
        Some(OpenTrail { footprints: self.footprints.first_chunk_mut()?, epoch: self.epoch })
    }
}

/// A trail whose length is known.
pub(super) struct OpenTrail<'a> {
    footprints: &'a mut [Footprint; TRAIL_LENGTH],
    epoch: u32,
}

#[inline(always)]
fn index(sp: u64) -> usize {
    (sp / 16) as usize % PLACES
}

impl OpenTrail<'_> {
    /// The frame that returns to `pc` and its rule, if they were last seen at `sp`.
    #[inline(always)]
    pub(super) fn get(&self, sp: u64, pc: Address, method: Method) -> Option<(Frame, PackedRule)> {
        let &Footprint(stamp, known) = self.footprints.get(index(sp))?;
        if (stamp >> 32) as u32 != self.epoch || known != pc.0 {
            return None;
        }
        let &Footprint(offset, object) = self.footprints.get(index(sp).wrapping_add(PLACES))?;
        let frame = Frame { offset, object: object as u32, method, interrupted: false };
        Some((frame, PackedRule(stamp as u32)))
    }

    #[inline(always)]
    pub(super) fn set(&mut self, sp: u64, pc: Address, frame: Frame, rule: PackedRule) {
        let (firsts, seconds) = self.footprints.split_at_mut(PLACES);
        if let Some((first, second)) = firsts.get_mut(index(sp)).zip(seconds.get_mut(index(sp))) {
            *first = Footprint((u64::from(self.epoch) << 32) | u64::from(rule.0), pc.0);
            *second = Footprint(frame.offset, frame.object.into());
        }
    }
}
