// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The innermost frame of a thread that is not in C++. It may be half made, or be its caller's.

pub(super) mod arm64;
pub(super) mod x86_64;

use runwind_core::pattern::Pattern;
use runwind_core::v8::ReturnAddress;
use runwind_steps::{Expression, Routine};

use super::layout::frame;
use super::objects::TAG;
use super::placement::anchor;
use super::positions::UNKNOWN;
use super::routine::Builder;

/// Few handlers are larger.
const HANDLER_SIZE: u64 = 8 << 10;

/// What V8 does differently on each architecture.
pub(super) struct Machine {
    sp: u16,
    fp: u16,
    /// The registers of the bytecode, the offset in it and the table of handlers, as a handler is entered.
    bytecode: u16,
    bytecode_offset: u16,
    handlers: u16,
    /// The handlers of bytecodes are the last builtins. The first of them begins in one of these ways.
    pub(super) first_handler: &'static [&'static [u8]],
    pub(super) code_alignment: u64,
    /// Within this many bytes, baseline code has called the builtin that builds its frame.
    pub(super) baseline_prologue: u64,
    /// It has set FP by then. Otherwise that builtin counts as the code itself.
    pub(super) calls_prologue_with_frame: bool,
    /// Where C++ has called JavaScript, the isolate's exit frame of that time is this far below FP.
    pub(super) saved_exit_frame: u64,
    /// Where builtins without a frame have their return address.
    places: &'static [ReturnAddress],
    /// The word that ends in each kind of call.
    calls: &'static [Pattern],
    /// Goes to the compiled code, unless that has its frame.
    leave_if_frameless: fn(&Builder, &mut Routine),
}

/// 0 if `code` has the pattern.
fn differences(code: Expression, Pattern { mask, bits }: Pattern) -> Expression {
    code & mask ^ bits
}

impl Builder<'_> {
    pub(super) fn sp(&self) -> Expression {
        Expression::register(self.v8.machine.sp)
    }

    fn return_address(&self, place: ReturnAddress) -> Expression {
        match place {
            ReturnAddress::Stack(offset) => self.sp().word(offset as u64),
            ReturnAddress::Popped(register) => Expression::register(register.0),
        }
    }

    pub(super) fn innermost_frame(&self, steps: &mut Routine) {
        let Self { v8, fp, pc, function, scratch, position: size, to, .. } = *self;
        let [in_builtins, framed] = steps.labels();
        steps.set(fp, Expression::register(v8.machine.fp));
        steps.set(pc, Expression::program_counter());
        steps.set(self.is_interrupted, 1);
        steps.jump_if(self.is_in_builtins(0), in_builtins);
        (v8.machine.leave_if_frameless)(self, steps);
        steps.jump(framed);

        steps.place(in_builtins);
        steps.set(self.guesses, 1);
        steps.when(self.is_in_builtins(v8.handlers), |steps| self.find_running_offset(steps));

        // What lies below SP is not yet the frame's.
        steps.place(framed);
        steps.set(size, fp.get() - self.sp());
        steps.set(scratch, TAG);
        steps.jump_unless(size, to.marked);
        steps.set(scratch, fp.word(frame::MARKER));
        steps.jump_unless(size.get() ^ 8, to.marked);
        steps.set(function, fp.word(frame::FUNCTION));
        steps.jump(to.marked);
    }

    /// A handler saves the offset only for a call, and may put its registers to other uses. They count
    /// if they lead to the handler that is running.
    fn find_running_offset(&self, steps: &mut Routine) {
        let (Self { pc, running_offset, .. }, machine) = (*self, self.v8.machine);
        let [bytecode, offset, handlers] =
            [machine.bytecode, machine.bytecode_offset, machine.handlers].map(Expression::register);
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
        let (Self { pc, claim, guesses, scratch, to, .. }, machine) = (*self, self.v8.machine);
        steps.place(to.guess);
        steps.set(claim, anchor::IN_BUILTIN);
        steps.set(self.is_interrupted, 0);
        steps.jump_unless(guesses.get().is_below(machine.places.len() as u64 + 1), to.interpreted);
        for (&place, count) in machine.places.iter().zip(1u64..) {
            steps.unless(guesses.get() ^ count, |steps| steps.set(pc, self.return_address(place)));
        }
        steps.set(guesses, guesses.get() + 1);
        steps.set(scratch, pc.word(8u64.wrapping_neg()).or_zero());
        let calls = machine.calls.iter().map(|&call| differences(scratch.get(), call).equals(0));
        steps.jump_unless(calls.fold(0.into(), |any: Expression, call| any | call), to.guess);
        steps.jump_if(self.is_in_builtins(0), to.interpreted);
        steps.set(claim, (pc.get() - 1) << anchor::ADDRESS_SHIFT | anchor::AT_ADDRESS);
        steps.jump(to.compiled);
    }
}
