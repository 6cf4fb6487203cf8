// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A run of executable memory, with its object and unwind data. Sleeping contexts only.

use core::sync::atomic::Ordering::Relaxed;

use kernel::prelude::*;
use kernel::sync::Arc;

use super::described::Description;
use super::interpreter::Interpreter;
use super::object_rules::ObjectRules;
use super::objects::{ObjectRef, Objects};
use super::ranges::{self, Range};
use super::tables::{Code, Lookup};
use super::{file_code, mapped_file, moved_text, program_headers};
use crate::runwind_core::address::{Address, FileOffset};
use crate::runwind_core::packed::PackedRule;
use crate::runwind_core::rule_cache::RuleCache;
use crate::runwind_core::sframe;
use crate::runwind_core::trace::Frame;
use crate::runwind_core::walk::{self, Found};
use crate::sys::caller::BuildId;
use crate::sys::file::Inode;
use crate::sys::mm::AddressSpace;
use crate::sys::user_memory::{UserMemory, Window};
use crate::sys::{self, vma::Stamp};

/// The walk reads no code this far from a frame's address.
const CHECKED_CODE: u64 = 32;

pub(crate) type Region = walk::Region<RegionRules>;

/// What describes one region.
pub(crate) struct RegionRules {
    pub(crate) range: Option<Arc<Range>>,
    pub(super) object: Option<Arc<ObjectRules>>,
    description: Option<Arc<Description>>,
    inode: Option<Inode>,
    object_base: Address,
    start: Address,
    end: Address,
    pub(super) window: Window,
    pub(super) stamp: Option<Stamp>,
    /// The generation of its address space in which it was last found to be unchanged.
    pub(super) confirmed_in: u64,
    /// Why its object could not be given a number. It must not pass for generated code.
    pub(crate) unidentified: Option<Error>,
    was_written: bool,
    is_read_only: bool,
    /// It is generated code, and no registered range.
    is_undescribed: bool,
    pub(crate) is_uprobes_page: bool,
    /// It is read when a kernel caller first needs it.
    build_id: Option<Option<BuildId>>,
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

    #[inline]
    fn find(&self, address: Address, memory: &UserMemory<'a>) -> Lookup {
        if let Some(range) = &self.range {
            if let Some(found) = range.find(address, memory)? {
                return Ok(Some(found));
            }
        }
        match &self.object {
            _ if self.unidentified.is_some() => Err(sframe::Error::Unreadable),
            Some(object) => self.find_in(object, address, memory),
            None => self.description.as_ref().map_or(Ok(None), |all| all.find(address, memory)),
        }
    }

    fn note_cached(&self) {
        if let (None, Some(object)) = (&self.range, &self.object) {
            object.count_lookup();
        }
    }

    #[inline]
    fn find_packed(&self, address: Address) -> Option<PackedRule> {
        let object = self.object.as_ref().filter(|_| self.range.is_none())?;
        object.find_packed(FileOffset(address.0.wrapping_sub(self.object_base.0)))
    }

    #[inline]
    fn are_absent(&self) -> bool {
        self.is_undescribed
    }

    fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    fn is_the_program_s(&self) -> bool {
        !self.is_uprobes_page
    }
}

impl RegionRules {
    pub(super) fn interpreter(&self) -> Option<&Interpreter> {
        self.object.as_ref()?.sections.interpreter.as_deref()
    }

    /// That of the region's file, if it has one that can be read now.
    pub(super) fn build_id(&mut self, space: &AddressSpace<'_>) -> Option<BuildId> {
        if self.build_id.is_none() && self.inode.is_some() {
            let memory = &UserMemory::new(space);
            let vma = moved_text::restore(space.vma(self.start)?, self.start, memory);
            if vma.inode() == self.inode {
                self.build_id =
                    program_headers::build_id(&mapped_file::start_of(&vma, memory)).ok();
            }
        }
        self.build_id?
    }

    #[inline(never)]
    fn find_in(&self, object: &ObjectRules, address: Address, memory: &UserMemory<'_>) -> Lookup {
        // A walk of many slow lookups must not hold up a SIGKILL.
        if sys::is_dying() {
            return Err(sframe::Error::Unreadable);
        }
        let file_offset = FileOffset(address.0.wrapping_sub(self.object_base.0));
        let code = Code { address, file_offset, inode: self.inode };
        let Some(found) = object.find(&code, memory)? else { return Ok(None) };
        // A range's cache serves other sessions, which must not see this one's rules.
        let cacheable = found.cacheable
            && self.range.is_none()
            && (self.shows_file_around(address, memory) || file_code::is_ordinary(&code, memory));
        Ok(Some(Found { cacheable, ..found }))
    }

    /// Whether the code in which the walk has just found no trampoline is the file's own. The mapping
    /// is checked after those reads, so that no thread can have changed it in between.
    fn shows_file_around(&self, address: Address, memory: &UserMemory<'_>) -> bool {
        let margin = address.0.wrapping_sub(self.start.0).min(self.end.0.wrapping_sub(address.0));
        let stamp = self.stamp.filter(|_| !self.was_written && margin >= CHECKED_CODE);
        stamp.is_some_and(|stamp| memory.space.confirm(&stamp) == Some(false))
    }
}

/// Whether a frame at this offset of the region's object can be in it. A call may end the region.
pub(super) fn has_offset(region: &Region, offset: u64) -> bool {
    (region.start.0..=region.end.0).contains(&region.object_base.0.wrapping_add(offset))
}

/// Whether the region's object may have other unwind data by now, or be retired.
pub(super) fn may_be_outdated(region: &Region) -> bool {
    match &region.rules.object {
        Some(rules) => rules.is_replaced.load(Relaxed),
        None => region.object != Frame::NO_OBJECT,
    }
}

/// Looks up the executable region at `address`.
pub(super) fn resolve(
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
    let is_generated = id == Frame::NO_OBJECT && unidentified.is_none() && vma.uprobes.is_none();
    let rules = RegionRules {
        is_undescribed: is_generated && range.is_none(),
        range,
        object: rules,
        description: is_generated.then(|| objects.descriptions.of(memory.space.id())).flatten(),
        inode: vma.inode(),
        object_base,
        start,
        end,
        window: Window::of(&vma, start, end).unwrap_or_default(),
        stamp: vma.stamp,
        confirmed_in: 0,
        unidentified,
        was_written: vma.written,
        is_read_only: vma.takes_breakpoints,
        is_uprobes_page: vma.uprobes.is_some(),
        build_id: None,
    };
    Some(Region { start, end, object: id, object_base, rules })
}
