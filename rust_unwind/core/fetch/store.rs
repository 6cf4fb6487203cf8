// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a session's probes keep from one hit to another. It takes no lock, so any context may use it.

use core::ops::Deref;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The number of slots that one key may be in.
pub const WAYS: usize = 16;
const FREE: u64 = 0;
/// Someone is filling the slot.
const CLAIMED: u64 = 1;
/// A tag has the process above this many bits of the key's digest.
const DIGEST_BITS: u32 = 42;

/// A key and its word.
#[derive(Default)]
pub struct Slot {
    tag: AtomicU64,
    word: AtomicU64,
}

/// Whose keys they are. Those of different owners never meet.
#[derive(Clone, Copy, Default)]
pub struct Owner {
    /// A process number, of at most 22 bits.
    pub process: u32,
    /// It differs for each program that the process runs.
    pub program: u64,
}

/// The words of keys, and the sums of strata. Two threads must not use one key at the same time.
pub struct Store<K, S> {
    /// A multiple of [`WAYS`].
    pub slots: K,
    /// Strata that share a sum are sampled less evenly, but still without bias.
    pub sums: S,
    /// It makes the samples of each run differ.
    pub seed: u64,
}

/// A bijection that spreads each bit over all others.
fn mix(mut word: u64) -> u64 {
    for _ in 0..2 {
        word = (word ^ word >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    }
    word ^ word >> 32
}

impl<K: Deref<Target = [Slot]>, S: Deref<Target = [AtomicU64]>> Store<K, S> {
    /// The slots that `key` may be in, and its tag.
    fn row(&self, owner: Owner, key: u64) -> (&[Slot], u64) {
        let digest = mix(mix(key) ^ owner.program);
        let index = ((digest >> DIGEST_BITS) as usize).checked_rem(self.slots.len() / WAYS);
        let row = index.and_then(|index| self.slots.get(index.wrapping_mul(WAYS)..)?.first_chunk());
        let low = digest & (u64::MAX >> (64 - DIGEST_BITS));
        let tag = u64::from(owner.process) << DIGEST_BITS | low.max(CLAIMED + 1);
        (row.map_or(&[], |row: &[_; WAYS]| row), tag)
    }

    /// Returns whether there was room. If need be, it takes the slot of a process that `has_ended`.
    pub fn keep(&self, owner: Owner, key: u64, word: u64, has_ended: impl Fn(u32) -> bool) -> bool {
        let (row, tag) = self.row(owner, key);
        let claim = |wanted: &dyn Fn(u64) -> bool| {
            row.iter().find(|slot| {
                let old = slot.tag.load(Relaxed);
                wanted(old) && slot.tag.compare_exchange(old, CLAIMED, Acquire, Relaxed).is_ok()
            })
        };
        let is_orphan = |old: u64| match (old >> DIGEST_BITS) as u32 {
            0 => false,
            process => process != owner.process && has_ended(process),
        };
        let slot = claim(&|old| old == tag)
            .or_else(|| claim(&|old| old == FREE))
            .or_else(|| claim(&is_orphan));
        slot.inspect(|slot| {
            slot.word.store(word, Relaxed);
            slot.tag.store(tag, Release);
        })
        .is_some()
    }

    /// Forgets `key`, and returns its word.
    pub fn take(&self, owner: Owner, key: u64) -> Option<u64> {
        let (row, tag) = self.row(owner, key);
        let slot = row.iter().find(|slot| slot.tag.load(Acquire) == tag)?;
        let word = slot.word.load(Relaxed);
        slot.tag.compare_exchange(tag, FREE, Release, Relaxed).ok().map(|_| word)
    }

    /// The weight of `amount` more units of `stratum`, which is `amount` on average and mostly 0.
    ///
    /// Each `period` units of a stratum have one point, at a random place, which weighs `period`. So
    /// its total is right to within one period, and no rhythm of the program's can hide from it.
    pub fn sample(&self, owner: Owner, stratum: u64, amount: u64, period: u64) -> u64 {
        let index = (mix(mix(stratum) ^ owner.program) as usize).checked_rem(self.sums.len());
        let Some((index, sum)) = index.and_then(|index| Some((index, self.sums.get(index)?)))
        else {
            return amount;
        };
        if amount >= period {
            return amount;
        }
        let start = sum.fetch_add(amount, Relaxed);
        let first = start.checked_div(period).unwrap_or(0);
        let has_point = |&block: &u64| {
            let offset = mix(mix(self.seed ^ index as u64) ^ block).checked_rem(period);
            let point = block.wrapping_mul(period).wrapping_add(offset.unwrap_or(0));
            point.wrapping_sub(start) < amount
        };
        let points = [first, first.wrapping_add(1)].into_iter().filter(has_point);
        points.fold(0, |weight, _| weight.wrapping_add(period))
    }
}
