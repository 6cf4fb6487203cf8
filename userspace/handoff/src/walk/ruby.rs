// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The two kinds of CRuby's frames that no unwind data describes truly.

use super::{Position, Walk};
use crate::evaluate::Scope;
use crate::rule::{Rule, Value};
use crate::{End, Frame, Method};

/// The call in a fiber's first function is no further from its start.
const FIBER_ENTRY_REACH: u64 = 256;
/// YJIT keeps Ruby's values elsewhere. It pushes three registers, and around some calls ten more.
const YJIT_FRAME_WORDS: i64 = 16;
const CALL_ALIGNMENT: u64 = 16;

impl Walk<'_> {
    /// Whether the frame, which `rule` has led from to `caller`, is the first of a fiber. That is
    /// entered by a return, with registers that are 0. Its return address is 0, or its own start.
    pub(super) fn starts_fiber(
        &self,
        from: &Position,
        rule: &Rule,
        caller: &Result<Position, End>,
    ) -> bool {
        let arch = self.arch;
        let is_suspect = match caller {
            Ok(caller) => arch.link.is_some() && caller.registers.get(arch, arch.fp) == Ok(0),
            Err(end) => *end == End::BadReturnAddress,
        };
        let scope = Scope { arch, frame: &from.registers, snapshot: self.snapshot };
        is_suspect
            && self.cache.is_ruby(from.frame.object)
            && scope.caller(rule).is_ok_and(|caller| {
                let address = self.snapshot.return_address(caller.pc.value(), caller.sp);
                let is_own_start =
                    from.registers.pc.value().wrapping_sub(address) < FIBER_ENTRY_REACH;
                caller.get(arch, arch.fp) == Ok(0)
                    && if arch.link.is_some() { is_own_start } else { address == 0 }
            })
    }

    /// On x86-64, YJIT's code has one small frame for all the methods that it runs, and leaves FP
    /// alone. It is the frame of that code if the first return address in it leads into Ruby.
    pub(super) fn leave_yjit(&mut self, from: &Position) -> Option<Position> {
        let arch = self.arch;
        if from.frame.object != Frame::NO_OBJECT || from.frame.method == Method::FramePointer {
            return None;
        }
        let caller = (1..=YJIT_FRAME_WORDS).find_map(|words| {
            let cfa = Value::Register(arch.sp, words * i64::from(arch.word));
            let saved = arch.saving_only_fp(Value::Register(arch.fp, 0));
            let caller =
                self.follow(from, &Rule { saved, ..arch.plain_rule(cfa) }, Method::Inferred);
            caller.ok().filter(|caller| caller.is_return_address() == Some(true))
        })?;
        (self.cache.is_ruby(caller.frame.object) && caller.registers.sp % CALL_ALIGNMENT == 0)
            .then_some(caller)
    }
}
