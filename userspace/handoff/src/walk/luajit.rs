// SPDX-License-Identifier: GPL-2.0 OR MIT

//! LuaJIT's traces on x86-64, which run in the frame of its interpreter and make that larger.

use super::{Position, Walk};
use crate::rule::{Rule, Value};
use crate::{Frame, Method};

/// The interpreter's frame, and the two registers that it saves before it enters a trace.
const SMALLEST_FRAME: i64 = 96;
/// A trace adds at most 256 slots of 4 bytes for the values that it spills.
const LARGEST_FRAME: i64 = SMALLEST_FRAME + 1024 + 32;
const CALL_ALIGNMENT: usize = 16;

impl Walk<'_> {
    /// The frame is a trace's if the first return address that could be its own is that of a call
    /// to the interpreter. That is told by its CFI, which has one rule for all its instructions.
    pub(super) fn leave_trace(&mut self, from: &Position) -> Option<Position> {
        let arch = self.arch;
        if arch.word != 8
            || from.frame.object != Frame::NO_OBJECT
            || from.frame.method == Method::FramePointer
        {
            return None;
        }
        let sizes = (SMALLEST_FRAME..=LARGEST_FRAME).step_by(CALL_ALIGNMENT);
        let (cfa, call) = sizes.map(|size| Value::Register(arch.sp, size)).find_map(|cfa| {
            let caller = self.follow(from, &arch.plain_rule(cfa.clone()), Method::Inferred).ok()?;
            (caller.is_return_address() == Some(true)).then_some((cfa, caller.frame))
        })?;
        let interpreter = self.cache.rule_at_callee(&call)?;
        let has_frame_at_entry =
            matches!(interpreter.cfa, Value::Register(base, 80 | 96) if base == arch.sp);
        let saved =
            arch.saving(|register| interpreter.saved(register).cloned().unwrap_or(Value::Unknown));
        let rule = has_frame_at_entry.then_some(Rule { cfa, saved, ..interpreter })?;
        self.follow(from, &rule, Method::Inferred).ok()
    }
}
