// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The contents of sections: decompressed, and relocated where that is needed.

use std::ops::Range;

use object::elf::{self, CompressionHeader32, CompressionHeader64, Rela64, Sym64};
use object::read::elf::{CompressionHeader, Rela, Sym};
use object::{pod, Endianness};

use super::data::SIZE_LIMIT;
use super::headers::Section;
use super::{Blob, Elf, Segment};
use crate::Error;

const BAD_COMPRESSION: Error = Error::Malformed("compressed section");
const BAD_RELOCATION: Error = Error::Malformed("relocation");

impl Elf {
    /// The section called `name`, unless it is absent or has no contents.
    pub fn section(&self, name: &str) -> Result<Option<Blob>, Error> {
        let Some((_, section)) = self.headers.section(name) else {
            return self.legacy_compressed_section(name);
        };
        let stored = self.contents(section)?;
        let bytes = match (section.flags.contains(elf::SHF_COMPRESSED), self.is_64_bit()) {
            (false, _) => stored,
            (true, false) => self.expand::<CompressionHeader32<Endianness>>(&stored)?,
            (true, true) => self.expand::<CompressionHeader64<Endianness>>(&stored)?,
        };
        Ok(Some(Blob { address: section.address, bytes }))
    }

    /// The address of the section called `name`, whether or not the file has its bytes.
    pub fn section_address(&self, name: &str) -> Option<u64> {
        let mut all = self.headers.sections.iter();
        Some(all.find(|section| self.headers.is_named(section, name))?.address)
    }

    /// Whether `.debug_frame` or a section with the standard flag is compressed.
    pub fn has_compressed_sections(&self) -> bool {
        self.headers.sections.iter().any(|section| {
            section.flags.contains(elf::SHF_COMPRESSED)
                || self.headers.is_named(section, ".zdebug_frame")
        })
    }

    /// The `.eh_frame_hdr` section.
    pub fn eh_frame_hdr(&self) -> Result<Option<Blob>, Error> {
        self.section_or_segment(".eh_frame_hdr", elf::PT_GNU_EH_FRAME)
    }

