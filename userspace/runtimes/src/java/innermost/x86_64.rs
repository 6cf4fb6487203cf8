// SPDX-License-Identifier: GPL-2.0 OR MIT

//! On x86-64, a return address moves between the stack and several registers.

use runwind_steps::{Expression, Label, Routine, Variable};

use super::super::layout::frame;
use super::super::routine::{is_in, Builder};
use super::{before, below, Machine, FRAME_LIMIT};

const RAX: u16 = 0;
/// The caller's SP as the interpreter leaves a frame.
const RBX: u16 = 3;
/// The caller's SP as it enters one, then the address of the bytecode, and at last the return address.
const R13: u16 = 13;
/// A stub without a frame pointer has its return address within as many bytes of SP.
const STUB_PUSHES: u64 = 128;
/// A method has at most 255 words of arguments.
const ARGUMENT_ROOM: u64 = 8 * (255 + 2);
/// The interpreter pushes this much as it makes a frame.
const FIXED_SIZE: u64 = 72;

const CALL: u64 = 0xe8;
const PUSH_FP: u64 = 0x55;
const POP_FP: u64 = 0x5d;
/// `mov %rsp, %rbp`
const SET_FP: u64 = 0xec_8b48;
/// `sub $N, %rsp`. A bit of the opcode says how long N is.
const SUBTRACT: u64 = 0xec_8148;
const SUBTRACT_MASK: u64 = 0xff_fdff;
/// `mov %rbp, N(%rsp)`, likewise.
const SAVE_FP: u64 = 0x242c_8948;
const SAVE_FP_MASK: u64 = 0xff3f_ffff;
/// `call *%r10`, after a `movabs` to that.
const FAR_CALL: u64 = 0xd2_ff41;

pub(in super::super) const MACHINE: Machine = Machine {
    bytecode_slot: below(64),
    bytecode_register: R13,
    wrapper_slot: below(48),
    call_stub_frame: 96,
    beneath_anchor: 64,
    overlaps_callers: false,
    leave_if_frame_is_open,
    leave_if_interpreter_is_starting,
    check_return: |builder, steps, calling_sp| {
        steps.jump_unless((calling_sp.get() - builder.sp).is_below(17), builder.to.between_frames);
    },
    between_frames,
    leave_frameless_stub: |&Builder { pc, sp, .. }, steps| {
        steps.set(pc, sp.word(0));
        steps.set(sp, sp.get() + 8);
    },
    leave_called_stub,
};

/// In a whole frame SP is a multiple of 16, and so it is not where the return address is on top.
fn leave_if_frame_is_open(builder: &Builder, steps: &mut Routine, size: Variable, left: Label) {
    let Builder { vm, pc, sp, key, to, .. } = *builder;
    let ([_, code, ..], [whole]) = (builder.scratch, steps.labels());
    steps.when(sp.get() & 8, |steps| {
        steps.set(pc, sp.word(0));
        steps.set(sp, sp.get() + 8);
        // C2's code for comparing strings pushes a length.
        steps.unless(is_in(pc, builder.cache), |steps| {
            steps.set(pc, key);
            steps.jump(whole);
        });
        // The method's stubs make its calls, and what links a method handle is no method to Java.
        steps.jump_unless(key.get().is_below(builder.part(vm.blob.stubs)), to.frame);
        steps.jump_unless(size, to.frame);
        steps.jump(left);
    });
    steps.set(code, pc.field(0, 4));
    let has_pushed = before(pc, 1, 1).equals(PUSH_FP) | before(pc, 3, 3).equals(SET_FP);
    let has_only_fp = (code.get() & 0xff).equals(POP_FP)
        | (code.get() & 0xff_ffff).equals(SET_FP)
        | (code.get() & SUBTRACT_MASK).equals(SUBTRACT) & has_pushed;
    steps.when(has_only_fp, |steps| {
        builder.leave_at(steps, sp.get() + 16);
        steps.jump(left);
    });
    steps.jump_if(code.get() & SAVE_FP_MASK ^ SAVE_FP, whole);
    steps.jump_if(before(pc, 7, 3) ^ SUBTRACT, whole);
    steps.set(sp, sp.get() + size);
    steps.set(pc, before(sp, 8, 8));
    steps.jump(left);
    steps.place(whole);
}

