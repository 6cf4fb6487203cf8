// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Function descriptors (FDEs).

use core::num::NonZeroU8;

use super::super::address::{FunctionOffset, SectionOffset};
use super::fields::{read, Fields, Width};
use super::header::{Header, Version};
use super::{Error, Source};

/// Version 1 has no field for the block size. Its only repeating code is the x86-64 PLT.
const V1_BLOCK_SIZE: u8 = 16;
const V3_ATTRIBUTES_SIZE: usize = 5;

/// A function, as the index and its attributes describe it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    /// Its first byte.
    pub start: SectionOffset,
    /// Its size in bytes.
    pub size: u32,
    /// The number of its rows.
    pub row_count: u32,
    /// The size of each row's start offset.
    pub start_width: Width,
    /// For PCMASK: the size of the block of code that the rows describe again and again.
    pub block_size: Option<NonZeroU8>,
    /// Its rows are control words and offsets, not offsets alone.
    pub flexible: bool,
    /// It is a signal trampoline.
    pub signal: bool,
    /// Its return address is signed with arm64's key B.
    pub key_b: bool,
    pub(super) first_row: u64,
}

/// An entry of the index: enough to search by, and what remains to be decoded.
pub(super) struct IndexEntry {
    pub(super) start: SectionOffset,
    size: u32,
    data: u64,
    /// Before version 3, the attributes are in the index.
    attributes: Option<Attributes>,
}

#[derive(Clone, Copy)]
struct Attributes {
    row_count: u32,
    info: u8,
    kind: u8,
    block_size: u8,
}

impl IndexEntry {
    /// The start of the function at `index`, which is all that a search compares.
    #[inline(always)]
    pub(super) fn read_start(
        source: &impl Source,
        header: &Header,
        index: u32,
    ) -> Result<SectionOffset, Error> {
        let (position, order) = (Self::position(header, index)?, header.abi.byte_order());
        let mut start = match header.version {
            Version::V3 => Fields::new(&read::<8>(source, position)?, order).i64()?,
            _ => Fields::new(&read::<4>(source, position)?, order).signed(Width::Four)?.into(),
        };
        if header.has(Header::PC_RELATIVE) {
            start = start.checked_add_unsigned(position).ok_or(Error::BadFunction)?;
        }
        Ok(SectionOffset(start))
    }

    #[inline(always)]
    fn position(header: &Header, index: u32) -> Result<u64, Error> {
        // The header has been checked to have room for its index.
        let offset = u64::from(index).wrapping_mul(header.version.index_entry_size().into());
        (index < header.function_count)
            .then_some(header.index_start.wrapping_add(offset))
            .ok_or(Error::Truncated)
    }

    #[inline(always)]
    pub(super) fn read(source: &impl Source, header: &Header, index: u32) -> Result<Self, Error> {
        let start = Self::read_start(source, header, index)?;
        let (position, order) = (Self::position(header, index)?, header.abi.byte_order());
        let (v1, v2, v3): ([u8; 13], [u8; 14], [u8; 8]);
        let rest: &[u8] = match header.version {
            Version::V1 => {
                v1 = read(source, position.wrapping_add(4))?;
                &v1
            }
            Version::V2 => {
                v2 = read(source, position.wrapping_add(4))?;
                &v2
            }
            Version::V3 => {
                v3 = read(source, position.wrapping_add(8))?;
                &v3
            }
        };
        let mut fields = Fields::new(rest, order);
        let size = fields.u32()?;
        let data = header.rows_start.saturating_add(fields.u32()?.into());
        let attributes = match header.version {
            Version::V3 => None,
            version => Some(Attributes {
                row_count: fields.u32()?,
                info: fields.u8()?,
                kind: 0,
                block_size: if version == Version::V1 { V1_BLOCK_SIZE } else { fields.u8()? },
            }),
        };
        Ok(Self { start, size, data, attributes })
    }

    /// Where `code` is in the function, if it is inside.
    #[inline]
    pub(super) fn offset_of(&self, code: SectionOffset) -> Option<FunctionOffset> {
        let offset = u32::try_from(code.0.checked_sub(self.start.0)?).ok()?;
        (offset < self.size).then_some(FunctionOffset(offset))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.size == 0
    }

    #[inline]
    pub(super) fn function(
        &self,
        source: &impl Source,
        header: &Header,
    ) -> Result<Function, Error> {
        let (attributes, first_row) = match self.attributes {
            Some(attributes) => (attributes, self.data),
            None => self.read_attributes(source, header)?,
        };
        let Attributes { row_count, info, kind, block_size } = attributes;
        Ok(Function {
            start: self.start,
            size: self.size,
            row_count,
            start_width: Width::from_code(info & 0xf).ok_or(Error::BadFunction)?,
            block_size: match info & 0x10 {
                0 => None,
                _ => Some(NonZeroU8::new(block_size).ok_or(Error::BadFunction)?),
            },
            flexible: match kind & 0x1f {
                0 => false,
                1 => true,
                _ => return Err(Error::BadFunction),
            },
            signal: header.version == Version::V3 && info & 0x80 != 0,
            key_b: info & 0x20 != 0,
            first_row,
        })
    }

    #[inline]
    fn read_attributes(
        &self,
        source: &impl Source,
        header: &Header,
    ) -> Result<(Attributes, u64), Error> {
        let first_row = self.data.saturating_add(V3_ATTRIBUTES_SIZE as u64);
        if first_row > header.rows_end {
            return Err(Error::Truncated);
        }
        let bytes = read::<V3_ATTRIBUTES_SIZE>(source, self.data)?;
        let mut fields = Fields::new(&bytes, header.abi.byte_order());
        let attributes = Attributes {
            row_count: fields.unsigned(Width::Two)?,
            info: fields.u8()?,
            kind: fields.u8()?,
            block_size: fields.u8()?,
        };
        Ok((attributes, first_row))
    }
}
