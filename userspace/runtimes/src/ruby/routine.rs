// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The steps through a fiber's frames.
//!
//! The outermost frame that an evaluator runs has a flag. Nothing in it leads to the evaluator's
//! native frame, so those are counted.

use runwind_core::fetch::Step;
use runwind_steps::{Expression, Label, Routine, Variable};

use super::definition::Copier;
use super::first_yjit;
use super::layout::{body, environment, frame, method, Ruby, Version};
use super::line_table::BEFORE_START;
use super::objects::{self, METHOD_ENTRY, SPECIAL_VARIABLES};

/// The low bits of the pointer to an outer environment are a tag.
const TAG_MASK: u64 = 3;

struct Builder<'a> {
    ruby: &'a Ruby,
    copier: Copier<'a>,
    frame: Variable,
    root: Variable,
    position: Variable,
    iseq: Variable,
    environment: Variable,
    entry: Variable,
    definition: Variable,
    stamp: Variable,
    number: Variable,
}

pub(super) fn build(ruby: &Ruby) -> Vec<Step> {
    let mut routine = Routine::default();
    let steps = &mut routine;
    let [frame, root, position, iseq, environment, entry, definition, stamp, number] =
        steps.variables();
    let copier = Copier::new(ruby, steps);
    let builder = Builder {
        ruby,
        copier,
        frame,
        root,
        position,
        iseq,
        environment,
        entry,
        definition,
        stamp,
        number,
    };
    let [start, other, c_function, added, next, end] = steps.labels();
    ruby.context.find_frames(steps, ruby.version, [frame, root], end);
    if cfg!(target_arch = "x86_64") && ruby.version == Version::V3_1 {
        first_yjit::skip_unfilled_frame(steps, frame);
    }
    steps.jump_unless(frame.get().is_below(root), end);
    builder.find_first_position(steps);

    steps.place(start);
    steps.set(environment, frame.word(frame::ENVIRONMENT));
    steps.set(iseq, frame.word(frame::ISEQ));
    steps.jump_unless(iseq, c_function);
    builder.add_method(steps, other);
    steps.place(added);
    steps.when(builder.flags() & environment::FINISHES, |steps| steps.anchor(0));
    steps.place(next);
    steps.set(frame, frame.get() + ruby.version.frame_size());
    steps.set(position, frame.word(frame::PC));
    steps.jump_if(frame.get().is_below(root), start);
    steps.require(frame.get().equals(root));
    steps.jump(end);

    steps.place(other);
    // Blocks that are written in C have no position, nor have the dummies around a `require`.
    steps.jump_unless(position, next);
    builder.add_other_instructions(steps);
    steps.jump(added);

    steps.place(c_function);
    builder.add_c_function(steps, next);
    steps.jump(next);
    steps.place(end);
    routine.finish()
}

