// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The fields of perf's structures, in this machine's byte order.

/// Every record and section has a multiple of this size.
pub(super) const WORD: usize = size_of::<u64>();

#[derive(Default)]
pub(super) struct Fields(pub(super) Vec<u8>);

impl Fields {
    pub(super) fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub(super) fn u16s<const N: usize>(self, numbers: [u16; N]) -> Self {
        self.bytes(numbers.map(u16::to_ne_bytes).as_flattened())
    }

    pub(super) fn u32s<const N: usize>(self, numbers: [u32; N]) -> Self {
        self.bytes(numbers.map(u32::to_ne_bytes).as_flattened())
    }

    pub(super) fn u64s(mut self, numbers: impl IntoIterator<Item = u64>) -> Self {
        self.0.extend(numbers.into_iter().flat_map(u64::to_ne_bytes));
        self
    }

    /// Adds a terminated string, and pads the whole to a [`WORD`].
    pub(super) fn name(self, name: &str) -> Self {
        let mut bytes = self.bytes(name.as_bytes()).0;
        bytes.resize((bytes.len() + 1).next_multiple_of(WORD), 0);
        Self(bytes)
    }

    /// Adds a `perf_header_string`, which starts with its size.
    pub(super) fn string(self, text: &str) -> Self {
        let padded = Self::default().name(text).0;
        self.u32s([padded.len() as u32]).bytes(&padded)
    }

    /// Puts a `perf_event_header` in front. The caller keeps the size within its 16 bits.
    pub(super) fn into_record(self, kind: u32, misc: u16) -> Vec<u8> {
        let size = u16::try_from(WORD + self.0.len()).expect("names and stacks are cut to fit");
        Self::default().u32s([kind]).u16s([misc, size]).bytes(&self.0).0
    }
}
