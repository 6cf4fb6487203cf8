// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The steps along HotSpot's frames, which are on the native stack.
//!
//! A compiled frame has a fixed size, and the interpreter's has a frame pointer. Each run of them starts
//! at the call stub, whose frame is the run's link, and whose wrapper leads to the run before.

use runwind_core::fetch::{Space, Step};
use runwind_steps::{Expression, Label, Routine, Variable};

use super::layout::{frame, HotSpot};
use super::structures::Field;

/// A wrapper is in the frame of the call stub's caller.
const WRAPPER_REACH: u64 = 4096;

#[derive(Clone, Copy)]
pub(super) struct Builder<'a> {
    pub(super) vm: &'a HotSpot,
    library: Variable,
    pub(super) thread: Variable,
    /// The frame that is looked at. Once it is known what to add for it, they are its caller's.
    pub(super) pc: Variable,
    pub(super) sp: Variable,
    pub(super) fp: Variable,
    /// The least SP of this run's first frame.
    lowest: Variable,
    /// Not 0 until a frame is known to be whole, and stopped at a call.
    pub(super) is_innermost: Variable,
    /// The start and the size of the code cache, of the interpreter, and of the heap of the last blob.
    pub(super) cache: [Variable; 2],
    pub(super) interpreter: [Variable; 2],
    pub(super) heap: [Variable; 2],
    pub(super) segment_map: Variable,
    pub(super) segment_shift: Variable,
    pub(super) blob: Variable,
    /// With the stamp, it tells a call site from any other.
    pub(super) key: Variable,
    pub(super) stamp: Variable,
    pub(super) number: Variable,
    /// A site has a scope in its blob, and perhaps another. Without any, it has this method and index.
    pub(super) scopes: [Variable; 2],
    pub(super) method: Variable,
    pub(super) bytecode_index: Variable,
    pub(super) scratch: [Variable; 5],
    pub(super) to: Places,
}

#[derive(Clone, Copy)]
pub(super) struct Places {
    /// Goes on with `pc`, `sp` and `fp`.
    pub(super) frame: Label,
    /// `fp` is the call stub's.
    pub(super) call_stub: Label,
    /// Adds the frames of the site that has `key` and `stamp`, and goes on with the caller.
    pub(super) site: Label,
    /// The same, if its `number` is known.
    pub(super) add: Label,
    /// The interpreter or an adapter runs, and `fp` is not of its frame.
    pub(super) between_frames: Label,
    pub(super) end: Label,
}

pub(super) fn build(vm: &HotSpot) -> Vec<Step> {
    let mut routine = Routine::default();
    let steps = &mut routine;
    let builder = Builder::new(vm, steps);
    let Builder { library, pc, number, interpreter, to, .. } = builder;
    let [anchored, interpreted, stub] = steps.labels();

    builder.start(steps, anchored);

    // The module counts the length of each jump back as work, so what a usual frame needs stands together.
    steps.place(to.frame);
    steps.jump_unless(pc.get() ^ library.word(vm.cache.call_stub_return), to.call_stub);
    steps.jump_if(is_in(pc, interpreter), interpreted);
    builder.find_blob(steps);
    steps.jump_unless(builder.is_called(&["nmethod\0", "native n"]), stub);
    builder.compiled_frame(steps);
    steps.place(to.add);
    steps.frame(number, 0);
    steps.jump(to.frame);

    steps.place(interpreted);
    builder.interpreted_frame(steps);
    steps.place(to.site);
    builder.define_site(steps);
    steps.jump(to.add);

    steps.place(stub);
    builder.stub_frame(steps);
    steps.place(to.between_frames);
    (vm.machine.between_frames)(&builder, steps);
    steps.place(to.call_stub);
    builder.leave_call_stub(steps);
    steps.place(anchored);
    builder.start_at_anchor(steps);
    steps.place(to.end);
    routine.finish()
}

/// 1 if `address` is in the range with this start and size, or else 0.
pub(super) fn is_in(address: impl Into<Expression>, [start, size]: [Variable; 2]) -> Expression {
    (address.into() - start).is_below(size)
}

