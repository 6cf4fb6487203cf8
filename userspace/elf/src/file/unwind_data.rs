// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finding a file's unwind sections, with or without section headers.

use std::ops::Range;

use object::elf;
use runwind_core::address::Address;
use runwind_core::sframe::Section;

use super::{Blob, Elf, Machine};
use crate::cfi::{self, Cfi, Entry};
use crate::Error;

/// The ID, version and augmentation of the CIE that C runtimes begin `.eh_frame` with.
const FIRST_CIE: &[u8] = b"\0\0\0\0\x01zR\0";
/// How many look-alikes of that CIE are examined in a segment.
const CANDIDATE_LIMIT: usize = 16;

impl Elf {
    /// The `.eh_frame_hdr` section.
    pub fn eh_frame_hdr(&self) -> Result<Option<Blob>, Error> {
        self.section_or_segment(".eh_frame_hdr", elf::PT_GNU_EH_FRAME)
    }

    /// The size of `.eh_frame_hdr`, or 0 if none is loaded.
    pub(crate) fn eh_frame_hdr_size(&self) -> u64 {
        self.headers.segment(elf::PT_GNU_EH_FRAME).map_or(0, |it| it.file_size)
    }

    /// The `.eh_frame` section, without arm64's marks for the B key and for tagged frames.
    pub fn eh_frame(&self) -> Result<Option<Blob>, Error> {
        let mut section = self.stored_eh_frame()?;
        if let Some(blob) = section.as_mut().filter(|_| self.machine() == Machine::Aarch64) {
            cfi::remove_arm64_marks(&mut blob.bytes, cfi::endian(self));
        }
        Ok(section)
    }

    fn stored_eh_frame(&self) -> Result<Option<Blob>, Error> {
        if !self.headers.sections.is_empty() {
            return self.section(".eh_frame");
        }
        let header = self.eh_frame_hdr()?;
        let Some((address, fdes)) = header.and_then(|it| cfi::read_header(self, &it)) else {
            return self.search_for_eh_frame();
        };
        // Not every linker ends the section with a terminator, so the last FDE marks the end.
        let size = match fdes.into_iter().max() {
            Some(last) => {
                let start = self.read(address.saturating_add(last as u64), 12)?;
                let entry = Entry::at(&start, 0, cfi::endian(self));
                last.saturating_add(entry.map_or(0, |entry| entry.end))
            }
            None => cfi::terminated_size(&self.read(address, usize::MAX)?, cfi::endian(self)),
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
                let size = cfi::terminated_size(&bytes[start..], cfi::endian(self));
                let address = segment.address + start as u64;
                let blob = Blob { address, bytes: bytes[start..][..size].to_vec() };
                let fdes = Cfi::eh_frame(self, &blob).index().fdes;
                if fdes.iter().any(|fde| !segment.executable || fde.code.contains(&self.entry())) {
                    return Ok(Some(blob));
                }
            }
        }
        Ok(None)
    }

    /// The `.debug_frame` section. It is not loaded, so only section headers lead to it.
    pub fn debug_frame(&self) -> Result<Option<Blob>, Error> {
        self.section(".debug_frame")
    }

    /// The `.sframe` section; in a relocatable object, with every section placed at address 0.
    pub fn sframe(&self) -> Result<Option<Blob>, Error> {
        let mut sframe = self.section_or_segment(".sframe", elf::PT_GNU_SFRAME)?;
        if let (Some(blob), Some((index, _))) = (&mut sframe, self.headers.section(".sframe")) {
            if self.is_relocatable() && self.is_64_bit() {
                self.relocate(index, &mut blob.bytes)?;
            }
        }
        Ok(sframe)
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
        let mut ranges = Vec::new();
        let mut add = |mut cfi: Cfi| ranges.extend(cfi.index().fdes.into_iter().map(|it| it.code));
        if let Some(blob) = self.eh_frame()? {
            add(Cfi::eh_frame(self, &blob));
        }
        if let Ok(Some(blob)) = self.debug_frame() {
            add(Cfi::debug_frame(self, &blob));
        }
        Ok(sorted(ranges))
    }

    fn sframe_ranges(&self) -> Result<Vec<Range<u64>>, Error> {
        let Some(blob) = self.sframe()? else { return Ok(Vec::new()) };
        let section = Section::parse(&blob.bytes)?;
        let ranges = section.functions().flatten().map(|function| {
            let start = function.start.address(Address(blob.address)).0;
            start..start.saturating_add(function.size.into())
        });
        Ok(ranges.filter(|range| !range.is_empty()).collect())
    }

    fn section_or_segment(
        &self,
        name: &str,
        kind: elf::ProgramType,
    ) -> Result<Option<Blob>, Error> {
        if !self.headers.sections.is_empty() {
            return self.section(name);
        }
        let Some(segment) = self.headers.segment(kind) else { return Ok(None) };
        let bytes = self.data.read(segment.file_offset, segment.file_size)?;
        Ok(Some(Blob { address: segment.address, bytes }))
    }
}

fn sorted(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| (range.start, range.end));
    ranges.dedup();
    ranges
}
