// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Builds SFrame sections from rules.
//!
//! ```
//! use runwind_core::address::{FunctionOffset, SectionOffset};
//! use runwind_core::arch::{Arch, X86_64};
//! use runwind_core::rule::{Base, Recovery, Rule};
//! use runwind_core::sframe::{Abi, Section};
//! use runwind_elf::encode::{Encoder, Format, Function};
//!
//! let frame_of = |size| Rule {
//!     cfa: Recovery::Value(Base::Register(X86_64::SP), size),
//!     fp: Recovery::Retained,
//!     ..X86_64::FRAME_POINTER_RULE
//! };
//! let rows = [(FunctionOffset(0), frame_of(8)), (FunctionOffset(4), frame_of(40))];
//! let mut encoder = Encoder::new(Format::new(Abi::Amd64));
//! encoder.add(&Function::new(0x1000, 32, &rows))?;
//! let bytes = encoder.finish(0x3000)?;
//!
//! let rule = Section::parse(&bytes)?.find(SectionOffset(0x1010 - 0x3000))?;
//! assert_eq!(rule, Some(frame_of(40)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod output;
mod rows;
mod words;

use std::num::NonZeroU8;

use runwind_core::address::FunctionOffset;
use runwind_core::rule::Rule;
use runwind_core::sframe::{Abi, Dialect, Header, Version, Width};

use output::Output;
pub(crate) use rows::Rows;
use rows::Style;
use words::{fixed_ra_offset, Words};

/// Version 3 counts a function's rows in 16 bits, and a lookup reads no more in any version.
const ROW_LIMIT: usize = u16::MAX as usize;
const V1_BLOCK_SIZE: u8 = 16;
const V3_ATTRIBUTES_SIZE: usize = 5;

/// Why a section could not be built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    /// This version and ABI have no encoding for the rule at this address.
    #[error("SFrame cannot express the rule at {0:#x}")]
    Inexpressible(u64),
    /// The function at this address has no rows, or their starts do not rise or lie outside it.
    #[error("the rows of the function at {0:#x} are missing, out of order or outside it")]
    BadRows(u64),
    /// The function at this address starts inside another.
    #[error("the function at {0:#x} overlaps another")]
    Overlap(u64),
    /// The function at this address is too far from the section for versions 1 and 2.
    #[error("the function at {0:#x} is more than 2 GiB from the section")]
    TooFar(u64),
    /// A size or count does not fit its field.
    #[error("the section is too large for SFrame")]
    TooLarge,
}

/// The variant of SFrame to write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Format {
    /// The architecture, which also decides the byte order.
    pub abi: Abi,
    /// The version.
    pub version: Version,
    /// Whether a CFA may be indirect. The header is marked only if one is.
    pub dialect: Dialect,
    /// Measure a function's start from its own field. Version 1 ignores this.
    pub pc_relative: bool,
    /// Sort the functions by address, rather than keep them in the order they were added.
    pub sorted: bool,
    /// The auxiliary header, of at most 255 bytes.
    pub auxiliary_header: Vec<u8>,
}

impl Format {
    /// Version 3, as a linker writes it.
    pub fn new(abi: Abi) -> Self {
        Self {
            abi,
            version: Version::V3,
            dialect: Dialect::Standard,
            pc_relative: true,
            sorted: true,
            auxiliary_header: Vec::new(),
        }
    }

    /// Whether a row can hold exactly `rule`.
    pub fn can_express(&self, rule: &Rule) -> bool {
        let (mut plain, mut flexible) = (Words::EMPTY, Words::EMPTY);
        plain.fill_plain(self, rule).or_else(|| flexible.fill_flexible(self, rule)).is_some()
    }
}

/// A function to be encoded.
#[derive(Clone, Copy, Debug)]
pub struct Function<'a> {
    /// The address of its first byte.
    pub start: u64,
    /// Its size in bytes.
    pub size: u32,
    /// Its rules, each with the first instruction it holds for, in rising order.
    ///
    /// Those that have a caller must agree on [`Rule::signal`].
    pub rows: &'a [(FunctionOffset, Rule)],
    /// The rows describe a block of this size, which repeats.
    pub block_size: Option<NonZeroU8>,
    /// Its return address is signed with arm64's key B.
    pub key_b: bool,
}

