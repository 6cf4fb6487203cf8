// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The mappings of a pprof profile.
//!
//! Frames have file offsets, and no addresses. So each object is given a range of its own, from
//! which tools work out the file offset or the link-time address again.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::proto::Mapping;
use crate::tables::OrderedMap;
use crate::{lookup_offset, text, Frame, FrameKind, NameId, ObjectKey, StackId, Tables};

const MAPPING_SIZE: u64 = 1 << 36;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    object: ObjectKey,
    file_offset: u64,
    is_kernel: bool,
}

#[derive(Default)]
pub(super) struct Mappings(OrderedMap<Key, Mapping>);

impl Mappings {
    /// pprof takes the first mapping for the program's, so that is given to the program with the
    /// most weight. `stacks` has the process name, the user stack and the weight of each sample.
    pub(super) fn with_program(
        tables: &Tables,
        stacks: impl Iterator<Item = (NameId, StackId, u64)> + Clone,
    ) -> Self {
        let in_program = |frame| Key::of(tables, frame).filter(|key| key.is_program(tables));
        let programs = Vec::from_iter(tables.frames.iter().map(in_program));
        let program = heaviest(stacks.clone().filter_map(|(_, stack, weight)| {
            Some((
                tables.stacks.frames(stack).find_map(|frame| programs[frame.0 as usize])?,
                weight,
            ))
        }));
        // Where only libraries ran, an empty mapping keeps them from passing for the program.
        let stand_in = || {
            let in_user_code = stacks.filter(|&(_, stack, _)| stack != StackId::EMPTY);
            let path = heaviest(in_user_code.map(|(process, _, weight)| (process, weight)))?;
            Some(Key {
                object: ObjectKey { path, build_id: None },
                file_offset: 0,
                is_kernel: false,
            })
        };
        let mut mappings = Self::default();
        if let Some(first) = program.or_else(stand_in) {
            mappings.get_or_insert(first);
        }
        mappings
    }

    /// The id of the frame's mapping or 0, and the frame's address.
    pub(super) fn locate(&mut self, tables: &Tables, frame: &Frame) -> (u64, u64) {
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
    pub(super) fn into_list(self) -> impl Iterator<Item = (ObjectKey, Mapping)> {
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

/// The item whose weights add up to the most, and of several the first.
fn heaviest<T: Eq + Hash>(weighted: impl Iterator<Item = (T, u64)>) -> Option<T> {
    let mut sums = FxHashMap::default();
    for (order, (item, weight)) in weighted.enumerate() {
        let (sum, _) = sums.entry(item).or_insert((0u64, Reverse(order)));
        *sum = sum.saturating_add(weight);
    }
    sums.into_iter().max_by_key(|&(_, rank)| rank).map(|(item, _)| item)
}
