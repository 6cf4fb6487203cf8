// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A queue of records for many writers and one reader.
//!
//! A writer never waits and takes no lock, so it may interrupt another, even from an NMI. A record
//! is a whole number of words. Its first word is never 0 and is stored last: until then the
//! reader, which leaves zeros behind it, sees the end of the queue.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A writer gives up after losing this many races in a row, so that its time is bounded.
const ATTEMPTS: usize = 256;

/// The queue, over words that start as zeros.
pub struct Ring<S> {
    words: S,
    /// Words ever reserved.
    head: AtomicU64,
    /// Words ever released by the reader.
    tail: AtomicU64,
}

/// Words of a ring, in two parts where they wrap around.
#[derive(Clone, Copy)]
pub struct Span<'a>([&'a [AtomicU64]; 2]);

impl<'a> Span<'a> {
    /// The words up to the ring's end, and those after it.
    pub fn parts(self) -> [&'a [AtomicU64]; 2] {
        self.0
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
    #[inline]
    pub fn append(&mut self, mut words: &[u64]) {
        // Nearly every record lies in one part, where the copy can be unrolled.
        if let Some((slots, rest)) = self.unwritten.0[0].split_at_checked(words.len()) {
            self.unwritten.0[0] = rest;
            return store(slots, words);
        }
        for part in &mut self.unwritten.0 {
            let count = part.len().min(words.len());
            store(part, words);
            *part = part.get(count..).unwrap_or_default();
            words = words.get(count..).unwrap_or_default();
        }
    }

    /// Takes the next word out of the order of writing, to be stored any time before the commit.
    pub fn defer(&mut self) -> Option<&'a AtomicU64> {
        self.unwritten.0.iter_mut().find_map(|part| {
            let (word, rest) = part.split_first()?;
            *part = rest;
            Some(word)
        })
    }

    /// Publishes the record. `first` must not be 0.
    pub fn commit(self, first: u64) {
        self.first.store(first, Release);
    }
}

impl<S: core::ops::Deref<Target = [AtomicU64]>> Ring<S> {
    /// An empty queue.
    pub fn new(words: S) -> Self {
        Self { words, head: AtomicU64::new(0), tail: AtomicU64::new(0) }
    }

    /// The number of words it can hold.
    pub fn capacity(&self) -> usize {
        self.words.len()
    }

    /// The number of words that are reserved or unread.
    pub fn used(&self) -> usize {
        let tail = self.tail.load(Acquire);
        self.head.load(Relaxed).wrapping_sub(tail) as usize
    }

    /// The number of words ever reserved.
    pub fn reserved(&self) -> u64 {
        self.head.load(Relaxed)
    }

    /// The number of words ever read.
    pub fn released(&self) -> u64 {
        self.tail.load(Acquire)
    }

    fn span(&self, position: u64, count: usize) -> Option<Span<'_>> {
        let start = position.checked_rem(self.capacity() as u64)? as usize;
        let (before, after) = self.words.split_at_checked(start)?;
        let wrapped = before.get(..count.saturating_sub(after.len()))?;
        Some(Span([after.get(..count).unwrap_or(after), wrapped]))
    }

    /// Reserves a record of `count` words, if that leaves `spare` words free.
    pub fn reserve(&self, count: usize, spare: usize) -> Option<Reservation<'_>> {
        let most_used = self.capacity().checked_sub(count.checked_add(spare)?)? as u64;
        for _ in 0..ATTEMPTS {
            let tail = self.tail.load(Acquire);
            let head = self.head.load(Relaxed);
            if head.wrapping_sub(tail) > most_used {
                return None;
            }
            let end = head.wrapping_add(count as u64);
            if self.head.compare_exchange(head, end, Relaxed, Relaxed).is_ok() {
                let Span([start, wrapped]) = self.span(head, count)?;
                let (first, rest) = start.split_first()?;
                return Some(Reservation { first, unwritten: Span([rest, wrapped]) });
            }
        }
        None
    }

    /// The first word of the oldest record, if that is committed. For the reader only.
    pub fn peek(&self) -> Option<u64> {
        let Span([start, _]) = self.span(self.tail.load(Relaxed), 1)?;
        Some(start.first()?.load(Acquire)).filter(|&word| word != 0)
    }

    /// The oldest record, whose length the reader knows from [`Ring::peek`].
    pub fn front(&self, count: usize) -> Option<Span<'_>> {
        self.span(self.tail.load(Relaxed), count)
    }

    /// Removes the oldest record, of `count` words. For the reader only.
    pub fn pop(&self, count: usize) {
        if let Some(Span(parts)) = self.front(count) {
            for word in parts.into_iter().flatten() {
                word.store(0, Relaxed);
            }
            self.tail.fetch_add(count as u64, Release);
        }
    }
}
