// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Gives kernel code the stacks that it has asked for, and that the module could not finish.

use runwind_client::{AnsweredFrame, Result};
use runwind_handoff::{End, Finished, Frame, Mapping};
use runwind_profile::{lookup_offset, ObjectId};

use crate::Objects;

/// `mappings` are those of the hand-off that has the `cookie`.
pub(crate) fn send(
    cookie: u64,
    finished: &Finished,
    mappings: &[Mapping],
    objects: &Objects,
) -> Result<()> {
    // Neither form of a frame can say that others are missing, so the stack ends at a gap.
    let sure = finished.frames.iter().take_while(|&&frame| frame != Frame::GAP);
    let frames = Vec::from_iter(sure.map_while(|frame| answered(frame, mappings, objects)));
    let end = if frames.len() == finished.frames.len() { finished.end } else { End::NoUnwindData };
    objects.session().answer(cookie, &frames, end as u32)
}

fn answered(frame: &Frame, mappings: &[Mapping], objects: &Objects) -> Option<AnsweredFrame> {
    let mut answered = AnsweredFrame { address: frame.offset, ..AnsweredFrame::default() };
    let Some(id) = ObjectId::new(frame.object) else { return Some(answered) };
    let address_in = |mapping: &Mapping, offset: u64| {
        offset.wrapping_sub(mapping.file_offset).wrapping_add(mapping.start)
    };
    let mut own = mappings.iter().filter(|mapping| mapping.object == frame.object);
    let home = own.find(|one| one.contains(address_in(one, lookup_offset(frame.address()))))?;
    (answered.address, answered.file_offset) = (address_in(home, frame.offset), frame.offset);
    let object = objects.get(id);
    let build_id = object.elf.as_ref().and_then(|elf| elf.build_id()).unwrap_or_default();
    if let Some(room) = answered.build_id.get_mut(..build_id.len()) {
        room.copy_from_slice(build_id);
        answered.build_id_size = build_id.len() as u32;
    }
    Some(answered)
}