impl Builder<'_> {
    fn flags(&self) -> Expression {
        self.environment.word(environment::FLAGS)
    }

    /// Compiled code stores its position only before it calls, so the innermost frame's may be left
    /// over from any other frame.
    fn find_first_position(&self, steps: &mut Routine) {
        let Self { ruby, frame, position, iseq, .. } = *self;
        steps.set(position, frame.word(frame::PC));
        steps.set(iseq, frame.word(frame::ISEQ));
        steps.when(iseq, |steps| {
            steps.when(frame.word(ruby.version.jit_return()), |steps| {
                steps.set(
                    position,
                    iseq.word(body::IN_ISEQ).word(body::INSTRUCTIONS) - BEFORE_START,
                );
            });
        });
    }

    /// The usual frame, of a method's own instructions. It jumps to `other` for the rest.
    fn add_method(&self, steps: &mut Routine, other: Label) {
        let Self { copier, iseq, environment, entry, definition, stamp, .. } = *self;
        steps.set(entry, environment.word(environment::METHOD_ENTRY));
        steps.jump_unless(entry, other);
        steps.jump_if(objects::differs_from(METHOD_ENTRY, entry), other);
        steps.set(definition, entry.word(method::DEFINITION));
        steps.jump_if(definition.word(method::ISEQ) ^ iseq, other);
        let value = copier.stamp_method(steps, entry, definition);
        steps.set(stamp, value);
        self.add_instructions(steps);
    }

    fn add_instructions(&self, steps: &mut Routine) {
        let Self { copier, iseq, stamp, number, position, .. } = *self;
        steps.find_code(number, [iseq, stamp], |steps| copier.copy_instructions(steps, iseq));
        steps.frame(number, position);
    }

    /// A block, a `rescue`, the body of a file or a class, or a method that has matched a pattern.
    fn add_other_instructions(&self, steps: &mut Routine) {
        let Self { ruby, copier, frame, root, iseq, environment, entry, definition, stamp, .. } =
            *self;
        steps.set(stamp, 0);
        if ruby.version.has_qualified_labels() {
            copier.forget_owner(steps);
            self.find_method_entry(steps);
            steps.when(entry, |steps| {
                steps.set(definition, entry.word(method::DEFINITION));
                let value = copier.stamp_method(steps, entry, definition);
                steps.set(stamp, value);
            });
        }
        copier.stamp_by_content(steps, iseq, stamp);
        self.add_instructions(steps);
        if ruby.version.has_qualified_labels() {
            steps.repeat_while(
                (self.flags() & environment::KIND).equals(environment::RESCUE),
                |steps| {
                    steps.set(frame, frame.get() + ruby.version.frame_size());
                    steps.require(frame.get().is_below(root));
                    steps.set(environment, frame.word(frame::ENVIRONMENT));
                },
            );
        }
    }

    /// A frame without instructions that is no C function is a dummy, for which it jumps to `dummy`.
    fn add_c_function(&self, steps: &mut Routine, dummy: Label) {
        let Self { copier, environment, entry, definition, stamp, number, .. } = *self;
        steps.jump_if((self.flags() & environment::KIND) ^ environment::C_FUNCTION, dummy);
        steps.set(entry, environment.word(environment::METHOD_ENTRY));
        steps.when(objects::differs_from(METHOD_ENTRY, entry), |steps| {
            self.find_method_entry(steps);
            steps.require(entry);
        });
        steps.set(definition, entry.word(method::DEFINITION));
        let value = copier.stamp_method(steps, entry, definition);
        steps.set(stamp, value);
        steps.find_code(number, [definition, stamp], |steps| {
            copier.copy_c_function(steps, definition)
        });
        steps.frame(number, 0);
    }

    /// Sets `entry` to that of the nearest environment which has one, or to 0.
    fn find_method_entry(&self, steps: &mut Routine) {
        let Self { environment, entry, number: scope, .. } = *self;
        let [start, outer, found] = steps.labels();
        steps.set(scope, environment);
        steps.place(start);
        steps.set(entry, scope.word(environment::METHOD_ENTRY));
        steps.jump_unless(entry, outer);
        steps.unless(objects::differs_from(SPECIAL_VARIABLES, entry), |steps| {
            steps.set(entry, entry.word(method::DISPLACED_ENTRY));
            steps.jump_unless(entry, outer);
        });
        steps.jump_unless(objects::differs_from(METHOD_ENTRY, entry), found);
        // What else may be there is a lexical scope. An entry that the collector has moved is not.
        objects::require(steps, objects::LEXICAL_SCOPE, entry);
        steps.set(entry, 0);
        steps.place(outer);
        // The flags are an Integer, except in an environment that has just been moved to the heap.
        steps.require(scope.word(environment::FLAGS) & 1);
        steps.jump_if(scope.word(environment::FLAGS) & environment::IS_LOCAL, found);
        steps.set(scope, scope.word(environment::OUTER) & !TAG_MASK);
        steps.jump(start);
        steps.place(found);
    }
}
