// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The DWARF of an object.

mod lines;

use gimli::{DwarfSections, EndianSlice, RunTimeEndian, SectionId};
use runwind_elf::Elf;

pub use lines::{LineIndex, SourceFrame};

/// Of one object, decompressed.
const MOST_BYTES: usize = 1 << 30;

/// What gimli reads from.
pub type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

/// Why DWARF cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A section cannot be read.
    #[error(transparent)]
    Elf(#[from] runwind_elf::Error),
    /// Its content makes no sense.
    #[error(transparent)]
    Malformed(#[from] gimli::Error),
    /// It would take too much memory.
    #[error("there is more of it than the limit of {} MiB", MOST_BYTES >> 20)]
    TooLarge,
}

/// What the sections are wanted for. Those that it does not take stay unread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Source lines and inlined functions.
    Lines,
    /// The locations and types of variables too.
    Variables,
}

impl Purpose {
    fn takes(self, section: SectionId) -> bool {
        use SectionId::*;
        match section {
            DebugAbbrev | DebugAddr | DebugAranges | DebugInfo | DebugLine | DebugLineStr
            | DebugRanges | DebugRngLists | DebugStr | DebugStrOffsets => true,
            DebugLoc | DebugLocLists | DebugTypes => self == Self::Variables,
            _ => false,
        }
    }
}

/// The sections of a file that has DWARF, and those that `dwz` moved to a shared file.
pub struct Sections {
    own: DwarfSections<Vec<u8>>,
    supplement: Option<DwarfSections<Vec<u8>>>,
    endian: RunTimeEndian,
    size: usize,
}

impl Sections {
    pub(crate) fn read(
        holder: &Elf,
        supplement: Option<&Elf>,
        purpose: Purpose,
    ) -> Result<Self, Error> {
        let mut size = 0;
        let mut load = |elf: &Elf| {
            DwarfSections::load(|id| {
                let section = if purpose.takes(id) { elf.section(id.name())? } else { None };
                let bytes = section.map_or(Vec::new(), |section| section.bytes);
                size += bytes.len();
                if size > MOST_BYTES {
                    return Err(Error::TooLarge);
                }
                Ok(bytes)
            })
        };
        let (own, supplement) = (load(holder)?, supplement.map(load).transpose()?);
        let endian =
            if holder.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        Ok(Self { own, supplement, endian, size })
    }

    /// For gimli to read.
    pub fn dwarf(&self) -> gimli::Dwarf<Slice<'_>> {
        self.own.borrow_with_sup(self.supplement.as_ref(), |bytes| Slice::new(bytes, self.endian))
    }

    /// Their bytes.
    pub fn size(&self) -> usize {
        self.size
    }
}
