// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The innermost frames of a thread that has set no anchor. They may be half made, or not be there.

pub(super) mod arm64;
pub(super) mod x86_64;

use runwind_steps::{Expression, Label, Routine, Variable};

use super::layout::frame;
use super::routine::Builder;

/// No frame of a stub or of the interpreter is larger.
const FRAME_LIMIT: u64 = 1 << 20;
/// The call stub is within this many bytes before and after its call.
const CALL_STUB: [u64; 2] = [256, 256];
/// Its frame has at most this many bytes of arguments, unless the sample is to be marked.
const CALL_STUB_ARGUMENTS: u64 = 128;

/// What HotSpot does differently on each architecture.
pub(super) struct Machine {
    /// The interpreter's slot for the address of the bytecode, and the register that has it meanwhile.
    pub(super) bytecode_slot: u64,
    bytecode_register: u16,
    /// The call stub's slot for its `JavaCallWrapper`, which starts with the thread, and its fixed bytes.
    pub(super) wrapper_slot: u64,
    call_stub_frame: u64,
    /// SP may be this far below the one that generated code has noted in an anchor.
    pub(super) beneath_anchor: u64,
    /// The interpreter makes a frame in the room that an interpreted caller has kept for its operands.
    pub(super) overlaps_callers: bool,
    /// Goes on only if the method's frame of this size is whole. Otherwise it moves to the caller, and
    /// goes to the label if the method has a frame in Java's sense.
    leave_if_frame_is_open: fn(&Builder, &mut Routine, Variable, Label),
    /// Goes on only if the interpreter has made all of the frame at `fp`, which has this size.
    leave_if_interpreter_is_starting: fn(&Builder, &mut Routine, Variable),
    /// Goes on only if the interpreter runs the frame at `fp`, though that has this SP of a call.
    check_return: fn(&Builder, &mut Routine, Variable),
    /// A frame is being made or left. `blob` is 0 in the interpreter, and otherwise an adapter's.
    pub(super) between_frames: fn(&Builder, &mut Routine),
    /// Moves to the caller of a stub that never has a frame.
    leave_frameless_stub: fn(&Builder, &mut Routine),
    /// Goes to the caller of any other stub without a size.
    leave_called_stub: fn(&Builder, &mut Routine),
}

const fn below(bytes: u64) -> u64 {
    bytes.wrapping_neg()
}

/// The `size` bytes that start `distance` bytes before the address in `variable`.
fn before(variable: Variable, distance: u64, size: u8) -> Expression {
    variable.field(below(distance), size)
}

impl Builder<'_> {
    /// Goes on only if the method's frame of `size` bytes is whole.
    pub(super) fn leave_if_frame_is_open(&self, steps: &mut Routine, size: Variable) {
        let [left, whole] = steps.labels();
        (self.vm.machine.leave_if_frame_is_open)(self, steps, size, left);
        steps.jump(whole);
        steps.place(left);
        self.without_scopes(steps);
        steps.set(self.key, self.blob);
        steps.jump(self.to.site);
        steps.place(whole);
    }

    /// Goes on only if `fp` is the frame that the interpreter runs.
    pub(super) fn check_interpreter(&self, steps: &mut Routine) {
        let Self { vm, sp, fp, blob, scratch: [size, calling_sp, ..], to, .. } = *self;
        steps.set(blob, 0);
        steps.set(size, fp.get() - sp);
        steps.jump_unless(size.get().is_below(FRAME_LIMIT), to.between_frames);
        (vm.machine.leave_if_interpreter_is_starting)(self, steps, size);
        let code = self.word(fp.word(frame::METHOD), vm.method.constant);
        let bytecode = || fp.word(vm.machine.bytecode_slot);
        let is_sound = (bytecode() - code).is_below(2 << 16) | bytecode().equals(0);
        steps.jump_unless(is_sound.or_zero(), to.between_frames);
        // Once its callee has returned, the first thing that it does is to say so.
        self.read_calling_sp(steps, calling_sp);
        steps.when(calling_sp, |steps| (vm.machine.check_return)(self, steps, calling_sp));
    }

    fn read_calling_sp(&self, steps: &mut Routine, calling_sp: Variable) {
        steps.set(calling_sp, self.fp.word(frame::CALLING_SP).or_zero());
        steps.when(calling_sp.get() >> 63, |steps| {
            steps.set(calling_sp, self.fp.get() + calling_sp.get() * 8)
        });
    }

    /// The interpreter saves its place only for a call. `code` is the `ConstMethod`.
    pub(super) fn find_running_bytecode(&self, steps: &mut Routine, code: Variable) {
        let running = || Expression::register(self.vm.machine.bytecode_register);
        let fields = &self.vm.method;
        let index = running() - code - fields.constant_size;
        steps.when(index.is_below(self.number(code, fields.code_size, 2)), |steps| {
            steps.set(self.key, running())
        });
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
            & (fp.get() - sp).is_below(vm.machine.call_stub_frame + CALL_STUB_ARGUMENTS)
            & self.has_wrapper();
        steps.jump_if(is_call_stub.or_zero(), to.call_stub);

        self.add_stub(steps);
        steps.when(self.is_called(&["vtable c", "InlineCa"]), |steps| {
            (vm.machine.leave_frameless_stub)(self, steps);
            steps.jump(to.frame);
        });
        steps.place(without_size);
        (vm.machine.leave_called_stub)(self, steps);
    }

    /// 1 if `address` is in the blob, or else 0.
    fn is_in_blob(&self, address: impl Into<Expression>) -> Expression {
        (address.into() - self.blob).is_below(self.number(self.blob, self.vm.blob.size, 4))
    }
}
