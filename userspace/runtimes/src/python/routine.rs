// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The steps from `_PyRuntime` to a thread's frames.
//!
//! The thread's state is searched for in each interpreter, by its `pthread_t`. The thread-local
//! pointer to it is no help, since that is null without the GIL and names only one interpreter.

use runwind_core::fetch::{Space, Step, MAX_BYTES};
use runwind_steps::{Expression, Label, Routine, Variable};

use super::layout::Python;

/// A `pthread_t` is the thread pointer, or on arm64 at most this far below it.
const THREAD_REACH: u64 = 4096;
/// No thread state of 3.10 is larger.
const THREAD_STATE_SIZE: u64 = 512;
const PREVIOUS_THREAD: u64 = 0;
const NEXT_THREAD: u64 = 8;
const THREAD_INTERPRETER: u64 = 16;
/// From this owner on, a frame lies on the C stack, and only marks where the evaluator was entered.
const OWNED_BY_EVALUATOR: u64 = 3;
/// From 3.14 on, a frame's reference to its code has flags.
const TAG_MASK: u8 = 3;
/// In 3.12, the second instruction of an entry frame's code is this one.
const INTERPRETER_EXIT: u64 = 3;

struct Builder<'a> {
    python: &'a Python,
    interpreter: Variable,
    thread: Variable,
    c_frame: Variable,
    frame: Variable,
    /// Up to 3.10.
    innermost: Variable,
    /// From 3.12 on: the interpreter's, and whether no version of code will be given out twice.
    id: Variable,
    trusts_versions: Variable,
    code: Variable,
    stamp: Variable,
    number: Variable,
    object: Variable,
    /// The address and the size of some bytes.
    bytes: [Variable; 2],
}

pub(super) fn build(python: &Python) -> Vec<Step> {
    let mut steps = Routine::default();
    let [interpreter, thread, c_frame, frame, code, stamp, number, object] = steps.variables();
    let ([innermost, id, trusts_versions], bytes) = (steps.variables(), steps.variables());
    let builder = Builder {
        python,
        interpreter,
        thread,
        c_frame,
        frame,
        innermost,
        id,
        trusts_versions,
        code,
        stamp,
        number,
        object,
        bytes,
    };
    let [next, end] = steps.labels();
    steps.set(interpreter, Expression::here().word(python.interpreters));
    steps.repeat_while(interpreter, |steps| {
        builder.find_thread(steps, next);
        match python.minor {
            9 => builder.counted_frames(steps),
            10 => builder.frames_with_c_frames(steps),
            11 => builder.frames_between_c_frames(steps),
            _ => builder.frames_between_entry_frames(steps, end),
        }
        steps.place(next);
        steps.set(interpreter, interpreter.word(python.interpreter.next));
    });
    steps.place(end);
    steps.finish()
}

