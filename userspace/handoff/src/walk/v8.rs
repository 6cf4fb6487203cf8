// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The code that V8 generates, which keeps a frame pointer. The core says where it does not.

use runwind_core::address::{Address, CodeAddress};
use runwind_core::v8::ReturnAddress;

use super::{Position, Walk};
use crate::code::Code;
use crate::object::Object;
use crate::rule::Rule;
use crate::{sframe, Frame, Method};

/// V8 is in no smaller mapping, so the files of those are not opened.
const LEAST_MAPPING_SIZE: u64 = 1 << 20;
/// This much code shows that a mapping is a copy of the builtins.
const COMPARED_BYTES: usize = 16;

impl Walk<'_> {
    /// On arm64, a regular expression saves the registers of C++ above its frame record.
    pub(super) fn leave_v8(&mut self, from: &Position, rule: &Rule) -> Option<Position> {
        let mut caller = self.follow(from, rule, Method::FramePointer).ok()?;
        let described = caller.strategy.as_ref().map(|strategy| &strategy.described);
        let has_frame = *rule == self.arch.frame_pointer_rule();
        if self.arch.link.is_some()
            && has_frame
            && matches!(described, Some(Ok((_, Method::Dwarf))))
        {
            caller.registers.sp = self.sp_from_record(&caller)?;
        }
        Some(caller)
    }

    /// If the frame is in generated code, and the process has V8: its rule, unless it has none.
    pub(super) fn v8_rule(&mut self, from: &Position) -> Option<Option<Rule>> {
        if from.frame.object != Frame::NO_OBJECT {
            return None;
        }
        let Self { arch, snapshot, cache, objects, v8, space, .. } = self;
        let object = (*v8.get_or_insert_with(|| {
            let large = snapshot.mappings.iter();
            let large = large.filter(|all| all.end.saturating_sub(all.start) >= LEAST_MAPPING_SIZE);
            large.map(|mapping| mapping.object).find(|&object| {
                cache.object(arch, object, *objects).and_then(Object::v8_rules).is_some()
            })
        }))?;
        let CodeAddress::Instruction(pc) = from.registers.pc else {
            return Some(Some(arch.frame_pointer_rule()));
        };
        // Where V8 cannot map its builtins a second time, it copies them.
        let object = cache.object(arch, object, *objects)?;
        let rules = object.v8_rules()?;
        let original = rules.start.wrapping_add(pc - space.mapping(pc)?.start);
        let (mut here, mut there) = ([0; COMPARED_BYTES], [0; COMPARED_BYTES]);
        let lengths = [space.read(pc, &mut here), object.read(original, &mut there)];
        if lengths == [COMPARED_BYTES; 2] && here == there {
            return Some(rules.find(original).map(|rule| sframe::of_core(arch, &rule)));
        }
        Some(Some(match ReturnAddress::at(arch.architecture, Address(pc), &(space as &dyn Code)) {
            Some(place) => sframe::of_core(arch, &place.rule(arch.architecture)),
            None => arch.frame_pointer_rule(),
        }))
    }
}
