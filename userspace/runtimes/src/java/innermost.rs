// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The innermost frames of a thread that has set no anchor. They may be half made, or not be there.

use runwind_steps::{Expression, Routine, Variable};

use super::layout::frame;
use super::routine::{is_in, Builder};

const RAX: u16 = 0;
/// The caller's SP as the interpreter leaves a frame.
const RBX: u16 = 3;
/// The caller's SP as it enters one, then the address of the bytecode, and at last the return address.
const R13: u16 = 13;
/// No frame of a stub or of the interpreter is larger.
const FRAME_LIMIT: u64 = 1 << 20;
/// A stub without a frame pointer has its return address within as many bytes of SP.
const STUB_PUSHES: u64 = 128;
/// A method has at most 255 words of arguments.
const ARGUMENT_ROOM: u64 = 8 * (255 + 2);
/// The call stub is within this many bytes before and after its call.
const CALL_STUB: [u64; 2] = [256, 256];
/// Its frame has about a dozen words, and then the arguments.
const CALL_STUB_FRAME: u64 = 96 + 128;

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

/// The `size` bytes that start `distance` bytes before the address in `variable`.
fn before(variable: Variable, distance: u64, size: u8) -> Expression {
    variable.field(distance.wrapping_neg(), size)
}

impl Builder<'_> {
    /// Goes on only if the method's frame of `size` bytes is whole. Then SP is a multiple of 16, and so it
    /// is not where the return address is on top.
    pub(super) fn leave_if_frame_is_open(&self, steps: &mut Routine, size: Variable) {
        let Self { vm, pc, sp, blob, key, to, .. } = *self;
        let ([_, code, ..], [left, whole]) = (self.scratch, steps.labels());
        steps.when(sp.get() & 8, |steps| {
            steps.set(pc, sp.word(0));
            steps.set(sp, sp.get() + 8);
            // C2's code for comparing strings pushes a length.
            steps.unless(is_in(pc, self.cache), |steps| {
                steps.set(pc, key);
                steps.jump(whole);
            });
            // The method's stubs make its calls, and what links a method handle is no method to Java.
            steps.jump_unless(key.get().is_below(self.part(vm.blob.stubs)), to.frame);
            steps.jump_unless(size, to.frame);
            steps.jump(left);
        });
        steps.set(code, pc.field(0, 4));
        let has_pushed = before(pc, 1, 1).equals(PUSH_FP) | before(pc, 3, 3).equals(SET_FP);
        let has_only_fp = (code.get() & 0xff).equals(POP_FP)
            | (code.get() & 0xff_ffff).equals(SET_FP)
            | (code.get() & SUBTRACT_MASK).equals(SUBTRACT) & has_pushed;
        steps.when(has_only_fp, |steps| {
            self.leave_at(steps, sp.get() + 16);
            steps.jump(left);
        });
        steps.jump_if(code.get() & SAVE_FP_MASK ^ SAVE_FP, whole);
        steps.jump_if(before(pc, 7, 3) ^ SUBTRACT, whole);
        steps.set(sp, sp.get() + size);
        steps.set(pc, before(sp, 8, 8));

        steps.place(left);
        self.without_scopes(steps);
        steps.set(key, blob);
        steps.jump(to.site);
        steps.place(whole);
    }

    /// Goes on only if `fp` is the frame that the interpreter runs.
    pub(super) fn check_interpreter(&self, steps: &mut Routine) {
        let Self { vm, sp, fp, blob, scratch: [size, calling_sp, ..], to, .. } = *self;
        steps.set(blob, 0);
        steps.set(size, fp.get() - sp);
        steps.jump_unless(size.get().is_below(FRAME_LIMIT), to.between_frames);
        steps.when(size.get().is_below(frame::FIXED_SIZE), |steps| {
            steps.set(calling_sp, fp.word(frame::CALLER_SP));
            steps.unless(size, |steps| steps.set(calling_sp, Expression::register(R13)));
            self.leave_interpreter(steps, calling_sp.get());
            steps.jump(to.frame);
        });
        let code = self.word(fp.word(frame::METHOD), vm.method.constant);
        let bytecode = || fp.word(frame::BYTECODE);
        let is_sound = (bytecode() - code).is_below(2 << 16) | bytecode().equals(0);
        steps.jump_unless(is_sound.or_zero(), to.between_frames);
        // Once its callee has returned, the first thing that it does is to say so.
        self.read_calling_sp(steps, calling_sp);
        steps.when(calling_sp, |steps| {
            steps.jump_unless((calling_sp.get() - sp).is_below(17), to.between_frames)
        });
    }

    fn read_calling_sp(&self, steps: &mut Routine, calling_sp: Variable) {
        steps.set(calling_sp, self.fp.word(frame::CALLING_SP).or_zero());
        steps.when(calling_sp.get() >> 63, |steps| {
            steps.set(calling_sp, self.fp.get() + calling_sp.get() * 8)
        });
    }

    /// The interpreter saves its place only for a call. `code` is the `ConstMethod`.
    pub(super) fn find_running_bytecode(&self, steps: &mut Routine, code: Variable) {
        let (fields, running) = (&self.vm.method, || Expression::register(R13));
        let index = running() - code - fields.constant_size;
        steps.when(index.is_below(self.number(code, fields.code_size, 2)), |steps| {
            steps.set(self.key, running())
        });
    }

    /// A frame is being made or left, and its return address is on the move. `blob` is 0 in the interpreter.
    pub(super) fn between_frames(&self, steps: &mut Routine) {
        let Self { vm, pc, sp, blob, cache, scratch: [caller_sp, calling_sp, ..], to, .. } = *self;
        let [rax, rbx, r13] = [RAX, RBX, R13].map(Expression::register);
        let [found] = steps.labels();
        for place in [sp.word(0), rax, sp.word(8), r13.clone()] {
            steps.set(pc, place);
            steps.jump_if(is_in(pc, cache), found);
        }
        steps.place(found);
        self.leave_if_adapter_is_starting(steps);
        let is_near = |variable: Variable| (variable.get() - sp).is_below(FRAME_LIMIT);
        steps.set(caller_sp, r13);
        steps.unless(is_near(caller_sp), |steps| steps.set(caller_sp, rbx));
        steps.require(is_near(caller_sp));
        steps.set(sp, caller_sp);
        steps.set(self.is_innermost, 0);
        steps.jump_unless(pc.get() ^ self.variable(vm.cache.call_stub_return), to.call_stub);
        steps.when(is_in(pc, self.interpreter), |steps| {
            self.read_calling_sp(steps, calling_sp);
            steps.require(calling_sp.get().equals(sp));
            steps.jump(to.frame);
        });
        // An adapter may not yet have set the register for a compiled caller.
        steps.require(blob.get().equals(0) & before(pc, 5, 1).equals(CALL));
        steps.jump(to.frame);
    }

    /// An adapter has the return address of a compiled caller on top until it makes room for the arguments,
    /// before which it notes the caller's SP.
    fn leave_if_adapter_is_starting(&self, steps: &mut Routine) {
        let Self { pc, sp, blob, to, .. } = *self;
        let [other] = steps.labels();
        steps.jump_unless(blob, other);
        steps.jump_if((Expression::register(R13) - sp - 9).is_below(ARGUMENT_ROOM), other);
        steps.jump_unless(sp.get() & 8, other);
        steps.jump_unless(sp.word(0).equals(pc) & is_in(pc, self.cache), other);
        steps.jump_if(is_in(pc, self.interpreter) | (before(pc, 5, 1) ^ CALL), other);
        steps.set(sp, sp.get() + 8);
        steps.set(self.is_innermost, 0);
        steps.jump(to.frame);
        steps.place(other);
    }

    pub(super) fn stub_frame(&self, steps: &mut Routine) {
        let Self { vm, pc, sp, fp, scratch: [size, ..], to, .. } = *self;
        let [without_size] = steps.labels();
        steps.unless(self.is_innermost, |steps| {
            steps.set(size, self.frame_size());
            steps.jump_unless(Self::is_frame_size(size), without_size);
            self.leave_at(steps, sp.get() + size);
            steps.jump(to.frame);
        });
        steps.jump_if(self.is_called(&["I2C/C2I ", "MethodHa"]), to.between_frames);
        let [reach_before, reach_after] = CALL_STUB;
        let distance = pc.get() - self.variable(vm.cache.call_stub_return) + reach_before;
        let is_call_stub = distance.is_below(reach_before + reach_after)
            & (fp.get() - sp).is_below(CALL_STUB_FRAME)
            & self.has_wrapper();
        steps.jump_if(is_call_stub.or_zero(), to.call_stub);

        self.add_stub(steps);
        steps.when(self.is_called(&["vtable c", "InlineCa"]), |steps| {
            steps.set(pc, sp.word(0));
            steps.set(sp, sp.get() + 8);
            steps.jump(to.frame);
        });
        steps.place(without_size);
        self.leave_called_stub(steps);
    }

    /// The return address is that of a call into the blob. It is next to FP, or a word further for the
    /// barrier at a method's entry. Or else it is the first one on the stack of an innermost stub.
    fn leave_called_stub(&self, steps: &mut Routine) {
        let Self { vm, pc, sp, fp, blob, scratch: [slot, next_slot, target, ..], to, .. } = *self;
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
        steps.jump_unless(self.is_innermost, to.end);
        steps.set(slot, next_slot);
        steps.set(next_slot, slot.get() + 8);
        steps.require((slot.get() - sp).is_below(STUB_PUSHES));

        steps.place(check);
        steps.set(pc, slot.word(0).or_zero());
        steps.jump_unless(is_in(pc, self.cache), next);
        steps.set(target, before(pc, 11, 8).or_zero());
        steps.when((before(pc, 3, 3) ^ FAR_CALL).or_zero(), |steps| {
            steps.jump_if(before(pc, 5, 1) ^ CALL, next);
            steps.set(target, pc.get() + (before(pc, 4, 4) ^ (1 << 31)) - (1 << 31));
        });
        steps.jump_unless((target.get() - blob).is_below(self.number(blob, vm.blob.size, 4)), next);
        steps.unless(next_slot.get() ^ sp, |steps| steps.set(fp, fp.word(frame::CALLER)));
        steps.set(sp, slot.get() + 8);
        steps.jump(to.frame);
    }
}
