// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The innermost frame, which may be half made, and whose saved opline may be any earlier one.

use runwind_steps::{Expression, Label, Routine};

use super::layout::{frame, function, opline};
use super::routine::{lies_in, Builder};

impl Builder<'_> {
    /// Goes on at `at_opline` with `function` and `opline` set, at `added` to leave the frame out, or
    /// at `any` if `frame` needs no more care than its callers.
    pub(super) fn innermost_frame(
        &self,
        steps: &mut Routine,
        any: Label,
        at_opline: Label,
        added: Label,
    ) {
        let Self { frame, function, .. } = *self;
        steps.set(function, frame.word(frame::FUNCTION));
        steps.jump_unless(function, any);
        steps.unless(self.is_user_code(), |steps| {
            // A file's code is freed before its frame is unlinked.
            steps.jump_if(self.has_flag(frame::IS_CODE), added);
            steps.jump(any);
        });
        steps.jump_if(function.field(function::FLAGS, 4) & function::IS_TRAMPOLINE, added);
        self.skip_idle_generator(steps, any);
        self.find_running_opline(steps);
        steps.jump(at_opline);
    }

    /// Sets `opline`, or leaves it 0. C code that the VM calls may have other uses for its registers.
    fn find_running_opline(&self, steps: &mut Routine) {
        let Self { php, frame, opline, scratch: [vm_frame, _], .. } = *self;
        let Some([frame_register, opline_register]) = php.vm_registers else { return };
        let [unknown, done] = steps.labels();
        self.require_hybrid_vm(steps, unknown);
        steps.set(vm_frame, Expression::register(frame_register).or_zero());
        // The VM is entering or leaving a callee, so the opline of the call has been saved.
        steps.set(opline, frame.word(frame::OPLINE));
        steps.jump_if(vm_frame.word(frame::CALLER).equals(frame).or_zero(), done);
        steps.set(opline, Expression::register(opline_register).or_zero());
        steps.jump_if(vm_frame.get().equals(frame) & self.is_opline_in_function(), done);
        steps.place(unknown);
        steps.set(opline, 0);
        steps.place(done);
    }

    /// Jumps to `other` if compiled code may be running the function, as that leaves old values in the
    /// registers, or if the VM is of a kind whose handlers are functions of their own.
    fn require_hybrid_vm(&self, steps: &mut Routine, other: Label) {
        let Self { php, function, scratch: [handler, _], .. } = *self;
        // The JIT's counters and traces hang here.
        let reserved = php.op_array.reserved.clone().step_by(8).map(|word| function.word(word));
        steps.jump_if(reserved.fold(0.into(), |all: Expression, word| all | word), other);
        // A function that was compiled whole is entered before its arguments' oplines, or after them.
        for skipped in [0.into(), function.field(function::ARGUMENT_COUNT, 4) * opline::SIZE] {
            let first = function.word(php.op_array.oplines) + skipped;
            steps.set(handler, first.word(opline::HANDLER).or_zero());
            let parts = php.evaluator.iter().map(|code| lies_in(handler.get(), code));
            steps.jump_unless(parts.fold(0.into(), |any: Expression, part| any | part), other);
        }
    }
}
