// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sections that processes have registered for ranges of their own code. Sleeping contexts only.
//!
//! A range serves every session that unwinds its address space, so there is one registry for all.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::Arc;

use crate::sys::charged;
use crate::sys::file::Inode;
use crate::sys::mm::{AddressSpace, Pinned, Vma};
use crate::sys::user_memory::{InPlace, UserMemory};
use crate::tables::{self, Lookup};
use crate::unwind::address::{Address, SectionOffset};
use crate::unwind::cache::{Bucket, RuleCache};
use crate::unwind::sframe::{Dialect, Header, Section};
use crate::unwind::trace::Method;
use crate::unwind::walk::Found;
use crate::{limits, uapi};

/// By address space, then by last byte, so that a lower bound finds the range at an address.
type Tree = RBTree<(usize, Address), Arc<Range>>;

kernel::sync::global_lock! {
    // SAFETY: `init` runs before the device exists.
    unsafe(uninit) static RANGES: Mutex<Option<Tree>> = None;
}

/// Changes with the registry. While it is 0, nothing was ever registered.
static VERSION: AtomicU64 = AtomicU64::new(0);
static NEXT_OWNER: AtomicU64 = AtomicU64::new(0);

/// Prepares the registry.
///
/// # Safety
///
/// Call it once, before anything else in this file.
pub(crate) unsafe fn init() {
    // SAFETY: The caller's promise.
    unsafe { RANGES.init() }
}

pub(crate) fn version() -> u64 {
    VERSION.load(Acquire)
}

pub(crate) struct Range {
    start: Address,
    end: Address,
    pub(crate) section: Address,
    pub(crate) section_size: u64,
    header: Header,
    buckets: KVVec<Bucket>,
    /// What was mapped there. If something else is now, the range is stale.
    backing: Option<Inode>,
    owner: u64,
    _space: Pinned,
}

impl Range {
    pub(crate) fn cache(&self) -> RuleCache<'_> {
        RuleCache::new(&self.buckets, self.start, self.end)
    }

    pub(crate) fn find(&self, code: Address, memory: &UserMemory<'_>) -> Lookup {
        let section = Section::new(InPlace { memory, address: self.section }, self.header);
        let rule = section.find(SectionOffset::between(self.section, code))?;
        Ok(rule.map(|rule| Found { rule, method: Method::InPlace, cacheable: true }))
    }
}

/// The part of `vma` around `address` that is in one range or in none, and that range.
pub(crate) fn around(
    space: &AddressSpace<'_>,
    vma: &Vma,
    address: Address,
) -> (Address, Address, Option<Arc<Range>>) {
    let (mut start, mut end) = (vma.start, vma.end);
    if version() == 0 {
        return (start, end, None);
    }
    let ranges = RANGES.lock();
    let Some(tree) = ranges.as_ref() else {
        return (start, end, None);
    };
    let in_space = |(key, range): (&(usize, Address), &Arc<Range>)| {
        (key.0 == space.id()).then(|| range.clone())
    };
    let (before, after) = match tree.cursor_lower_bound(&(space.id(), address)) {
        Some(cursor) => (cursor.peek_prev().and_then(in_space), in_space(cursor.current())),
        None => (tree.cursor_back().and_then(|last| in_space(last.current())), None),
    };
    if let Some(range) = after {
        if range.start <= address {
            let bounds = (start.max(range.start), end.min(range.end));
            return (bounds.0, bounds.1, (range.backing == vma.inode()).then_some(range));
        }
        end = end.min(range.start);
    }
    if let Some(range) = before {
        start = start.max(range.end);
    }
    (start, end, None)
}

/// The ranges of one open device. They go when it does.
pub(crate) struct Owner {
    id: u64,
    /// Changed only under the registry's lock.
    count: AtomicU32,
}

impl Owner {
    pub(crate) fn new() -> Self {
        Self { id: NEXT_OWNER.fetch_add(1, Relaxed), count: AtomicU32::new(0) }
    }

    pub(crate) fn register(
        &self,
        space: &AddressSpace<'_>,
        request: &uapi::rust_unwind_range,
    ) -> Result {
        let (start, section) = (Address(request.text), Address(request.section));
        let last = request.text.checked_add(request.text_size.checked_sub(1).ok_or(EINVAL)?);
        let last = Address(last.ok_or(EINVAL)?);
        let end = last.offset(1).ok_or(EINVAL)?;
        let size = tables::checked_size(request.section_size)? as u64;
        let backing = space.vma(start).ok_or(EFAULT)?.inode();
        let source = InPlace { memory: &UserMemory::new(space), address: section };
        let header = tables::validate(source, size, Dialect::Standard)?;
        let range = Range {
            start,
            end,
            section,
            section_size: size,
            header,
            buckets: tables::new_buckets(header.row_count.min(limits::CACHED_RANGE_ROWS))?,
            backing,
            owner: self.id,
            _space: space.pin(),
        };
        let node = RBTreeNode::new((space.id(), last), Arc::new(range, charged())?, charged())?;

        let mut ranges = RANGES.lock();
        let tree = ranges.get_or_insert_with(Tree::new);
        if let Some(next) = tree.cursor_lower_bound(&(space.id(), start)) {
            let (key, next) = next.current();
            if key.0 == space.id() && next.start < end {
                return Err(EEXIST);
            }
        }
        if self.count.load(Relaxed) >= limits::MAX_RANGES {
            return Err(ENOSPC);
        }
        self.count.fetch_add(1, Relaxed);
        tree.insert(node);
        VERSION.fetch_add(1, Release);
        Ok(())
    }

    pub(crate) fn unregister(&self, space: &AddressSpace<'_>, start: Address) -> Result {
        let mut ranges = RANGES.lock();
        let found = ranges.as_mut().and_then(|it| it.cursor_lower_bound_mut(&(space.id(), start)));
        let found = found.ok_or(ENOENT)?;
        let (key, range) = found.current();
        if key.0 != space.id() || range.start != start || range.owner != self.id {
            return Err(ENOENT);
        }
        found.remove_current();
        self.count.fetch_sub(1, Relaxed);
        VERSION.fetch_add(1, Release);
        Ok(())
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if *self.count.get_mut() == 0 {
            return;
        }
        let mut ranges = RANGES.lock();
        let mut next = ranges.as_mut().and_then(Tree::cursor_front_mut);
        while let Some(cursor) = next {
            next = match cursor.current().1.owner == self.id {
                // After the last entry this steps back to the one before, which is not ours.
                true => cursor.remove_current().0,
                false => cursor.move_next(),
            };
        }
        VERSION.fetch_add(1, Release);
    }
}