fn leave_if_interpreter_is_starting(builder: &Builder, steps: &mut Routine, size: Variable) {
    let Builder { fp, scratch: [_, caller_sp, ..], to, .. } = *builder;
    steps.when(size.get().is_below(FIXED_SIZE), |steps| {
        steps.set(caller_sp, fp.word(frame::CALLER_SP));
        steps.unless(size, |steps| steps.set(caller_sp, Expression::register(R13)));
        builder.leave_interpreter(steps, caller_sp.get());
        steps.jump(to.frame);
    });
}

fn between_frames(builder: &Builder, steps: &mut Routine) {
    let Builder { vm, pc, sp, blob, cache, scratch: [caller_sp, calling_sp, ..], to, .. } =
        *builder;
    let [rax, rbx, r13] = [RAX, RBX, R13].map(Expression::register);
    let [found] = steps.labels();
    for place in [sp.word(0), rax, sp.word(8), r13.clone()] {
        steps.set(pc, place);
        steps.jump_if(is_in(pc, cache), found);
    }
    steps.place(found);
    leave_if_adapter_is_starting(builder, steps);
    let is_near = |variable: Variable| (variable.get() - sp).is_below(FRAME_LIMIT);
    steps.set(caller_sp, r13);
    steps.unless(is_near(caller_sp), |steps| steps.set(caller_sp, rbx));
    steps.require(is_near(caller_sp));
    steps.set(sp, caller_sp);
    steps.set(builder.is_innermost, 0);
    steps.jump_unless(pc.get() ^ builder.variable(vm.cache.call_stub_return), to.call_stub);
    steps.when(is_in(pc, builder.interpreter), |steps| {
        builder.read_calling_sp(steps, calling_sp);
        steps.require(calling_sp.get().equals(sp));
        steps.jump(to.frame);
    });
    // An adapter may not yet have set the register for a compiled caller.
    steps.require(blob.get().equals(0) & before(pc, 5, 1).equals(CALL));
    steps.jump(to.frame);
}

/// An adapter has the return address of a compiled caller on top until it makes room for the arguments,
/// before which it notes the caller's SP.
fn leave_if_adapter_is_starting(builder: &Builder, steps: &mut Routine) {
    let Builder { pc, sp, blob, to, .. } = *builder;
    let [other] = steps.labels();
    steps.jump_unless(blob, other);
    steps.jump_if((Expression::register(R13) - sp - 9).is_below(ARGUMENT_ROOM), other);
    steps.jump_unless(sp.get() & 8, other);
    steps.jump_unless(sp.word(0).equals(pc) & is_in(pc, builder.cache), other);
    steps.jump_if(is_in(pc, builder.interpreter) | (before(pc, 5, 1) ^ CALL), other);
    steps.set(sp, sp.get() + 8);
    steps.set(builder.is_innermost, 0);
    steps.jump(to.frame);
    steps.place(other);
}

/// The return address is that of a call into the blob. It is next to FP, or a word further for the
/// barrier at a method's entry. Or else it is the first one on the stack of an innermost stub.
fn leave_called_stub(builder: &Builder, steps: &mut Routine) {
    let Builder { pc, sp, fp, scratch: [slot, next_slot, target, ..], to, .. } = *builder;
    let [check, next, on_stack] = steps.labels();
    steps.set(next_slot, sp);
    steps.set(slot, fp.get() + frame::RETURN_ADDRESS);
    steps.jump_if((fp.get() - sp).is_below(FRAME_LIMIT), check);
    steps.jump(on_stack);
    steps.place(next);
    steps.set(slot, slot.get() + 8);
    steps.jump_if(next_slot.get().equals(sp) & (slot.get() - fp).equals(16), check);
    steps.place(on_stack);
    // This is what the frames of a virtual thread return to, whose callers are still in the heap.
    steps.jump_unless(builder.is_innermost, to.end);
    steps.set(slot, next_slot);
    steps.set(next_slot, slot.get() + 8);
    steps.require((slot.get() - sp).is_below(STUB_PUSHES));

    steps.place(check);
    steps.set(pc, slot.word(0).or_zero());
    steps.jump_unless(is_in(pc, builder.cache), next);
    steps.set(target, before(pc, 11, 8).or_zero());
    steps.when((before(pc, 3, 3) ^ FAR_CALL).or_zero(), |steps| {
        steps.jump_if(before(pc, 5, 1) ^ CALL, next);
        steps.set(target, pc.get() + (before(pc, 4, 4) ^ (1 << 31)) - (1 << 31));
    });
    steps.jump_unless(builder.is_in_blob(target), next);
    steps.unless(next_slot.get() ^ sp, |steps| steps.set(fp, fp.word(frame::CALLER)));
    steps.set(sp, slot.get() + 8);
    steps.jump(to.frame);
}
