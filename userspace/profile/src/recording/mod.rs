// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The recording, as Documentation/recording-format.md specifies it.

mod reader;
pub(crate) mod varint;
mod writer;

use crate::Unit;
pub use reader::{Error, Reader};
pub(crate) use writer::Writer;

/// Where `record` writes and `report` reads, unless told otherwise.
pub const DEFAULT_PATH: &str = "runwind.data";

const MAGIC: &[u8; 8] = b"RUNWIND\0";
const VERSION: u32 = 2;

mod kind {
    /// What a file system shows in place of data that a crash lost.
    pub(super) const UNWRITTEN: u64 = 0;
    pub(super) const NAME: u64 = 1;
    pub(super) const FRAME: u64 = 2;
    pub(super) const STACKS: u64 = 3;
    pub(super) const SAMPLE: u64 = 4;
    pub(super) const LOST: u64 = 5;
    pub(super) const END: u64 = 6;
    pub(super) const DESCRIPTION: u64 = 7;
    pub(super) const PLACE: u64 = 8;
    pub(super) const REVISION: u64 = 9;
}

const FRAME_INTERRUPTED: u64 = 1;
const SAMPLE_HANDED_OFF: u64 = 1;
const SAMPLE_OFF_CPU: u64 = 2;
const SAMPLE_WEIGHTED: u64 = 4;

/// By their numbers.
const UNITS: [Unit; 3] = [Unit::Samples, Unit::Nanoseconds, Unit::Events];
