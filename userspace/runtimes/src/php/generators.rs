// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Generators. Of those that wait in `yield from`, the chain of frames has only one placeholder.

use runwind_steps::{Expression, Label, Routine};

use super::layout::{frame, opline};
use super::routine::{lies_in, Builder};

/// Fields of `zend_generator`.
const FRAME: u64 = 56;
/// The type of the array or iterator that it yields from, or 0.
const VALUES_TYPE: u64 = 144;
/// The generator that it yields from, and how many yield from it.
const PARENT: u64 = 152;
const CHILD_COUNT: u64 = 160;

const IS_RUNNING: u64 = 1;

impl Builder<'_> {
    /// A generator's frame becomes the innermost before it is linked to its caller. Until it runs,
    /// the walk starts at the caller instead, and goes on at `any`.
    pub(super) fn skip_idle_generator(&self, steps: &mut Routine, any: Label) {
        let Self { php, frame, generator, .. } = *self;
        let [linked] = steps.labels();
        steps.jump_unless(self.has_flag(frame::IS_GENERATOR), linked);
        steps.set(generator, frame.word(frame::RETURN_VALUE));
        steps.jump_if(generator.field(php.generator.flags, 1) & IS_RUNNING, linked);
        if let Some((code, caller)) = &php.resume {
            steps.when(lies_in(Expression::program_counter(), code), |steps| {
                steps.set(frame, Expression::register(*caller));
                steps.jump(any);
            });
        }
        steps.require(generator.field(VALUES_TYPE, 4));
        steps.place(linked);
    }

    /// Sets `generator` if the frame has one. That needs no evaluator to yield from an array or an
    /// iterator, in which case this jumps to `without_evaluator`.
    pub(super) fn enter_generator(&self, steps: &mut Routine, without_evaluator: Label) {
        let Self { frame, generator, .. } = *self;
        steps.when(self.has_flag(frame::IS_GENERATOR), |steps| {
            steps.set(generator, frame.word(frame::RETURN_VALUE));
            steps.jump_if(generator.field(VALUES_TYPE, 4), without_evaluator);
        });
    }

    /// If `frame` is a placeholder, adds the generators from the running one to that which has it.
    pub(super) fn add_delegating_generators(&self, steps: &mut Routine) {
        let Self { php, names, frame, function, opline, generator, scratch: [child, waiting] } =
            *self;
        let leaf = || frame.word(frame::THIS);
        steps.when((leaf() + php.generator.placeholder).equals(frame), |steps| {
            // One that has returned has no frame in the chain, and waits for nothing.
            steps.set(child, leaf());
            let is_waiting = !(child.get().equals(generator) | child.word(PARENT).equals(0));
            steps.repeat_while(is_waiting, |steps| steps.set(child, child.word(PARENT)));
            steps.set(generator, child);
            steps.repeat_while(leaf() ^ generator, |steps| {
                steps.set(child, generator.word(php.generator.only_child));
                steps.when(generator.field(CHILD_COUNT, 4) ^ 1, |steps| {
                    steps.set(child, leaf());
                    steps.repeat_while(child.word(PARENT) ^ generator, |steps| {
                        steps.set(child, child.word(PARENT));
                    });
                });
                steps.set(generator, child);
                steps.set(waiting, generator.word(FRAME));
                steps.set(function, waiting.word(frame::FUNCTION));
                steps.set(opline, waiting.word(frame::OPLINE));
                names.add_user_frame(steps, function, opline.field(opline::LINE, 4), 0.into());
            });
        });
    }
}
