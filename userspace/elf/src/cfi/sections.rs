// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds `.eh_frame`, with or without section headers, and the functions that CFI describes.

use std::ops::Range;

use gimli::{RunTimeEndian, Vendor};
use runwind_core::address::Address;
use runwind_core::sframe::Section;

use super::{read_header, vendor, Cfi, Entry, Format};
use crate::{Blob, Elf, Error};

/// The ID, version and augmentation of the CIE that C runtimes begin `.eh_frame` with.
const FIRST_CIE: &[u8] = b"\0\0\0\0\x01zR\0";
/// How many look-alikes of that CIE are examined in a segment.
const CANDIDATE_LIMIT: usize = 16;

impl Elf {
    /// The `.eh_frame` section, without arm64's marks for the B key and for tagged frames.
    pub fn eh_frame(&self) -> Result<Option<Blob>, Error> {
        let mut section = self.stored_eh_frame()?;
        if let Some(blob) = section.as_mut().filter(|_| vendor(self) == Vendor::AArch64) {
            remove_arm64_marks(&mut blob.bytes, self.endian());
        }
        Ok(section)
    }

    fn stored_eh_frame(&self) -> Result<Option<Blob>, Error> {
        if self.has_sections() {
            return self.section(".eh_frame");
        }
        let header = self.eh_frame_hdr()?;
        let Some((address, fdes)) = header.and_then(|header| read_header(self, &header)) else {
            return self.search_for_eh_frame();
        };
        // Not every linker ends the section with a terminator, so the last FDE marks the end.
        let size = match fdes.into_iter().max() {
            Some(last) => {
                let start = self.read(address.saturating_add(last as u64), 12)?;
                let entry = Entry::at(&start, 0, self.endian());
                last.saturating_add(entry.map_or(0, |entry| entry.end))
            }
            None => terminated_size(&self.read(address, usize::MAX)?, self.endian()),
        };
        Ok(Some(Blob { address, bytes: self.read(address, size)? }))
    }

    /// Nothing points at the `.eh_frame` of a static program that has lost its section headers.
    /// It is a chain of entries that describes code, unlike that of a file embedded in data.
    /// Where data is executable too, the chain must describe the entry point.
    fn search_for_eh_frame(&self) -> Result<Option<Blob>, Error> {
        for segment in self.segments().iter().filter(|segment| segment.file_size > 0) {
            let bytes = self.read(segment.address, usize::MAX)?;
            let starts = (0..bytes.len().saturating_sub(4)).step_by(4);
            let starts = starts.filter(|start| bytes[start + 4..].starts_with(FIRST_CIE));
            for start in starts.take(CANDIDATE_LIMIT) {
                let size = terminated_size(&bytes[start..], self.endian());
                let address = segment.address + start as u64;
                let blob = Blob { address, bytes: bytes[start..][..size].to_vec() };
                let fdes = Cfi::new(self, &blob, Format::EhFrame).list().fdes;
                if fdes.iter().any(|fde| !segment.executable || fde.code.contains(&self.entry())) {
                    return Ok(Some(blob));
                }
            }
        }
        Ok(None)
    }

    /// The code of each FDE, or of each `.sframe` function if there are none, sorted by address.
    pub fn function_ranges(&self) -> Result<Vec<Range<u64>>, Error> {
        let ranges = self.cfi_ranges()?;
        if ranges.is_empty() {
            return Ok(sorted(self.sframe_ranges()?));
        }
        Ok(ranges)
    }

    /// The code of each FDE, sorted by address.
    pub(crate) fn cfi_ranges(&self) -> Result<Vec<Range<u64>>, Error> {
        let sections = [
            (self.eh_frame()?, Format::EhFrame),
            (self.debug_frame().unwrap_or_default(), Format::DebugFrame),
        ];
        let listings = sections
            .iter()
            .filter_map(|(blob, format)| Some(Cfi::new(self, blob.as_ref()?, *format).list()));
        Ok(sorted(listings.flat_map(|listing| listing.fdes).map(|fde| fde.code).collect()))
    }

    /// The code of each `.sframe` function.
    pub(crate) fn sframe_ranges(&self) -> Result<Vec<Range<u64>>, Error> {
        let Some(blob) = self.sframe()? else { return Ok(Vec::new()) };
        let section = Section::parse(&blob.bytes)?;
        let ranges = section.functions().flatten().map(|function| {
            let start = function.start.address(Address(blob.address)).0;
            start..start.saturating_add(function.size.into())
        });
        Ok(ranges.filter(|range| !range.is_empty()).collect())
    }
}

fn sorted(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| (range.start, range.end));
    ranges.dedup();
    ranges
}

/// The size of the entries at the start of `bytes`, up to a terminator or to what is no entry.
fn terminated_size(bytes: &[u8], endian: RunTimeEndian) -> usize {
    let mut size = 0;
    while let Some(entry) = Entry::at(bytes, size, endian) {
        if entry.id.is_none() || entry.end > bytes.len() {
            break;
        }
        size = entry.end;
    }
    size
}

/// Takes B and G out of each CIE's augmentation. They change no rule, and gimli refuses them.
/// The rest of the CIE moves up, which spoils only its pointer to a personality routine.
fn remove_arm64_marks(bytes: &mut [u8], endian: RunTimeEndian) {
    /// The length, the ID and the version come first.
    const AUGMENTATION: usize = 9;
    let mut offset = 0;
    while let Some(entry) = Entry::at(bytes, offset, endian) {
        let cie = bytes.get_mut(offset + AUGMENTATION..entry.end).filter(|_| entry.id == Some(0));
        let cie = cie.unwrap_or_default();
        let letters = cie.iter().take(8).take_while(|&&letter| letter != 0).count();
        for index in (0..letters).rev() {
            if matches!(cie[index], b'B' | b'G') {
                cie[index] = gimli::DW_CFA_nop.0;
                cie[index..].rotate_left(1);
            }
        }
        offset = entry.end;
    }
}