impl<'a> Builder<'a> {
    fn new(vm: &'a HotSpot, steps: &mut Routine) -> Self {
        let [frame, call_stub, site, add, between_frames, end] = steps.labels();
        let [library, thread, pc, sp, fp, lowest, is_innermost] = steps.variables();
        let [segment_map, segment_shift, blob, key, stamp, number] = steps.variables();
        let [method, bytecode_index] = steps.variables();
        Self {
            vm,
            library,
            thread,
            pc,
            sp,
            fp,
            lowest,
            is_innermost,
            cache: steps.variables(),
            interpreter: steps.variables(),
            heap: steps.variables(),
            segment_map,
            segment_shift,
            blob,
            key,
            stamp,
            number,
            scopes: steps.variables(),
            method,
            bytecode_index,
            scratch: steps.variables(),
            to: Places { frame, call_stub, site, add, between_frames, end },
        }
    }

    /// The word in the static field at this link-time `address`.
    pub(super) fn variable(&self, address: u64) -> Expression {
        self.library.word(address)
    }

    pub(super) fn address(&self, object: impl Into<Expression>, field: Field) -> Expression {
        object.into() + self.variable(field.0)
    }

    pub(super) fn number(
        &self,
        object: impl Into<Expression>,
        field: Field,
        size: u64,
    ) -> Expression {
        self.address(object, field).load(Space::User, size)
    }

    pub(super) fn word(&self, object: impl Into<Expression>, field: Field) -> Expression {
        self.number(object, field, 8)
    }

    /// Goes on with the innermost frame, or at `anchored` with the thread's anchor in the first scratch.
    fn start(&self, steps: &mut Routine, anchored: Label) {
        let Self { vm, pc, sp, fp, cache, interpreter, scratch: [anchor, ..], to, .. } = *self;
        for (variable, value) in [pc, sp, fp].into_iter().zip(Expression::undescribed_frame()) {
            steps.set(variable, value);
        }
        steps.jump_unless(sp, to.end);
        steps.set(self.library, Expression::here());
        self.find_thread(steps);

        let [low, high] = vm.cache.bounds.map(|bound| self.variable(bound));
        steps.set(cache[0], low);
        steps.set(cache[1], high - cache[0]);
        steps.set(anchor, self.variable(vm.cache.interpreter));
        steps.set(interpreter[0], self.word(anchor, vm.cache.interpreter_start));
        steps.set(interpreter[1], self.number(anchor, vm.cache.interpreter_size, 4));

        steps.set(pc, pc.get() * is_in(pc, cache));
        steps.set(anchor, self.address(self.thread, vm.threads.anchor));
        steps.jump_if(self.word(anchor, vm.threads.last_frame[1]), anchored);
        steps.jump_unless(pc, to.end);
        steps.set(self.lowest, sp);
        steps.set(self.is_innermost, 1);
    }

    /// The thread is the one whose stack holds `sp`. The hint is its index, since a thread that has
    /// ended may have had that very stack.
    fn find_thread(&self, steps: &mut Routine) {
        let Self { vm, thread, sp, scratch: [list, all, count, index, _], to, .. } = *self;
        let [found, search] = steps.labels();
        let try_index = |steps: &mut Routine| {
            steps.set(thread, (all.get() + index.get() * 8).word(0).or_zero());
            let used = self.word(thread, vm.threads.stack_end) - sp - 1;
            used.is_below(self.word(thread, vm.threads.stack_size)).or_zero()
        };
        steps.set(list, self.variable(vm.threads.list));
        steps.set(count, self.number(list, vm.threads.count, 4).or_zero());
        steps.set(all, self.word(list, vm.threads.all).or_zero());
        steps.set(index, self.library.get().recall());
        steps.when(index.get().is_below(count), |steps| {
            let is_own = try_index(steps);
            steps.jump_if(is_own, found);
        });
        steps.set(index, count);
        steps.place(search);
        steps.jump_unless(index, to.end);
        steps.set(index, index.get() - 1);
        let is_own = try_index(steps);
        steps.jump_unless(is_own, search);
        steps.remember(self.library, index);
        steps.place(found);
    }

