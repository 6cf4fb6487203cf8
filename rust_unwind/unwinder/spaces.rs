// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What one CPU knows of the address spaces that it has walked. Sleeping contexts only.
//!
//! To look up a region takes the session's mutex, and counts on a file and a table that all CPUs
//! share. So regions are kept across context switches, and after an mmap each is only confirmed.

use kernel::mm::Mm;
use kernel::prelude::*;
use kernel::sync::{aref::ARef, Arc};

use super::budget::{Budget, Charge};
use super::executable::ExecutableRanges;
use super::interpreter::LoadedInterpreters;
use super::objects::Objects;
use super::ranges;
use super::region::{self, Region};
use crate::limits;
use crate::runwind_core::address::Address;
use crate::sys::heap::HeapWindows;
use crate::sys::mm::{self, AddressSpace};
use crate::sys::user_memory::Windows;

/// The regions that walks of one address space went through.
pub(crate) struct KnownSpace {
    mm: ARef<Mm>,
    /// The versions of the mappings and of the ranges.
    version: Option<u32>,
    ranges_version: u64,
    /// A region ends a byte early before that page, without any change to its own mapping.
    has_uprobes_page: bool,
    /// It changes with the mappings. Only regions that were confirmed in this one count.
    generation: u64,
    /// They are in order.
    regions: KVVec<Region>,
    pub(super) executable: ExecutableRanges,
    pub(crate) windows: Windows,
    pub(super) heap_windows: HeapWindows,
    pub(crate) interpreters: LoadedInterpreters,
    pub(super) charge: Charge,
    /// What the charge was when the CPU last left it.
    bytes_when_left: u64,
}

impl KnownSpace {
    #[cold]
    fn new(space: &AddressSpace<'_>, budget: &Arc<Budget>) -> Result<KBox<Self>> {
        let mut charge = Charge::nothing(budget);
        charge.add_for_walk(size_of::<Self>())?;
        let known = Self {
            mm: space.grab(),
            version: None,
            ranges_version: 0,
            has_uprobes_page: false,
            generation: 0,
            regions: KVVec::new(),
            executable: ExecutableRanges::default(),
            windows: Windows::default(),
            heap_windows: HeapWindows::default(),
            interpreters: LoadedInterpreters::default(),
            charge,
            bytes_when_left: 0,
        };
        Ok(budget.opener.pay(|flags| KBox::new(known, flags))?)
    }

    /// Begins a new generation, unless all is still true of `space`. Returns whether it was.
    #[inline(always)]
    fn revalidate(&mut self, space: &AddressSpace<'_>) -> bool {
        let (version, ranges_version) = (space.version(), ranges::version(space.id()));
        if version.is_some() && (version, ranges_version) == (self.version, self.ranges_version) {
            return true;
        }
        let has_uprobes_page = space.has_uprobes_page();
        if (ranges_version, has_uprobes_page) != (self.ranges_version, self.has_uprobes_page) {
            self.regions.clear();
        }
        (self.version, self.ranges_version) = (version, ranges_version);
        (self.has_uprobes_page, self.windows) = (has_uprobes_page, Windows::default());
        self.generation = self.generation.wrapping_add(1);
        self.executable.forget();
        self.heap_windows.forget();
        false
    }

    /// Whether it takes more memory than at the last call.
    fn has_grown(&mut self) -> bool {
        core::mem::replace(&mut self.bytes_when_left, self.charge.bytes()) < self.charge.bytes()
    }

    /// The index of the first region that ends after `address`.
    #[inline]
    fn index(&self, address: Address) -> usize {
        self.regions.partition_point(|region| region.end <= address)
    }

    #[inline]
    pub(super) fn region(&self, address: Address) -> Option<&Region> {
        let region = self.regions.get(self.index(address))?;
        (region.start <= address && region.rules.confirmed_in == self.generation).then_some(region)
    }

    /// A region that has the code at `offset` of `object`, or ends there as a call may.
    pub(super) fn region_with(&mut self, object: u32, offset: u64) -> Option<&mut Region> {
        self.regions.iter_mut().find(|region| {
            region.object == object
                && region.rules.confirmed_in == self.generation
                && region::has_offset(region, offset)
        })
    }

