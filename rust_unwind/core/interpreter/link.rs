// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Links: where an interpreter's steps have found a run of generated frames to end.
//!
//! Only the runtime's own structures tell how large such frames are. The outermost has a frame record,
//! through which a native walk leaves them all at once.

use super::Entry;

/// In the second word of an entry, it marks a link. The rest is how far the run reaches below its record.
pub const LINK: u64 = 1 << 63;

pub(super) fn entry(lowest: u64, record: u64) -> Entry {
    [record, LINK | record.saturating_sub(lowest)]
}

/// The links among some entries, for frames that are asked about from the innermost on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Links<'a>(pub &'a [Entry]);

impl Links<'_> {
    /// Whether there is any.
    pub fn exist(self) -> bool {
        self.0.iter().any(|&[_, reach]| reach & LINK != 0)
    }

    /// The frame record that ends the run in which a frame has `sp`.
    pub fn record_for(&mut self, sp: u64) -> Option<u64> {
        while let Some((&[record, reach], rest)) = self.0.split_first() {
            if let Some(distance) = record.checked_sub(sp).filter(|_| reach & LINK != 0) {
                return (distance <= reach & !LINK).then_some(record);
            }
            self.0 = rest;
        }
        None
    }
}
