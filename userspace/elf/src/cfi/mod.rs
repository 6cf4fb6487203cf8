// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The entries of `.eh_frame` and `.debug_frame`, read so that a bad one does not hide the rest.

mod index;
mod overlap;
mod sections;
mod state;
mod usual;

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use gimli::{
    BaseAddresses, CallFrameInstructionIter, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, Reader,
    RunTimeEndian, UnwindSection, Vendor,
};

use crate::{Blob, Elf};
pub use index::{Columns, Index, Row};
pub(crate) use overlap::share_out;
pub use state::State;
pub(crate) use state::{next_position, Change};
pub(crate) use usual::usual_instruction;
use usual::UsualFde;

pub(crate) type Slice<'a> = EndianSlice<'a, RunTimeEndian>;
pub(crate) type Cie<'a> = gimli::CommonInformationEntry<Slice<'a>>;
pub(crate) type Instructions<'a> = CallFrameInstructionIter<'a, Slice<'a>>;

/// Which of the two encodings a section has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// `.eh_frame`, which is loaded.
    EhFrame,
    /// `.debug_frame`, as DWARF defines it.
    DebugFrame,
}

/// The frame around a CIE or an FDE.
struct Entry {
    /// The offset of the next entry.
    end: usize,
    /// The first half of its CIE ID or CIE pointer. A terminator has none.
    id: Option<u32>,
}

impl Entry {
    #[inline]
    fn at(bytes: &[u8], offset: usize, endian: RunTimeEndian) -> Option<Self> {
        let mut rest = Slice::new(bytes.get(offset..)?, endian);
        let (length, _) = rest.read_initial_length().ok()?;
        let end = (bytes.len() - rest.len()).checked_add(length)?;
        Some(Self { end, id: rest.read_u32().ok().filter(|_| length > 0) })
    }
}

/// What `.eh_frame_hdr` says: the address of `.eh_frame`, and the offsets of the FDEs in it.
fn read_header(elf: &Elf, header: &Blob) -> Option<(u64, Vec<usize>)> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.address);
    let parsed = EhFrameHdr::new(&header.bytes, elf.endian()).parse(&bases, elf.word()).ok()?;
    let address = parsed.eh_frame_ptr().direct().ok()?;
    let mut offsets = Vec::new();
    if let Some(table) = parsed.table() {
        let mut entries = table.iter(&bases);
        while let Ok(Some((_, fde))) = entries.next() {
            offsets.extend(fde.pointer().checked_sub(address).map(|offset| offset as usize));
        }
    }
    Some((address, offsets))
}

/// A frame description entry.
pub(crate) struct Fde<'a> {
    offset: usize,
    pub cie: Rc<Cie<'a>>,
    /// The address of its code.
    pub start: u64,
    size: u64,
    /// Its instructions, unless only gimli knows where they are.
    pub instructions: Option<&'a [u8]>,
}

/// Where an FDE is, and what it describes.
pub(crate) struct IndexedFde {
    pub code: Range<u64>,
    pub offset: usize,
}

/// The FDEs of a section that describe code.
#[derive(Default)]
pub(crate) struct Listing {
    pub fdes: Vec<IndexedFde>,
    /// The number of entries that could not be parsed.
    pub unreadable: usize,
}

enum Kind<'a> {
    Eh(EhFrame<Slice<'a>>),
    Debug(DebugFrame<Slice<'a>>),
}

/// Runs the same code on either kind of section.
macro_rules! with_section {
    ($kind:expr, $section:ident => $body:expr) => {
        match $kind {
            Kind::Eh($section) => $body,
            Kind::Debug($section) => $body,
        }
    };
}

/// A section of call frame information.
pub(crate) struct Cfi<'a> {
    elf: &'a Elf,
    bytes: &'a [u8],
    address: u64,
    kind: Kind<'a>,
    bases: BaseAddresses,
    cies: BTreeMap<usize, gimli::Result<Rc<Cie<'a>>>>,
}

impl<'a> Cfi<'a> {
    pub(crate) fn new(elf: &'a Elf, blob: &'a Blob, format: Format) -> Self {
        let mut kind = match format {
            Format::EhFrame => Kind::Eh(EhFrame::new(&blob.bytes, elf.endian())),
            Format::DebugFrame => Kind::Debug(DebugFrame::new(&blob.bytes, elf.endian())),
        };
        with_section!(&mut kind, section => {
            section.set_address_size(elf.word());
            section.set_vendor(vendor(elf));
        });
        let mut bases = BaseAddresses::default().set_eh_frame(blob.address);
        bases.eh_frame.text = elf.generated_text();
        Self { elf, bytes: &blob.bytes, address: blob.address, kind, bases, cies: BTreeMap::new() }
    }

