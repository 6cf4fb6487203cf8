// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the innermost frame's instructions and registers mean on arm64.

use runwind_core::pattern::pattern;
use runwind_core::v8::arm64::{
    self, IN_LINK, LEAVING, LOOKAHEAD, RESTORE_FP, RETURN, SET_FP, SKIP, SKIP_SHIFT,
};
use runwind_core::v8::ReturnAddress;
use runwind_steps::{Expression, Routine};

use super::super::routine::Builder;
use super::{differences, Machine};

/// A function's register, as it is entered.
const FUNCTION: u16 = 1;

pub(in super::super) const MACHINE: Machine = Machine {
    sp: 31,
    fp: 29,
    bytecode: 20,
    bytecode_offset: 19,
    handlers: 21,
    first_handler: &[b"\x73\x06\x00\x91\x81\x6a\x73\x38\x21\x00\x04\x91"],
    code_alignment: arm64::CODE_ALIGNMENT,
    baseline_prologue: 24,
    calls_prologue_with_frame: true,
    saved_exit_frame: 24,
    places: &[IN_LINK, ReturnAddress::Stack(8), ReturnAddress::Stack(24)],
    // `bl` and `blr`
    calls: &[
        pattern(0xfc00_0000 << 32, 0x9400_0000 << 32),
        pattern(0xffff_fc1f << 32, 0xd63f_0000 << 32),
    ],
    leave_if_frameless,
};

/// Does what [`ReturnAddress::at`] does.
fn leave_if_frameless(builder: &Builder, steps: &mut Routine) {
    let Builder {
        pc,
        function,
        scratch: code,
        start: next,
        position: left,
        frameless_return,
        to,
        ..
    } = *builder;
    let [starting, ending, framed] = steps.labels();
    steps.set(next, pc);
    steps.set(left, LOOKAHEAD);
    steps.repeat_while(left, |steps| {
        steps.set(code, next.field(0, 4));
        steps.jump_unless(differences(code.get(), SET_FP), starting);
        steps.jump_unless(differences(code.get(), RETURN), ending);
        for pattern in [RESTORE_FP].into_iter().chain(LEAVING) {
            steps.jump_unless(differences(code.get(), pattern), framed);
        }
        steps.unless(differences(code.get(), SKIP), |steps| {
            steps.set(next, next.get() + (code.get() >> SKIP_SHIFT & 7) * 4 - 4);
        });
        steps.set(next, next.get() + 4);
        steps.set(left, left.get() - 1);
    });
    steps.jump(framed);

    steps.place(starting);
    steps.set(function, Expression::register(FUNCTION));
    steps.place(ending);
    steps.set(frameless_return, builder.return_address(IN_LINK));
    steps.jump(to.compiled);
    steps.place(framed);
}
