// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A table of the dictionary, as its encoded entries. Equal bytes are one entry.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::hash_table::{Entry, HashTable};
use prost::encoding::{encode_key, encode_varint, WireType};
use prost::Message;
use rustc_hash::FxBuildHasher;

/// An interval of one busy CPU has about this many entries in its larger tables.
const USUAL_LENGTH: usize = 1024;

pub(super) struct Table {
    field: u32,
    bytes: Vec<u8>,
    /// Where each entry is, and its index.
    entries: HashTable<(Range<u32>, i32)>,
}

impl Table {
    /// Its entry 0 is the zero value.
    pub(super) fn new(field: u32) -> Self {
        let entries = HashTable::with_capacity(USUAL_LENGTH);
        let mut table = Self { field, bytes: Vec::new(), entries };
        table.text("");
        table
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn message(&mut self, entry: &impl Message) -> i32 {
        let start = self.bytes.len();
        prost::encoding::message::encode(self.field, entry, &mut self.bytes);
        self.index(start)
    }

    pub(super) fn text(&mut self, entry: &str) -> i32 {
        let start = self.bytes.len();
        begin_field(self.field, entry.len(), &mut self.bytes);
        self.bytes.extend_from_slice(entry.as_bytes());
        self.index(start)
    }

    /// Keeps the entry that is at the end from `start` on, unless it is there already.
    fn index(&mut self, start: usize) -> i32 {
        let Self { bytes, entries, .. } = self;
        let (last, next) = (&bytes[start..], entries.len() as i32);
        let of = |(place, _): &(Range<u32>, _)| &bytes[place.start as usize..place.end as usize];
        let hash = |bytes| FxBuildHasher.hash_one(bytes);
        match entries.entry(hash(last), |entry| of(entry) == last, |entry| hash(of(entry))) {
            Entry::Vacant(new) => new.insert((start as u32..bytes.len() as u32, next)).get().1,
            Entry::Occupied(known) => {
                let index = known.get().1;
                bytes.truncate(start);
                index
            }
        }
    }
}

/// What precedes the `length` bytes of a message or a string.
pub(super) fn begin_field(field: u32, length: usize, out: &mut Vec<u8>) {
    encode_key(field, WireType::LengthDelimited, out);
    encode_varint(length as u64, out);
}
