// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a mapped ELF file says of itself. Sleeping contexts only.
//!
//! Every byte comes from the page cache, so no process can change what others rely on.

use kernel::prelude::*;
use kernel::sync::Arc;

use super::budget::Budget;
use super::program_headers::{self, ProgramHeader, Read, Unreadable, GNU_SFRAME, LOAD};
use super::tables::{ObjectSection, Segment};
use crate::limits;
use crate::runwind_core::address::{Address, FileOffset};
use crate::runwind_core::sframe::Header;
use crate::runwind_core::step::Memory;
use crate::sys::user_memory::UserMemory;
use crate::sys::vma::Vma;
use crate::sys::{charged, file};

impl From<Unreadable> for Error {
    fn from(_: Unreadable) -> Self {
        EAGAIN
    }
}

/// Reads the start of the file that `mapping` is of.
pub(super) fn start_of<'a>(mapping: &'a Vma, memory: &'a UserMemory<'a>) -> impl Read + 'a {
    move |offset, buffer: &mut [u8]| {
        // Some linkers leave a gap between segments, so the one before is worth a try too.
        let before = || memory.space.vma(Address(mapping.start.0.checked_sub(1)?));
        read_at(mapping, mapping.file_base(), offset, buffer, memory)
            || before().is_some_and(|it| read_at(mapping, it.file_base(), offset, buffer, memory))
    }
}

/// A page that is not cached is brought in by a fault, if the file is mapped there as from `base`.
fn read_at(
    mapping: &Vma,
    base: Address,
    offset: u64,
    buffer: &mut [u8],
    memory: &UserMemory<'_>,
) -> bool {
    let Some(file) = mapping.loaded_file() else { return false };
    let address = Address(base.0.wrapping_add(offset));
    let is_mapped = || {
        let there = memory.space.vma(address);
        there.is_some_and(|there| there.inode() == mapping.inode() && there.file_base() == base)
    };
    file::read_cached(file, FileOffset(offset), buffer)
        || (is_mapped()
            && memory.read(address, buffer).is_ok()
            && file::read_cached(file, FileOffset(offset), buffer))
}

/// The file's `.sframe`, if it has one for this architecture. EAGAIN means that this cannot be told now.
pub(super) fn find_section(
    code: &Vma,
    memory: &UserMemory<'_>,
    budget: &Arc<Budget>,
) -> Result<Option<Arc<ObjectSection>>> {
    let read = start_of(code, memory);
    let (mut section, mut texts) = (None, KVec::<ProgramHeader>::new());
    for header in program_headers::list(&read)? {
        let header = header?;
        match header.kind {
            GNU_SFRAME => section = Some(header),
            LOAD if header.is_executable => budget.opener.pay(|flags| texts.push(header, flags))?,
            _ => {}
        }
    }
    let sizes = Header::SIZE as u64..=limits::MAX_SECTION_SIZE.into();
    let Some(section) = section.filter(|section| sizes.contains(&section.file_size)) else {
        return Ok(None);
    };
    let ends_later = |text: &&ProgramHeader| {
        text.file_offset.saturating_add(text.file_size) > code.file_offset.0
    };
    // A process may map any part as code, and that says nothing of the file.
    let mapped = texts.iter().find(ends_later).ok_or(EAGAIN)?;
    let base = code.file_base().0.wrapping_sub(mapped.shift).wrapping_add(section.shift);
    let mut start = [0; Header::SIZE];
    if !read_at(code, Address(base), section.file_offset, &mut start, memory) {
        return Err(EAGAIN);
    }

    let address = |header: &ProgramHeader| header.file_offset.wrapping_add(header.shift);
    budget.opener.pay(|flags| {
        let mut segments = KVec::with_capacity(texts.len(), flags)?;
        for text in &texts {
            let section_offset = address(text).wrapping_sub(address(&section)) as i64;
            let (file_offset, size) = (FileOffset(text.file_offset), text.file_size);
            segments.push(Segment { file_offset, size, section_offset }, flags)?;
        }
        let place = (FileOffset(section.file_offset), section.file_size);
        let found = ObjectSection::found(budget, &start, place, segments)?;
        Ok(found.map(|found| Arc::new(found, charged())).transpose()?)
    })
}
