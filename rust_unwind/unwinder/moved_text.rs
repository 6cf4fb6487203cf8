// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the file of code that a program has copied to anonymous memory, at its own address, as
//! is done to get huge pages. Sleeping contexts only.
//!
//! The mappings that follow it are still the file's. Its program headers then say where it was
//! loaded, and so what belongs in the gap. A process can mislead this only about its own stacks:
//! rules are found and cached by their offset in the file.

use core::ops::Range;

use kernel::page::PAGE_SIZE;

use super::mapped_file;
use super::program_headers::{self, ProgramHeader, LOAD};
use crate::runwind_core::address::{Address, FileOffset};
use crate::runwind_core::step::Memory;
use crate::sys::file;
use crate::sys::user_memory::UserMemory;
use crate::sys::vma::Vma;

const PAGE: u64 = PAGE_SIZE as u64;
/// How many of the following mappings are tried. Some may be more of the copy, or padding.
const NEIGHBOUR_LIMIT: usize = 4;
const SEGMENT_LIMIT: usize = 8;
/// How much of the copy is compared with the file.
const COMPARED_SIZE: usize = 64;

/// The offsets of the pages that are mapped for `segment`.
fn pages(segment: &ProgramHeader) -> Range<u64> {
    let end = segment.file_offset.saturating_add(segment.file_size).saturating_add(PAGE - 1);
    segment.file_offset & !(PAGE - 1)..end & !(PAGE - 1)
}

/// The part of `vma` around `address` that is all a copy of a file's code, or all not. A copy
/// comes back as a private mapping of that file.
pub(crate) fn restore(mut vma: Vma, address: Address, memory: &UserMemory<'_>) -> Vma {
    if vma.loaded_file().is_some() || vma.device || vma.vdso.is_some() {
        return vma;
    }
    let Some(neighbour) = find_neighbour(&vma, memory) else { return vma };
    let Some((base, text)) = text_beside(&vma, &neighbour, memory) else {
        // The copy may be unfinished, or the file out of the page cache, so this must not last.
        vma.stamp = None;
        return vma;
    };
    if address < text.start {
        vma.end = text.start;
    } else if address >= text.end {
        vma.start = text.end;
    } else {
        (vma.start, vma.end) = (text.start, text.end);
        vma.stand_in_for(neighbour, base);
    }
    vma
}

/// A mapping of the file that `copy` may be a part of.
fn find_neighbour(copy: &Vma, memory: &UserMemory<'_>) -> Option<Vma> {
    let mut next = copy.end;
    for _ in 0..NEIGHBOUR_LIMIT {
        let neighbour = memory.space.vma(memory.space.next_vma(next)?.start)?;
        next = neighbour.end;
        match neighbour.loaded_file() {
            None if neighbour.executable => {}
            // Another file begins here.
            Some(_) if neighbour.file_offset.0 == 0 => return None,
            Some(_) if !neighbour.accessible => {}
            Some(_) => return Some(neighbour),
            None => return None,
        }
    }
    None
}

/// Where the first byte of `neighbour`'s file would be, and the part of `copy` that is that file's.
fn text_beside(
    copy: &Vma,
    neighbour: &Vma,
    memory: &UserMemory<'_>,
) -> Option<(Address, Range<Address>)> {
    let segments = segments(neighbour, memory)?;
    let last = segments.iter().rfind(|segment| segment.file_size != 0)?;
    // Two segments can share a page of the file. The right one puts the variables where they are.
    let holders =
        segments.iter().filter(|segment| pages(segment).contains(&neighbour.file_offset.0));
    let bias =
        holders.map(|holder| neighbour.file_base().0.wrapping_sub(holder.shift)).find(|bias| {
            let base = bias.wrapping_add(last.shift);
            let data = memory.space.vma(Address(base.wrapping_add(last.file_offset)));
            data.is_some_and(|data| {
                data.inode() == neighbour.inode() && data.file_base().0 == base && data.written
            })
        })?;
    segments.iter().filter(|segment| segment.is_executable).find_map(|segment| {
        let (base, pages) = (bias.wrapping_add(segment.shift), pages(segment));
        let [start, end] =
            [pages.start, pages.end].map(|offset| Address(base.wrapping_add(offset)));
        let text = start.max(copy.start)..end.min(copy.end);
        let first = text.start.max(Address(base.wrapping_add(segment.file_offset)));
        let offset = FileOffset(first.0.wrapping_sub(base));
        (!text.is_empty() && !differs(first, neighbour, offset, memory))
            .then_some((Address(base), text))
    })
}

/// Whether the code at `address` is known not to be that of the file at `offset`. A few bytes may
/// have been patched, and the file's page may have left the cache, as nothing maps it any more.
fn differs(address: Address, original: &Vma, offset: FileOffset, memory: &UserMemory<'_>) -> bool {
    let (mut stored, mut loaded) = ([0; COMPARED_SIZE], [0; COMPARED_SIZE]);
    original.loaded_file().is_some_and(|file| file::read_cached(file, offset, &mut stored))
        && memory.read(address, &mut loaded).is_ok()
        && stored.iter().zip(loaded).filter(|&(&stored, loaded)| stored != loaded).count()
            > COMPARED_SIZE / 4
}

/// The loadable segments of the 64-bit ELF file that `mapping` is of.
fn segments(mapping: &Vma, memory: &UserMemory<'_>) -> Option<[ProgramHeader; SEGMENT_LIMIT]> {
    let read = mapped_file::start_of(mapping, memory);
    let mut segments = [ProgramHeader::default(); SEGMENT_LIMIT];
    let mut free = segments.iter_mut();
    for header in program_headers::list(&read).ok()? {
        let header = header.ok()?;
        if header.kind == LOAD {
            *free.next()? = header;
        }
    }
    Some(segments)
}
