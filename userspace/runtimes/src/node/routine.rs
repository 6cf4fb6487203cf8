// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The steps along V8's frames, which are on the native stack and chained by their frame pointers.
//!
//! Each frame gets an anchor. The chain breaks at C++, so V8 notes where JavaScript has called that,
//! and saves the note when C++ calls JavaScript again.

use runwind_core::fetch::Step;
use runwind_steps::{Expression, Label, Routine, Variable};

use super::definition::kind;
use super::layout::{frame, V8};
use super::objects::{Object, TAG};
use super::placement::anchor;
use super::positions::UNKNOWN;

/// Fields of what a thread has of its isolate.
const ISOLATE: u64 = 0;
const THREAD_NUMBER: u64 = 8;

#[derive(Clone, Copy)]
pub(super) struct Builder<'a> {
    pub(super) v8: &'a V8,
    pub(super) fp: Variable,
    pub(super) pc: Variable,
    /// The isolate's copy of the builtins.
    pub(super) builtins: Variable,
    /// 1 while `pc` is the thread's next instruction, and 0 for a return address.
    pub(super) is_interrupted: Variable,
    /// What is added to the frame's anchor.
    pub(super) claim: Variable,
    /// Unless it is 0, a builtin is running that may have no frame. It counts the guesses at its caller.
    pub(super) guesses: Variable,
    /// Unless it is 0, it overrules the offset that the next frame of bytecode has saved.
    pub(super) running_offset: Variable,
    /// Unless it is 0, the code at `pc` has no frame, and returns here.
    pub(super) frameless_return: Variable,
    pub(super) function: Variable,
    pub(super) shared: Variable,
    pub(super) script: Variable,
    pub(super) code: Variable,
    /// The first instruction of `code`.
    pub(super) start: Variable,
    /// Bytecode, or the data for deoptimising `code`.
    pub(super) data: Variable,
    /// With the stamp, it is the key of what the frame runs.
    pub(super) kind: Variable,
    pub(super) stamp: Variable,
    pub(super) number: Variable,
    pub(super) position: Variable,
    pub(super) scratch: Variable,
    pub(super) to: Places,
}

#[derive(Clone, Copy)]
pub(super) struct Places {
    /// Goes on with `fp` and `pc`.
    pub(super) frame: Label,
    /// Goes on with the frame's marker in `scratch`, and its `function`.
    pub(super) marked: Label,
    /// Finds the code at `pc`.
    pub(super) compiled: Label,
    /// Adds a frame of `function`, in code of this `kind`. That is 0 if it runs in a builtin.
    pub(super) by_function: Label,
    /// Makes the next guess at the caller of a builtin.
    pub(super) guess: Label,
    pub(super) interpreted: Label,
    /// Defines the code of `shared` that has this `kind` and `stamp`, and adds its frame.
    pub(super) define: Label,
    /// Adds a frame at `position` in the code with this `number`.
    pub(super) add: Label,
    /// Adds the anchor, and goes on with the caller.
    pub(super) next: Label,
}

impl<'a> Builder<'a> {
    fn new(v8: &'a V8, steps: &mut Routine) -> Self {
        let [frame, marked, compiled, by_function, guess, interpreted, define, add, next] =
            steps.labels();
        let mut variable = || steps.variables::<1>()[0];
        Self {
            v8,
            fp: variable(),
            pc: variable(),
            builtins: variable(),
            is_interrupted: variable(),
            claim: variable(),
            guesses: variable(),
            running_offset: variable(),
            frameless_return: variable(),
            function: variable(),
            shared: variable(),
            script: variable(),
            code: variable(),
            start: variable(),
            data: variable(),
            kind: variable(),
            stamp: variable(),
            number: variable(),
            position: variable(),
            scratch: variable(),
            to: Places {
                frame,
                marked,
                compiled,
                by_function,
                guess,
                interpreted,
                define,
                add,
                next,
            },
        }
    }
}

