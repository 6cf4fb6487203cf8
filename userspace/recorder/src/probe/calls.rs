// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Joins the entry of a call to its return. In the kernel, the entry's stack comes after the return.

use std::collections::BTreeMap;

use runwind_profile::Sample;

/// Beyond this many, the oldest is taken to have lost its other half.
const MOST_HELD: usize = 1 << 17;

/// The time of its entry, and its key in the module.
pub(super) type CallId = [u64; 2];

pub(super) struct Entry<T> {
    pub sample: Sample,
    /// What else the entry has told.
    pub details: T,
}

/// The halves that are still alone. A return is an `R`.
pub(super) struct Calls<T, R> {
    entries: BTreeMap<CallId, Entry<T>>,
    returns: BTreeMap<CallId, R>,
    /// The entries that were given up.
    pub unreturned: u64,
}

impl<T, R> Default for Calls<T, R> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), returns: BTreeMap::new(), unreturned: 0 }
    }
}

impl<T, R> Calls<T, R> {
    pub fn enter(&mut self, id: CallId, entry: Entry<T>) -> Option<(Entry<T>, R)> {
        if let Some(end) = self.returns.remove(&id) {
            return Some((entry, end));
        }
        self.entries.insert(id, entry);
        if self.entries.len() > MOST_HELD {
            self.entries.pop_first();
            self.unreturned += 1;
        }
        None
    }

    pub fn leave(&mut self, id: CallId, end: R) -> Option<(Entry<T>, R)> {
        if let Some(entry) = self.entries.remove(&id) {
            return Some((entry, end));
        }
        self.returns.insert(id, end);
        if self.returns.len() > MOST_HELD {
            self.returns.pop_first();
        }
        None
    }

    pub fn held(&mut self) -> impl Iterator<Item = &mut Sample> {
        self.entries.values_mut().map(|entry| &mut entry.sample)
    }

    pub fn give_up(&mut self) {
        self.unreturned += std::mem::take(&mut self.entries).len() as u64;
    }
}
