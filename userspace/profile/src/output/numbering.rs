// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The tables of other tools' formats.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Distinct items, in order of arrival.
pub(super) struct Numbering<T> {
    pub(super) items: Vec<T>,
    indices: FxHashMap<T, usize>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { items: Vec::new(), indices: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    /// Adds the item if it is new.
    pub(super) fn index(&mut self, item: T) -> usize {
        *self.indices.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }
}
