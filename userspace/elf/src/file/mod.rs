// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An ELF file, read on demand.

mod archive;
mod data;
mod descriptor;
pub(crate) mod go;
mod headers;
mod open_file;
mod packed;
mod sections;
mod symbols;
mod thread_locals;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use gimli::RunTimeEndian;
use object::elf;
use runwind_core::arch::Architecture;

use crate::arch::Arch;
use crate::Error;
pub use archive::{Archive, Member};
use data::Data;
use go::GoTable;
use headers::Headers;
pub use symbols::{Binding, Symbol, SymbolKind};
pub use thread_locals::{ThreadBlock, ThreadLocals};

/// A loadable segment. Neither of its ranges overflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Segment {
    /// Where it starts in the file.
    pub file_offset: u64,
    /// How many of its bytes the file holds.
    pub file_size: u64,
    /// Its link-time address.
    pub address: u64,
    /// Its `p_align`.
    pub alignment: u64,
    /// It holds code.
    pub executable: bool,
}

impl Segment {
    /// The link-time addresses of the bytes that the file holds.
    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.file_size
    }
}

/// The contents of a section.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Blob {
    /// Its link-time address, or 0 if it is not loaded.
    pub address: u64,
    /// Its bytes, decompressed.
    pub bytes: Vec<u8>,
}

/// An ELF file of either class and byte order. Only its headers, and Go's table, stay in memory.
pub struct Elf {
    data: Data,
    headers: Headers,
    go_table: OnceLock<Option<Arc<GoTable>>>,
}

impl fmt::Debug for Elf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Elf").field("machine", &self.machine_name()).finish_non_exhaustive()
    }
}

impl Elf {
    /// Reads the headers of `file`, without moving its position.
    pub fn open(file: File) -> Result<Self, Error> {
        Self::new(Data::open(file)?)
    }

