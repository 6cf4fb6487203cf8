// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Frames in generated code. One that has no name yet gets it once its process writes the line.

use std::sync::Arc;

use runwind_symbols::{Listing, PerfMap, PerfMaps};
use rustc_hash::FxHashMap;

use crate::{Frame, FrameId, Place, Tables};

/// A frame whose name may yet come or change, and the first sample that had it.
struct Pending {
    id: FrameId,
    map: PerfMap,
    time: u64,
}

pub(super) struct GeneratedFrames {
    pub(super) maps: Arc<PerfMaps>,
    /// By the map, the frame without a name, the address that it stands for, and its listing so far.
    pending: FxHashMap<(usize, Frame, u64, Listing), Pending>,
}

impl GeneratedFrames {
    pub(super) fn new(maps: Arc<PerfMaps>) -> Self {
        Self { maps, pending: FxHashMap::default() }
    }

    pub(super) fn forget(&mut self) {
        self.pending.clear();
    }

    /// `unnamed` with the name of what was at `address` in the process `pid` at `time`.
    pub(super) fn frame(
        &mut self,
        tables: &mut Tables,
        unnamed: Frame,
        address: u64,
        pid: u32,
        time: u64,
    ) -> FrameId {
        let map = self.maps.of(pid, time);
        let listing = map.find(address, time);
        let frame = named(tables, &listing, &unnamed);
        if listing.is_final {
            return tables.add_frame(frame);
        }
        // Another process, or another time, can have other code at this address.
        let pending = self.pending.entry((map.id(), unnamed, address, listing));
        pending.or_insert_with(|| Pending { id: tables.add_distinct_frame(frame), map, time }).id
    }

    /// Gives the pending frames the names that have been written by now.
    pub(super) fn revise(&mut self, tables: &mut Tables) {
        let maps: FxHashMap<_, _> =
            self.pending.values().map(|frame| (frame.map.id(), &frame.map)).collect();
        maps.values().for_each(|map| map.look());
        self.pending.retain(|(_, unnamed, address, _), Pending { id, map, time }| {
            let listing = map.find(*address, *time);
            let Frame { function, function_start, place, .. } = named(tables, &listing, unnamed);
            tables.revise_frame(*id, function, function_start, place);
            !listing.is_final
        });
    }
}

fn named(tables: &mut Tables, listing: &Listing, unnamed: &Frame) -> Frame {
    let Some(function) = &listing.function else { return *unnamed };
    let place = listing.source.as_ref().map(|source| {
        let file = Some(tables.add_name(&source.file));
        tables.add_place(Place { file, line: source.line, ..Place::default() })
    });
    let (function, function_start) = (Some(tables.add_name(&function.name)), function.start);
    Frame { function, function_start, place, ..*unnamed }
}
