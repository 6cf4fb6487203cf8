// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Source lines and inlined functions, from DWARF.

use addr2line::Context;
use gimli::{DwarfSections, EndianSlice, RunTimeEndian, SectionId};
use runwind_elf::Elf;

use crate::{demangle, Place};

/// Of one object, decompressed.
const MOST_BYTES: usize = 1 << 30;

/// One function's part in an address.
pub(super) struct Line {
    pub(super) function: Option<Vec<u8>>,
    pub(super) file: Option<String>,
    pub(super) number: u32,
}

type Index<'a> = Context<EndianSlice<'a, RunTimeEndian>>;

struct Sections {
    own: DwarfSections<Vec<u8>>,
    supplement: Option<DwarfSections<Vec<u8>>>,
    size: usize,
}

self_cell::self_cell! {
    pub(super) struct Dwarf {
        owner: Sections,
        #[not_covariant]
        dependent: Index,
    }
}

impl Dwarf {
    pub(super) fn read(elf: &Elf, supplement: Option<&Elf>) -> Result<Self, String> {
        let mut size = 0;
        let own = sections(elf, &mut size)?;
        let supplement = supplement.map(|elf| sections(elf, &mut size)).transpose()?;
        let order = if elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        Self::try_new(Sections { own, supplement, size }, |Sections { own, supplement, .. }| {
            let dwarf = own.borrow_with_sup(supplement.as_ref(), |it| EndianSlice::new(it, order));
            Context::from_dwarf(dwarf).map_err(|error| error.to_string())
        })
    }

    /// The bytes of its sections.
    pub(super) fn size(&self) -> usize {
        self.borrow_owner().size
    }

    /// Innermost first. The last is in the function that the others were inlined into.
    pub(super) fn lines(&self, address: u64) -> gimli::Result<Vec<Line>> {
        self.with_dependent(|_, index| {
            let mut frames = index.find_frames(address).skip_all_loads()?;
            let mut lines = Vec::new();
            while let Some(addr2line::Frame { function, location, .. }) = frames.next()? {
                // The outermost must stay, as it is the frame's own.
                lines.truncate(Place::MOST - 1);
                lines.push(Line {
                    function: function.map(|it| demangle(it.name.slice()).into_owned()),
                    file: location.as_ref().and_then(|it| it.file).map(str::to_owned),
                    number: location.and_then(|it| it.line).unwrap_or(0),
                });
            }
            Ok(lines)
        })
    }
}

fn sections(elf: &Elf, size: &mut usize) -> Result<DwarfSections<Vec<u8>>, String> {
    use SectionId::*;
    DwarfSections::load(|id| {
        // The rest, some of it large, is about variables, types and macros.
        let (DebugAbbrev | DebugAddr | DebugAranges | DebugInfo | DebugLine | DebugLineStr
        | DebugRanges | DebugRngLists | DebugStr | DebugStrOffsets) = id
        else {
            return Ok(Vec::new());
        };
        let section = elf.section(id.name()).map_err(|error| error.to_string())?;
        let bytes = section.map_or(Vec::new(), |section| section.bytes);
        *size += bytes.len();
        if *size > MOST_BYTES {
            return Err(format!("there is more of it than the limit of {} MiB", MOST_BYTES >> 20));
        }
        Ok(bytes)
    })
}
