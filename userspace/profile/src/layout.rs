// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What other tools need to know of an ELF file to find a frame's code in it.

use runwind_elf::{Elf, Segment};

/// How an object is loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The object is an executable, and neither a library nor the dynamic linker.
    pub is_program: bool,
    /// Its `PT_LOAD` segments, in the order of the file.
    pub segments: Vec<Segment>,
}

impl Layout {
    /// The most segments that are kept. Linkers make about four.
    pub const MOST_SEGMENTS: usize = 64;

    pub(crate) fn of(elf: &Elf) -> Self {
        Self {
            is_program: elf.is_program() && !elf.is_dynamic_linker(),
            segments: elf.segments().iter().take(Self::MOST_SEGMENTS).copied().collect(),
        }
    }

    pub(crate) fn code_segments(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.executable)
    }

    /// The link-time address of the code at a file offset.
    pub(crate) fn address_of(&self, file_offset: u64) -> Option<u64> {
        self.code_segments().find_map(|segment| {
            let distance = file_offset.checked_sub(segment.file_offset)?;
            segment.address.checked_add(distance).filter(|_| distance < segment.file_size)
        })
    }
}
