// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The recording, as Documentation/reference/recording-format.md specifies it.

mod archive;
mod block;
mod buffer;
mod content;
mod defined;
pub mod folder;
mod input;
mod interpreted;
mod reader;
mod records;
mod varint;
mod writer;

pub use reader::Reader;
pub(crate) use writer::Writer;

/// Where `record` writes and `report` reads, unless told otherwise.
pub const DEFAULT_PATH: &str = "runwind.data";

pub(crate) const MAGIC: &[u8; 8] = b"RUNWIND\0";
const VERSION: u32 = 3;
const FIRST_WITH_BLOCKS: u32 = 3;

/// Why a recording cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file has no bytes.
    #[error("the file is empty")]
    Empty,
    /// The file starts with something else.
    #[error("not a recording made by `runwind record`")]
    NotARecording,
    /// The format is one that this version does not know.
    #[error("the recording has format version {0}, and this runwind reads up to {VERSION}; use a newer runwind")]
    NewerVersion(u32),
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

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
    pub(super) const EVENT: u64 = 10;
    pub(super) const LAYOUT: u64 = 11;
    pub(super) const POSITION: u64 = 12;
    pub(super) const FLAWS: u64 = 13;
}

mod flag {
    pub(super) const FLAW_CUT: u64 = 1;
    pub(super) const FLAW_DAMAGED: u64 = 2;
    pub(super) const FRAME_INTERRUPTED: u64 = 1;
    pub(super) const FRAME_INTERPRETER: u64 = 2;
    pub(super) const LAYOUT_PROGRAM: u64 = 1;
    pub(super) const SEGMENT_EXECUTABLE: u64 = 1;
    pub(super) const SAMPLE_HANDED_OFF: u64 = 1;
    pub(super) const SAMPLE_OFF_CPU: u64 = 2;
    pub(super) const SAMPLE_WEIGHTED: u64 = 4;
    pub(super) const SAMPLE_HAS_EVENT: u64 = 8;
    pub(super) const SAMPLE_HAS_SITE: u64 = 16;
    pub(super) const SAMPLE_HAS_ATTRIBUTES: u64 = 32;
    pub(super) const SAMPLE_HAS_WAIT: u64 = 64;
    pub(super) const WAIT_IO: u64 = 1;
    pub(super) const WAIT_HAS_WAKER: u64 = 2;
    pub(super) const WAIT_WOKEN_BY_INTERRUPT: u64 = 4;
}

/// The units of weights.
mod unit {
    pub(super) const SAMPLES: u64 = 0;
    pub(super) const NANOSECONDS: u64 = 1;
    pub(super) const EVENTS: u64 = 2;
    pub(super) const BYTES: u64 = 3;
    pub(super) const ARGUMENT: u64 = 4;
}

/// The types of attributes. An even one is followed by a number, and an odd one by bytes.
mod value {
    pub(super) const UNSIGNED: u64 = 0;
    pub(super) const STRING: u64 = 1;
    pub(super) const SIGNED: u64 = 2;
    pub(super) const CUT: u64 = 3;
    pub(super) const HEXADECIMAL: u64 = 4;
    pub(super) const UNAVAILABLE: u64 = 5;
    pub(super) const FLOAT: u64 = 6;
    pub(super) const FAULT: u64 = 8;
    pub(super) const NAME: u64 = 10;
}

/// The bytes that one sample's attributes may take from names, so that a file cannot swell at will.
const MOST_NAMED_BYTES: usize = 64 << 10;
