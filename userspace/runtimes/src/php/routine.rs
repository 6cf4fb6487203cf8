// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The steps from `executor_globals` along the frames.
//!
//! A frame that C has called has a flag. If it runs the user's code, it is the outermost of those
//! that one frame of the evaluator runs.

use runwind_core::fetch::Step;
use runwind_steps::{Expression, Routine, Variable};

use super::layout::{frame, function, opline, Php};
use super::names::Names;
use super::placement::{END_OF_STACK, HAS_EVALUATOR};

#[derive(Clone, Copy)]
pub(super) struct Builder<'a> {
    pub(super) php: &'a Php,
    pub(super) names: Names<'a>,
    pub(super) frame: Variable,
    pub(super) function: Variable,
    /// It is 0 if it is not known.
    pub(super) opline: Variable,
    /// That of the last generator's frame.
    pub(super) generator: Variable,
    pub(super) scratch: [Variable; 2],
}

pub(super) fn build(php: &Php) -> Vec<Step> {
    let mut routine = Routine::default();
    let steps = &mut routine;
    let [frame, function, opline, generator, line] = steps.variables();
    let (names, scratch) = (Names::new(php, steps), steps.variables());
    let builder = Builder { php, names, frame, function, opline, generator, scratch };
    let [any, internal, without_function, at_opline, at_line, added, top, next, end] =
        steps.labels();
    let caller = || frame.word(frame::CALLER);

    steps.set(frame, php.globals.word(php.current_frame));
    steps.jump_unless(frame, end);
    builder.innermost_frame(steps, any, at_opline, added);

    steps.place(any);
    steps.jump_unless(frame, end);
    steps.set(function, frame.word(frame::FUNCTION));
    steps.jump_unless(function, without_function);
    steps.jump_unless(function.field(function::TYPE, 1) ^ function::INTERNAL, internal);
    steps.require(builder.is_user_code());
    steps.set(opline, frame.word(frame::OPLINE));

    steps.place(at_opline);
    builder.check_opline(steps);
    builder.add_frameless_call(steps);
    steps.set(line, 0);
    steps.when(opline, |steps| steps.set(line, opline.field(opline::LINE, 4)));

    // The hot loop. A caller that is not C is the user's code, and has saved the opline of its call.
    steps.place(at_line);
    names.add_user_frame(steps, function, line, caller().word(frame::OPLINE));
    steps.place(added);
    steps.jump_if(builder.has_flag(frame::IS_TOP), top);
    steps.set(frame, caller());
    steps.set(function, frame.word(frame::FUNCTION));
    steps.set(opline, frame.word(frame::OPLINE));
    steps.set(line, opline.field(opline::LINE, 4));
    steps.jump(at_line);

    steps.place(top);
    builder.enter_generator(steps, next);
    steps.anchor(frame.word(frame::RETURN_VALUE) | HAS_EVALUATOR);
    steps.jump(next);

    steps.place(without_function);
    builder.add_delegating_generators(steps);
    steps.jump(next);

    steps.place(internal);
    builder.add_internal_frame(steps);

    steps.place(next);
    steps.set(frame, caller());
    steps.jump(any);

    steps.place(end);
    steps.anchor(END_OF_STACK);
    routine.finish()
}

impl Builder<'_> {
    pub(super) fn has_flag(&self, flag: u64) -> Expression {
        self.frame.field(frame::FLAGS, 4) & flag
    }

    pub(super) fn is_user_code(&self) -> Expression {
        let kind = || self.function.field(function::TYPE, 1);
        kind().equals(function::USER) | kind().equals(function::EVAL)
    }

    pub(super) fn is_opline_in_function(&self) -> Expression {
        let Self { php, function, opline, .. } = *self;
        let size = function.field(php.op_array.opline_count, 4) * opline::SIZE;
        (opline.get() - function.word(php.op_array.oplines)).is_below(size)
    }

    /// Leaves an `opline` of the function, or 0.
    fn check_opline(&self, steps: &mut Routine) {
        let opline = self.opline;
        steps.unless(self.is_opline_in_function(), |steps| {
            // The globals have the opline that threw just before the one that handles exceptions.
            let has_thrown = opline.field(opline::OPCODE, 1).equals(opline::HANDLE_EXCEPTION);
            steps.set(opline, (opline.word(8u64.wrapping_neg()) * has_thrown).or_zero());
            steps.set(opline, self.is_opline_in_function() * opline);
        });
    }

    /// From 8.4 on, an opline may call an internal function without making a frame for it.
    fn add_frameless_call(&self, steps: &mut Routine) {
        let Self { php, names, opline, scratch: [callee, _], .. } = *self;
        let Some(functions) = php.frameless_functions else { return };
        let calls = opline::FRAMELESS_CALLS;
        let is_call =
            (opline.field(opline::OPCODE, 1) - calls.start).is_below(calls.end - calls.start);
        steps.when(is_call.or_zero(), |steps| {
            let index = opline.field(opline::EXTENDED_VALUE, 4);
            steps.set(callee, (functions.word(0) + index * 8).word(0));
            names.add_internal_frame(steps, callee);
        });
    }

    fn add_internal_frame(&self, steps: &mut Routine) {
        let Self { php, names, frame, function, .. } = *self;
        steps
            .when(function.word(function::NAME), |steps| names.add_internal_frame(steps, function));
        // A fiber's first frame has a function that is no more than a type.
        steps.unless(function.word(php.handler), |steps| steps.anchor(END_OF_STACK));
        // That frame has no caller while the fiber is being switched.
        steps.require(self.has_flag(frame::IS_TOP) | frame.word(frame::CALLER));
    }
}

/// 1 if `address` lies in the link-time `code`, or else 0.
pub(super) fn lies_in(address: Expression, code: &std::ops::Range<u64>) -> Expression {
    (address - Expression::here() - code.start).is_below(code.end - code.start)
}
