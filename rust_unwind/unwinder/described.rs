// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a session has been told of the generated code of other processes. Sleeping contexts only.
//!
//! A process does not say when it reuses the place of its code. So a range may name bytes that must
//! still be there, and each lookup compares them.

use kernel::mm::Mm;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::{aref::ARef, new_mutex, Arc, Mutex};
use kernel::uaccess::UserSliceReader;

use super::budget::{Budget, Charge};
use super::ranges;
use super::tables::{Lookup, ObjectSection};
use crate::limits;
use crate::runwind_core::address::{Address, FileOffset};
use crate::runwind_core::step::Memory;
use crate::runwind_core::trace::Method;
use crate::runwind_core::walk::Found;
use crate::sys::user_memory::UserMemory;
use crate::sys::{charged, mm};

/// Code is compared in pieces of this size, each of which counts as this many reads of a table.
const COMPARED_BYTES: usize = 256;
const READS_PER_COMPARISON: u64 = 8;
/// Each new description lets go of up to this many old ones, so they cannot pile up.
const DROPPED_AT_ONCE: usize = 32;

pub(crate) struct DescribedRange {
    pub(crate) start: Address,
    pub(crate) end: Address,
    /// Where the process must have the expected bytes, and where the description has them.
    pub(crate) code: Address,
    pub(crate) expected: core::ops::Range<usize>,
    pub(crate) method: Method,
}

/// The ranges of one address space.
pub(crate) struct Description {
    /// They are in order, and disjoint.
    ranges: KVVec<DescribedRange>,
    /// Its file offsets are addresses.
    table: ObjectSection,
    expected: KVVec<u8>,
    /// It keeps the address space's number from passing to another.
    mm: ARef<Mm>,
    _charge: Charge,
}

impl Description {
    pub(crate) fn new(
        budget: &Arc<Budget>,
        mm: ARef<Mm>,
        ranges: KVVec<DescribedRange>,
        table: ObjectSection,
        code: UserSliceReader,
    ) -> Result<Arc<Self>> {
        let sizes = [size_of::<Self>(), size_of_val(ranges.as_slice()), code.len()];
        // kmalloc may round each up to a power of two.
        let size = sizes.into_iter().fold(0, usize::saturating_add).saturating_mul(2);
        let _charge = Charge::for_request(budget, size)?;
        let mut expected = KVVec::with_capacity(code.len(), charged())?;
        code.read_all(&mut expected, charged())?;
        Ok(Arc::new(Self { ranges, table, expected, mm, _charge }, charged())?)
    }

    #[inline(never)]
    pub(super) fn find(&self, address: Address, memory: &UserMemory<'_>) -> Lookup {
        let next = self.ranges.get(self.ranges.partition_point(|range| range.end <= address));
        let Some(range) = next.filter(|next| next.start <= address) else { return Ok(None) };
        let found = self.table.find_uploaded(FileOffset(address.0), memory)?;
        let found = found.filter(|_| self.still_holds(range, memory));
        Ok(found.map(|found| Found { method: range.method, cacheable: false, ..found }))
    }

    fn still_holds(&self, range: &DescribedRange, memory: &UserMemory<'_>) -> bool {
        let Some(expected) = self.expected.get(range.expected.clone()) else { return false };
        let (mut buffer, mut address) = ([0; COMPARED_BYTES], range.code);
        expected.chunks(COMPARED_BYTES).all(|piece| {
            let from = address;
            address = Address(from.0.wrapping_add(COMPARED_BYTES as u64));
            memory.spend(READS_PER_COMPARISON);
            let actual = buffer.get_mut(..piece.len()).unwrap_or_default();
            memory.read(from, actual).is_ok() && actual == piece
        })
    }
}

#[pin_data]
pub(crate) struct Descriptions {
    /// By [`mm::id`].
    #[pin]
    by_space: Mutex<RBTree<usize, Arc<Description>>>,
}

impl Descriptions {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { by_space <- new_mutex!(RBTree::new()) })
    }

    pub(super) fn of(&self, space: usize) -> Option<Arc<Description>> {
        if ranges::version(space) == 0 {
            return None;
        }
        self.by_space.lock().get(&space).cloned()
    }

    /// Puts `description` in the place of any earlier one of its address space.
    pub(crate) fn replace(&self, description: Arc<Description>) -> Result {
        let space = mm::id(&description.mm);
        let node = RBTreeNode::new(space, description, charged())?;
        self.drop_ended();
        let mut all = self.by_space.lock();
        if all.get(&space).is_none() && all.keys().count() >= limits::DESCRIBED_SPACES {
            return Err(ENOSPC);
        }
        let old = all.insert(node);
        ranges::note_change(space);
        // Walks wait for the lock, and so would for the freeing.
        drop(all);
        drop(old);
        Ok(())
    }

    pub(crate) fn remove(&self, mm: &Mm) {
        let old = self.by_space.lock().remove(&mm::id(mm));
        if old.is_some() {
            ranges::note_change(mm::id(mm));
        }
    }

    /// Lets go of some of the processes that have exited, or gone on to another program.
    pub(crate) fn drop_ended(&self) {
        let mut ended = [const { None }; DROPPED_AT_ONCE];
        let mut all = self.by_space.lock();
        let found = all.values().filter(|description| !mm::has_users(&description.mm));
        for (slot, description) in ended.iter_mut().zip(found) {
            *slot = Some(description.clone());
        }
        for description in ended.iter().flatten() {
            all.remove(&mm::id(&description.mm));
        }
        // The last references go afterwards.
        drop(all);
    }
}
