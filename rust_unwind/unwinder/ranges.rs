// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sections that processes have registered for ranges of their own code. Sleeping contexts only.
//!
//! A range serves every session that unwinds its address space, so there is one registry for all.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};

use kernel::mm::Mm;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::{aref::ARef, Arc};

use super::budget::{Budget, Charge};
use super::tables::{self, Lookup};
use crate::limits;
use crate::runwind_core::address::{Address, SectionOffset};
use crate::runwind_core::rule_cache::{Bucket, RuleCache};
use crate::runwind_core::sframe::{Dialect, Header, Section};
use crate::runwind_core::trace::Method;
use crate::runwind_core::walk::Found;
use crate::sys::charged;
use crate::sys::file::Inode;
use crate::sys::mm::{self, AddressSpace};
use crate::sys::user_memory::{InPlace, Metered, UserMemory};
use crate::sys::vma::Vma;

/// Ranges are sorted by address space and last byte, so a lower bound finds the one at an address.
type Key = (usize, Address);
type Tree = RBTree<Key, Arc<Range>>;

kernel::sync::global_lock! {
    // SAFETY: `init` runs before the device exists.
    unsafe(uninit) static RANGES: SpinLock<Option<Tree>> = None;
}

/// Each changes with the registered or described ranges of some address spaces. While it is 0, those
/// never had any. The release after a change pairs with the acquire of a walk, which then finds it.
static VERSIONS: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];

/// Prepares the registry.
///
/// # Safety
///
/// Call it once, before anything else in this file.
pub(crate) unsafe fn init() {
    // SAFETY: The caller's promise.
    unsafe { RANGES.init() }
}

fn version_of(space_id: usize) -> Option<&'static AtomicU64> {
    VERSIONS.get(space_id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56)
}

pub(crate) fn version(space_id: usize) -> u64 {
    version_of(space_id).map_or(0, |version| version.load(Acquire))
}

pub(super) fn note_change(space_id: usize) {
    if let Some(version) = version_of(space_id) {
        version.fetch_add(1, Release);
    }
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
    mm: ARef<Mm>,
    _charge: Charge,
}

impl Range {
    /// Checks the section at `section`, for the code from `start` to `end`, which is not empty.
    pub(crate) fn new(
        budget: &Arc<Budget>,
        space: &AddressSpace<'_>,
        (start, end): (Address, Address),
        section: Address,
        section_size: u64,
    ) -> Result<Arc<Self>> {
        let backing = space.vma(start).ok_or(EFAULT)?.inode();
        let source = InPlace { memory: &UserMemory::new(space), address: section };
        let header = tables::validate(source, section_size, Dialect::Standard)?;
        let cached_rows = header.row_count.min(limits::CACHED_RANGE_ROWS);
        let (buckets, _charge) =
            tables::new_buckets::<Self>(budget, RuleCache::bucket_count(cached_rows))?;
        let mm = space.grab();
        let range =
            Self { start, end, section, section_size, header, buckets, backing, mm, _charge };
        Ok(Arc::new(range, charged())?)
    }

    pub(crate) fn cache(&self) -> RuleCache<'_> {
        RuleCache::new(&self.buckets, self.start, self.end)
    }

    pub(crate) fn find(&self, code: Address, memory: &UserMemory<'_>) -> Lookup {
        let source = Metered(InPlace { memory, address: self.section }, memory);
        let section = Section::new(source, self.header);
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
    if version(space.id()) == 0 {
        return (start, end, None);
    }
    let mut ranges = RANGES.lock();
    // In Linux 6.18 every cursor borrows its tree mutably.
    let Some(tree) = ranges.as_mut() else {
        return (start, end, None);
    };
    let in_space = |(key, range): (&Key, &Arc<Range>)| (key.0 == space.id()).then(|| range.clone());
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
///
/// Walks of any process wait for the registry, so it is locked for one entry at a time, and its
/// holder is never preempted.
pub(crate) struct OwnedRanges {
    /// The start of each range.
    own: RBTree<Key, Address>,
    count: u32,
}

impl OwnedRanges {
    pub(crate) fn new() -> Self {
        Self { own: RBTree::new(), count: 0 }
    }

    pub(crate) fn register(&mut self, range: Arc<Range>) -> Result {
        if self.count >= limits::MAX_RANGES {
            return Err(ENOSPC);
        }
        let (space, start, end) = (mm::id(&range.mm), range.start, range.end);
        let key = (space, Address(end.0.saturating_sub(1)));
        let own_node = RBTreeNode::new(key, start, charged())?;
        let node = RBTreeNode::new(key, range, charged())?;

        let mut ranges = RANGES.lock();
        let tree = ranges.get_or_insert_with(Tree::new);
        if let Some(next) = tree.cursor_lower_bound(&(space, start)) {
            let (key, next) = next.current();
            if key.0 == space && next.start < end {
                return Err(EEXIST);
            }
        }
        tree.insert(node);
        note_change(space);
        self.own.insert(own_node);
        self.count = self.count.saturating_add(1);
        Ok(())
    }

    pub(crate) fn unregister(&mut self, space: &AddressSpace<'_>, start: Address) -> Result {
        let found = self.own.cursor_lower_bound(&(space.id(), start)).ok_or(ENOENT)?;
        let (&key, &found_start) = found.current();
        if key.0 != space.id() || found_start != start {
            return Err(ENOENT);
        }
        self.own.remove(&key);
        self.count = self.count.saturating_sub(1);
        withdraw(&key);
        Ok(())
    }
}

impl Drop for OwnedRanges {
    fn drop(&mut self) {
        self.own.keys().for_each(withdraw);
    }
}

fn withdraw(key: &Key) {
    let mut ranges = RANGES.lock();
    let range = ranges.as_mut().and_then(|tree| tree.remove(key));
    note_change(key.0);
    // Freeing the range may sleep.
    drop(ranges);
    drop(range);
}
