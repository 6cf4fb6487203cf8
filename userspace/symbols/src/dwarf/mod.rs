// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The DWARF of an object.

mod die;
mod index;
mod line_table;
mod live_code;
mod range_index;
mod split;
mod subprograms;
mod units;

use std::cell::Cell;
use std::sync::Arc;

use gimli::{Abbreviation, EndianSlice, RunTimeEndian, SectionId, UnitOffset};
use runwind_elf::Elf;
use typed_arena::Arena;

pub use die::Die;
pub use index::LineIndex;
pub(crate) use split::SplitFiles;
pub use units::Units;

/// The limit for all sections of one object, decompressed.
const MOST_BYTES: usize = 1 << 30;

/// What gimli reads from.
pub type Slice<'a> = EndianSlice<'a, RunTimeEndian>;
type Dwarf<'a> = gimli::Dwarf<Slice<'a>>;
type UnitRef<'a> = gimli::UnitRef<'a, Slice<'a>>;
type Entry<'a> = gimli::DebuggingInformationEntry<Slice<'a>>;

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
    /// A unit was split off to this file, which is not there.
    #[error("part of it is in {0}, which was not found")]
    SplitFileMissing(String),
    /// A unit was split off to this file, which has been replaced since.
    #[error("{0} is from another build")]
    SplitFileStale(String),
    /// The `.dwp` package is damaged, which is the problem of each unit in it.
    #[error(transparent)]
    Package(#[from] Arc<Error>),
}

/// What the sections are wanted for. Those that it does not take stay unread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Source lines and inlined functions.
    Lines,
    /// The locations and types of variables too.
    Variables,
}

/// The offset, the depth and the abbreviation of each entry of `unit`, from `first` or else from
/// its root. No attribute is parsed.
pub fn walk(
    unit: UnitRef<'_>,
    first: Option<UnitOffset>,
) -> gimli::Result<impl Iterator<Item = gimli::Result<(UnitOffset, isize, &Abbreviation)>>> {
    let mut entries = unit.unit.entries_raw(first)?;
    let mut next = move || {
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            if let Some(abbreviation) = entries.read_abbreviation()? {
                entries.skip_attributes(abbreviation.attributes())?;
                return Ok(Some((offset, depth, abbreviation)));
            }
        }
        Ok(None)
    };
    Ok(std::iter::from_fn(move || next().transpose()))
}

/// Reads and keeps the sections of one object's files, within one limit for them all.
struct Loader {
    purpose: Purpose,
    endian: RunTimeEndian,
    sections: Arena<Vec<u8>>,
    size: Cell<usize>,
}

impl Loader {
    fn new(holder: &Elf, purpose: Purpose) -> Self {
        let endian =
            if holder.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        Self { purpose, endian, sections: Arena::new(), size: Cell::new(0) }
    }

    fn takes(&self, section: SectionId) -> bool {
        use SectionId::*;
        match section {
            DebugAbbrev | DebugAddr | DebugCuIndex | DebugInfo | DebugLine | DebugLineStr
            | DebugRanges | DebugRngLists | DebugStr | DebugStrOffsets => true,
            DebugLoc | DebugLocLists | DebugTypes => self.purpose == Purpose::Variables,
            _ => false,
        }
    }

    /// The section `id`, which in this kind of file has `name`.
    fn section(&self, elf: &Elf, id: SectionId, name: Option<&str>) -> Result<Slice<'_>, Error> {
        let bytes = match name {
            Some(name) if self.takes(id) => elf.section(name)?.map_or(Vec::new(), |own| own.bytes),
            _ => Vec::new(),
        };
        if self.size.get() + bytes.len() > MOST_BYTES {
            return Err(Error::TooLarge);
        }
        self.size.set(self.size.get() + bytes.len());
        Ok(Slice::new(self.sections.alloc(bytes), self.endian))
    }

    fn dwarf(&self, elf: &Elf) -> Result<Dwarf<'_>, Error> {
        Dwarf::load(|id| self.section(elf, id, Some(id.name())))
    }
}
