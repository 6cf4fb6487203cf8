// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What can go wrong with a file.

use runwind_core::sframe;

/// Why a file could not be read or converted.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operating system refused a read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The ELF magic number is missing.
    #[error("not an ELF file")]
    NotElf,
    /// The headers point past the end of the file.
    #[error("the ELF file is truncated")]
    Truncated,
    /// The file is no longer the one that was opened.
    #[error("the file has been overwritten")]
    Overwritten,
    /// The named part of the file makes no sense.
    #[error("the ELF file has a malformed {0}")]
    Malformed(&'static str),
    /// A part of the file has this many bytes, which is more than is ever read at once.
    #[error("a part of the ELF file has {0} bytes; the limit is 2 GiB")]
    TooLarge(u64),
    /// No segment has file contents at this link-time address.
    #[error("the ELF file has nothing at address {0:#x}")]
    Unmapped(u64),
    /// SFrame has no ABI for the file's architecture, which is named.
    #[error("SFrame is defined for 64-bit x86-64, arm64 and s390x code, and this is {0}")]
    UnsupportedMachine(String),
    /// The file's code has no addresses yet.
    #[error("this is a relocatable object; link it first")]
    Relocatable,
    /// The `.sframe` section cannot be decoded.
    #[error("bad .sframe section: {0}")]
    BadSframe(sframe::Error),
    /// The converted rules do not fit in a section.
    #[error(transparent)]
    Encode(#[from] crate::encode::EncodeError),
}

impl From<sframe::Error> for Error {
    fn from(error: sframe::Error) -> Self {
        Self::BadSframe(error)
    }
}
