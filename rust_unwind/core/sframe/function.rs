// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Function descriptors (FDEs).

use core::num::NonZeroU8;

use super::super::address::{FunctionOffset, SectionOffset};
use super::fields::{Fields, Width};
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
    #[inline]
    pub(super) fn read(source: &impl Source, header: &Header, index: u32) -> Result<Self, Error> {
        let entry_size = header.version.index_entry_size();
        let position = u64::from(index)
            .checked_mul(entry_size.into())
            .and_then(|offset| offset.checked_add(header.index_start))
            .filter(|_| index < header.function_count)
            .ok_or(Error::Truncated)?;
        let mut buffer = [0; 20];
        let bytes = buffer.get_mut(..entry_size.into()).ok_or(Error::Truncated)?;
        source.read(position, bytes)?;
        let mut fields = Fields::new(bytes, header.abi.byte_order());

        let mut start = match header.version {
            Version::V3 => fields.i64()?,
            _ => fields.signed(Width::Four)?.into(),
        };
        if header.has(Header::PC_RELATIVE) {
            start = start.checked_add_unsigned(position).ok_or(Error::BadFunction)?;
        }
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
        Ok(Self { start: SectionOffset(start), size, data, attributes })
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

    fn read_attributes(
        &self,
        source: &impl Source,
        header: &Header,
    ) -> Result<(Attributes, u64), Error> {
        let first_row = self.data.saturating_add(V3_ATTRIBUTES_SIZE as u64);
        if first_row > header.rows_end {
            return Err(Error::Truncated);
        }
        let mut bytes = [0; V3_ATTRIBUTES_SIZE];
        source.read(self.data, &mut bytes)?;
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
