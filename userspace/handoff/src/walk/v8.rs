// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The code that V8 generates, which keeps a frame pointer. The core says where it does not.

use runwind_core::address::{Address, CodeAddress};
use runwind_core::v8::ReturnAddress;

use super::{Position, Walk};
use crate::code::Code;
use crate::strategy::FrameStrategy;
use crate::{sframe, End, Frame, Method};

/// V8 is in no smaller mapping, so the files of those are not opened.
const LEAST_MAPPING_SIZE: u64 = 1 << 20;

impl Walk<'_> {
    /// Whether the frame is in generated code, in a process that has V8.
    pub(super) fn is_generated_by_v8(&mut self, from: &Position) -> bool {
        let Self { arch, snapshot, cache, objects, runs_v8, .. } = self;
        from.frame.object == Frame::NO_OBJECT
            && *runs_v8.get_or_insert_with(|| {
                let mut mappings = snapshot.mappings.iter();
                mappings.any(|mapping| {
                    mapping.end.saturating_sub(mapping.start) >= LEAST_MAPPING_SIZE
                        && cache.is_v8(arch, mapping.object, *objects)
                })
            })
    }

    pub(super) fn leave_v8(
        &mut self,
        from: &Position,
        strategy: &FrameStrategy,
    ) -> Result<Position, End> {
        let arch = self.arch;
        if let CodeAddress::Instruction(pc) = from.registers.pc {
            let code: &dyn Code = &self.space;
            if let Some(place) = ReturnAddress::at(Address(pc), &code) {
                return self.follow(from, &sframe::of_core(arch, &place.rule()), Method::Inferred);
            }
            // It may be a copy of a builtin, which need have no frame.
            if let Ok(caller) = self.infer(from, strategy) {
                return Ok(caller);
            }
        }
        self.follow(from, &arch.frame_pointer_rule(), Method::FramePointer)
            .map_err(|_| End::NoUnwindData)
    }
}
