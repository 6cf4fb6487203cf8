// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A range of generated code in another process.

use std::ops::Range;

use crate::uapi;

/// One of the ranges of [`Session::describe_ranges`](crate::Session::describe_ranges).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DescribedRange<'a> {
    /// The addresses that the table's rules serve.
    pub text: Range<u64>,
    /// Where the process must have the `expected` bytes.
    pub code: u64,
    /// At most 4 KiB. The rules hold only while those are there.
    pub expected: &'a [u8],
    /// That of the callers which the rules find: `RUST_UNWIND_METHOD_TABLE`, `FRAME_POINTER` or `INFERRED`.
    pub method: u32,
}

impl DescribedRange<'_> {
    pub(crate) fn fields(&self) -> uapi::rust_unwind_described_range {
        uapi::rust_unwind_described_range {
            text: self.text.start,
            text_size: self.text.end.saturating_sub(self.text.start),
            code: self.code,
            code_size: u32::try_from(self.expected.len()).unwrap_or(u32::MAX),
            method: self.method,
        }
    }
}
