// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Decoded rules, remembered by instruction.
//!
//! An entry is one atomic word that holds both the key and the rule, so any number of CPUs share
//! a cache without a lock, and none sees half an entry. A key has a home in one bucket, and may be
//! anywhere else in that bucket.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::address::Address;
use super::packed::PackedRule;
use super::step::Cursor;

/// With fewer, some bucket would often overflow while the cache is still mostly empty.
const WAYS: usize = 8;
/// A return address and an interrupted instruction have different rules, so different keys. No
/// key is 0, as an empty entry's is, because no call ends at a cache's origin.
const INTERRUPTED: u32 = 1 << 31;

/// The entries that a key may be in.
pub type Bucket = [AtomicU64; WAYS];

/// A view of a cache, for code at one place in one address space.
#[derive(Clone, Copy, Debug)]
pub struct RuleCache<'a> {
    entries: &'a [AtomicU64],
    origin: Address,
    /// What leaves as many bits of a hash as an index has.
    shift: u32,
}

impl<'a> RuleCache<'a> {
    /// How far past its origin a cache reaches.
    pub const SPAN: u64 = INTERRUPTED as u64;
    /// A cache that remembers nothing.
    pub const NONE: Self = Self { entries: &[], origin: Address(0), shift: 0 };

    /// How many buckets to begin with for `row_count` rows. Few of a table's rows are ever hot.
    pub fn bucket_count(row_count: u32) -> usize {
        (row_count as usize / 64).clamp(64, 4096).next_power_of_two()
    }

    /// A cache in `buckets`, which start as zeros, for code from `origin` up to `end`.
    ///
    /// Views of the same buckets must have the same instructions at the same distance from
    /// their origins.
    #[inline]
    pub fn new(buckets: &'a [Bucket], origin: Address, end: Address) -> Self {
        let entries = buckets.as_flattened();
        let shift = (entries.len() as u32 | 1).leading_zeros().wrapping_add(1);
        if end.0.wrapping_sub(origin.0) >= Self::SPAN {
            return Self::NONE;
        }
        Self { entries, origin, shift }
    }

    #[inline(always)]
    fn key(&self, pc: Address, interrupted: bool) -> u32 {
        pc.0.wrapping_sub(self.origin.0) as u32 | if interrupted { INTERRUPTED } else { 0 }
    }

    #[inline(always)]
    fn home(&self, key: u32) -> usize {
        key.wrapping_mul(0x9e37_79b1).wrapping_shr(self.shift) as usize
    }

    /// The rule for the frame at `pc`, if it is remembered.
    #[inline(always)]
    pub fn get(&self, pc: Address, interrupted: bool) -> Option<PackedRule> {
        let key = self.key(pc, interrupted);
        let home = self.home(key);
        for way in 0..WAYS {
            let entry = self.entries.get(home ^ way)?.load(Relaxed);
            if entry as u32 == key {
                return Some(PackedRule((entry >> 32) as u32));
            }
            // In a large program most instructions are new. A key takes the first empty entry, and
            // the rare one that was moved past another is only looked up once more.
            if interrupted && entry == 0 {
                break;
            }
        }
        None
    }

    /// Remembers the rule for `cursor`.
    ///
    /// A sample can land on any instruction but has few callers to choose from, so return
    /// addresses get their homes, and are the last to be forgotten.
    pub fn insert(&self, cursor: &Cursor, rule: PackedRule) {
        self.insert_entry(
            (u64::from(rule.0) << 32) | u64::from(self.key(cursor.pc, cursor.interrupted())),
        );
    }

    /// Remembers all that `other` does, which is a cache of the same code.
    pub fn copy_from(&self, other: Self) {
        for entry in
            other.entries.iter().map(|entry| entry.load(Relaxed)).filter(|&entry| entry != 0)
        {
            self.insert_entry(entry);
        }
    }

    fn insert_entry(&self, new: u64) {
        let key = new as u32;
        let home = self.home(key);
        let entry = |way: usize| self.entries.get(home ^ way);
        let holding = |wanted: fn(u32) -> bool| {
            (0..WAYS).filter_map(entry).find(|entry| wanted(entry.load(Relaxed) as u32))
        };
        let victim = holding(|key| key == 0)
            .or_else(|| holding(|key| key & INTERRUPTED != 0))
            .or_else(|| entry((key as usize % (WAYS - 1)).wrapping_add(1)));
        let (Some(home), Some(victim)) = (entry(0), victim) else {
            return;
        };
        if key & INTERRUPTED != 0 {
            victim.store(new, Relaxed);
        } else {
            victim.store(home.load(Relaxed), Relaxed);
            home.store(new, Relaxed);
        }
    }
}
