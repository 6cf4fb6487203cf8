// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A decoder for SFrame versions 1 to 3, in either byte order.
//!
//! The bytes may change or vanish at any time, so nothing is validated ahead: each record is
//! copied out, and the copy is checked.

mod fields;
mod function;
mod header;
mod row;
mod section;
mod short_row;

pub use fields::{ByteOrder, Width};
pub use function::Function;
pub use header::{Abi, Dialect, Header, Version};
pub use row::Row;
pub use section::{Rows, Section};
pub use short_row::ShortRow;

/// Why a section could not be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The memory that holds the section could not be read.
    Unreadable,
    /// A record reaches past the end of the section or of its sub-section.
    Truncated,
    /// The section does not begin with the SFrame magic number.
    BadMagic,
    /// The version is not 1, 2 or 3.
    UnknownVersion(u8),
    /// The header has flags that no version defines.
    UnknownFlags(u8),
    /// The ABI identifier is not defined, or not for this byte order.
    UnknownAbi(u8),
    /// A function has an undefined type or row width, or repeats a block of no bytes.
    BadFunction,
    /// A row has an undefined word size, or words that make no rule.
    BadRow,
    /// A lookup would read more than [`Section::SCAN_LIMIT`] records.
    ScanLimit,
}

impl core::fmt::Display for Error {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        match self {
            Self::Unreadable => f.write_str("the section's memory cannot be read"),
            Self::Truncated => f.write_str("the section is truncated"),
            Self::BadMagic => f.write_str("the SFrame magic number is missing"),
            Self::UnknownVersion(version) => write!(f, "unknown SFrame version {version}"),
            Self::UnknownFlags(flags) => write!(f, "unknown SFrame flags {flags:#x}"),
            Self::UnknownAbi(abi) => write!(f, "unknown SFrame ABI {abi}"),
            Self::BadFunction => f.write_str("a function descriptor is malformed"),
            Self::BadRow => f.write_str("a frame row is malformed"),
            Self::ScanLimit => f.write_str("too many rows or unsorted functions to search"),
        }
    }
}

impl core::error::Error for Error {}

/// Where a section's bytes come from.
pub trait Source {
    /// Fills `buffer` from `offset` bytes into the section.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Error>;
}

impl Source for &[u8] {
    #[inline]
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Error> {
        let bytes = usize::try_from(offset)
            .ok()
            .and_then(|start| self.get(start..)?.get(..buffer.len()))
            .ok_or(Error::Truncated)?;
        buffer.copy_from_slice(bytes);
        Ok(())
    }
}