    /// Lists the FDEs.
    pub(crate) fn list(&mut self) -> Listing {
        let is_eh_frame = matches!(self.kind, Kind::Eh(_));
        let cie_id = if is_eh_frame { 0 } else { u32::MAX };
        let mut listing = Listing::default();
        let (mut offset, mut intact) = (0, true);
        while let Some(entry) = Entry::at(self.bytes, offset, self.elf.endian()) {
            if entry.id.is_some_and(|id| id != cie_id) && !self.add(offset, &mut listing.fdes) {
                listing.unreadable += 1;
            }
            intact &= entry.id.is_some() || entry.end == self.bytes.len();
            offset = entry.end;
        }
        if is_eh_frame && !(intact && offset == self.bytes.len() && listing.unreadable == 0) {
            self.add_from_header(&mut listing.fdes);
        }
        listing
    }

    /// A wrong length derails the walk from entry to entry, but the search table still leads
    /// to each FDE.
    fn add_from_header(&mut self, fdes: &mut Vec<IndexedFde>) {
        let header = self.elf.eh_frame_hdr().ok().flatten();
        let Some((_, mut offsets)) = header.and_then(|header| read_header(self.elf, &header))
        else {
            return;
        };
        offsets.sort_unstable();
        offsets.dedup();
        offsets.retain(|offset| fdes.binary_search_by_key(offset, |fde| fde.offset).is_err());
        for offset in offsets {
            self.add(offset, fdes);
        }
    }

    /// Returns whether there is an FDE at `offset`.
    fn add(&mut self, offset: usize, fdes: &mut Vec<IndexedFde>) -> bool {
        let Some(fde) = self.fde(offset).filter(|fde| fde.size <= u32::MAX.into()) else {
            return false;
        };
        let start = fde.start;
        // Linkers leave the FDEs of discarded functions behind, empty or aimed at no code.
        if let Some(segment) = self.elf.code_segment(start).filter(|_| start != 0) {
            let code = start..start.saturating_add(fde.size).min(segment.addresses().end);
            if !code.is_empty() {
                fdes.push(IndexedFde { code, offset });
            }
        }
        true
    }

    /// The FDE at `offset`, unless it is malformed.
    #[inline(always)]
    pub(crate) fn fde(&mut self, offset: usize) -> Option<Fde<'a>> {
        self.usual_fde(offset).or_else(|| self.any_fde(offset))
    }

    /// The first FDE of each CIE is left to gimli, which parses the CIE too.
    #[inline(always)]
    fn usual_fde(&self, offset: usize) -> Option<Fde<'a>> {
        let Kind::Eh(_) = self.kind else { return None };
        let UsualFde { cie_offset, start, size, instructions } =
            UsualFde::at(self.bytes, offset, self.endian())?;
        let cie =
            self.cies.get(&cie_offset)?.as_ref().ok().filter(|cie| UsualFde::belongs_with(cie))?;
        let start = self.address.wrapping_add_signed(start);
        Some(Fde { offset, cie: cie.clone(), start, size, instructions: Some(instructions) })
    }

    fn any_fde(&mut self, offset: usize) -> Option<Fde<'a>> {
        let fde = with_section!(&self.kind, section => {
            section.fde_from_offset(&self.bases, offset.into(), |section, bases, cie| {
                let parse = || section.cie_from_offset(bases, cie).map(Rc::new);
                self.cies.entry(cie.0).or_insert_with(parse).clone().map(|cie| (*cie).clone())
            })
        });
        let fde = fde.ok()?;
        let cie = self.cies.get(&fde.cie().offset())?.clone().ok()?;
        Some(Fde { offset, cie, start: fde.initial_address(), size: fde.len(), instructions: None })
    }

    #[inline]
    pub(crate) fn endian(&self) -> RunTimeEndian {
        self.elf.endian()
    }

    pub(crate) fn initial_instructions<'s>(&'s self, cie: &Cie<'s>) -> Instructions<'s> {
        with_section!(&self.kind, section => cie.instructions(section, &self.bases))
    }

    pub(crate) fn instructions(&self, fde: &Fde) -> Option<Instructions<'_>> {
        with_section!(&self.kind, section => {
            let cie = self.cies.get(&fde.cie.offset())?.as_deref().ok()?;
            let cie = |_: &_, _: &_, _| Ok(cie.clone());
            let parsed = section.fde_from_offset(&self.bases, fde.offset.into(), cie).ok()?;
            Some(parsed.instructions(section, &self.bases))
        })
    }

    pub(crate) fn expression(&self, place: gimli::UnwindExpression<usize>) -> Option<Slice<'a>> {
        let bytes = self.bytes.get(place.offset..)?.get(..place.length)?;
        Some(Slice::new(bytes, self.elf.endian()))
    }
}

fn vendor(elf: &Elf) -> Vendor {
    elf.arch().map_or(Vendor::Default, |arch| arch.vendor)
}