    /// The size of `.eh_frame_hdr`, or 0 if none is loaded.
    pub(crate) fn eh_frame_hdr_size(&self) -> u64 {
        self.headers.segment(elf::PT_GNU_EH_FRAME).map_or(0, |segment| segment.file_size)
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

    fn section_or_segment(
        &self,
        name: &str,
        kind: elf::ProgramType,
    ) -> Result<Option<Blob>, Error> {
        if self.has_sections() {
            return self.section(name);
        }
        let Some(segment) = self.headers.segment(kind) else { return Ok(None) };
        let bytes = self.data.read(segment.file_offset, segment.file_size)?;
        Ok(Some(Blob { address: segment.address, bytes }))
    }

    pub(crate) fn has_sections(&self) -> bool {
        !self.headers.sections.is_empty()
    }

    pub(crate) fn has_section(&self, name: &str) -> bool {
        self.headers.section(name).is_some()
    }

    /// The bytes of `segment`, with link-time addresses in the pointers that the dynamic linker
    /// would fill. Only `Rela` records keep those apart.
    pub(crate) fn relocated(&self, segment: &Segment) -> Result<Vec<u8>, Error> {
        let mut bytes = self.data.read(segment.file_offset, segment.file_size)?;
        let Some(relative) = self.arch().map(|arch| arch.relative) else { return Ok(bytes) };
        let dynamic = |tag| self.headers.dynamic_value(tag).filter(|&value| value != 0);
        let Some((address, size)) = dynamic(elf::DT_RELA).zip(dynamic(elf::DT_RELASZ)) else {
            return Ok(bytes);
        };
        let (endian, relocations) = (self.headers.endian, self.read(address, size as usize)?);
        for relocation in records::<Rela64<Endianness>>(&relocations) {
            let place = relocation.r_offset(endian).wrapping_sub(segment.address) as usize;
            let field = bytes.get_mut(place..).and_then(<[u8]>::first_chunk_mut);
            if let Some(field) = field.filter(|_| relocation.r_type(endian, false) == relative) {
                let value = relocation.r_addend(endian);
                *field =
                    if self.is_little_endian() { value.to_le_bytes() } else { value.to_be_bytes() };
            }
        }
        Ok(bytes)
    }

    /// The link-time addresses of the code: of its sections, or of its segments if there are none.
    pub fn code_ranges(&self) -> Vec<Range<u64>> {
        if self.headers.sections.is_empty() {
            let segments = self.segments().iter().filter(|segment| segment.executable);
            return segments.map(|segment| segment.addresses()).collect();
        }
        let sections = self.headers.sections.iter();
        let code = sections.filter(|section| section.flags.contains(elf::SHF_EXECINSTR));
        code.map(|section| section.address..section.address.saturating_add(section.size)).collect()
    }

    pub(super) fn contents(&self, section: &Section) -> Result<Vec<u8>, Error> {
        self.data.read(section.file_offset, section.size)
    }

    pub(super) fn linked_contents(&self, section: &Section) -> Result<Vec<u8>, Error> {
        let linked = self.headers.sections.get(section.link as usize);
        self.contents(linked.ok_or(Error::Malformed("section link"))?)
    }

    fn expand<H>(&self, stored: &[u8]) -> Result<Vec<u8>, Error>
    where
        H: CompressionHeader<Endian = Endianness>,
    {
        let endian = self.headers.endian;
        let (header, stream) = pod::from_bytes::<H>(stored).map_err(|()| BAD_COMPRESSION)?;
        decompress(header.ch_type(endian), stream, header.ch_size(endian).into())
    }

    /// Older toolchains store `.debug_x` as `.zdebug_x`.
    fn legacy_compressed_section(&self, name: &str) -> Result<Option<Blob>, Error> {
        let name = name.strip_prefix(".debug_").map(|rest| format!(".zdebug_{rest}"));
        let Some((_, section)) = name.and_then(|name| self.headers.section(&name)) else {
            return Ok(None);
        };
        let stored = self.contents(section)?;
        let parts = stored.strip_prefix(b"ZLIB").and_then(<[u8]>::split_first_chunk);
        let (size, stream) = parts.ok_or(BAD_COMPRESSION)?;
        let bytes = decompress(elf::ELFCOMPRESS_ZLIB, stream, u64::from_be_bytes(*size))?;
        Ok(Some(Blob { address: section.address, bytes }))
    }

    /// Applies the PC-relative relocations of the section at `index`, in a 64-bit object.
    fn relocate(&self, index: usize, bytes: &mut [u8]) -> Result<(), Error> {
        let endian = self.headers.endian;
        let mut sections = self.headers.sections.iter();
        let Some(table) =
            sections.find(|table| table.kind == elf::SHT_RELA && table.info as usize == index)
        else {
            return Ok(());
        };
        let (relocations, symbols) = (self.contents(table)?, self.linked_contents(table)?);
        let symbols = records::<Sym64<Endianness>>(&symbols);
        for relocation in records::<Rela64<Endianness>>(&relocations) {
            let kind = Rela::r_type(relocation, endian, false);
            let mut known = self.arch().into_iter().flat_map(|arch| arch.pc_relative);
            let Some((_, width)) = known.find(|&(other, _)| other == kind) else { continue };
            let symbol = symbols.get(Rela::r_sym(relocation, endian, false) as usize);
            let place = relocation.r_offset(endian);
            let target = symbol.ok_or(BAD_RELOCATION)?.st_value(endian);
            let value = target.wrapping_add_signed(relocation.r_addend(endian)).wrapping_sub(place);
            let field = bytes.get_mut(place as usize..).and_then(|rest| rest.get_mut(..width));
            let field = field.ok_or(BAD_RELOCATION)?;
            field.copy_from_slice(&value.to_le_bytes()[..width]);
            if !self.is_little_endian() {
                field.reverse();
            }
        }
        Ok(())
    }
}

/// The whole records in `bytes`.
pub(super) fn records<T: pod::Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(records, _)| records)
}

fn decompress(kind: elf::CompressionType, stream: &[u8], size: u64) -> Result<Vec<u8>, Error> {
    if size > SIZE_LIMIT {
        return Err(Error::TooLarge(size));
    }
    let mut bytes = vec![0; size as usize];
    let written = match kind {
        elf::ELFCOMPRESS_ZLIB => {
            let parts = std::iter::once(stream);
            miniz_oxide::inflate::decompress_slice_iter_to_slice(&mut bytes, parts, true, false)
                .ok()
        }
        elf::ELFCOMPRESS_ZSTD => {
            ruzstd::decoding::FrameDecoder::new().decode_all(stream, &mut bytes).ok()
        }
        _ => None,
    };
    if written != Some(bytes.len()) {
        return Err(BAD_COMPRESSION);
    }
    Ok(bytes)
}