    /// An image that is in memory already, such as the vDSO.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        Self::new(Data::Memory(bytes))
    }

    /// Stands in for the file of generated `code`, where only its addresses and its machine matter.
    pub(crate) fn without_content(architecture: Architecture, code: Range<u64>) -> Self {
        let (convention, file_size) =
            (architecture.convention(), code.end.saturating_sub(code.start));
        let text = Segment {
            file_offset: 0,
            file_size,
            address: code.start,
            alignment: 1,
            executable: true,
        };
        let headers = Headers {
            is_64: convention.word == 8,
            endian: if convention.is_big_endian {
                object::Endianness::Big
            } else {
                object::Endianness::Little
            },
            machine: elf::Machine(convention.elf_machine),
            loads: vec![text],
            ..Headers::default()
        };
        Self { headers, data: Data::Memory(Vec::new()), go_table: OnceLock::new() }
    }

    /// Where its code starts, if it is [without content](Self::without_content). LuaJIT's CFI counts
    /// from there.
    pub(crate) fn generated_text(&self) -> Option<u64> {
        let is_empty = matches!(&self.data, Data::Memory(bytes) if bytes.is_empty());
        self.segments().first().filter(|_| is_empty).map(|text| text.address)
    }

    fn new(mut data: Data) -> Result<Self, Error> {
        let headers = Headers::read(&data)?;
        if let (Data::File(file), Some(build_id)) = (&mut data, &headers.build_id) {
            file.identify_by(build_id);
        }
        Ok(Self { headers, data, go_table: OnceLock::new() })
    }

    /// When its file had last been written, at the time it was opened.
    pub fn modified(&self) -> Option<SystemTime> {
        self.data.file()?.modified()
    }

    /// Copies a small file that is not stripped into memory, while there is room. Such a one is being
    /// worked on, and may well be overwritten before its symbols and its DWARF are read.
    pub fn preserve(&self) {
        if let Some(file) = self.data.file().filter(|_| self.static_symbols_size() > 0) {
            file.preserve();
        }
    }

    /// The whole file, from its start. Each read is a system call or more.
    pub fn reader(&self) -> impl Read + '_ {
        self.data.stream()
    }

    /// The size of the file in bytes.
    pub(crate) fn size(&self) -> u64 {
        self.data.size()
    }

    /// Its instruction set, if that is one that is unwound.
    pub fn architecture(&self) -> Option<Architecture> {
        Architecture::ALL.into_iter().find(|architecture| {
            let convention = architecture.convention();
            (convention.elf_machine, convention.word) == (self.e_machine(), self.word())
        })
    }

    /// The description of its architecture, if that has SFrame.
    pub(crate) fn arch(&self) -> Option<&'static Arch> {
        Arch::of(self.architecture()?)
    }

    /// The number of its instruction set, from its header.
    pub fn e_machine(&self) -> u16 {
        self.headers.machine.0
    }

    /// How messages name its instruction set.
    pub fn machine_name(&self) -> String {
        match self.architecture() {
            Some(architecture) => architecture.to_string(),
            None => format!("ELF machine {}", self.e_machine()),
        }
    }

    /// Whether its addresses have 64 bits.
    pub fn is_64_bit(&self) -> bool {
        self.headers.is_64
    }

    /// Whether the least significant byte comes first.
    #[inline]
    pub fn is_little_endian(&self) -> bool {
        self.headers.endian == object::Endianness::Little
    }

    /// The size of an address, in bytes.
    pub(crate) fn word(&self) -> u8 {
        4 << u8::from(self.is_64_bit())
    }

    #[inline]
    pub(crate) fn endian(&self) -> RunTimeEndian {
        match self.headers.endian {
            object::Endianness::Little => RunTimeEndian::Little,
            object::Endianness::Big => RunTimeEndian::Big,
        }
    }

    /// Go's function table, if it has Go code. The first call reads it, for all who share the file.
    pub fn go_table(&self) -> Option<&Arc<GoTable>> {
        self.go_table.get_or_init(|| GoTable::read(self).map(Arc::new)).as_ref()
    }

    /// Whether it is an object that has not been linked.
    pub fn is_relocatable(&self) -> bool {
        self.headers.kind == elf::ET_REL
    }

    /// The link-time address of its entry point, which means nothing unless [`Elf::is_program`].
    pub fn entry(&self) -> u64 {
        self.headers.entry
    }

    /// Whether a process can start at its entry point: it is an executable or a dynamic linker.
    ///
    /// Older linkers give every library an entry point, at whichever function comes first.
    pub fn is_program(&self) -> bool {
        let headers = &self.headers;
        let flags = elf::DynamicFlags1(headers.dynamic_value(elf::DT_FLAGS_1).unwrap_or(0));
        self.entry() != 0
            && self.code_segment(self.entry()).is_some()
            && (headers.kind == elf::ET_EXEC
                || flags.contains(elf::DF_1_PIE)
                || headers.dynamic_value(elf::DT_DEBUG).is_some()
                || self.is_dynamic_linker())
    }

    /// A dynamic linker needs no library, and exports an interface for debuggers.
    pub fn is_dynamic_linker(&self) -> bool {
        self.headers.dynamic_value(elf::DT_NEEDED).is_none()
            && self.dynamic_names().is_ok_and(|names| {
                let mut names = names.split(|&byte| byte == 0);
                names.any(|name| name.ends_with(b"_r_debug") || name == b"_dl_debug_state")
            })
    }

    /// The path of the dynamic linker that it asks for.
    pub fn interpreter(&self) -> Option<Vec<u8>> {
        let segment = self.headers.segment(elf::PT_INTERP)?;
        let bytes = self.data.read(segment.file_offset, segment.file_size.min(4096)).ok()?;
        bytes.split(|&byte| byte == 0).next().map(<[u8]>::to_vec)
    }

    /// Its GNU build ID.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.headers.build_id.as_deref()
    }

    /// Its loadable segments.
    pub fn segments(&self) -> &[Segment] {
        &self.headers.loads
    }

    /// The executable segment that holds `address`.
    #[inline]
    pub fn code_segment(&self, address: u64) -> Option<&Segment> {
        self.segments()
            .iter()
            .find(|segment| segment.executable && segment.addresses().contains(&address))
    }

    /// The segment that loads the byte at `file_offset`: of several, one with code.
    #[inline]
    pub fn segment_at(&self, file_offset: u64) -> Option<&Segment> {
        let holds =
            |segment: &&Segment| file_offset.wrapping_sub(segment.file_offset) < segment.file_size;
        let segments = self.segments().iter().rev().filter(holds);
        segments.clone().find(|segment| segment.executable).or_else(|| segments.clone().next())
    }

    /// The link-time address of the byte at `file_offset`.
    pub fn address_of(&self, file_offset: u64) -> Option<u64> {
        self.segment_at(file_offset)
            .map(|segment| segment.address + (file_offset - segment.file_offset))
    }

    /// Where in the file the code at the link-time `address` is.
    pub fn file_offset_of(&self, address: u64) -> Option<u64> {
        self.code_segment(address).map(|segment| segment.file_offset + (address - segment.address))
    }

    /// The file offsets from the link-time `address` to the end of its segment.
    pub fn file_range_from(&self, address: u64) -> Result<Range<u64>, Error> {
        let segment = self.segments().iter().find(|segment| segment.addresses().contains(&address));
        let segment = segment.ok_or(Error::Unmapped(address))?;
        Ok(segment.file_offset + (address - segment.address)
            ..segment.file_offset + segment.file_size)
    }

    /// `length` bytes from the link-time `address`, or fewer at the end of a segment.
    pub fn read(&self, address: u64, length: usize) -> Result<Vec<u8>, Error> {
        let Range { start, end } = self.file_range_from(address)?;
        self.data.read(start, (end - start).min(length as u64))
    }
}
