// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From an address to its object and unwind data. Sleeping contexts only.

use kernel::prelude::*;
use kernel::sync::Arc;

use crate::arch::{self, Native};
use crate::limits;
use crate::objects::{Known, Objects};
use crate::ranges::{self, Range};
use crate::sys::file::Inode;
use crate::sys::mm::{AddressSpace, Pinned};
use crate::sys::task::Thread;
use crate::sys::uncharged;
use crate::sys::user_memory::UserMemory;
use crate::tables::{Code, Lookup, ObjectRules};
use crate::unwind::address::{Address, FileOffset};
use crate::unwind::arch::Arch;
use crate::unwind::cache::RuleCache;
use crate::unwind::sframe;
use crate::unwind::step::Cursor;
use crate::unwind::trace::Frame;
use crate::unwind::walk::{self, Found};

pub(crate) type Region = walk::Region<RegionRules>;

/// What describes one region.
#[derive(Default)]
pub(crate) struct RegionRules {
    pub(crate) range: Option<Arc<Range>>,
    object: Option<Arc<ObjectRules>>,
    inode: Option<Inode>,
    object_base: Address,
    end: Address,
    /// It maps an object that could not be given a number, so it must not pass for generated code.
    pub(crate) unidentified: bool,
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
        if let Some(found) = self.range.as_ref().map_or(Ok(None), |it| it.find(address, memory))? {
            return Ok(Some(found));
        }
        if self.unidentified {
            return Err(sframe::Error::Unreadable);
        }
        let file_offset = FileOffset(address.0.wrapping_sub(self.object_base.0));
        let code = Code { address, file_offset, inode: self.inode };
        let found = self.object.as_ref().map_or(Ok(None), |it| it.find(&code, memory))?;
        // A range's cache serves other sessions, which must not see this one's rules.
        Ok(found.map(|it| Found { cacheable: it.cacheable && self.range.is_none(), ..it }))
    }
}

/// Looks up the executable region at `address`.
pub(crate) fn resolve(
    address: Address,
    objects: &Objects,
    memory: &UserMemory<'_>,
) -> Option<Region> {
    let vma = memory.space.vma(address).filter(|vma| vma.executable)?;
    let met = objects.meet(&vma, memory);
    let unidentified = met.is_err();
    let Known { id, rules } = met.ok().flatten().unwrap_or_default();
    let object_base = if id == Frame::NO_OBJECT { Address(0) } else { vma.file_base() };
    let (start, end, range) = ranges::around(memory.space, &vma, address);
    let rules =
        RegionRules { range, object: rules, inode: vma.inode(), object_base, end, unidentified };
    Some(Region { start, end, object: id, object_base, rules })
}

/// The regions that recent walks of one address space went through, in order.
#[derive(Default)]
pub(crate) struct RegionCache {
    space: Option<Pinned>,
    /// Of the mappings, the objects' unwind data and the ranges.
    versions: Option<(u32, u64, u64)>,
    regions: KVVec<Region>,
}

impl RegionCache {
    /// Forgets everything, unless it is all still true of `space`.
    pub(crate) fn revalidate(&mut self, space: &AddressSpace<'_>, objects: &Objects) {
        if self.space.as_ref().map(Pinned::id) != Some(space.id()) {
            self.space = Some(space.pin());
            self.versions = None;
        }
        let versions = space.version().map(|it| (it, objects.version(), ranges::version()));
        if versions.is_none() || versions != self.versions {
            self.regions.clear();
            self.versions = versions;
        }
    }
}

/// The code of the thread being unwound.
pub(crate) struct CodeMap<'a> {
    pub(crate) cache: &'a mut RegionCache,
    pub(crate) objects: &'a Objects,
    pub(crate) memory: &'a UserMemory<'a>,
    pub(crate) thread: Thread<'a>,
}

impl CodeMap<'_> {
    #[cold]
    #[inline(never)]
    fn insert(&mut self, address: Address, mut index: usize) -> Option<&Region> {
        let mut region = resolve(address, self.objects, self.memory)?;
        // The byte before a uretprobe's trampoline must not look like the call that returns there.
        if self.memory.space.is_uretprobe_trampoline(region.end) {
            region.end = region.end.offset(-1).filter(|&end| address < end)?;
        }
        let regions = &mut self.cache.regions;
        if regions.len() >= limits::CACHED_REGIONS {
            regions.clear();
            index = 0;
        }
        regions.reserve(1, uncharged()).ok()?;
        regions.insert_within_capacity(index, region).ok()?;
        regions.get(index)
    }
}

impl<'a> walk::CodeMap<UserMemory<'a>> for CodeMap<'a> {
    type Rules = RegionRules;

    #[inline]
    fn region(&mut self, address: Address) -> Option<&Region> {
        let index = self.cache.regions.partition_point(|region| region.end <= address);
        if self.cache.regions.get(index).is_some_and(|region| region.contains(address)) {
            return self.cache.regions.get(index);
        }
        self.insert(address, index)
    }

    fn hijacked_return(&self, cursor: &Cursor) -> Option<Address> {
        let sp = cursor.sp.0.checked_sub(arch::pushed_by_call(false))?;
        let probe = self.thread.uretprobes().find(|probe| probe.sp == sp)?;
        let hijacked = self.memory.space.is_uretprobe_trampoline(cursor.pc);
        hijacked.then(|| Native::strip_return_address(probe.return_address))
    }
}
