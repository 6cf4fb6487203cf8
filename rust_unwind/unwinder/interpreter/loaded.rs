// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where a process has the interpreters that walks have met. Sleeping contexts only.

use crate::limits;
use crate::runwind_core::address::Address;
use crate::unwinder::region::Region;

/// An interpreter in a process, as it was when its region was last looked up.
#[derive(Clone, Copy, Default)]
pub(super) struct Loaded {
    /// An address in that region.
    pub(super) code: Address,
    object_base: Address,
    pub(super) object: u32,
    pub(super) bias: u64,
    is_v8: bool,
}

impl Loaded {
    #[inline(never)]
    fn of(region: &Region) -> Option<Self> {
        let bias = region.rules.interpreter()?.load_bias(region)?;
        let is_v8 = region.rules.object.as_ref()?.sections.is_v8;
        let &Region { start: code, object_base, object, .. } = region;
        Some(Self { code, object_base, object, bias, is_v8 })
    }

    /// An object is described only once, so the same part of it in the same place has the same bias.
    #[inline(always)]
    pub(super) fn is_in(&self, region: &Region) -> bool {
        (self.code, self.object_base, self.object)
            == (region.start, region.object_base, region.object)
            || Self::of(region).is_some_and(|now| now.is_same(self))
    }

    fn is_same(&self, other: &Self) -> bool {
        (self.object, self.bias) == (other.object, other.bias)
    }
}

/// It outlasts the regions, since a walk that is handed off may not get as far as the interpreter.
#[derive(Clone, Copy, Default)]
pub(crate) struct LoadedInterpreters {
    list: [Loaded; limits::INTERPRETERS],
    count: usize,
}

impl LoadedInterpreters {
    #[inline(always)]
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub(crate) fn has_v8(&self) -> bool {
        self.all().iter().any(|loaded| loaded.is_v8)
    }

    pub(super) fn all(&self) -> &[Loaded] {
        self.list.get(..self.count).unwrap_or_default()
    }

    /// Adds the interpreter in `region`, if it has a new one and there is room.
    pub(crate) fn note(&mut self, region: &Region) {
        let new =
            Loaded::of(region).filter(|new| !self.all().iter().any(|known| known.is_same(new)));
        if let (Some(new), Some(free)) = (new, self.list.get_mut(self.count)) {
            (*free, self.count) = (new, self.count.saturating_add(1));
        }
    }

    /// The last takes its place.
    pub(super) fn remove(&mut self, index: usize) {
        if let (Some(last), Some(place)) = (self.all().last().copied(), self.list.get_mut(index)) {
            (*place, self.count) = (last, self.count.saturating_sub(1));
        }
    }
}
