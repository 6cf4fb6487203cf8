// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The DWARF of an object.

mod index;
mod line_table;
mod live_code;
mod range_index;
mod split;
mod subprograms;

use std::cell::Cell;
use std::sync::Arc;

use gimli::{Abbreviation, DwarfSections, EndianSlice, RunTimeEndian, SectionId, UnitOffset};
use runwind_elf::Elf;

pub use index::LineIndex;
pub use live_code::LiveCode;
pub(crate) use split::SplitFiles;
use split::SplitSections;
pub use split::SplitUnit;

/// The limit for all sections of one object, decompressed.
const MOST_BYTES: usize = 1 << 30;

/// What gimli reads from.
pub type Slice<'a> = EndianSlice<'a, RunTimeEndian>;
type UnitRef<'u, 'a> = gimli::UnitRef<'u, Slice<'a>>;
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
}

/// What the sections are wanted for. Those that it does not take stay unread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Source lines and inlined functions.
    Lines,
    /// The locations and types of variables too.
    Variables,
}

/// An entry's offset, its depth in the tree, and its abbreviation.
type RawEntry<'u> = (UnitOffset, isize, &'u Abbreviation);

/// The entries of `unit`, from `first` or else from its root. No attribute is parsed.
pub fn walk<'u, 'a>(
    unit: UnitRef<'u, 'a>,
    first: Option<UnitOffset>,
) -> gimli::Result<impl Iterator<Item = gimli::Result<RawEntry<'u>>> + use<'u, 'a>> {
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

/// Reads the sections of one object's files, within one limit for them all.
struct Loader {
    purpose: Purpose,
    endian: RunTimeEndian,
    size: Cell<usize>,
}

impl Loader {
    fn new(holder: &Elf, purpose: Purpose) -> Self {
        let endian =
            if holder.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        Self { purpose, endian, size: Cell::new(0) }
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
    fn section(&self, elf: &Elf, id: SectionId, name: Option<&str>) -> Result<Vec<u8>, Error> {
        let Some(name) = name.filter(|_| self.takes(id)) else { return Ok(Vec::new()) };
        let bytes = elf.section(name)?.map_or(Vec::new(), |section| section.bytes);
        if self.size.get() + bytes.len() > MOST_BYTES {
            return Err(Error::TooLarge);
        }
        self.size.set(self.size.get() + bytes.len());
        Ok(bytes)
    }

    fn sections(&self, elf: &Elf) -> Result<DwarfSections<Vec<u8>>, Error> {
        DwarfSections::load(|id| self.section(elf, id, Some(id.name())))
    }

    fn slice<'a>(&self, bytes: &'a [u8]) -> Slice<'a> {
        Slice::new(bytes, self.endian)
    }
}

/// The sections of a file that has DWARF, those that `dwz` moved to a shared file, and those
/// that the compiler split off, which are read when they are first needed.
pub struct Sections {
    loader: Loader,
    own: DwarfSections<Vec<u8>>,
    supplement: Option<DwarfSections<Vec<u8>>>,
    split: SplitSections,
    live: LiveCode,
}

impl Sections {
    /// The DWARF in `holder`, which describes `object`.
    pub(crate) fn read(
        object: &Elf,
        holder: &Elf,
        supplement: Option<&Elf>,
        split_files: Arc<SplitFiles>,
        purpose: Purpose,
    ) -> Result<Self, Error> {
        let loader = Loader::new(holder, purpose);
        let own = loader.sections(holder)?;
        let supplement = supplement.map(|elf| loader.sections(elf)).transpose()?;
        let split = SplitSections::new(&own.borrow(|bytes| loader.slice(bytes)), split_files);
        Ok(Self { loader, own, supplement, split, live: LiveCode::of(object) })
    }

    /// The sections, as gimli reads them.
    pub fn dwarf(&self) -> gimli::Dwarf<Slice<'_>> {
        self.own.borrow_with_sup(self.supplement.as_ref(), |bytes| self.loader.slice(bytes))
    }

    /// What a unit of [`dwarf`](Self::dwarf) stands for, if it is only a skeleton.
    pub fn split_unit<'a>(
        &'a self,
        skeleton: UnitRef<'_, 'a>,
    ) -> Result<Option<SplitUnit<'a>>, Error> {
        self.split.unit(&self.loader, skeleton)
    }

    /// Tells the code that was linked from that which was dropped.
    pub fn live_code(&self) -> &LiveCode {
        &self.live
    }

    /// The bytes that have been read so far.
    pub fn size(&self) -> usize {
        self.loader.size.get()
    }
}
