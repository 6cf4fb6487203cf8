// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From an address to its object and unwind data. Sleeping contexts only.

use kernel::mm::Mm;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::{aref::ARef, Arc};

use super::budget::Budget;
use super::objects::{ObjectRef, Objects};
use super::ranges::{self, Range};
use super::tables::{Code, Lookup, ObjectRules};
use super::{file_code, moved_text, trampolines};
use crate::runwind_core::address::{Address, FileOffset};
use crate::runwind_core::rule_cache::RuleCache;
use crate::runwind_core::sframe;
use crate::runwind_core::step::Cursor;
use crate::runwind_core::trace::Frame;
use crate::runwind_core::walk::{self, Found, Outcome};
use crate::sys::file::Inode;
use crate::sys::mm::{self, AddressSpace};
use crate::sys::task::Thread;
use crate::sys::user_memory::{StackWindow, UserMemory};
use crate::{limits, sys};

pub(crate) type Region = walk::Region<RegionRules>;

/// A limit of the module's that has ended a walk. The numbers go on from those of the core's `End`.
#[derive(Clone, Copy)]
pub(crate) enum Limit {
    Memory = 10,
    Work = 12,
    Objects = 13,
}

/// What describes one region.
#[derive(Default)]
pub(crate) struct RegionRules {
    pub(crate) range: Option<Arc<Range>>,
    object: Option<Arc<ObjectRules>>,
    inode: Option<Inode>,
    object_base: Address,
    end: Address,
    /// Why its object could not be given a number. It must not pass for generated code.
    pub(crate) unidentified: Option<Error>,
}

impl<'a> walk::Rules<UserMemory<'a>> for RegionRules {
    #[inline]
    fn cache(&self) -> RuleCache<'_> {
        match (&self.range, &self.object) {
            (Some(range), _) => range.cache(),
            (None, Some(object)) => RuleCache::new(&object.buckets, self.object_base, self.end),
            (None, None) => RuleCache::NONE,
        }
    }

    fn find(&self, address: Address, memory: &UserMemory<'a>) -> Lookup {
        if let Some(range) = &self.range {
            if let Some(found) = range.find(address, memory)? {
                return Ok(Some(found));
            }
        }
        // A walk of many slow lookups must not hold up a SIGKILL.
        if self.unidentified.is_some() || sys::is_dying() {
            return Err(sframe::Error::Unreadable);
        }
        let file_offset = FileOffset(address.0.wrapping_sub(self.object_base.0));
        let code = Code { address, file_offset, inode: self.inode };
        let Some(object) = &self.object else { return Ok(None) };
        let found = object.find(&code, memory)?;
        // A range's cache serves other sessions, which must not see this one's rules.
        let may_share = || self.range.is_none() && file_code::is_ordinary(&code, memory);
        Ok(found.map(|found| Found { cacheable: found.cacheable && may_share(), ..found }))
    }
}

/// Looks up the executable region at `address`.
pub(crate) fn resolve(
    address: Address,
    objects: &Objects,
    memory: &UserMemory<'_>,
) -> Option<Region> {
    let vma = memory.space.vma(address).filter(|vma| vma.executable)?;
    let (start, end, range) = ranges::around(memory.space, &vma, address);
    let vma = moved_text::restore(vma, address, memory);
    let (start, end) = (start.max(vma.start), end.min(vma.end));
    let object = objects.get_or_insert(&vma, memory);
    let unidentified = object.as_ref().err().copied();
    let ObjectRef { id, rules } = object.ok().flatten().unwrap_or_default();
    let object_base = if id == Frame::NO_OBJECT { Address(0) } else { vma.file_base() };
    let rules =
        RegionRules { range, object: rules, inode: vma.inode(), object_base, end, unidentified };
    Some(Region { start, end, object: id, object_base, rules })
}

/// The regions that recent walks of one address space went through, in order.
#[derive(Default)]
pub(crate) struct RegionCache {
    space: Option<ARef<Mm>>,
    /// The versions of the mappings, the objects' unwind data and the ranges.
    versions: Option<(u32, u64, u64)>,
    regions: KVVec<Region>,
    /// The stack that was walked last.
    pub(crate) stack: StackWindow,
}

impl RegionCache {
    /// The most memory that a cache takes.
    pub(crate) const SIZE: usize = limits::CACHED_REGIONS * size_of::<Region>();

