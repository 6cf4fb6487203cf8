// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The mappings of a pprof profile.
//!
//! Frames have file offsets, and no addresses. So each object is given a range of its own, from
//! which tools work out the file offset or the link-time address again.

use std::cmp::Reverse;
use std::hash::Hash;
use std::io;

use super::proto::Mapping;
use crate::tables::OrderedMap;
use crate::tally::Entry;
use crate::{lookup_offset, text, Frame, FrameKind, NameId, ObjectKey, Tables};

const MAPPING_SIZE: u64 = 1 << 36;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    object: ObjectKey,
    file_offset: u64,
    is_kernel: bool,
}

#[derive(Default)]
pub(crate) struct Mappings(OrderedMap<Key, Mapping>);

impl Mappings {
    /// pprof takes the first mapping for the program's, so that is given to the program with the
    /// most weight. Each of the `samples` comes with the name of its process.
    pub(super) fn with_program(
        tables: &Tables,
        samples: impl Iterator<Item = io::Result<(NameId, Entry)>>,
    ) -> io::Result<Self> {
        let in_program = |frame| Key::of(tables, frame).filter(|key| key.is_program(tables));
        let program_of = Vec::from_iter(tables.frames.iter().map(in_program));
        let (mut programs, mut processes) = (OrderedMap::default(), OrderedMap::default());
        for sample in samples {
            let (process, entry) = sample?;
            let frames = entry.user_frames();
            if let Some(program) = frames.iter().find_map(|frame| program_of[frame.0 as usize]) {
                add_weight(&mut programs, program, entry.weight);
            }
            if !frames.is_empty() {
                add_weight(&mut processes, process, entry.weight);
            }
        }
        // Where only libraries ran, an empty mapping keeps them from passing for the program.
        let stand_in = || {
            let object = ObjectKey { path: heaviest(processes)?, build_id: None };
            Some(Key { object, file_offset: 0, is_kernel: false })
        };
        let mut mappings = Self::default();
        if let Some(first) = heaviest(programs).or_else(stand_in) {
            mappings.get_or_insert(first);
        }
        Ok(mappings)
    }

    /// The id of the frame's mapping or 0, and the frame's address.
    pub(crate) fn locate(&mut self, tables: &Tables, frame: &Frame) -> (u64, u64) {
        let position = lookup_offset(frame.address);
        let Some(key) = Key::of(tables, frame) else { return (0, position) };
        let mapping = self.get_or_insert(key);
        // A server that is told that every frame has a symbol may drop the addresses.
        mapping.has_functions &= frame.function.is_some();
        if frame.place.is_some() {
            (mapping.has_filenames, mapping.has_line_numbers, mapping.has_inline_frames) =
                (true, true, true);
        }
        (mapping.id, mapping.memory_start.wrapping_add(position - key.file_offset))
    }

    /// Each mapping with its object, whose name and build ID are yet to be filled in.
    pub(crate) fn into_list(self) -> impl Iterator<Item = (ObjectKey, Mapping)> {
        self.0.into_iter().map(|(key, mapping)| (key.object, mapping))
    }

    fn get_or_insert(&mut self, key: Key) -> &mut Mapping {
        let id = self.0.len() as u64 + 1;
        let start = id.wrapping_mul(MAPPING_SIZE);
        // The kernel's frames have their true addresses.
        let (memory_start, memory_limit) =
            if key.is_kernel { (0, u64::MAX) } else { (start, start.wrapping_add(MAPPING_SIZE)) };
        let (file_offset, blank) =
            (key.file_offset, Mapping { has_functions: true, ..Mapping::default() });
        self.0.entry(key).or_insert(Mapping {
            id,
            memory_start,
            memory_limit,
            file_offset,
            ..blank
        })
    }
}

impl Key {
    fn of(tables: &Tables, frame: &Frame) -> Option<Self> {
        let object = frame.object_key()?;
        let file_offset = mapped_from(tables, object, lookup_offset(frame.address)).unwrap_or(0);
        Some(Self { object, file_offset, is_kernel: frame.kind == FrameKind::Kernel })
    }

    fn is_program(&self, tables: &Tables) -> bool {
        if let Some(layout) = tables.layout(self.object) {
            return layout.is_program;
        }
        let name = text::file_name(tables, self.object.path);
        !(name.starts_with('[') || name.ends_with(".so") || name.contains(".so."))
    }
}

/// The file offset at which the mapping of the code at `position` must start. Go's pprof ignores a
/// mapping's offset, and takes its start for that of the first code segment, rounded down.
fn mapped_from(tables: &Tables, object: ObjectKey, position: u64) -> Option<u64> {
    let layout = tables.layout(object)?;
    let first = layout.code_segments().next()?;
    let load_address = first.address - first.address % first.alignment.max(1);
    position.checked_sub(layout.address_of(position)?.checked_sub(load_address)?)
}

fn add_weight<T: Eq + Hash>(sums: &mut OrderedMap<T, u64>, item: T, weight: u64) {
    let sum = sums.entry(item).or_default();
    *sum = sum.saturating_add(weight);
}

/// The item with the most weight, and of several the first.
fn heaviest<T>(sums: OrderedMap<T, u64>) -> Option<T> {
    sums.into_iter().min_by_key(|&(_, sum)| Reverse(sum)).map(|(item, _)| item)
}
