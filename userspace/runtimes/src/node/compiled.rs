// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A frame of compiled code. Its function may have other code by now, so only its PC says which it is.

use runwind_steps::{Expression, Label, Routine};

use super::definition::kind;
use super::layout::frame;
use super::objects::{element, Object, TAG};
use super::placement::anchor;
use super::positions::UNKNOWN;
use super::routine::Builder;

/// No code is searched further for its start.
const MOST_CODE_BYTES: u64 = 512 << 10;
/// Addresses that differ only in this many low bits share a hint.
const HINT_SHIFT: u64 = 7;
/// A pointer has none of these bits, but for its tag.
const NOT_IN_POINTER: u64 = 0xffff_8000_0000_0007;
/// A function with its own copy of the interpreter's entry keeps that and its bytecode in one object.
const WRAPPED_BYTECODE: u64 = 8;
const KIND_MASK: u64 = 0xf;
pub(super) const MAGLEV: u64 = 1;
/// Each exit to the deoptimiser has this many bytes, and this many words of data. The last of those
/// is the offset that would have been returned to.
const EXIT_SIZE: u64 = 4;
const EXIT_WORDS: u64 = 3;

impl Builder<'_> {
    /// 0 for baseline code, and then Maglev's and TurboFan's.
    pub(super) fn code_kind(&self) -> Expression {
        (self.code.raw(self.v8.code.flags, 4) & KIND_MASK) - self.v8.code.baseline_kind
    }

    pub(super) fn compiled_frame(&self, steps: &mut Routine) {
        let Self { v8, fp, pc, code, data, kind, stamp, number, position, guesses, to, .. } = *self;
        let [baseline, accepted, without_data, other_code, no_code] = steps.labels();
        let keyed = |kind: u64| code.raw(v8.code.size, 4) << kind::BITS | kind;
        steps.place(to.compiled);
        self.find_code(steps, no_code);
        steps.set(position, pc.get() - self.start + self.is_interrupted);
        steps.set(data, code.pointer(v8.code.data));
        steps.set(kind, self.code_kind());
        steps.jump_unless(kind, baseline);
        steps.jump_unless(kind.get().is_below(3), other_code);
        steps.jump_unless(data.length(), without_data);

        self.undo_deoptimisation(steps);
        steps.set(kind, keyed(kind::OPTIMISED));
        steps.set(stamp, data.integer(element(v8.deoptimisation.id)));
        steps.set(number, Expression::known_code(kind, stamp));
        steps.when(number, |steps| steps.jump_unless(guesses, to.add));
        steps.set(self.start, data.pointer(element(v8.deoptimisation.id + 1)));
        self.unwrap_shared(steps, self.start);
        steps.when(guesses, |steps| steps.jump_if(self.start.get() ^ self.shared, to.guess));
        steps.jump_if(number, to.add);
        steps.set(self.shared, self.start);
        steps.jump(to.define);

        steps.place(without_data);
        steps.set(kind, keyed(kind::OPTIMISED_LEAF));
        steps.jump(to.by_function);

        steps.place(baseline);
        self.read_type(steps, data);
        steps.when(self.scratch.get() ^ v8.types.bytecode, |steps| {
            steps.set(data, data.pointer(WRAPPED_BYTECODE));
        });
        let is_starting = position.get().is_below(v8.machine.baseline_prologue + 1);
        steps.when(guesses, |steps| {
            let decided = if v8.machine.calls_prologue_with_frame { accepted } else { to.guess };
            steps.jump_if(is_starting, decided);
            steps.jump_if(data.get() ^ fp.word(frame::BYTECODE), to.guess);
        });
        steps.place(accepted);
        steps.set(kind, keyed(kind::BASELINE));
        steps.jump(to.by_function);

        steps.place(other_code);
        self.copied_interpreter(steps, no_code);

        // This is C or a regular expression, or else the collector is moving the code.
        steps.place(no_code);
        steps.jump_if(guesses, to.guess);
        steps.jump_if(self.frameless_return, to.next);
        self.check_function(steps, to.next);
        steps.set(self.claim, anchor::LOST);
        steps.jump(to.next);
    }

    /// `--interpreted-frames-native-stack` gives each function its own copy of the interpreter's entry.
    fn copied_interpreter(&self, steps: &mut Routine, otherwise: Label) {
        let Self { fp, data, kind, scratch, to, .. } = *self;
        steps.jump_if(fp.field(frame::BYTECODE_OFFSET, 4) | self.frameless_return, otherwise);
        steps.set(data, fp.word(frame::BYTECODE));
        self.read_type(steps, data);
        steps.jump_if(scratch.get() ^ self.v8.types.bytecode, otherwise);
        steps.jump_if(self.guesses, to.interpreted);
        steps.set(kind, 0);
        steps.jump(to.by_function);
    }

    /// Sets `code` and `start`. The instructions follow a header that points to their `Code`, and that
    /// points back.
    fn find_code(&self, steps: &mut Routine, none: Label) {
        let Self { v8, pc, code, start, scratch, position: limit, .. } = *self;
        let [search, candidate, earlier, found] = steps.labels();
        let map = v8.code.header.wrapping_neg();
        let is_start = || code.pointer(v8.code.start).equals(start);
        let holds_pc = || (pc.get() - start).is_below(code.raw(v8.code.size, 4) + 1);
        steps.set(start, (pc.get() >> HINT_SHIFT).recall());
        steps.when((pc.get() - start).is_below(MOST_CODE_BYTES), |steps| {
            steps.set(code, start.word(map + 8).or_zero());
            steps.jump_if((is_start() & holds_pc()).or_zero(), found);
        });
        steps.set(start, pc.get() & !(v8.machine.code_alignment - 1));
        steps.set(limit, start.get() - MOST_CODE_BYTES);

        // Only a fault gives 0.
        steps.place(search);
        steps.set(scratch, (start.word(map) & NOT_IN_POINTER | 8).or_zero());
        steps.jump_unless(scratch.get() ^ (TAG | 8), candidate);
        steps.jump_unless(scratch, none);
        steps.place(earlier);
        steps.set(start, start.get() - v8.machine.code_alignment);
        steps.jump_if(start.get() ^ limit, search);
        steps.jump(none);

        steps.place(candidate);
        steps.set(code, start.word(map + 8).or_zero());
        steps.jump_unless(is_start().or_zero(), earlier);
        steps.jump_unless(holds_pc(), none);
        steps.remember(pc.get() >> HINT_SHIFT, start);
        steps.place(found);
    }

    /// A frame whose code has become invalid returns to one of the exits at its end.
    fn undo_deoptimisation(&self, steps: &mut Routine) {
        let Self { v8, data, position, scratch, .. } = *self;
        let exits = || data.integer(element(v8.deoptimisation.id + 3));
        let [done] = steps.labels();
        let first = element(v8.deoptimisation.first_exit() + EXIT_WORDS - 1);
        steps.unless((position.get() - self.is_interrupted).is_below(exits()), |steps| {
            // The definition of Maglev's code has the frames at its exits too.
            if v8.operand_counts.is_some() {
                steps.jump_if(self.code_kind().equals(MAGLEV) & !self.is_interrupted.get(), done);
            }
            let index: Expression = (position.get() - exits()) >> u64::from(EXIT_SIZE.ilog2());
            steps.set(scratch, data.get() + index * (8 * EXIT_WORDS));
            steps.set(position, scratch.integer(first).or_zero());
            let is_known = (position.get() - 1).is_below(exits()) & !self.is_interrupted.get();
            steps.unless(is_known, |steps| steps.set(position, UNKNOWN));
        });
        steps.place(done);
    }
}
