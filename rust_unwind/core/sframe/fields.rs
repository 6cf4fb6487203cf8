// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Integers of either byte order, taken one by one from a copied record.

use super::Error;

/// The byte order of a section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteOrder {
    /// The least significant byte comes first.
    Little,
    /// The most significant byte comes first.
    Big,
}

/// The size of a row's start offset, or of its data words. The value is SFrame's code for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    /// One byte.
    One = 0,
    /// Two bytes.
    Two = 1,
    /// Four bytes.
    Four = 2,
}

impl Width {
    pub(super) fn from_code(code: u8) -> Option<Self> {
        match code {
            0 => Some(Self::One),
            1 => Some(Self::Two),
            2 => Some(Self::Four),
            _ => None,
        }
    }

    /// The size in bytes.
    #[inline]
    pub fn bytes(self) -> u8 {
        match self {
            Self::One => 1,
            Self::Two => 2,
            Self::Four => 4,
        }
    }
}

pub(super) struct Fields<'a> {
    bytes: &'a [u8],
    order: ByteOrder,
}

impl<'a> Fields<'a> {
    #[inline]
    pub(super) fn new(bytes: &'a [u8], order: ByteOrder) -> Self {
        Self { bytes, order }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The next field, in little-endian order.
    #[inline]
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (field, rest) = self.bytes.split_first_chunk().ok_or(Error::Truncated)?;
        self.bytes = rest;
        let mut field = *field;
        if self.order == ByteOrder::Big {
            field.reverse();
        }
        Ok(field)
    }

    #[inline]
    pub(super) fn u8(&mut self) -> Result<u8, Error> {
        self.take().map(u8::from_le_bytes)
    }

    #[inline]
    pub(super) fn u32(&mut self) -> Result<u32, Error> {
        self.take().map(u32::from_le_bytes)
    }

    #[inline]
    pub(super) fn i64(&mut self) -> Result<i64, Error> {
        self.take().map(i64::from_le_bytes)
    }

    /// A field that is extended with zeros.
    #[inline]
    pub(super) fn unsigned(&mut self, width: Width) -> Result<u32, Error> {
        match width {
            Width::One => self.u8().map(u32::from),
            Width::Two => self.take().map(u16::from_le_bytes).map(u32::from),
            Width::Four => self.u32(),
        }
    }

    /// A field that is extended with its sign.
    #[inline]
    pub(super) fn signed(&mut self, width: Width) -> Result<i32, Error> {
        match width {
            Width::One => self.take().map(i8::from_le_bytes).map(i32::from),
            Width::Two => self.take().map(i16::from_le_bytes).map(i32::from),
            Width::Four => self.take().map(i32::from_le_bytes),
        }
    }
}
