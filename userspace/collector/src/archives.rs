// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Moves frames and mappings from an archive, which is all that the module knows, to its members.

use runwind_handoff::Mapping;
use runwind_profile::RawFrame;
use rustc_hash::FxHashMap;

use crate::Objects;

/// Whether each of the module's objects is an archive, once a frame has been in it.
#[derive(Default)]
pub(crate) struct Archives(FxHashMap<u32, bool>);

impl Archives {
    pub(crate) fn place_frame(&mut self, mut frame: RawFrame, objects: &Objects) -> RawFrame {
        let back = u64::from(!frame.interrupted);
        if frame.object != 0 && self.learn(frame.object, objects) {
            if let Some((member, offset)) =
                objects.member_at(frame.object, frame.offset.saturating_sub(back))
            {
                (frame.object, frame.offset) = (member, offset + back);
            }
        }
        frame
    }

    /// Returns whether any has moved. No object is opened for this, as most are in no stack.
    pub(crate) fn place_mappings(&self, mappings: &mut [Mapping], objects: &Objects) -> bool {
        let mut has_moved = false;
        for mapping in mappings {
            if self.0.get(&mapping.object) != Some(&true) {
                continue;
            }
            if let Some(place) = objects.member_at(mapping.object, mapping.file_offset) {
                (mapping.object, mapping.file_offset) = place;
                has_moved = true;
            }
        }
        has_moved
    }

    /// Whether the object `id` is an archive.
    pub(crate) fn learn(&mut self, id: u32, objects: &Objects) -> bool {
        *self.0.entry(id).or_insert_with(|| objects.get(id).is_archive())
    }

    pub(crate) fn forget(&mut self, ids: &[u32]) {
        for id in ids {
            self.0.remove(id);
        }
    }
}