/// The module counts the length of each jump back as work, so what a usual frame needs stands together.
pub(super) fn build(v8: &V8) -> Vec<Step> {
    let mut routine = Routine::default();
    let steps = &mut routine;
    let builder = Builder::new(v8, steps);
    let Builder { fp, pc, function, kind, number, position, scratch, to, .. } = builder;
    let [from_c, typed, in_builtins, builtin, end] = steps.labels();

    builder.find_isolate(steps, from_c, end);
    builder.innermost_frame(steps);
    builder.guess_caller(steps);

    // `position` is the lowest that the next frame may be, and `scratch` the FP of a fast caller.
    steps.place(from_c);
    steps.unless((scratch.get() - 1).is_below(fp.get() - 1), |steps| {
        steps.set(scratch, fp);
        steps.set(pc, builder.builtins);
    });
    steps.set(fp, scratch);
    steps.require(!fp.get().is_below(position));

    steps.place(to.frame);
    steps.set(scratch, fp.word(frame::MARKER));
    steps.set(function, fp.word(frame::FUNCTION));
    steps.place(to.marked);
    steps.jump_unless(scratch.get() & TAG, typed);
    steps.jump_if(builder.is_in_builtins(0), in_builtins);
    builder.compiled_frame(steps);

    steps.place(in_builtins);
    steps.set(kind, 0);
    builder.frame_by_function(steps, builtin);

    steps.place(to.add);
    steps.frame(number, position);
    builder.go_to_caller(steps);

    steps.place(typed);
    builder.typed_frame(steps, [in_builtins, from_c, end]);
    steps.place(builtin);
    builder.define_builtin(steps);
    builder.define(steps);
    steps.place(end);
    routine.finish()
}

