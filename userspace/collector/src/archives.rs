// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Moves frames and mappings from an archive, which is all that the module knows, to its members.

use runwind_handoff::Mapping;
use runwind_profile::{lookup_offset, unpack_frame, ObjectId, PackedFrame};
use rustc_hash::FxHashMap;

use crate::Objects;

/// Whether each of the module's objects is an archive, once a frame has been in it.
#[derive(Default)]
pub(crate) struct Archives(FxHashMap<ObjectId, bool>);

impl Archives {
    pub(crate) fn place_frame(&mut self, mut frame: PackedFrame, objects: &Objects) -> PackedFrame {
        let Some(archive) = ObjectId::new(frame.0.object).filter(|&id| self.learn(id, objects))
        else {
            return frame;
        };
        let position = lookup_offset(unpack_frame(frame).address());
        if let Some((member, start)) = objects.member_at(archive, position) {
            (frame.0.object, frame.0.offset) = (member.number(), frame.0.offset - start);
        }
        frame
    }

    /// Returns whether any has moved. No object is opened for this, as most are in no stack.
    pub(crate) fn place_mappings(&self, mappings: &mut [Mapping], objects: &Objects) -> bool {
        let mut has_moved = false;
        for mapping in mappings {
            let is_archive = |id: &ObjectId| self.0.get(id) == Some(&true);
            let Some(archive) = ObjectId::new(mapping.object).filter(is_archive) else { continue };
            if let Some((member, start)) = objects.member_at(archive, mapping.file_offset) {
                (mapping.object, mapping.file_offset) =
                    (member.number(), mapping.file_offset - start);
                has_moved = true;
            }
        }
        has_moved
    }

    /// Whether the object `id` is an archive.
    pub(crate) fn learn(&mut self, id: ObjectId, objects: &Objects) -> bool {
        *self.0.entry(id).or_insert_with(|| objects.get(id).is_archive())
    }

    pub(crate) fn forget(&mut self, ids: &[ObjectId]) {
        for id in ids {
            self.0.remove(id);
        }
    }
}
