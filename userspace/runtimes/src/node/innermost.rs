// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The innermost frame of a thread that is not in C++. It may be half made, or be its caller's.

use runwind_core::v8::{self, Pattern, ReturnAddress, CODE_ALIGNMENT};
use runwind_steps::{Expression, Routine};

use super::layout::frame;
use super::objects::TAG;
use super::placement::anchor;
use super::positions::UNKNOWN;
use super::routine::Builder;

pub(super) const SP: u16 = 7;
const FP: u16 = 6;
/// The registers of a function and of its first instruction, as it is entered.
const FUNCTION: u16 = 5;
const CODE_START: u16 = 2;
/// Those of the bytecode, the offset in it and the table of handlers, as a handler is entered.
const BYTECODE: u16 = 12;
const BYTECODE_OFFSET: u16 = 9;
const HANDLERS: u16 = 15;
/// Few handlers are larger.
const HANDLER_SIZE: u64 = 8 << 10;
/// Where builtins without a frame have their return address.
const PLACES: [ReturnAddress; 8] = {
    use runwind_core::rule::Register;
    use ReturnAddress::{Popped, Stack};
    [
        Stack(0),
        Stack(8),
        Popped(Register(10)),
        Popped(Register(8)),
        Popped(Register(2)),
        Popped(Register(9)),
        Stack(16),
        Stack(24),
    ]
};

fn return_address(place: ReturnAddress) -> Expression {
    match place {
        ReturnAddress::Stack(offset) => Expression::register(SP).word(offset as u64),
        ReturnAddress::Popped(register) => Expression::register(register.0),
    }
}

/// 0 if `code` has the pattern.
fn differences(code: Expression, Pattern { mask, bits }: Pattern) -> Expression {
    code & mask ^ bits
}

impl Builder<'_> {
    pub(super) fn innermost_frame(&self, steps: &mut Routine) {
        let Self { v8, fp, pc, function, scratch, position: size, to, .. } = *self;
        let [in_builtins, framed] = steps.labels();
        steps.set(fp, Expression::register(FP));
        steps.set(pc, Expression::program_counter());
        steps.set(self.is_interrupted, 1);
        steps.jump_if(self.is_in_builtins(0), in_builtins);
        self.leave_if_frameless(steps);
        steps.jump(framed);

        steps.place(in_builtins);
        steps.set(self.guesses, 1);
        steps.when(self.is_in_builtins(v8.handlers), |steps| self.find_running_offset(steps));

        // What lies below SP is not yet the frame's.
        steps.place(framed);
        steps.set(size, fp.get() - Expression::register(SP));
        steps.set(scratch, TAG);
        steps.jump_unless(size, to.marked);
        steps.set(scratch, fp.word(frame::MARKER));
        steps.jump_unless(size.get() ^ 8, to.marked);
        steps.set(function, fp.word(frame::FUNCTION));
        steps.jump(to.marked);
    }

    /// Does what [`ReturnAddress::at`] does.
    fn leave_if_frameless(&self, steps: &mut Routine) {
        let Self { pc, function, scratch, start, frameless_return, to, .. } = *self;
        let [starting, search, framed] = steps.labels();
        steps.set(scratch, pc.word(0));
        for (pattern, place) in v8::EDGES {
            steps.unless(differences(scratch.get(), pattern), |steps| {
                steps.set(frameless_return, return_address(place));
                steps.jump(to.compiled);
            });
        }
        steps.set(start, pc.get() & !(CODE_ALIGNMENT - 1));
        steps.when((pc.get() - start).is_below(v8::BASELINE_CALL + 1), |steps| {
            steps.jump_unless(differences(start.word(0), v8::BASELINE_START), starting);
        });
        steps.set(scratch, pc);
        steps.place(search);
        steps.jump_unless(scratch.field(0, 4) ^ u64::from(v8::PROLOGUE), starting);
        steps.jump_if(start.get() ^ Expression::register(CODE_START), framed);
        steps.set(scratch, scratch.get() + 1);
        steps.jump_if((scratch.get() - start).is_below(CODE_ALIGNMENT - 3), search);
        steps.jump(framed);

        steps.place(starting);
        steps.set(function, Expression::register(FUNCTION));
        steps.set(frameless_return, return_address(ReturnAddress::Stack(0)));
        steps.jump(to.compiled);
        steps.place(framed);
    }

    /// A handler saves the offset only for a call, and may put its registers to other uses. They count
    /// if they lead to the handler that is running.
    fn find_running_offset(&self, steps: &mut Routine) {
        let Self { pc, running_offset, .. } = *self;
        let [bytecode, offset, handlers] =
            [BYTECODE, BYTECODE_OFFSET, HANDLERS].map(Expression::register);
        let opcode = (bytecode + offset.clone()).word(0) & 0xff;
        let handler = (handlers + opcode * 8).word(0);
        steps.set(self.guesses, 0);
        steps.set(running_offset, UNKNOWN);
        steps.when((pc.get() - handler).is_below(HANDLER_SIZE).or_zero(), |steps| {
            steps.set(running_offset, offset);
        });
    }

    /// The frame is a function's, and a builtin is running. That is the interpreter, or else has no frame
    /// and was called by the function's code. Steps cannot tell where it has its return address, so they
    /// try each place. Their anchor says what they have taken, which the native stack must bear out.
    pub(super) fn guess_caller(&self, steps: &mut Routine) {
        let Self { pc, claim, guesses, scratch, to, .. } = *self;
        steps.place(to.guess);
        steps.set(claim, anchor::IN_BUILTIN);
        steps.set(self.is_interrupted, 0);
        steps.jump_unless(guesses.get().is_below(PLACES.len() as u64 + 1), to.interpreted);
        for (place, count) in PLACES.into_iter().zip(1u64..) {
            steps.unless(guesses.get() ^ count, |steps| steps.set(pc, return_address(place)));
        }
        steps.set(guesses, guesses.get() + 1);
        steps.set(scratch, pc.word(8u64.wrapping_neg()).or_zero());
        // A direct call, and those through a register, or memory with a short or long offset.
        let calls = [(5, 0xe8), (2, 0xff), (3, 0xff), (6, 0xff)]
            .map(|(length, opcode)| (scratch.get() >> (64 - 8 * length) & 0xff).equals(opcode));
        steps.jump_unless(
            calls.into_iter().fold(0.into(), |any: Expression, call| any | call),
            to.guess,
        );
        steps.jump_if(self.is_in_builtins(0), to.interpreted);
        steps.set(claim, (pc.get() - 1) << anchor::ADDRESS_SHIFT | anchor::AT_ADDRESS);
        steps.jump(to.compiled);
    }
}
