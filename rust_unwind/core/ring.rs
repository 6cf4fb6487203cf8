// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A queue of records for many writers and one reader.
//!
//! A writer never waits and takes no lock, so it may interrupt another, even from an NMI. A record
//! is a whole number of words, and its time precedes it. Its first word is 0 until it is committed.
//! The reader writes nothing that a writer does, so a ring that one CPU fills stays in its cache.

use core::ops::Deref;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::out_of_line;

/// A writer gives up after losing this many races in a row, and so does the reader.
const ATTEMPTS: usize = 256;

/// A value that shares no cache line with another.
#[derive(Default)]
#[repr(align(64))]
pub struct CacheLine<T>(pub T);

#[derive(Default)]
struct Writers {
    /// Words ever reserved.
    head: AtomicU64,
    /// Words of the reservations whose time and first word are set. It is `head`, but for a moment.
    opened: AtomicU64,
}

#[derive(Default)]
struct Reader {
    /// Words ever released.
    tail: AtomicU64,
    /// Every record before this position has been opened.
    limit: AtomicU64,
    /// The time at which `limit` was the head.
    settled_at: AtomicU64,
}

/// The queue, over any words.
pub struct Ring<S> {
    words: S,
    writers: CacheLine<Writers>,
    reader: CacheLine<Reader>,
}

/// Words of a ring, in two parts where they wrap around.
#[derive(Clone, Copy)]
pub struct Span<'a>([&'a [AtomicU64]; 2]);

impl<'a> Span<'a> {
    /// The words up to the ring's end, and those after it.
    pub fn parts(self) -> [&'a [AtomicU64]; 2] {
        self.0
    }

    #[inline(always)]
    fn pop_first(&mut self) -> Option<&'a AtomicU64> {
        if self.0[0].is_empty() {
            out_of_line();
            self.0.reverse();
        }
        let (word, rest) = self.0[0].split_first()?;
        self.0[0] = rest;
        Some(word)
    }

    /// Stores `words` at the start, and returns the rest.
    #[cold]
    #[inline(never)]
    fn fill_across(mut self, mut words: &[u64]) -> Self {
        for part in &mut self.0 {
            let count = part.len().min(words.len());
            store(part, words);
            *part = part.get(count..).unwrap_or_default();
            words = words.get(count..).unwrap_or_default();
        }
        self
    }

    /// The words in order.
    pub fn words(self) -> impl Iterator<Item = u64> + 'a {
        self.0.into_iter().flatten().map(|word| word.load(Relaxed))
    }
}

#[inline(always)]
fn store(slots: &[AtomicU64], words: &[u64]) {
    for (slot, &word) in slots.iter().zip(words) {
        slot.store(word, Relaxed);
    }
}

/// Room for one record. The reader stops at it until it is committed.
#[must_use]
pub struct Reservation<'a> {
    first: &'a AtomicU64,
    unwritten: Span<'a>,
}

impl<'a> Reservation<'a> {
    /// Appends `words` after the first word and what was appended before. Any excess is dropped.
    #[inline(always)]
    pub fn append(&mut self, words: &[u64]) {
        // Nearly every record lies in one part, where the copy can be unrolled.
        if let Some((slots, rest)) = self.unwritten.0[0].split_at_checked(words.len()) {
            self.unwritten.0[0] = rest;
            return store(slots, words);
        }
        self.unwritten = self.unwritten.fill_across(words);
    }

    /// Takes the next word out of the order of writing, to be stored any time before the commit.
    pub fn defer(&mut self) -> Option<&'a AtomicU64> {
        self.unwritten.pop_first()
    }

    /// Publishes the record. `first` must not be 0.
    pub fn commit(self, first: u64) {
        self.first.store(first, Release);
    }
}

impl<S: Deref<Target = [AtomicU64]>> Ring<S> {
    /// An empty queue.
    pub fn new(words: S) -> Self {
        Self { words, writers: CacheLine::default(), reader: CacheLine::default() }
    }

    /// The number of words it can hold.
    pub fn capacity(&self) -> usize {
        self.words.len()
    }

    /// The number of words that are reserved or unread, with one for the time of each record.
    #[inline]
    pub fn used(&self) -> usize {
        let tail = self.reader.0.tail.load(Acquire);
        self.writers.0.head.load(Relaxed).wrapping_sub(tail) as usize
    }

    #[inline(always)]
    fn span(&self, position: u64, count: usize) -> Option<Span<'_>> {
        let start = position.checked_rem(self.capacity() as u64)? as usize;
        let (before, after) = self.words.split_at_checked(start)?;
        match after.get(..count) {
            Some(whole) => Some(Span([whole, &[]])),
            None => {
                out_of_line();
                Some(Span([after, before.get(..count.wrapping_sub(after.len()))?]))
            }
        }
    }

    /// Reserves a record of `count` words, if that leaves `spare` words free.
    #[inline(always)]
    pub fn reserve(&self, count: usize, spare: usize, time: u64) -> Option<Reservation<'_>> {
        let (Writers { head, opened }, count) = (&self.writers.0, count.checked_add(1)?);
        let most_used = self.capacity().checked_sub(count.checked_add(spare)?)? as u64;
        for _ in 0..ATTEMPTS {
            let tail = self.reader.0.tail.load(Acquire);
            let start = head.load(Relaxed);
            if start.wrapping_sub(tail) > most_used {
                return None;
            }
            let mut unwritten = self.span(start, count)?;
            let (stamp, first) = (unwritten.pop_first()?, unwritten.pop_first()?);
            let end = start.wrapping_add(count as u64);
            if head.compare_exchange(start, end, Relaxed, Relaxed).is_ok() {
                stamp.store(time, Relaxed);
                first.store(0, Relaxed);
                // It pairs with the acquire in `settle`, which must not see the words of an earlier lap.
                opened.fetch_add(count as u64, Release);
                return Some(Reservation { first, unwritten });
            }
        }
        None
    }

    /// Lets the reader see the records so far. Returns `now`, or an earlier time by which it has
    /// seen all, if a writer is caught in [`Ring::reserve`]. For the reader only, as are the rest.
    pub fn settle(&self, now: u64) -> u64 {
        let (Writers { head, opened }, reader) = (&self.writers.0, &self.reader.0);
        for _ in 0..ATTEMPTS {
            let opened = opened.load(Acquire);
            if opened == head.load(Relaxed) {
                reader.limit.store(opened, Relaxed);
                reader.settled_at.store(now, Relaxed);
                break;
            }
        }
        reader.settled_at.load(Relaxed)
    }

    /// The time of the oldest record, and its first word, which is 0 unless it is committed.
    #[inline]
    pub fn peek(&self) -> Option<(u64, u64)> {
        let tail = self.reader.0.tail.load(Relaxed);
        if tail == self.reader.0.limit.load(Relaxed) {
            return None;
        }
        let mut words = self.span(tail, 2)?;
        Some((words.pop_first()?.load(Relaxed), words.pop_first()?.load(Acquire)))
    }

    /// The oldest record, whose length the reader knows from [`Ring::peek`].
    #[inline]
    pub fn front(&self, count: usize) -> Option<Span<'_>> {
        self.span(self.reader.0.tail.load(Relaxed).wrapping_add(1), count)
    }

    /// Removes the oldest record, of `count` words.
    #[inline]
    pub fn pop(&self, count: usize) {
        let tail = &self.reader.0.tail;
        tail.store(tail.load(Relaxed).wrapping_add(count as u64).wrapping_add(1), Release);
    }
}
