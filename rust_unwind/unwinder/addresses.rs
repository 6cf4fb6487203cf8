// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From objects and offsets, which only a session knows, to addresses and build IDs. Sleeps.

use core::iter::successors;

use kernel::prelude::*;

use super::region::has_offset;
use super::spaces::KnownSpace;
use super::walker::Walk;
use crate::runwind_core::trace::{place_of, Frame};
use crate::sys::caller::Stack;
use crate::uapi;

/// The frames of `walk`, with `end` for a reason.
pub(crate) fn stack(walk: &Walk<'_>, known: &mut KnownSpace, end: u32) -> Result<Stack> {
    let mut stack = Stack::with_room(walk.frames.len(), end)?;
    let mut frames = walk.frames.iter().map(place_of).peekable();
    while let Some((object, offset)) = frames.next() {
        if object == Frame::NO_OBJECT {
            stack.push(offset, None)?;
            continue;
        }
        // A walk through more regions than a CPU remembers has dropped its first ones.
        let Some(region) = known.region_with(object, offset) else {
            stack.end = uapi::RUST_UNWIND_END_WORK_LIMIT;
            break;
        };
        let build_id = region.rules.build_id(walk.space);
        let in_region = |&(next, at): &_| next == object && has_offset(region, at);
        for offset in successors(Some(offset), |_| Some(frames.next_if(in_region)?.1)) {
            let address = region.object_base.0.wrapping_add(offset);
            stack.push(address, build_id.map(|id| (id, offset)))?;
        }
    }
    Ok(stack)
}
