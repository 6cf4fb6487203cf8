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
    pub(super) object: u32,
    pub(super) bias: u64,
    is_v8: bool,
}

impl Loaded {
    pub(super) fn of(region: &Region) -> Option<Self> {
        let bias = region.rules.interpreter()?.load_bias(region)?;
        let is_v8 = region.rules.object.as_ref()?.sections.is_v8;
        Some(Self { code: region.start, object: region.object, bias, is_v8 })
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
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

    pub(super) fn remove(&mut self, gone: &Loaded) {
        let last = self.all().last().copied();
        let place = self.list.iter_mut().take(self.count).find(|known| known.is_same(gone));
        if let (Some(place), Some(last)) = (place, last) {
            (*place, self.count) = (last, self.count.saturating_sub(1));
        }
    }
}
