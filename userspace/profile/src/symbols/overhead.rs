// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The module's own work, which is not the profiled program's.

use crate::{CodeAddress, Frame, FrameId, FrameKind, Tables};

const MODULE: &[u8] = b"[rust_unwind]";
const MARKER: &[u8] = b"[runwind profiler overhead]";

/// If `frame` is in the module: the one frame that stands for it and for all that it called.
pub(super) fn frame_for(tables: &mut Tables, frame: FrameId) -> Option<FrameId> {
    let Frame { object, build_id, .. } = *tables.frame(frame);
    if tables.name(object?) != MODULE {
        return None;
    }
    let function = Some(tables.add_name(MARKER));
    let blank = Frame::new(FrameKind::Kernel, CodeAddress::Instruction(0), None);
    Some(tables.add_frame(Frame { function, object, build_id, ..blank }))
}