    /// An anchor without a PC is of the frame at `pc`, if that is known. Or else of a call in progress.
    fn start_at_anchor(&self, steps: &mut Routine) {
        let Self { vm, pc, sp, fp, scratch: [anchor, noted_pc, ..], to, .. } = *self;
        for (variable, field) in [noted_pc, sp, fp].into_iter().zip(vm.threads.last_frame) {
            steps.set(variable, self.word(anchor, field));
        }
        steps.when(noted_pc, |steps| steps.set(pc, noted_pc));
        steps.unless(pc, |steps| steps.set(pc, sp.word(8u64.wrapping_neg())));
        steps.set(self.lowest, sp.get() - vm.machine.beneath_anchor);
        steps.set(self.is_innermost, 0);
        steps.jump(to.frame);
    }

    /// 1 if `fp` is the call stub's in this thread, or else 0 or a fault.
    pub(super) fn has_wrapper(&self) -> Expression {
        let wrapper = || self.fp.word(self.vm.machine.wrapper_slot);
        (wrapper() - self.fp).is_below(WRAPPER_REACH) & wrapper().word(0).equals(self.thread)
    }

    /// Only a walk that has been right about each frame gets here with the stub's frame pointer.
    fn leave_call_stub(&self, steps: &mut Routine) {
        let Self { vm, pc, sp, fp, scratch: [anchor, ..], to, .. } = *self;
        steps.require(self.has_wrapper() & sp.get().is_below(fp));
        steps.link(self.lowest, fp);
        steps.set(anchor, self.address(fp.word(vm.machine.wrapper_slot), vm.threads.saved_anchor));
        steps.set(sp, self.word(anchor, vm.threads.last_frame[1]));
        steps.jump_unless(sp, to.end);
        steps.require(fp.get().is_below(sp));
        steps.set(pc, 0);
    }

    /// Goes to the caller of a frame that ends at `end`, in its return address and the caller's FP.
    pub(super) fn leave_at(&self, steps: &mut Routine, end: Expression) {
        let Self { pc, sp, fp, .. } = *self;
        steps.set(sp, end);
        steps.set(pc, sp.word(8u64.wrapping_neg()));
        steps.set(fp, sp.word(16u64.wrapping_neg()));
    }

    /// Goes to the caller of the interpreter's frame.
    pub(super) fn leave_interpreter(&self, steps: &mut Routine, caller_sp: Expression) {
        let Self { pc, sp, fp, .. } = *self;
        steps.set(sp, caller_sp);
        let mut is_further_out = fp.get().is_below(sp);
        if self.vm.machine.overlaps_callers {
            is_further_out = is_further_out | fp.get().is_below(fp.word(frame::CALLER));
        }
        steps.require(is_further_out);
        steps.set(pc, fp.word(frame::RETURN_ADDRESS));
        steps.set(fp, fp.word(frame::CALLER));
        steps.set(self.is_innermost, 0);
    }

    /// Sets the site, and goes to the caller.
    fn interpreted_frame(&self, steps: &mut Routine) {
        let Self { vm, fp, key, method, bytecode_index, scopes, .. } = *self;
        let [code, ..] = self.scratch;
        steps.when(self.is_innermost, |steps| self.check_interpreter(steps));
        steps.set(method, fp.word(frame::METHOD));
        steps.set(code, self.word(method, vm.method.constant));
        steps.set(key, fp.word(vm.machine.bytecode_slot));
        steps.when(self.is_innermost, |steps| self.find_running_bytecode(steps, code));
        // A native method has no bytecode.
        steps.unless(key, |steps| steps.set(key, code.get() + vm.method.constant_size));
        steps.set(bytecode_index, key.get() - code - vm.method.constant_size);
        steps.require(!self.number(code, vm.method.code_size, 2).is_below(bytecode_index));
        steps.set(scopes[0], 0);
        steps.set(scopes[1], 0);
        self.stamp_by_content(steps);
        self.leave_interpreter(steps, fp.word(frame::CALLER_SP));
    }
}