impl Builder<'_> {
    /// 1 if `pc` is in the builtins, at least `skipped` bytes from their start, or else 0.
    pub(super) fn is_in_builtins(&self, skipped: u64) -> Expression {
        let Self { v8, pc, builtins, .. } = *self;
        let size = v8.builtins.end - v8.builtins.start - skipped;
        (pc.get() - builtins - skipped).is_below(size)
            | (pc.get() - Expression::here() - (v8.builtins.start + skipped)).is_below(size)
    }

    /// Goes on at `from_c` if JavaScript has called C or C++, or at `end` if the thread runs none.
    fn find_isolate(&self, steps: &mut Routine, from_c: Label, end: Label) {
        let Self { v8, fp, pc, builtins, position, scratch, code: isolate, .. } = *self;
        v8.thread_block.find(steps, scratch);
        steps.set(scratch, scratch.word(v8.thread_data).or_zero());
        steps.jump_unless(scratch, end);
        steps.set(isolate, scratch.word(ISOLATE));
        steps.jump_unless(isolate.word(v8.isolate.entry_sp), end);
        // A worker's isolate may get the address of one that has ended.
        steps.scope(isolate.get().digest(scratch.get() + THREAD_NUMBER, 4));
        steps.set(builtins, isolate.word(v8.isolate.builtins));
        steps.set(position, self.sp());
        steps.set(fp, isolate.word(v8.isolate.exit_frame));
        steps.set(scratch, isolate.word(v8.isolate.fast_caller[0]));
        steps.set(pc, isolate.word(v8.isolate.fast_caller[1]));
        steps.jump_if(fp.get() | scratch, from_c);
    }

    /// Goes on at `otherwise` unless `function` is one.
    pub(super) fn check_function(&self, steps: &mut Routine, otherwise: Label) {
        let (first, last) = self.v8.types.functions.clone().into_inner();
        steps.jump_unless(self.function.get() & TAG, otherwise);
        self.read_type(steps, self.function);
        steps.jump_unless((self.scratch.get() - first).is_below(last - first + 1), otherwise);
    }

    fn frame_by_function(&self, steps: &mut Routine, builtin: Label) {
        let Self { v8, function, shared, script, kind, stamp, number, to, .. } = *self;
        let [keyed] = steps.labels();
        steps.place(to.by_function);
        self.check_function(steps, to.next);
        steps.set(shared, function.pointer(v8.function_shared));
        self.find_script(steps);
        steps.jump_unless(script, builtin);
        steps.jump_if(kind, keyed);
        steps.jump_if(self.guesses, to.guess);
        self.interpreted_frame(steps, keyed);
        steps.place(keyed);
        steps.set(stamp, self.function_stamp());
        steps.set(number, Expression::known_code(kind, stamp));
        steps.jump_unless(number, to.define);
    }

    /// Sets `kind` and `position`. A builtin may also be building or leaving a frame of baseline code.
    fn interpreted_frame(&self, steps: &mut Routine, done: Label) {
        let Self { v8, fp, data, kind, position, scratch, running_offset, to, .. } = *self;
        steps.place(to.interpreted);
        steps.set(kind, kind::WITHOUT_LINES);
        steps.set(position, UNKNOWN);
        let size = fp.get() - self.sp();
        steps.jump_if(size.is_below(frame::BYTECODE_OFFSET.wrapping_neg()), done);
        steps.jump_if(fp.field(frame::BYTECODE_OFFSET, 4), done);
        steps.set(data, fp.word(frame::BYTECODE));
        self.read_type(steps, data);
        steps.jump_if(scratch.get() ^ v8.types.bytecode, done);
        // The positions may be collected later.
        steps.set(scratch, data.pointer(v8.bytecode_positions));
        steps.when(scratch.get() & TAG, |steps| {
            steps.set(kind, scratch.length() << kind::BITS | kind::BYTECODE);
        });
        steps.set(position, fp.field(frame::BYTECODE_OFFSET + 4, 4));
        steps.when(running_offset, |steps| {
            steps.set(position, running_offset);
            steps.set(running_offset, 0);
            steps.jump_unless(position.get() ^ UNKNOWN, done);
        });
        steps.set(position, position.get() - (v8.bytecode_start - TAG - 1));
    }

    fn go_to_caller(&self, steps: &mut Routine) {
        let Self { fp, pc, claim, scratch, frameless_return, to, .. } = *self;
        steps.place(to.next);
        steps.set(self.is_interrupted, 0);
        steps.set(self.guesses, 0);
        steps.when(frameless_return, |steps| {
            steps.anchor(anchor::INNERMOST);
            steps.set(pc, frameless_return);
            steps.set(frameless_return, 0);
            steps.jump(to.frame);
        });
        steps.anchor(fp.get() | claim);
        steps.set(claim, 0);
        steps.set(pc, fp.word(frame::RETURN_ADDRESS));
        steps.set(scratch, fp);
        steps.set(fp, fp.word(frame::CALLER));
        steps.require(scratch.get().is_below(fp));
        steps.jump(to.frame);
    }

    /// A frame whose marker, in `scratch`, is no context.
    fn typed_frame(&self, steps: &mut Routine, [in_builtins, from_c, end]: [Label; 3]) {
        let Self { v8, fp, pc, function, position, scratch, to, .. } = *self;
        steps.unless(scratch.get() ^ v8.types.builtin_exit_frame, |steps| {
            steps.set(function, fp.word(frame::EXIT_FUNCTION));
            steps.jump(in_builtins);
        });
        let [call, construct] = v8.types.entry_frames.map(|marker| scratch.get().equals(marker));
        steps.jump_unless(call | construct, to.next);
        steps.anchor(fp);
        steps.set(self.is_interrupted, 0);
        steps.set(self.guesses, 0);
        steps.set(position, fp.get() + 1);
        if v8.isolate.saves_fast_caller {
            steps.set(scratch, fp.word(frame::SAVED_FAST_CALLER[0]));
            steps.set(pc, fp.word(frame::SAVED_FAST_CALLER[1]));
        } else {
            steps.set(scratch, 0);
        }
        steps.set(fp, fp.word(v8.machine.saved_exit_frame.wrapping_neg()));
        steps.jump_if(fp.get() | scratch, from_c);
        steps.jump(end);
    }
}
