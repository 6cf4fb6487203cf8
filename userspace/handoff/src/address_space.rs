// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The executable memory of one snapshot.

use std::cell::{Cell, OnceCell};

use crate::code::{fill, Code};
use crate::snapshot::{Mapping, Snapshot};

pub struct AddressSpace<'a> {
    snapshot: &'a Snapshot<'a>,
    /// The mapping that the last address was in. The next one usually is too.
    recent: Cell<Option<&'a Mapping>>,
    /// The mappings are in address order, as the module's are. Only a miss needs to know.
    is_sorted: OnceCell<bool>,
}

impl<'a> AddressSpace<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>) -> Self {
        Self { snapshot, recent: Cell::new(None), is_sorted: OnceCell::new() }
    }

    /// The mapping that holds `address`.
    #[inline]
    pub fn mapping(&self, address: u64) -> Option<&'a Mapping> {
        if !self.recent.get().is_some_and(|recent| recent.contains(address)) {
            self.recent.set(Some(self.search(address)?));
        }
        self.recent.get()
    }

    fn search(&self, address: u64) -> Option<&'a Mapping> {
        let mappings = self.snapshot.mappings;
        let is_sorted = || mappings.is_sorted_by(|low, high| low.end <= high.start);
        match mappings.get(mappings.partition_point(|mapping| mapping.end <= address)) {
            Some(mapping) if mapping.contains(address) => Some(mapping),
            _ if *self.is_sorted.get_or_init(is_sorted) => None,
            _ => mappings.iter().find(|mapping| mapping.contains(address)),
        }
    }
}

/// Generated code, as far as it was copied.
impl Code for AddressSpace<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        fill(buffer, self.snapshot.bytes_from(address))
    }

    fn may_be_code(&self, address: u64) -> bool {
        self.mapping(address).is_some()
    }
}
