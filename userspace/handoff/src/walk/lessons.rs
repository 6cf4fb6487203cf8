// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which steps out of generated code are worth telling the module.

use super::{Position, Walk};
use crate::evaluate::Scope;
use crate::learnt::Step;
use crate::{sframe, End, Method};

impl Walk<'_> {
    /// Notes how `caller` was found from the generated code at `from`.
    pub(super) fn note_step(&mut self, from: &Position, caller: &Result<Position, End>) {
        let (arch, pc) = (self.arch, from.registers.pc);
        let step = match caller {
            Ok(caller) => {
                caller.reached_by.map(|rule| Step { pc, rule, method: caller.frame.method })
            }
            Err(End::Outermost) => from.strategy.as_ref().and_then(|strategy| {
                let (rule, method) = strategy.described.as_ref().ok()?;
                let rule = sframe::to_core(arch, rule).filter(|rule| rule.is_outermost())?;
                Some(Step { pc, rule, method: *method })
            }),
            Err(_) => None,
        };
        // The module follows most frame pointers by itself, and has all registered sections.
        let has_stopped_here =
            self.snapshot.walked.is_some_and(|walked| walked.last_pc == pc.value());
        let is_needed = |step: &Step| match step.method {
            Method::FramePointer => has_stopped_here,
            Method::InPlace | Method::Signal => false,
            _ => true,
        };
        // The core's form has no rule for SP.
        let gives_same_sp = |step: &Step| {
            let scope = Scope { arch, frame: &from.registers, snapshot: self.snapshot };
            let sp = scope.caller(&sframe::of_core(arch, &step.rule)).map(|caller| caller.sp);
            sp == caller.as_ref().map(|caller| caller.registers.sp).map_err(|end| *end)
        };
        self.steps.extend(step.filter(is_needed).filter(gives_same_sp));
    }
}