    /// Has an earlier generation's region at `address` count again, if its mapping is unchanged.
    pub(super) fn confirm(&mut self, address: Address, space: &AddressSpace<'_>) -> bool {
        let index = self.index(address);
        let Some(region) = self.regions.get_mut(index) else { return false };
        let is_same = region.start <= address
            && region.rules.stamp.is_some_and(|stamp| space.confirm(&stamp).is_some());
        if is_same {
            region.rules.confirmed_in = self.generation;
            self.interpreters.note(region);
        }
        is_same
    }

    /// Adds `region`, in the place of those that it overlaps.
    pub(super) fn insert(&mut self, mut region: Region, space: &AddressSpace<'_>) -> Result {
        if region.rules.unidentified.is_some() || space.has_missed_a_mapping() {
            // The next walk looks it up again.
            (self.version, region.rules.stamp) = (None, None);
        }
        if self.regions.len() >= limits::CACHED_REGIONS {
            self.regions.clear();
        }
        let index = self.index(region.start);
        while self.regions.get(index).is_some_and(|next| next.start < region.end) {
            self.regions.remove(index)?;
        }
        region.rules.confirmed_in = self.generation;
        self.interpreters.note(&region);
        self.charge.make_room_in(&mut self.regions)?;
        Ok(self.regions.insert_within_capacity(index, region)?)
    }
}

/// The address spaces of one CPU.
pub(super) struct Spaces {
    /// Each with its [`mm::id`]. The last is the one that was walked last.
    known: KVVec<(usize, KBox<KnownSpace>)>,
    /// The version of the objects' unwind data.
    objects_version: u64,
    /// Regions have been dropped since the last walk.
    was_pruned: bool,
    charge: Charge,
}

impl Spaces {
    pub(super) fn new(budget: &Arc<Budget>) -> Self {
        let charge = Charge::nothing(budget);
        Self { known: KVVec::new(), objects_version: 0, was_pruned: false, charge }
    }

    /// What is known of `space`, and whether all that the last walk found is still true.
    #[inline(always)]
    pub(super) fn open(
        &mut self,
        space: &AddressSpace<'_>,
        objects: &Objects,
    ) -> Result<(&mut KnownSpace, bool)> {
        if objects.version() != self.objects_version {
            self.prune(objects);
        }
        let is_last = self.known.last().is_some_and(|&(id, _)| id == space.id());
        if !is_last {
            self.switch_to(space)?;
        }
        let was_pruned = core::mem::take(&mut self.was_pruned);
        let (_, known) = self.known.last_mut().ok_or(ENOMEM)?;
        let is_unchanged = known.revalidate(space) && is_last && !was_pruned;
        Ok((known, is_unchanged))
    }

    /// Makes `space` the last.
    #[inline(never)]
    fn switch_to(&mut self, space: &AddressSpace<'_>) -> Result {
        if self.known.last_mut().is_some_and(|(_, last)| last.has_grown()) {
            self.trim();
        }
        if let Some(index) = self.known.iter().position(|(id, _)| *id == space.id()) {
            if let Some([entry, .., last]) = self.known.get_mut(index..) {
                core::mem::swap(entry, last);
            }
            return Ok(());
        }
        self.trim();
        self.charge.make_room_in(&mut self.known)?;
        let entry = (space.id(), KnownSpace::new(space, self.charge.budget())?);
        Ok(self.known.push_within_capacity(entry)?)
    }

    /// Drops the processes that have ended, and the later half if the rest are too large or too many.
    #[cold]
    fn trim(&mut self) {
        // Another may become the last, and the frame cache is not of that.
        self.was_pruned = true;
        self.known.retain(|(_, known)| mm::has_users(&known.mm));
        let sizes = self.known.iter().map(|(_, known)| known.charge.bytes());
        if sizes.fold(0, u64::saturating_add) > limits::CACHED_SPACE_BYTES
            || self.known.len() >= limits::CACHED_SPACES
        {
            self.known.truncate(self.known.len() / 2);
        }
    }

    /// Lets go of the processes that have ended, and of the tables and ranges that are outdated.
    #[cold]
    pub(super) fn prune(&mut self, objects: &Objects) {
        let version = objects.version();
        let have_objects_changed =
            core::mem::replace(&mut self.objects_version, version) != version;
        let count = self.known.len();
        self.known.retain(|(id, known)| {
            if have_objects_changed {
                known.regions.retain(|region| !region::may_be_outdated(region));
            }
            mm::has_users(&known.mm) && ranges::version(*id) == known.ranges_version
        });
        self.was_pruned |= have_objects_changed || self.known.len() != count;
    }
}
