// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The objects whose files perf can take names from, and where they are mapped.
//!
//! Frames have file offsets, and no addresses. So each object is given a range of its own, which is
//! the same in every process.

use std::ops::Range;

use runwind_elf::{Elf, Segment, SymbolKind};

use super::records::{self, CpuMode, Mmap, SampleId};
use crate::object_file::{self, recorded_path};
use crate::tables::OrderedMap;
use crate::text::printable;
use crate::{lookup_offset, Frame, FrameKind, Layout, ObjectKey, Tables};

const RANGE_SIZE: u64 = 1 << 36;
const PAGE_SIZE: u64 = 4096;
/// With its terminator and padding, a path must stay below perf's `PATH_MAX`.
const LONGEST_PATH: usize = 4000;

struct Object {
    path: String,
    mode: CpuMode,
    /// Set if perf will find names in its file.
    layout: Option<Layout>,
    /// As [`stretched_symbols`] gives them.
    stretched: Vec<Range<u64>>,
}

/// Only objects with a build ID are here, since perf cannot tell when another has been rebuilt.
pub(super) struct Objects<'a> {
    tables: &'a Tables,
    objects: OrderedMap<ObjectKey, Object>,
}

impl<'a> Objects<'a> {
    pub(super) fn new(tables: &'a Tables) -> Self {
        Self { tables, objects: OrderedMap::default() }
    }

    /// The index of the frame's object and the frame's address, if perf can name it by itself.
    pub(super) fn locate(&mut self, frame: &Frame) -> Option<(usize, u64)> {
        let key = frame.object_key().filter(|key| key.build_id.is_some())?;
        let entry = self.objects.entry(key);
        let index = entry.index();
        let object = entry.or_insert_with(|| Object::new(self.tables, key, frame.kind));
        let address = object.layout.as_ref()?.address_of(lookup_offset(frame.address))?;
        let begun =
            &object.stretched[..object.stretched.partition_point(|code| code.start <= address)];
        let is_misnamed =
            frame.function.is_none() && begun.last().is_some_and(|code| code.contains(&address));
        (address < RANGE_SIZE && !is_misnamed).then(|| (index, self.load_bias(index) + address))
    }

    /// What is added to an object's link-time addresses. Two objects overlap if this is the same.
    pub(super) fn load_bias(&self, index: usize) -> u64 {
        // Readers that use libdw cannot move a program that is linked to a fixed address.
        let is_fixed = |layout: &Layout| {
            layout.is_program && layout.segments.first().is_some_and(|first| first.address != 0)
        };
        if self.objects[index].layout.as_ref().is_some_and(is_fixed) {
            0
        } else {
            (index as u64 + 1) * RANGE_SIZE
        }
    }

    /// The records that map an object's code. Its first segment comes too, as readers take the load
    /// bias from that.
    pub(super) fn mmap_records(&self, index: usize, id: SampleId) -> Vec<u8> {
        let (key, object) = self.objects.get_index(index).expect("`locate` gave the index");
        let segments = object.layout.iter().flat_map(|layout| &layout.segments).enumerate();
        let mapped = segments.filter(|(number, segment)| *number == 0 || segment.executable);
        let record = |(_, segment): (_, &Segment)| {
            let room = RANGE_SIZE.checked_sub(segment.address)?;
            let in_page = (segment.file_offset % PAGE_SIZE).min(segment.address);
            let mmap = Mmap {
                start: self.load_bias(index) + segment.address - in_page,
                length: in_page + segment.file_size.min(room),
                file_offset: segment.file_offset - in_page,
                is_code: segment.executable,
            };
            Some(records::mmap(id, &mmap, &object.path, self.tables.name(key.build_id?)))
        };
        mapped.filter_map(record).flatten().collect()
    }

    /// The header's list of build IDs.
    pub(super) fn build_ids(&self) -> Vec<u8> {
        let listed = self.objects.iter().filter(|(_, object)| object.path.len() <= LONGEST_PATH);
        let entry = |(key, object): (&ObjectKey, &Object)| {
            Some(records::build_id(object.mode, &object.path, self.tables.name(key.build_id?)))
        };
        listed.filter_map(entry).flatten().collect()
    }
}

impl Object {
    fn new(tables: &Tables, key: ObjectKey, kind: FrameKind) -> Self {
        let (file, path) = (recorded_path(tables, key), printable(tables.name(key.path)));
        if kind == FrameKind::Kernel {
            let path = if path == "[kernel]" { "[kernel.kallsyms]".to_owned() } else { path };
            return Self { path, mode: CpuMode::Kernel, layout: None, stretched: Vec::new() };
        }
        // perf prints a path as it is, and an escaped one leads to no file.
        let can_be_given =
            file.is_absolute() && file.as_os_str() == &*path && path.len() <= LONGEST_PATH;
        let elf = can_be_given.then(|| object_file::open(tables, key, file).ok()).flatten();
        let elf = elf.filter(|elf| !is_stripped_go(elf));
        let stretched = elf.as_ref().map_or(Vec::new(), stretched_symbols);
        Self { path, mode: CpuMode::User, layout: elf.as_ref().map(Layout::of), stretched }
    }
}

/// The addresses from each symbol without a size to the next symbol, in order. perf gives them all
/// that name, though in a stripped file they can hold many other functions.
fn stretched_symbols(elf: &Elf) -> Vec<Range<u64>> {
    let symbols = elf.all_symbols().unwrap_or_default().into_iter();
    let named = symbols.filter(|(kind, _)| *kind != SymbolKind::Mark);
    let mut starts = Vec::from_iter(named.map(|(_, symbol)| (symbol.address, symbol.size)));
    starts.sort_unstable();
    starts.dedup_by_key(|&mut (address, _)| address);
    let ends = starts.iter().skip(1).map(|&(address, _)| address).chain([u64::MAX]);
    let sizeless = starts.iter().zip(ends).filter(|((_, size), _)| *size == 0);
    sizeless.map(|(&(start, _), end)| start..end).collect()
}

/// perf does not read Go's function table, which then has the only names.
fn is_stripped_go(elf: &Elf) -> bool {
    elf.go_table().is_some() && matches!(elf.section(".symtab"), Ok(None))
}
