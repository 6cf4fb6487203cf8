// SPDX-License-Identifier: GPL-2.0 OR MIT

//! On arm64, code without a frame has its return address in the link register.

use runwind_core::pattern::{pattern, Pattern};
use runwind_steps::{Expression, Label, Routine, Variable};

use super::super::layout::frame;
use super::super::routine::{is_in, Builder};
use super::{before, below, Machine, FRAME_LIMIT};

const LINK: u16 = 30;
/// The caller's SP as the interpreter leaves a frame.
const SCRATCH: u16 = 9;
/// The caller's SP as it enters one.
const SENDER_SP: u16 = 19;
/// The interpreter's frame has this size for as long as some of its slots are still to be written.
const FIXED_SIZE: u64 = 80;
/// A method has made its frame within this many bytes, and returns within this many after it has left that.
const PROLOGUE: u64 = 160;
const EPILOGUE: u64 = 20;
/// No adapter has more bytes after it has noted the caller's SP, unless the sample is to be marked.
const ADAPTER: u64 = 512;

/// `stp x29, x30, [sp, #-16]!`, `ldp x29, x30, [sp], #16` and `mov x29, sp`
const PUSH_RECORD: u64 = 0xa9bf_7bfd;
const POP_RECORD: u64 = 0xa8c1_7bfd;
const SET_FP: u64 = 0x9100_03fd;
/// `mov x19, sp`
const NOTE_SP: u64 = 0x9100_03f3;
const RETURN: u64 = 0xd65f_03c0;
/// `stp x29, x30, [sp, #N]` and `ldp` of the same
const SAVE_RECORD: Pattern = pattern(0xffc0_7fff, 0xa900_7bfd);
const RESTORE_RECORD: Pattern = pattern(0xffc0_7fff, 0xa940_7bfd);
/// `sub sp, sp, #N`
const SUBTRACT: Pattern = pattern(0xff80_03ff, 0xd100_03ff);
/// `ldp` of any pair from `[sp], #16`, and `add sp, sp, #16`
const POP_PAIR: Pattern = pattern(0xffff_83e0, 0xa8c1_03e0);
const DROP_PAIR: u64 = 0x9100_43ff;
const CALL: Pattern = pattern(0xfc00_0000, 0x9400_0000);
const INDIRECT_CALL: Pattern = pattern(0xffff_fc1f, 0xd63f_0000);
/// `b`; and `br` and `ret`
const JUMP: Pattern = pattern(0xfc00_0000, 0x1400_0000);
const INDIRECT_JUMP: Pattern = pattern(0xffbf_fc1f, 0xd61f_0000);

pub(in super::super) const MACHINE: Machine = Machine {
    bytecode_slot: below(72),
    bytecode_register: 22,
    wrapper_slot: below(64),
    call_stub_frame: 224,
    // The interpreter notes the top of its operands, below which it has room for all that it may push.
    beneath_anchor: 8 << 10,
    overlaps_callers: true,
    leave_if_frame_is_open,
    leave_if_interpreter_is_starting,
    check_return: |builder, steps, _| steps.jump(builder.to.between_frames),
    between_frames,
    leave_frameless_stub: |builder, steps| steps.set(builder.pc, Expression::register(LINK)),
    leave_called_stub,
};

fn is(code: impl Into<Expression>, Pattern { mask, bits }: Pattern) -> Expression {
    (code.into() & mask).equals(bits)
}

fn leave_if_frame_is_open(builder: &Builder, steps: &mut Routine, size: Variable, left: Label) {
    let Builder { vm, pc, sp, scratch: [_, code, earlier, at, start], to, .. } = *builder;
    let [has_record, has_nothing, has_started, whole] = steps.labels();
    steps.set(code, pc.field(0, 4));
    steps.set(earlier, before(pc, 4, 4));
    // A call to C has a pair on the stack.
    let pops = is(code, POP_PAIR) & !code.get().equals(POP_RECORD) | code.get().equals(DROP_PAIR);
    steps.when(is(earlier, INDIRECT_CALL) & pops, |steps| {
        steps.set(sp, sp.get() + 16);
        steps.jump(whole);
    });
    // The method's stubs make its calls, and what links a method handle is no method to Java.
    steps.unless(pc.get().is_below(builder.part(vm.blob.stubs)) & !size.get().equals(0), |steps| {
        steps.set(pc, Expression::register(LINK));
        steps.set(builder.is_innermost, 0);
        steps.jump(to.frame);
    });
    let has_pushed =
        earlier.get().equals(PUSH_RECORD) | earlier.get().equals(SET_FP) & is(code, SUBTRACT);
    steps.jump_if(code.get().equals(POP_RECORD) | has_pushed, has_record);
    steps.when(is(code, SAVE_RECORD), |steps| {
        steps.set(sp, sp.get() + size);
        steps.jump(has_nothing);
    });

    steps.set(start, builder.part(vm.blob.code));
    steps.jump_unless((pc.get() - start).is_below(PROLOGUE), has_started);
    steps.repeat_while(start.get().is_below(pc), |steps| {
        steps.set(code, start.field(0, 4));
        steps.jump_if(is(code, SAVE_RECORD) | code.get().equals(PUSH_RECORD), has_started);
        steps.set(start, start.get() + 4);
    });
    steps.jump(has_nothing);

    steps.place(has_started);
    steps.set(at, pc);
    steps.repeat_while((pc.get() - at).is_below(EPILOGUE), |steps| {
        steps.set(at, at.get() - 4);
        steps.set(code, at.field(0, 4));
        steps.jump_if(is(code, JUMP) | is(code, INDIRECT_JUMP), whole);
        steps.jump_if(
            code.get().equals(POP_RECORD) | is(before(at, 4, 4), RESTORE_RECORD),
            has_nothing,
        );
    });
    steps.jump(whole);

    steps.place(has_record);
    builder.leave_at(steps, sp.get() + 16);
    steps.jump(left);
    steps.place(has_nothing);
    steps.set(pc, Expression::register(LINK));
    steps.jump(left);
    steps.place(whole);
}

