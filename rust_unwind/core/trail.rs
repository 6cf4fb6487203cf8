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

/// The number of footprints in a trail. Frames within 16 KiB of each other seldom share one.
pub const TRAIL_LENGTH: usize = 1024;

/// A return address, where it leads and the rule there.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    pub(super) pc: Address,
    pub(super) offset: u64,
    pub(super) object: u32,
    pub(super) rule: PackedRule,
    /// It is true while this is the trail's.
    pub(super) epoch: u64,
}

impl Footprint {
    #[inline(always)]
    pub(super) fn frame(&self, method: Method) -> Frame {
        Frame { offset: self.offset, object: self.object, method, interrupted: false }
    }
}

/// The footprints of one walker, which are true of one address space and one set of tables.
pub struct Trail<S> {
    footprints: S,
    epoch: u64,
}

impl<S: DerefMut<Target = [Footprint]>> Trail<S> {
    /// An empty trail, in [`TRAIL_LENGTH`] default footprints. With fewer, walks are only slower.
    pub fn new(footprints: S) -> Self {
        Self { footprints, epoch: 1 }
    }

    /// A walk does this when it discovers a region. Whoever changes one in another way must too.
    pub fn forget(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
    }

    /// The footprints, and the epoch of those that are true.
    #[inline]
    pub(super) fn open(&mut self) -> Option<(Footprints<'_>, u64)> {
        Some((Footprints(self.footprints.first_chunk_mut()?), self.epoch))
    }
}

pub(super) struct Footprints<'a>(&'a mut [Footprint; TRAIL_LENGTH]);

impl Footprints<'_> {
    #[inline(always)]
    #[expect(clippy::indexing_slicing, reason = "the index is a remainder of the length")]
    pub(super) fn at(&mut self, sp: u64) -> &mut Footprint {
        &mut self.0[(sp / 16) as usize % TRAIL_LENGTH]
    }
}