impl Builder<'_> {
    /// Sets `thread` and its innermost `frame`, or jumps to `none`.
    fn find_thread(&self, steps: &mut Routine, none: Label) {
        let Self { python, interpreter, thread, frame, object: previous, .. } = *self;
        let first = || interpreter.word(python.interpreter.threads);
        let [found, search] = steps.labels();
        // Another thread may free any state but this one's own, so its fields may be gone.
        let accept = |steps: &mut Routine, check: &dyn Fn(&mut Routine)| {
            let id = thread.word(python.thread.thread_id).or_zero();
            let is_other = if cfg!(target_arch = "aarch64") {
                Expression::from(THREAD_REACH).is_below(Expression::thread_pointer() - id)
            } else {
                id ^ Expression::thread_pointer()
            };
            steps.unless(is_other, |steps| {
                check(steps);
                self.find_innermost_frame(steps);
                steps.jump_if(frame, found);
            });
        };
        steps.set(thread, first());
        accept(steps, &|_| {});

        steps.set(thread, interpreter.get().recall());
        accept(steps, &|steps| {
            steps.jump_if(thread.word(THREAD_INTERPRETER) ^ interpreter, search);
            steps.set(previous, thread.word(PREVIOUS_THREAD));
            steps.jump_unless(previous.word(NEXT_THREAD).equals(thread).or_zero(), search);
        });

        steps.place(search);
        steps.set(thread, first());
        steps.repeat_while(thread, |steps| {
            accept(steps, &|steps| steps.remember(interpreter, thread));
            steps.set(thread, thread.word(NEXT_THREAD));
        });
        steps.jump(none);
        steps.place(found);
    }

    fn find_innermost_frame(&self, steps: &mut Routine) {
        let Self { python, thread, c_frame, frame, .. } = *self;
        if (10..=12).contains(&python.minor) {
            steps.set(c_frame, thread.word(python.thread.c_frame));
        }
        if let Some(linking) = &python.linking {
            let distance = Expression::program_counter() - Expression::here() - linking.start;
            steps.when(distance.is_below(linking.end - linking.start), |steps| {
                steps.set(c_frame, c_frame.word(python.thread.previous_c_frame));
            });
        }
        let holder = if (11..=12).contains(&python.minor) { c_frame } else { thread };
        steps.set(frame, holder.word(python.thread.frame));
        if python.minor <= 10 {
            steps.set(self.innermost, frame);
        }
    }

    /// 3.9: each frame has a frame of the evaluator, and nothing leads to that.
    fn counted_frames(&self, steps: &mut Routine) {
        let Self { python, frame, .. } = *self;
        steps.repeat_while(frame, |steps| {
            self.add_frame(steps, None);
            self.if_evaluated(steps, frame, |steps| steps.anchor(0));
            steps.set(frame, frame.word(python.frame.previous));
        });
    }

    /// Up to 3.10. While a generator passes an exception on to the one that it yields from, its
    /// frame is linked, but no evaluator has taken over its stack of values.
    fn if_evaluated(&self, steps: &mut Routine, frame: Variable, body: impl FnOnce(&mut Routine)) {
        let (generator, saved_values) = match self.python.minor {
            9 => (frame.word(96), frame.word(72)),
            _ => (frame.word(88), frame.field(80, 4) ^ u64::from(u32::MAX)),
        };
        let [after] = steps.labels();
        steps.when(saved_values, |steps| {
            steps.when(generator, |steps| steps.jump_if(frame.get() ^ self.innermost, after));
        });
        body(steps);
        steps.place(after);
    }

    /// 3.10: each frame has a C frame. At the top, either may be linked before the other.
    fn frames_with_c_frames(&self, steps: &mut Routine) {
        let Self { python, thread, c_frame, frame, bytes: [outer_c_frame, outer_frame], .. } =
            *self;
        let (previous, previous_c_frame) = (python.frame.previous, python.thread.previous_c_frame);
        // The last is part of the thread's state, and its link need not be set.
        let is_root = |c_frame: Variable| (c_frame.get() - thread).is_below(THREAD_STATE_SIZE);
        let [compared] = steps.labels();
        steps.set(outer_frame, frame);
        steps.set(outer_c_frame, c_frame);
        steps.repeat_while(outer_frame, |steps| {
            self.if_evaluated(steps, outer_frame, |steps| {
                steps.jump_if(is_root(outer_c_frame), compared);
                steps.set(outer_c_frame, outer_c_frame.word(previous_c_frame));
            });
            steps.set(outer_frame, outer_frame.word(previous));
        });
        steps.place(compared);
        steps.when(outer_frame, |steps| steps.set(frame, frame.word(previous)));
        steps.unless(is_root(outer_c_frame), |steps| {
            steps.set(c_frame, c_frame.word(previous_c_frame))
        });
        steps.repeat_while(frame, |steps| {
            self.add_frame(steps, None);
            self.if_evaluated(steps, frame, |steps| {
                steps.anchor(c_frame);
                steps.set(c_frame, c_frame.word(previous_c_frame));
            });
            steps.set(frame, frame.word(previous));
        });
        steps.require(is_root(c_frame));
    }

    /// 3.11: the outermost frame that an evaluator runs has a flag, and the evaluator has a C frame.
    fn frames_between_c_frames(&self, steps: &mut Routine) {
        let Self { python, c_frame, frame, object: outer, .. } = *self;
        let caller = || frame.word(python.frame.previous);
        steps.repeat_while(frame, |steps| {
            self.add_frame(steps, None);
            steps.when(frame.field(python.frame.entry, 1), |steps| {
                steps.set(outer, c_frame.word(python.thread.previous_c_frame));
                // A generator that only passes an exception on has the flag from its last run.
                steps.unless(outer.word(python.thread.frame) ^ caller(), |steps| {
                    steps.anchor(c_frame);
                    steps.set(c_frame, outer);
                });
            });
            steps.set(frame, caller());
        });
        steps.require(c_frame.word(python.thread.frame).equals(0));
    }

    /// From 3.12 on: an evaluator puts a frame of its own, on the C stack, beneath those that it runs.
    fn frames_between_entry_frames(&self, steps: &mut Routine, end: Label) {
        let Self { python, interpreter, id, frame, trusts_versions, .. } = *self;
        let fields = &python.frame;
        let [next, entry] = steps.labels();
        steps.set(id, interpreter.word(python.interpreter.id));
        steps.set(trusts_versions, self.is_command(interpreter.get()));
        // Each interpreter counts the versions of its code by itself. The main one has the id 0.
        steps.when(id, |steps| {
            let main = Expression::here().word(python.interpreters.wrapping_add(8));
            steps.set(trusts_versions, self.is_command(main));
            steps.scope(id);
        });
        steps.place(next);
        if fields.copy_index.is_none() {
            let offsets = [fields.previous, fields.code, fields.instruction, self.stamp_offset()];
            steps.when(trusts_versions, |steps| steps.follow(frame, TAG_MASK, offsets));
        }
        steps.when(frame.field(fields.entry, 1).or_zero().is_below(OWNED_BY_EVALUATOR), |steps| {
            // A generator may be linked before its caller is, and unlinked after.
            steps.require(frame);
            self.add_frame(steps, Some(entry));
            steps.set(frame, frame.word(fields.previous));
            steps.jump(next);
        });
        steps.place(entry);
        steps.anchor(frame);
        steps.set(frame, frame.word(fields.previous));
        steps.jump_if(frame, next);
        // The main one is the last.
        steps.jump_unless(id, end);
        steps.scope(0);
    }

    /// Not 0 under the `python` command. Any other program may finalize Python and start it again,
    /// and then new code gets the versions of old code, often at its very address.
    fn is_command(&self, main: Expression) -> Expression {
        let thread = main.clone().word(self.python.interpreter.command_thread);
        if self.python.minor == 12 {
            return thread.word(THREAD_INTERPRETER).equals(main).or_zero();
        }
        thread
    }

    /// The aligned word that ends in `co_version`.
    fn stamp_offset(&self) -> u64 {
        self.python.code.version.wrapping_sub(4)
    }

    /// An entry frame may be linked before its owner is set. For one of those, it jumps to `entry`.
    fn add_frame(&self, steps: &mut Routine, entry: Option<Label>) {
        let Self { python, frame, code, stamp, number, .. } = *self;
        let tag_mask = if python.minor >= 14 { u64::from(TAG_MASK) } else { 0 };
        steps.set(code, frame.word(python.frame.code) & !tag_mask);
        if let Some(entry) = entry {
            self.require_code(steps, Some(entry));
            steps.set(stamp, code.word(self.stamp_offset()));
            // Shims have no version, nor has any code once the count has run out.
            let version = code.field(python.code.version, 4)
                * Expression::from(0).is_below(self.trusts_versions);
            steps.unless(version, |steps| self.stamp_by_content(steps));
        } else {
            self.stamp_by_content(steps);
        }
        steps.find_code(number, [code, stamp], |steps| {
            if entry.is_none() {
                self.require_code(steps, None);
            }
            self.copy_code(steps);
        });
        let position = self.position(steps);
        steps.frame(number, position);
    }

    fn require_code(&self, steps: &mut Routine, entry: Option<Label>) {
        let Self { python, code, object: type_name, .. } = *self;
        let is_called = |name: &[u8]| {
            let append = |high, &low| high << 8 | u64::from(low);
            let number = if cfg!(target_endian = "big") {
                name.iter().fold(0, append)
            } else {
                name.iter().rfold(0, append)
            };
            type_name.field(0, name.len() as u8).equals(number)
        };
        steps.set(
            type_name,
            code.word(python.object_header - 8).word(python.object_header + 8).or_zero(),
        );
        if let Some(entry) = entry.filter(|_| python.minor >= 13) {
            steps.jump_if(is_called(b"NoneType").or_zero(), entry);
        }
        steps.require(is_called(b"code\0"));
        if let Some(entry) = entry.filter(|_| python.minor == 12) {
            steps.jump_if(code.field(python.code.bytecode + 2, 1).equals(INTERPRETER_EXIT), entry);
        }
    }

    /// Without a version, new code may have the very addresses of freed code, in all its fields.
    fn stamp_by_content(&self, steps: &mut Routine) {
        let Self { python, code, stamp, object, bytes: [data, size], .. } = *self;
        let (table, length) = self.line_table(steps);
        steps.set(stamp, code.field(python.code.first_line, 4).digest(table, length));
        for string in [python.code.name, python.code.file] {
            steps.set(object, code.word(string));
            python.strings.locate(steps, object, [data, size]);
            steps.set(stamp, stamp.get().digest(data, size));
        }
    }

    /// The address and the length of the bytes, for as long as `object` is not set again.
    fn line_table(&self, steps: &mut Routine) -> (Expression, Expression) {
        let Self { python, code, object, .. } = *self;
        steps.set(object, code.word(python.code.line_table));
        (object.get() + (python.object_header + 16), object.word(python.object_header))
    }

    fn copy_code(&self, steps: &mut Routine) {
        let Self { python, code, object, bytes, .. } = *self;
        for string in [python.code.name, python.code.file] {
            steps.set(object, code.word(string));
            python.strings.copy(steps, object, bytes);
        }
        steps.copy_number(code.field(python.code.first_line, 4));
        steps.copy_number(if python.minor >= 11 {
            code.field(python.code.first_traceable, 4)
        } else {
            0.into()
        });
        let (table, length) = self.line_table(steps);
        steps.copy_bytes(table, length, MAX_BYTES);
    }

    /// The instruction's offset up to 3.10, and then its address in the code's own bytecode.
    fn position(&self, steps: &mut Routine) -> Expression {
        let Self { python, frame, code, bytes: [position, copy], .. } = *self;
        let signed_index = || (frame.field(python.frame.instruction, 4) ^ (1 << 31)) - (1 << 31);
        match (python.minor, python.frame.copy_index) {
            (9, _) => signed_index(),
            (10, _) => signed_index() * 2,
            (_, None) => frame.word(python.frame.instruction),
            (_, Some(index)) => {
                steps.set(position, frame.word(python.frame.instruction));
                steps.when(frame.field(index, 4), |steps| {
                    let entry = code.word(python.code.copies) + frame.field(index, 4) * 8;
                    steps.set(copy, (entry + 8).load(Space::User, 8));
                    steps.set(position, position.get() - copy + code + python.code.bytecode);
                });
                position.get()
            }
        }
    }
}
