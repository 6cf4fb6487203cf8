// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The headers of a file, in one form for both classes and byte orders.

use object::elf;
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, ReadCache, ReadRef};

use super::data::Data;
use super::Segment;
use crate::Error;

/// Notes and dynamic entries beyond this size are ignored.
const SMALL_SEGMENT_LIMIT: u64 = 1 << 20;

pub(super) struct Section {
    pub name_offset: u32,
    pub kind: elf::SectionType,
    pub flags: elf::SectionFlags,
    pub address: u64,
    pub file_offset: u64,
    pub size: u64,
    pub link: u32,
    pub info: u32,
}

#[derive(Default)]
pub(super) struct Headers {
    pub is_64: bool,
    pub endian: Endianness,
    pub kind: elf::FileType,
    pub machine: elf::Machine,
    pub entry: u64,
    pub loads: Vec<Segment>,
    pub other_segments: Vec<(elf::ProgramType, Segment)>,
    pub sections: Vec<Section>,
    pub section_names: Vec<u8>,
    pub dynamic: Vec<(elf::DynamicTag, u64)>,
    pub build_id: Option<Vec<u8>>,
    /// The size and the alignment of each thread's variables.
    pub thread_locals: Option<(u64, u64)>,
}

impl Headers {
    pub(super) fn read(data: &Data) -> Result<Self, Error> {
        match data.read(0, data.size().min(5))?.strip_prefix(&elf::ELFMAG) {
            Some([1]) => Self::read_class::<elf::FileHeader32<Endianness>>(data),
            Some([2]) => Self::read_class::<elf::FileHeader64<Endianness>>(data),
            Some(_) => Err(Error::Malformed("header")),
            None => Err(Error::NotElf),
        }
    }

    fn read_class<H: FileHeader<Endian = Endianness>>(data: &Data) -> Result<Self, Error> {
        let cache = &ReadCache::new(data.stream());
        let header = H::parse(cache).map_err(|_| Error::Malformed("header"))?;
        let endian = header.endian().map_err(|_| Error::Malformed("header"))?;
        let mut headers = Self {
            is_64: header.is_type_64(),
            endian,
            kind: header.e_type(endian),
            machine: header.e_machine(endian),
            entry: header.e_entry(endian).into(),
            ..Self::default()
        };
        let segments = header.program_headers(endian, cache);
        for segment in segments.map_err(|_| Error::Malformed("program header table"))? {
            headers.add_segment(segment, cache);
        }
        // A program runs without its section headers, so damage there must not refuse it.
        let sections = header.section_headers(endian, cache).unwrap_or_default();
        let names = header.shstrndx(endian, cache).ok().and_then(|index| {
            let (offset, size) = sections.get(index as usize)?.file_range(endian)?;
            data.read(offset, size).ok()
        });
        if let Some(names) = names {
            headers.section_names = names;
            sections.iter().for_each(|section| headers.add_section(section, cache));
        }
        Ok(headers)
    }

    fn add_segment<'a, P>(&mut self, header: &P, data: impl ReadRef<'a>)
    where
        P: ProgramHeader<Endian = Endianness>,
    {
        let endian = self.endian;
        let (file_offset, file_size) = header.file_range(endian);
        let address: u64 = header.p_vaddr(endian).into();
        if address.max(file_offset).checked_add(file_size).is_none() {
            return;
        }
        let executable = header.p_flags(endian).contains(elf::PF_X);
        let alignment = header.p_align(endian).into();
        let segment = Segment { file_offset, file_size, address, alignment, executable };
        match header.p_type(endian) {
            elf::PT_LOAD => return self.loads.push(segment),
            elf::PT_TLS => self.thread_locals = Some((header.p_memsz(endian).into(), alignment)),
            kind => self.other_segments.push((kind, segment)),
        }
        if file_size > SMALL_SEGMENT_LIMIT || self.other_segments.len() > 64 {
            return;
        }
        if let Ok(Some(entries)) = header.dynamic(endian, data) {
            let entries = entries.iter().map(|entry| (entry.tag(endian), entry.val(endian)));
            self.dynamic = entries.take_while(|&(tag, _)| tag != elf::DT_NULL).collect();
        }
        if let Ok(Some(notes)) = header.notes(endian, data) {
            self.find_build_id(notes);
        }
    }

    fn add_section<'a, S>(&mut self, header: &S, data: impl ReadRef<'a>)
    where
        S: SectionHeader<Endian = Endianness>,
    {
        let endian = self.endian;
        let section = Section {
            name_offset: header.sh_name(endian),
            kind: header.sh_type(endian),
            flags: header.sh_flags(endian),
            address: header.sh_addr(endian).into(),
            file_offset: header.sh_offset(endian).into(),
            size: header.sh_size(endian).into(),
            link: header.sh_link(endian),
            info: header.sh_info(endian),
        };
        // Go's linker leaves this note out of PT_NOTE.
        if self.build_id.is_none()
            && section.size <= 256
            && self.is_named(&section, ".note.gnu.build-id")
        {
            if let Ok(Some(notes)) = header.notes(endian, data) {
                self.find_build_id(notes);
            }
        }
        self.sections.push(section);
    }

    fn find_build_id<H>(&mut self, mut notes: object::read::elf::NoteIterator<'_, H>)
    where
        H: FileHeader<Endian = Endianness>,
    {
        while let Ok(Some(note)) = notes.next() {
            if note.name() == elf::ELF_NOTE_GNU
                && note.n_type(self.endian) == elf::NT_GNU_BUILD_ID
                && !note.desc().is_empty()
            {
                self.build_id = Some(note.desc().to_vec());
            }
        }
    }

    pub(super) fn is_named(&self, section: &Section, name: &str) -> bool {
        let stored = self.section_names.get(section.name_offset as usize..).unwrap_or_default();
        stored.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.first() == Some(&0))
    }

    /// The section called `name` and its index, if it has contents.
    pub(super) fn section(&self, name: &str) -> Option<(usize, &Section)> {
        self.sections.iter().enumerate().find(|(_, section)| {
            section.kind != elf::SHT_NOBITS && section.size > 0 && self.is_named(section, name)
        })
    }

    /// The first section of `kind`.
    pub(super) fn section_of_kind(&self, kind: elf::SectionType) -> Option<&Section> {
        self.sections.iter().find(|section| section.kind == kind)
    }

    pub(super) fn segment(&self, kind: elf::ProgramType) -> Option<&Segment> {
        let mut segments = self.other_segments.iter();
        Some(&segments.find(|(other, segment)| *other == kind && segment.file_size > 0)?.1)
    }

    pub(super) fn dynamic_value(&self, tag: elf::DynamicTag) -> Option<u64> {
        self.dynamic.iter().find(|(other, _)| *other == tag).map(|&(_, value)| value)
    }
}
