// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Integers of either byte order, taken one by one from a copied record.

use super::{Error, Source};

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
    #[inline]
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
        1 << self as u8
    }
}

/// A copy of the record at `position`. With a constant size, that is a load or two.
#[inline(always)]
pub(super) fn read<const SIZE: usize>(
    source: &impl Source,
    position: u64,
) -> Result<[u8; SIZE], Error> {
    let mut bytes = [0; SIZE];
    source.read(position, &mut bytes)?;
    Ok(bytes)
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

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The next field, by whichever of the two conversions suits the byte order.
    #[inline(always)]
    fn take<const N: usize, T>(
        &mut self,
        little: impl Fn([u8; N]) -> T,
        big: impl Fn([u8; N]) -> T,
    ) -> Result<T, Error> {
        let (&field, rest) = self.bytes.split_first_chunk().ok_or(Error::Truncated)?;
        self.bytes = rest;
        Ok(match self.order {
            ByteOrder::Little => little(field),
            ByteOrder::Big => big(field),
        })
    }

    #[inline]
    pub(super) fn u8(&mut self) -> Result<u8, Error> {
        self.take(u8::from_le_bytes, u8::from_be_bytes)
    }

    #[inline]
    pub(super) fn u32(&mut self) -> Result<u32, Error> {
        self.take(u32::from_le_bytes, u32::from_be_bytes)
    }

    #[inline]
    pub(super) fn i64(&mut self) -> Result<i64, Error> {
        self.take(i64::from_le_bytes, i64::from_be_bytes)
    }

    /// A field that is extended with zeros.
    #[inline]
    pub(super) fn unsigned(&mut self, width: Width) -> Result<u32, Error> {
        match width {
            Width::One => self.u8().map(u32::from),
            Width::Two => self.take(u16::from_le_bytes, u16::from_be_bytes).map(u32::from),
            Width::Four => self.u32(),
        }
    }

    /// A field that is extended with its sign.
    #[inline]
    pub(super) fn signed(&mut self, width: Width) -> Result<i32, Error> {
        match width {
            Width::One => self.take(i8::from_le_bytes, i8::from_be_bytes).map(i32::from),
            Width::Two => self.take(i16::from_le_bytes, i16::from_be_bytes).map(i32::from),
            Width::Four => self.take(i32::from_le_bytes, i32::from_be_bytes),
        }
    }
}
