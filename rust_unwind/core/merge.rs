// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads several rings as one, in the order of their records' times.
//!
//! If a record was committed before the time of another was taken, it is read first, whichever
//! rings the two are in. So the records of a thread stay in order as it moves between CPUs.

use core::ops::Deref;
use core::sync::atomic::AtomicU64;

use super::ring::Ring;

/// The oldest record of a ring that is not empty.
#[derive(Clone, Copy, Default)]
pub struct Front {
    time: u64,
    first_word: u64,
    ring: usize,
}

impl Front {
    #[inline(always)]
    fn is_before(&self, other: &Self) -> bool {
        (self.time, self.ring) < (other.time, other.ring)
    }
}

/// One pass of the only reader over what the rings held at some time.
pub struct Merge<'a, S> {
    rings: &'a [Ring<S>],
    /// A binary heap, with the oldest record first.
    fronts: &'a mut [Front],
    now: u64,
    /// A later record may follow one that this pass does not see.
    horizon: u64,
}

impl<'a, S: Deref<Target = [AtomicU64]>> Merge<'a, S> {
    /// `fronts` is working memory, and as long as `rings`.
    pub fn new(rings: &'a [Ring<S>], fronts: &'a mut [Front], now: u64) -> Self {
        let (mut horizon, mut count) = (now, 0usize);
        for (index, ring) in rings.iter().enumerate() {
            horizon = horizon.min(ring.settle(now));
            if let (Some((time, first_word)), Some(front)) = (ring.peek(), fronts.get_mut(count)) {
                *front = Front { time, first_word, ring: index };
                count = count.wrapping_add(1);
            }
        }
        let mut merge =
            Self { rings, fronts: fronts.get_mut(..count).unwrap_or_default(), now, horizon };
        for index in (0..count / 2).rev() {
            merge.sift_down(index);
        }
        merge
    }

    /// The ring whose oldest record comes next, and that record's first word, if it is committed.
    #[inline]
    pub fn peek(&self) -> Option<(&'a Ring<S>, u64)> {
        let front = self.fronts.first()?;
        if front.time > self.horizon || front.first_word == 0 {
            return None;
        }
        Some((self.rings.get(front.ring)?, front.first_word))
    }

    /// Removes the record that [`Merge::peek`] has shown, of `count` words.
    #[inline]
    pub fn pop(&mut self, count: usize) {
        let Some(front) = self.fronts.first_mut() else { return };
        let Some(ring) = self.rings.get(front.ring) else { return };
        ring.pop(count);
        if let Some(next) = ring.peek() {
            (front.time, front.first_word) = next;
        } else if let Some((last, rest)) = core::mem::take(&mut self.fronts).split_last_mut() {
            if let Some(first) = rest.first_mut() {
                *first = *last;
            }
            self.fronts = rest;
        }
        self.sift_down(0);
    }

    /// Whether all that the rings held at the start has been read.
    pub fn is_drained(&self) -> bool {
        self.horizon == self.now && self.fronts.first().is_none_or(|front| front.time > self.now)
    }

    #[inline]
    fn sift_down(&mut self, mut index: usize) {
        loop {
            let first_child = index.wrapping_mul(2).wrapping_add(1);
            let Some((above, below)) = self.fronts.split_at_mut_checked(first_child) else {
                return;
            };
            let (offset, child) = match below {
                [left, right, ..] if right.is_before(left) => (1, right),
                [left, ..] => (0, left),
                [] => return,
            };
            match above.get_mut(index) {
                Some(parent) if child.is_before(parent) => core::mem::swap(parent, child),
                _ => return,
            }
            index = first_child.wrapping_add(offset);
        }
    }
}
