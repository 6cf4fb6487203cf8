// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The unwind sections that a file's headers point to.

use object::elf;

use super::{Blob, Elf};
use crate::Error;

impl Elf {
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
        if !self.headers.sections.is_empty() {
            return self.section(name);
        }
        let Some(segment) = self.headers.segment(kind) else { return Ok(None) };
        let bytes = self.data.read(segment.file_offset, segment.file_size)?;
        Ok(Some(Blob { address: segment.address, bytes }))
    }
}
