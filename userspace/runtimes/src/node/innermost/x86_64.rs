// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the innermost frame's instructions and registers mean on x86-64.

use runwind_core::pattern::{pattern, Pattern};
use runwind_core::v8::x86_64::{self as v8, CODE_ALIGNMENT};
use runwind_core::v8::ReturnAddress;
use runwind_steps::{Expression, Routine};

use super::super::routine::Builder;
use super::{differences, Machine};

/// The registers of a function and of its first instruction, as it is entered.
const FUNCTION: u16 = 5;
const CODE_START: u16 = 2;
/// The call with which baseline code starts has at most this many bytes.
const CALL_SIZE: u64 = 7;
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

pub(in super::super) const MACHINE: Machine = Machine {
    sp: 7,
    fp: 6,
    bytecode: 12,
    bytecode_offset: 9,
    handlers: 15,
    first_handler: &[
        b"\x49\x83\xc1\x01\x43\x0f\xb6\x1c\x21",
        b"\x49\x8d\x59\x01\x43\x0f\xb6\x54\x0c\x01",
    ],
    code_alignment: CODE_ALIGNMENT,
    baseline_prologue: v8::BASELINE_CALL + CALL_SIZE,
    calls_prologue_with_frame: false,
    saved_exit_frame: 64,
    places: &PLACES,
    // A direct call, and those through a register, or memory with a short or long offset.
    calls: &[call(5, 0xe8), call(2, 0xff), call(3, 0xff), call(6, 0xff)],
    leave_if_frameless,
};

const fn call(length: u64, opcode: u64) -> Pattern {
    pattern(0xff << (64 - 8 * length), opcode << (64 - 8 * length))
}

/// Does what [`ReturnAddress::at`] does.
fn leave_if_frameless(builder: &Builder, steps: &mut Routine) {
    let Builder { pc, function, scratch, start, frameless_return, to, .. } = *builder;
    let [starting, search, framed] = steps.labels();
    steps.set(scratch, pc.word(0));
    for (pattern, place) in v8::EDGES {
        steps.unless(differences(scratch.get(), pattern), |steps| {
            steps.set(frameless_return, builder.return_address(place));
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
    steps.set(frameless_return, builder.return_address(ReturnAddress::Stack(0)));
    steps.jump(to.compiled);
    steps.place(framed);
}