    /// Forgets everything, unless it is all still true of `space`. A walk then has to discover its
    /// first region, which makes it forget its frame cache too.
    pub(crate) fn revalidate(&mut self, space: &AddressSpace<'_>, objects: &Objects) {
        if self.space.as_deref().map(mm::id) != Some(space.id()) {
            self.space = Some(space.grab());
            self.versions = None;
        }
        let versions =
            space.version().map(|mappings| (mappings, objects.version(), ranges::version(space)));
        if versions.is_none() || versions != self.versions {
            self.regions.clear();
            self.stack = StackWindow::default();
            self.versions = versions;
        }
    }

    /// Lets go of the tables and the address space, if any object's unwind data has changed since
    /// the last walk. On an idle CPU the next walk, which would do so, may never come.
    pub(crate) fn release_if_stale(&mut self, objects: &Objects) {
        if self.versions.is_none_or(|(_, version, _)| version != objects.version()) {
            self.regions.clear();
            (self.space, self.versions) = (None, None);
        }
    }

    /// The index of the first region that ends after `address`.
    #[inline]
    fn index(&self, address: Address) -> usize {
        self.regions.partition_point(|region| region.end <= address)
    }

    /// Returns whether there was memory for `region`.
    fn insert(&mut self, region: Region, budget: &Budget) -> bool {
        if region.rules.unidentified.is_some() {
            // The next walk tries again.
            self.versions = None;
        }
        // Regions overlap only if the mappings have changed during this walk.
        let next = self.regions.get(self.index(region.start));
        if next.is_some_and(|next| next.start < region.end)
            || self.regions.len() >= limits::CACHED_REGIONS
        {
            self.regions.clear();
        }
        let index = self.index(region.start);
        budget.opener.pay(|flags| self.regions.reserve(1, flags)).is_ok()
            && self.regions.insert_within_capacity(index, region).is_ok()
    }
}

/// The code of the thread being unwound.
pub(crate) struct CodeMap<'a> {
    pub(crate) cache: &'a mut RegionCache,
    pub(crate) objects: &'a Objects,
    pub(crate) budget: &'a Budget,
    /// A region was found, and there was no memory to keep it in.
    pub(crate) is_short_of_memory: bool,
    pub(crate) memory: &'a UserMemory<'a>,
    pub(crate) thread: Thread<'a>,
}

impl CodeMap<'_> {
    /// The module's own limit that ended a walk, if one did. The core would blame the program.
    #[cold]
    pub(crate) fn limit_behind(&self, outcome: &Outcome) -> Option<Limit> {
        if self.is_short_of_memory {
            return Some(Limit::Memory);
        }
        if self.memory.reads_left.get() == 0 || self.memory.space.has_missed_a_mapping() {
            return Some(Limit::Work);
        }
        let region = walk::CodeMap::region(self, outcome.last.lookup_address())?;
        match region.rules.unidentified? {
            ENOSPC => Some(Limit::Objects),
            error if error == ENOMEM || error == sys::errno!(EDQUOT) => Some(Limit::Memory),
            _ => None,
        }
    }
}

impl<'a> walk::CodeMap<UserMemory<'a>> for CodeMap<'a> {
    type Rules = RegionRules;

    #[inline]
    fn region(&self, address: Address) -> Option<&Region> {
        self.cache.regions.get(self.cache.index(address)).filter(|region| region.contains(address))
    }

    #[cold]
    #[inline(never)]
    fn discover(&mut self, address: Address) -> bool {
        let Some(mut region) = resolve(address, self.objects, self.memory) else {
            return false;
        };
        // The byte before a uretprobe's trampoline must not look like the call that returns there.
        if self.memory.space.is_uretprobe_trampoline(region.end) {
            region.end = Address(region.end.0.saturating_sub(1));
        }
        if !region.contains(address) {
            return false;
        }
        self.is_short_of_memory = !self.cache.insert(region, self.budget);
        !self.is_short_of_memory
    }

    fn may_be_code(&self, address: Address) -> bool {
        self.memory.spend(1);
        if self.memory.reads_left.get() == 0 {
            return true;
        }
        // Most words of a frame are small numbers, and no code is on the first page.
        address.0 >= PAGE_SIZE as u64
            && (self.memory.space.next_vma(address))
                .is_some_and(|hint| hint.executable && hint.start <= address)
    }

    fn hijacked_return(&self, cursor: Cursor) -> Option<Address> {
        trampolines::replaced_return_address(self.thread, cursor.sp, false)
            .filter(|_| self.memory.space.is_uretprobe_trampoline(cursor.pc))
    }
}
