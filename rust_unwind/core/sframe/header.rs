// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The header of a section.

use super::super::arch::Architecture;
use super::super::rule::Register;
use super::fields::{ByteOrder, Fields, Width};
use super::{Error, Source};

/// A version of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// binutils 2.40.
    V1 = 1,
    /// binutils 2.41 to 2.45.
    V2 = 2,
    /// binutils 2.46.
    V3 = 3,
}

impl Version {
    /// The size of an entry in the function index.
    #[inline]
    pub fn index_entry_size(self) -> u8 {
        match self {
            Self::V1 => 17,
            Self::V2 => 20,
            Self::V3 => 16,
        }
    }
}

/// Whether a section may go beyond the specification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// It may not. This holds for every section in a program's file or memory.
    Standard,
    /// It may have [`Header::EXTENDED`]. This is for uploaded tables.
    Extended,
}

/// The architecture that a section is for. The value is SFrame's identifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// Big-endian arm64.
    Aarch64Big = 1,
    /// Little-endian arm64.
    Aarch64Little = 2,
    /// x86-64.
    Amd64 = 3,
    /// s390x.
    S390x = 4,
}

impl Abi {
    /// That of `architecture`, in its usual byte order. There is none for 32-bit code.
    pub fn of(architecture: Architecture) -> Option<Self> {
        let usual = [Self::Amd64, Self::Aarch64Little, Self::S390x];
        usual.into_iter().find(|abi| abi.architecture() == architecture)
    }

    /// The byte order of its sections.
    #[inline]
    pub fn byte_order(self) -> ByteOrder {
        match self {
            Self::Aarch64Little | Self::Amd64 => ByteOrder::Little,
            Self::Aarch64Big | Self::S390x => ByteOrder::Big,
        }
    }

    /// The architecture, in either byte order.
    #[inline]
    pub const fn architecture(self) -> Architecture {
        match self {
            Self::Aarch64Big | Self::Aarch64Little => Architecture::Arm64,
            Self::Amd64 => Architecture::X86_64,
            Self::S390x => Architecture::S390x,
        }
    }

    /// The register that a row means by SP.
    #[inline]
    pub const fn sp(self) -> Register {
        Register(self.architecture().convention().sp)
    }

    /// The register that a row means by FP.
    #[inline]
    pub const fn fp(self) -> Register {
        Register(self.architecture().convention().fp)
    }
}

/// A header whose sub-sections lie inside its section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The version of the format.
    pub version: Version,
    /// [`Header::SORTED`] and the other flags.
    pub flags: u8,
    /// The architecture.
    pub abi: Abi,
    /// Where every function saves FP, from the CFA.
    pub fixed_fp_offset: Option<i32>,
    /// Where every function saves RA, from the CFA.
    pub fixed_ra_offset: Option<i32>,
    /// The size of the auxiliary header, which is skipped.
    pub auxiliary_size: u8,
    /// The number of functions.
    pub function_count: u32,
    /// The number of rows that the header claims.
    pub row_count: u32,
    pub(super) index_start: u64,
    pub(super) rows_start: u64,
    pub(super) rows_end: u64,
}

impl Header {
    /// The first field of every section.
    pub const MAGIC: u16 = 0xdee2;
    /// The size without the auxiliary header.
    pub const SIZE: usize = 28;
    /// Flag: functions are in address order.
    pub const SORTED: u8 = 1;
    /// Flag: every function keeps a frame pointer.
    pub const FRAME_POINTER: u8 = 2;
    /// Flag: a function's start is measured from its own field, not from the section.
    pub const PC_RELATIVE: u8 = 4;
    /// Flag, not part of SFrame: a CFA may be indirect, and a row may be short.
    pub const EXTENDED: u8 = 0x40;

    /// Reads the header of a section of `size` bytes.
    pub fn read(source: &impl Source, size: u64, dialect: Dialect) -> Result<Self, Error> {
        if size < Self::SIZE as u64 {
            return Err(Error::Truncated);
        }
        let mut bytes = [0; Self::SIZE];
        source.read(0, &mut bytes)?;
        let [first, second, rest @ ..] = bytes;
        let order = match [first, second] {
            magic if magic == Self::MAGIC.to_le_bytes() => ByteOrder::Little,
            magic if magic == Self::MAGIC.to_be_bytes() => ByteOrder::Big,
            _ => return Err(Error::BadMagic),
        };
        let mut fields = Fields::new(&rest, order);

        let version = match fields.u8()? {
            1 => Version::V1,
            2 => Version::V2,
            3 => Version::V3,
            other => return Err(Error::UnknownVersion(other)),
        };
        let flags = fields.u8()?;
        let extended = match (dialect, version) {
            (Dialect::Extended, Version::V3) => Self::EXTENDED,
            _ => 0,
        };
        if flags & !(Self::SORTED | Self::FRAME_POINTER | Self::PC_RELATIVE | extended) != 0 {
            return Err(Error::UnknownFlags(flags));
        }
        let abi = match (fields.u8()?, order) {
            (1, ByteOrder::Big) => Abi::Aarch64Big,
            (2, ByteOrder::Little) => Abi::Aarch64Little,
            (3, ByteOrder::Little) => Abi::Amd64,
            (4, ByteOrder::Big) => Abi::S390x,
            (other, _) => return Err(Error::UnknownAbi(other)),
        };
        let fixed_fp_offset = Some(fields.signed(Width::One)?).filter(|&offset| offset != 0);
        let fixed_ra_offset = Some(fields.signed(Width::One)?).filter(|&offset| offset != 0);
        let auxiliary_size = fields.u8()?;
        let function_count = fields.u32()?;
        let row_count = fields.u32()?;
        let rows_size = u64::from(fields.u32()?);

        // Sums of 32-bit fields: none of these can saturate.
        let body = (Self::SIZE as u64).saturating_add(auxiliary_size.into());
        let index_start = body.saturating_add(fields.u32()?.into());
        let rows_start = body.saturating_add(fields.u32()?.into());
        let index_size =
            u64::from(function_count).saturating_mul(version.index_entry_size().into());
        let rows_end = rows_start.saturating_add(rows_size);
        if index_start.saturating_add(index_size) > size || rows_end > size {
            return Err(Error::Truncated);
        }
        Ok(Self {
            version,
            flags,
            abi,
            fixed_fp_offset,
            fixed_ra_offset,
            auxiliary_size,
            function_count,
            row_count,
            index_start,
            rows_start,
            rows_end,
        })
    }

    /// Whether `flag` is set.
    #[inline]
    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}