/// FP is set once the record is written, and SP moves on only after the last of the fixed slots is.
fn leave_if_interpreter_is_starting(builder: &Builder, steps: &mut Routine, size: Variable) {
    let Builder { pc, fp, to, .. } = *builder;
    steps.unless(size, |steps| {
        steps.jump_if(pc.field(0, 4) ^ POP_RECORD, to.between_frames);
        builder.leave_interpreter(steps, fp.word(frame::CALLER_SP));
        steps.jump(to.frame);
    });
    let is_called_with = fp.word(frame::RETURN_ADDRESS).equals(Expression::register(LINK));
    steps.when(size.get().equals(FIXED_SIZE) & is_called_with, |steps| {
        builder.leave_interpreter(steps, Expression::register(SENDER_SP));
        steps.jump(to.frame);
    });
}

fn between_frames(builder: &Builder, steps: &mut Routine) {
    let Builder { vm, pc, sp, blob, scratch: [running, at, code, ..], to, .. } = *builder;
    let [noted] = steps.labels();
    steps.set(running, pc);
    steps.set(pc, Expression::register(LINK));
    steps.set(builder.is_innermost, 0);
    steps.jump_unless(pc.get() ^ builder.variable(vm.cache.call_stub_return), to.call_stub);
    steps.when(is_in(pc, builder.interpreter), |steps| {
        builder.read_calling_sp(steps, code);
        steps.require(code);
        steps.jump(to.frame);
    });

    // Only a compiled caller needs its SP.
    steps.require(is_in(pc, builder.cache));
    steps.require(is(before(pc, 4, 4), CALL));
    steps.unless(blob, |steps| {
        steps.jump_unless(running.field(0, 4) ^ RETURN, to.frame);
        let returns = [4, 8].map(|ahead| running.field(ahead, 4).equals(RETURN));
        let [next, second] = returns;
        steps.jump_unless(next | second, noted);
        steps.set(sp, Expression::register(SCRATCH));
        steps.jump(to.frame);
    });
    steps.set(at, running);
    steps.repeat_while((running.get() - at).is_below(ADAPTER), |steps| {
        steps.set(at, at.get() - 4);
        steps.set(code, at.field(0, 4));
        steps.jump_if(is(code, INDIRECT_JUMP), to.frame);
        steps.jump_unless(code.get() ^ NOTE_SP, noted);
        // It is having the call patched, and has pushed all registers for that.
        steps.require(code.get() ^ PUSH_RECORD);
        steps.jump_unless(code.get() ^ POP_RECORD, to.frame);
    });
    steps.require(0);

    steps.place(noted);
    steps.require((Expression::register(SENDER_SP) - sp).is_below(FRAME_LIMIT));
    steps.set(sp, Expression::register(SENDER_SP));
    steps.jump(to.frame);
}

/// The return address is that of a call into the blob. It is next to FP, or still in its register.
fn leave_called_stub(builder: &Builder, steps: &mut Routine) {
    let Builder { pc, sp, fp, scratch: [running, target, ..], to, .. } = *builder;
    let [frameless] = steps.labels();
    let is_return_address = |steps: &mut Routine, candidate: Expression| {
        steps.set(pc, candidate.or_zero());
        steps.set(target, before(pc, 4, 4).or_zero());
        let distance = ((target.get() & 0x3ff_ffff ^ 0x200_0000) - 0x200_0000) * 4;
        is_in(pc, builder.cache) & is(target, CALL) & builder.is_in_blob(pc.get() - 4 + distance)
    };
    steps.set(running, pc);
    let has_record = is_return_address(steps, fp.word(frame::RETURN_ADDRESS));
    steps.jump_unless(has_record & (fp.get() - sp).is_below(FRAME_LIMIT), frameless);
    builder.leave_at(steps, fp.get() + 16);
    steps.set(builder.is_innermost, 0);
    steps.jump(to.frame);

    steps.place(frameless);
    // This is what the frames of a virtual thread return to, whose callers are still in the heap.
    steps.jump_unless(builder.is_innermost, to.end);
    let is_called = is_return_address(steps, Expression::register(LINK));
    steps.require(is_called);
    steps.unless(before(running, 4, 4) ^ PUSH_RECORD, |steps| steps.set(sp, sp.get() + 16));
    steps.set(builder.is_innermost, 0);
    steps.jump(to.frame);
}