impl<'a> Function<'a> {
    /// An ordinary function.
    pub fn new(start: u64, size: u32, rows: &'a [(FunctionOffset, Rule)]) -> Self {
        Self { start, size, rows, block_size: None, key_b: false }
    }
}

struct IndexEntry {
    start: u64,
    size: u32,
    data_offset: u32,
    row_count: u16,
    info: u8,
    block_size: u8,
}

/// A section in the making. Every field gets the smallest width that holds it.
pub struct Encoder {
    format: Format,
    index: Vec<IndexEntry>,
    data: Vec<u8>,
    is_extended: bool,
    /// Use the extension's short rows where they fit.
    pub(crate) short_rows: bool,
}

impl Encoder {
    /// An empty section.
    pub fn new(mut format: Format) -> Self {
        format.pc_relative &= format.version != Version::V1;
        Self { format, index: Vec::new(), data: Vec::new(), is_extended: false, short_rows: false }
    }

    /// Adds `function`, as several if it has more than 65,535 rows. An error adds nothing.
    pub fn add(&mut self, function: &Function) -> Result<(), EncodeError> {
        let rows = function.rows;
        let extent = function.block_size.map_or(function.size.max(1), |size| size.get().into());
        if rows.last().is_none_or(|(start, _)| start.0 >= extent)
            || !rows.is_sorted_by(|a, b| a.0 < b.0)
            || function.start.checked_add(function.size.into()).is_none()
        {
            return Err(EncodeError::BadRows(function.start));
        }
        let before = (self.index.len(), self.data.len(), self.is_extended);
        let mut parts = rows.chunks(ROW_LIMIT).peekable();
        let mut skipped = 0;
        while let Some(rows) = parts.next() {
            let end = parts.peek().map_or(function.size, |next| next[0].0 .0);
            let start = function.start + u64::from(skipped);
            let mut gathered = Rows::default();
            rows.iter().for_each(|(start, rule)| gathered.push(start.0 - skipped, rule));
            let part = Function { start, size: end - skipped, ..*function };
            self.add_rows(&part, &gathered).inspect_err(|_| {
                self.index.truncate(before.0);
                self.data.truncate(before.1);
                self.is_extended = before.2;
            })?;
            skipped = end;
        }
        Ok(())
    }

    /// Adds `function` with `rows` for its own. They must rise, lie inside it, and not be too many.
    pub(crate) fn add_rows(&mut self, function: &Function, rows: &Rows) -> Result<(), EncodeError> {
        let inexpressible =
            |start: u32| EncodeError::Inexpressible(function.start.wrapping_add(start.into()));
        let Self { format, index, data, is_extended, short_rows } = self;
        let block_size = function.block_size.map_or(0, NonZeroU8::get);
        if format.version == Version::V1 && ![0, V1_BLOCK_SIZE].contains(&block_size) {
            return Err(inexpressible(0));
        }
        let entry = IndexEntry {
            start: function.start,
            size: function.size,
            data_offset: field(data.len())?,
            row_count: rows.len() as u16,
            info: rows.start_width() as u8
                | u8::from(block_size != 0) << 4
                | u8::from(function.key_b) << 5
                | u8::from(rows.is_signal()) << 7,
            block_size,
        };
        let position = data.len();
        data.resize(position + V3_ATTRIBUTES_SIZE + rows.size_limit(), 0);
        let mut style = Style { flexible: false, short: *short_rows };
        loop {
            let mut out = Output::new(&mut data[position..], format.abi.byte_order());
            if format.version == Version::V3 {
                out.field(entry.row_count.into(), Width::Two);
                out.bytes(&[entry.info, style.flexible.into(), block_size]);
            }
            match rows.write(format, style, &mut out) {
                Ok(used_extension) => {
                    let end = position + out.size;
                    data.truncate(end);
                    index.push(entry);
                    *is_extended |= used_extension;
                    return Ok(());
                }
                Err(_) if format.version == Version::V3 && !style.flexible => style.flexible = true,
                Err(start) => {
                    data.truncate(position);
                    return Err(inexpressible(start));
                }
            }
        }
    }

