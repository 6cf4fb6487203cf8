// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Hooks on the kernel's tracepoints for tasks, the scheduler and interrupts.

use core::ops::Range;

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;

use super::task::{self, Thread};
use super::{charged, glue};

/// Each gives the [`Traced`] of its name.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Tracepoint {
    NewTask = glue::RU_TASK_NEWTASK,
    PrepareExec = glue::RU_SCHED_PREPARE_EXEC,
    ExecRename = glue::RU_TASK_RENAME,
    Exec = glue::RU_SCHED_PROCESS_EXEC,
    Switch = glue::RU_SCHED_SWITCH,
    ScheduleEntry = glue::RU_SCHED_ENTRY,
    ScheduleExit = glue::RU_SCHED_EXIT,
    IrqHandlerExit = glue::RU_IRQ_HANDLER_EXIT,
}

/// What the current thread is doing.
pub(crate) enum Traced<'a> {
    /// It has made this thread, which has not run yet.
    NewTask(Thread<'a>),
    /// Its exec can no longer fail back to the old program, which still has its threads.
    PrepareExec { changes_ids: bool },
    /// Its exec gives it the new name. Nothing of the new program is mapped yet.
    ExecRename,
    /// Its exec is done.
    Exec { is_dumpable: bool },
    /// It gives its CPU to this thread. Interrupts are off, and the runqueue is locked.
    SwitchTo(Thread<'a>),
    /// It may be about to leave its CPU. Preemption is off.
    ScheduleEntry,
    /// It goes on, or runs for the first time: `None` if it kept its CPU. Preemption is off.
    ScheduleExit(Option<Resumed>),
    /// A device's handler has run on top of it. Interrupts are still off.
    IrqHandlerExit(IrqHandler),
}

pub(crate) trait Handler: Send + Sync {
    /// It must not sleep.
    fn hit(&self, traced: Traced<'_>);
}

/// The current thread's return from a context switch.
pub(crate) struct Resumed {
    hook_caller: u64,
}

impl Resumed {
    /// Its kernel stack as it would have been read at rest: without the hook and the scheduler.
    pub(crate) fn kernel_stack<'a>(&self, buffer: &'a mut [u64]) -> &'a [u64] {
        let frames = Thread(current!()).kernel_stack(buffer);
        let outside = outside_hook(frames, |frame| frame == self.hook_caller);
        frames.get(outside).unwrap_or_default()
    }
}

pub(crate) struct IrqHandler {
    function: u64,
}

impl IrqHandler {
    /// The kernel stack as it was at the handler's first instruction.
    pub(crate) fn kernel_stack<'a>(&self, buffer: &'a mut [u64]) -> &'a [u64] {
        let Range { start, end } = outside_hook(task::own_kernel_stack(buffer), |_| false);
        let frames = buffer.get_mut(start.saturating_sub(1)..end.max(1)).unwrap_or_default();
        if let Some(innermost) = frames.first_mut() {
            *innermost = self.function;
        }
        frames
    }
}

/// The positions of the frames after the module's own, and after those that are `also_left_out`.
fn outside_hook(frames: &[u64], also_left_out: impl Fn(u64) -> bool) -> Range<usize> {
    // SAFETY: It only compares the address.
    let is_ours = |frame: u64| unsafe { glue::ru_is_module_address(frame) };
    let mut from_hook =
        frames.iter().copied().enumerate().skip_while(|&(_, frame)| !is_ours(frame));
    let first = from_hook.find(|&(_, frame)| !is_ours(frame) && !also_left_out(frame));
    first.map_or(0..0, |(index, _)| index..frames.len())
}

#[repr(C)]
struct Target<H> {
    base: glue::ru_tracepoint_target,
    handler: Arc<H>,
}

/// Calls a handler for every thread, until it is dropped, which sleeps.
///
/// # Invariants
///
/// Each of `hooked`, and no other tracepoint, has a hook with `target`.
pub(crate) struct Hooks<H: Handler> {
    target: Pin<KBox<Target<H>>>,
    hooked: &'static [Tracepoint],
}

impl<H: Handler> Hooks<H> {
    /// The hooks begin in the order of `tracepoints`, and end in the reverse. Sleeps.
    pub(crate) fn new(handler: Arc<H>, tracepoints: &'static [Tracepoint]) -> Result<Self> {
        let base = glue::ru_tracepoint_target { hit: Some(Self::hit) };
        let mut hooks =
            Self { target: KBox::pin(Target { base, handler }, charged())?, hooked: &[] };
        for (index, &tracepoint) in tracepoints.iter().enumerate() {
            // SAFETY: The target stays in place until `drop` has unhooked it.
            to_result(unsafe { glue::ru_tracepoint_hook(tracepoint as u32, hooks.raw()) })?;
            // INVARIANT: That one is hooked now.
            hooks.hooked = tracepoints.get(..=index).unwrap_or(tracepoints);
        }
        Ok(hooks)
    }

    /// Any context.
    pub(crate) fn handler(&self) -> &H {
        &self.target.handler
    }

    pub(crate) fn shared_handler(&self) -> &Arc<H> {
        &self.target.handler
    }

    fn raw(&self) -> *const glue::ru_tracepoint_target {
        core::ptr::from_ref::<Target<H>>(&self.target).cast()
    }

    /// # Safety
    ///
    /// `target` is that of a live `Self`, and `argument` is as glue.h says for `tracepoint`.
    unsafe extern "C" fn hit(
        target: *const glue::ru_tracepoint_target,
        tracepoint: glue::ru_tracepoint,
        argument: *mut c_void,
        hook_caller: u64,
    ) {
        // SAFETY: It is called only where the argument is a task, which outlasts the hook.
        let thread = || Thread(unsafe { &*argument.cast() });
        let traced = match tracepoint {
            glue::RU_TASK_NEWTASK => Traced::NewTask(thread()),
            glue::RU_SCHED_PREPARE_EXEC => Traced::PrepareExec { changes_ids: argument.is_null() },
            glue::RU_TASK_RENAME => Traced::ExecRename,
            glue::RU_SCHED_PROCESS_EXEC => Traced::Exec { is_dumpable: !argument.is_null() },
            glue::RU_SCHED_SWITCH => Traced::SwitchTo(thread()),
            glue::RU_SCHED_ENTRY => Traced::ScheduleEntry,
            glue::RU_SCHED_EXIT => {
                Traced::ScheduleExit((!argument.is_null()).then_some(Resumed { hook_caller }))
            }
            glue::RU_IRQ_HANDLER_EXIT => {
                Traced::IrqHandlerExit(IrqHandler { function: argument as u64 })
            }
            _ => return,
        };
        // SAFETY: The caller's promise. `base` is the first field.
        unsafe { &*target.cast::<Target<H>>() }.handler.hit(traced);
    }
}

impl<H: Handler> Drop for Hooks<H> {
    fn drop(&mut self) {
        for &tracepoint in self.hooked.iter().rev() {
            // SAFETY: By the invariant it is hooked.
            unsafe { glue::ru_tracepoint_unhook(tracepoint as u32, self.raw()) };
        }
        // SAFETY: It only waits for the hooks that are running, before the target is freed.
        unsafe { glue::ru_tracepoint_synchronize() };
    }
}
