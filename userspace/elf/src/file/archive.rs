// SPDX-License-Identifier: GPL-2.0 OR MIT

//! ELF files that are mapped from inside another file, such as a zip.
//!
//! To be mapped, such a file is stored as it is, from the start of a page. So it is found by its
//! own header, whatever the kind of archive.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use object::elf::ELFMAG;

use super::data::Data;
use super::Elf;
use crate::Error;

const PAGE_SIZE: u64 = 4096;
/// The most bytes between the start of a member and its code.
const SEARCH_LIMIT: u64 = 256 << 20;
/// A zip's header for one member. Its last four bytes are the sizes of the name and the padding.
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
const ZIP_HEADER_SIZE: usize = 30;

/// A file that is not ELF itself.
pub struct Archive {
    data: Arc<Data>,
    /// The runs of pages that have been searched, by their first.
    searched: BTreeMap<u64, Run>,
    /// How many more bytes may be searched. A sparse file of any size costs its owner nothing.
    allowance: u64,
}

struct Run {
    last_page: u64,
    /// The member that begins on its first page. No other page of the run begins one.
    member: Option<Arc<Member>>,
}

/// An ELF file in an [`Archive`].
pub struct Member {
    /// Where it starts in the archive.
    pub start: u64,
    /// Its path in the archive, if that is a zip.
    pub name: Option<Vec<u8>>,
    /// Its content. Offsets count from `start`.
    pub elf: Arc<Elf>,
}

impl Archive {
    /// Nothing is read yet.
    pub fn open(file: File) -> Result<Self, Error> {
        Ok(Self {
            data: Arc::new(Data::open(file)?),
            searched: BTreeMap::new(),
            allowance: 4 * SEARCH_LIMIT,
        })
    }

    /// The member whose code is on the page that holds `offset`.
    pub fn member_at(&mut self, offset: u64) -> Option<Arc<Member>> {
        let page = Some(offset - offset % PAGE_SIZE).filter(|&page| page < self.data.size())?;
        let before = self.searched.range(..=page).next_back();
        let known = before.map(|(&start, run)| (start, run.last_page));
        let start = match known {
            Some((start, last_page)) if page <= last_page => start,
            _ => self.search(page, known),
        };
        let member = self.searched[&start].member.clone()?;
        let inside = page - member.start;
        let mut code = member.elf.segments().iter().filter(|segment| segment.executable);
        let has_code = code.any(|segment| {
            segment.file_offset < inside + PAGE_SIZE
                && inside < segment.file_offset + segment.file_size
        });
        has_code.then_some(member)
    }

    /// Searches back from `page` to the run `before` it, and returns where the run of `page` starts.
    fn search(&mut self, page: u64, before: Option<(u64, u64)>) -> u64 {
        let unsearched = before.map_or(0, |(_, last_page)| last_page + PAGE_SIZE);
        let first = unsearched.max(page.saturating_sub(SEARCH_LIMIT.min(self.allowance)));
        let pages = (first / PAGE_SIZE..=page / PAGE_SIZE).rev().map(|index| index * PAGE_SIZE);
        let member = pages.filter_map(|start| self.member_starting_at(start)).next().map(Arc::new);
        self.allowance -= page - member.as_ref().map_or(first, |member| member.start);
        let start = match (&member, before) {
            (Some(member), _) => member.start,
            (None, Some((start, _))) if first == unsearched => start,
            (None, _) => first,
        };
        self.searched.entry(start).or_insert(Run { last_page: page, member }).last_page = page;
        start
    }

    fn member_starting_at(&self, start: u64) -> Option<Member> {
        self.data.read(start, ELFMAG.len() as u64).ok().filter(|magic| *magic == ELFMAG)?;
        let elf = Elf::new(Data::Tail { whole: self.data.clone(), start }).ok()?;
        Some(Member { start, name: self.zip_name(start), elf: Arc::new(elf) })
    }

    /// The name in the zip header whose content begins at `content`.
    fn zip_name(&self, content: u64) -> Option<Vec<u8>> {
        let reach = content.min(ZIP_HEADER_SIZE as u64 + 2 * u64::from(u16::MAX));
        let bytes = self.data.read(content - reach, reach).ok()?;
        memchr::memmem::rfind_iter(&bytes, ZIP_MAGIC).find_map(|at| {
            let (header, rest) = bytes[at..].split_first_chunk::<ZIP_HEADER_SIZE>()?;
            let size = |at: usize| usize::from(u16::from_le_bytes([header[at], header[at + 1]]));
            let (name, padding) = (size(ZIP_HEADER_SIZE - 4), size(ZIP_HEADER_SIZE - 2));
            (name + padding == rest.len()).then(|| rest[..name].to_vec())
        })
    }
}