    /// Makes room for this many more functions.
    pub(crate) fn reserve(&mut self, function_count: usize) {
        self.index.reserve(function_count);
    }

    /// The size of the section so far.
    pub(crate) fn size(&self) -> usize {
        Header::SIZE + self.format.auxiliary_header.len() + self.index_size() + self.data.len()
    }

    /// The bytes of a section that will be at `address`.
    pub fn finish(mut self, address: u64) -> Result<Vec<u8>, EncodeError> {
        if self.format.sorted {
            // Functions mostly come in order, which the stable sort makes use of.
            self.index.sort_by_key(|entry| (entry.start, entry.size));
            let mut end = 0;
            for entry in self.index.iter().filter(|entry| entry.size > 0) {
                if entry.start < end {
                    return Err(EncodeError::Overlap(entry.start));
                }
                end = entry.start + u64::from(entry.size);
            }
        }
        // The rows are the larger part, so they stay in their buffer.
        let (size, data_size) = (self.size(), self.data.len());
        let mut bytes = std::mem::take(&mut self.data);
        bytes.reserve_exact(size - data_size);
        bytes.resize(size, 0);
        bytes.copy_within(..data_size, size - data_size);
        let mut out = Output::new(&mut bytes[..size - data_size], self.format.abi.byte_order());
        self.write_header(data_size, &mut out)?;
        for entry in &self.index {
            let position = if self.format.pc_relative { out.size as u64 } else { 0 };
            entry.write(self.format.version, address.wrapping_add(position), &mut out)?;
        }
        bytes.shrink_to_fit();
        Ok(bytes)
    }

    fn index_size(&self) -> usize {
        self.index.len() * usize::from(self.format.version.index_entry_size())
    }

    fn write_header(&self, data_size: usize, out: &mut Output) -> Result<(), EncodeError> {
        let format = &self.format;
        let row_count = self.index.iter().map(|entry| usize::from(entry.row_count)).sum();
        let flag = |set: bool, flag: u8| if set { flag } else { 0 };
        out.field(Header::MAGIC.into(), Width::Two);
        out.bytes(&[
            format.version as u8,
            flag(format.sorted, Header::SORTED)
                | flag(format.pc_relative, Header::PC_RELATIVE)
                | flag(self.is_extended, Header::EXTENDED),
            format.abi as u8,
            0,
            fixed_ra_offset(format.abi).unwrap_or(0) as u8,
            format.auxiliary_header.len().try_into().map_err(|_| EncodeError::TooLarge)?,
        ]);
        for value in [self.index.len(), row_count, data_size, 0, self.index_size()] {
            out.field(field(value)?, Width::Four);
        }
        out.bytes(&format.auxiliary_header);
        Ok(())
    }
}

impl IndexEntry {
    /// Writes the entry, with its start measured from `origin`.
    #[inline]
    fn write(&self, version: Version, origin: u64, out: &mut Output) -> Result<(), EncodeError> {
        let start = self.start.wrapping_sub(origin) as i64;
        if version == Version::V3 {
            out.i64(start);
        } else {
            let start = i32::try_from(start).map_err(|_| EncodeError::TooFar(self.start))?;
            out.field(start as u32, Width::Four);
        }
        out.field(self.size, Width::Four);
        out.field(self.data_offset, Width::Four);
        if version != Version::V3 {
            out.field(self.row_count.into(), Width::Four);
            out.bytes(&[self.info]);
        }
        if version == Version::V2 {
            out.bytes(&[self.block_size, 0, 0]);
        }
        Ok(())
    }
}

fn field(value: usize) -> Result<u32, EncodeError> {
    value.try_into().map_err(|_| EncodeError::TooLarge)
}
