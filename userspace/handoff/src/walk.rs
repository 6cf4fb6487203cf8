// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The walk: from one frame's registers to the outermost frame.

use crate::arch::Arch;
use crate::library::{Library, Objects};
use crate::plan::Plan;
use crate::registers::Registers;
use crate::rule::Scope;
use crate::snapshot::Snapshot;
use crate::trace::{End, Finished, Frame, Method};

pub struct Walk<'a> {
    pub arch: &'static Arch,
    pub snapshot: &'a Snapshot<'a>,
    pub library: &'a mut Library,
    pub objects: &'a mut dyn Objects,
    pub depth: usize,
}

impl Walk<'_> {
    /// Adds to `frames` the frame `frame`, which `method` found, and its callers.
    pub fn run(
        &mut self,
        mut frames: Vec<Frame>,
        mut frame: Registers,
        mut method: Method,
    ) -> Finished {
        let Self { arch, snapshot, .. } = *self;
        let end = loop {
            if frames.len() >= self.depth {
                break End::DepthLimit;
            }
            let (pc, interrupted) = (frame.pc, frame.interrupted);
            let Some(mapping) =
                snapshot.mappings.iter().find(|m| m.contains(frame.lookup_address()))
            else {
                break End::BadReturnAddress;
            };
            let offset = mapping.offset_of(pc);
            frames.push(Frame { offset, object: mapping.object, method, interrupted });
            let plan = match mapping.object {
                Frame::NO_OBJECT => Some(Plan::for_generated(snapshot, mapping, pc, interrupted)),
                id => self.library.get(arch, id, self.objects).and_then(|object| {
                    Some(Plan::for_object(object, object.elf.address_of(offset)?, interrupted))
                }),
            };
            let described = plan.map_or(Err(End::NoUnwindData), |plan| plan.described);
            let scope = Scope { arch, frame: &frame, snapshot };
            match described.and_then(|(rule, method)| Ok((rule.apply(scope)?, method))) {
                Ok(caller) => (frame, method) = caller,
                Err(end) => break end,
            }
        };
        Finished { frames, end }
    }
}
