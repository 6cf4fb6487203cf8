// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Hooks on the kernel's tracepoints for tasks, the scheduler, interrupts and CPUs.

use core::ops::Range;

use kernel::bindings::task_struct;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;

use super::task::{self, Thread};
use super::{charged, is_module_address, WithOps};
use crate::glue::{self, ru_tracepoint_ops};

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
    Waking = glue::RU_SCHED_WAKING,
    IrqHandlerExit = glue::RU_IRQ_HANDLER_EXIT,
    CpuOnline = glue::RU_CPUHP_EXIT,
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
    /// It, or an interrupt on top of it, wakes this thread, whose `pi_lock` may be held.
    Waking(Thread<'a>, Waker),
    /// A device's handler has run on top of it. Interrupts are still off.
    IrqHandlerExit(IrqHandler),
    /// Its CPU is online, and may have just become so. Interrupts are off.
    CpuOnline,
}

pub(crate) trait Handler: Send + Sync {
    /// This must not sleep.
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

/// The code that wakes a thread.
pub(crate) struct Waker(());

impl Waker {
    pub(crate) fn is_interrupt(&self) -> bool {
        // SAFETY: It has no preconditions.
        !unsafe { glue::ru_in_task() }
    }

    /// Its kernel stack, without the hook.
    pub(crate) fn kernel_stack<'a>(&self, buffer: &'a mut [u64]) -> &'a [u64] {
        let frames = task::own_kernel_stack(buffer);
        frames.get(outside_hook(frames, |_| false)).unwrap_or_default()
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
    let mut from_hook =
        frames.iter().copied().enumerate().skip_while(|&(_, frame)| !is_module_address(frame));
    let first = from_hook.find(|&(_, frame)| !is_module_address(frame) && !also_left_out(frame));
    first.map_or(0..0, |(index, _)| index..frames.len())
}

/// Calls a handler for every thread, until it is dropped, which sleeps.
///
/// # Invariants
///
/// Each of `hooked`, and no other tracepoint, has a hook with `context`.
pub(crate) struct Hooks<H: Handler> {
    context: Pin<KBox<WithOps<ru_tracepoint_ops, Arc<H>>>>,
    hooked: &'static [Tracepoint],
}

impl<H: Handler> Hooks<H> {
    /// The hooks begin in the order of `tracepoints`, and end in the reverse. Sleeps.
    pub(crate) fn new(handler: Arc<H>, tracepoints: &'static [Tracepoint]) -> Result<Self> {
        let ops = ru_tracepoint_ops { hit: Some(Self::hit) };
        let mut hooks =
            Self { context: KBox::pin(WithOps { ops, handler }, charged())?, hooked: &[] };
        for (index, &tracepoint) in tracepoints.iter().enumerate() {
            // SAFETY: The context stays in place until `drop` has unhooked it.
            to_result(unsafe {
                glue::ru_tracepoint_hook(tracepoint as u32, hooks.context.as_ops())
            })?;
            // INVARIANT: That one is hooked now.
            hooks.hooked = tracepoints.get(..=index).unwrap_or(tracepoints);
        }
        Ok(hooks)
    }

    /// Any context.
    pub(crate) fn handler(&self) -> &Arc<H> {
        &self.context.handler
    }

    /// # Safety
    ///
    /// `ops` is the context of a live `Self`. The last two are as glue.h says for `tracepoint`.
    unsafe extern "C" fn hit(
        ops: *const ru_tracepoint_ops,
        tracepoint: glue::ru_tracepoint,
        task: *mut task_struct,
        value: u64,
    ) {
        // SAFETY: It is called only where there is a task, which outlasts the hook.
        let thread = || Thread(unsafe { &*task.cast() });
        let traced = match tracepoint {
            glue::RU_TASK_NEWTASK => Traced::NewTask(thread()),
            glue::RU_SCHED_PREPARE_EXEC => Traced::PrepareExec { changes_ids: value == 0 },
            glue::RU_TASK_RENAME => Traced::ExecRename,
            glue::RU_SCHED_PROCESS_EXEC => Traced::Exec { is_dumpable: value != 0 },
            glue::RU_SCHED_SWITCH => Traced::SwitchTo(thread()),
            glue::RU_SCHED_ENTRY => Traced::ScheduleEntry,
            glue::RU_SCHED_EXIT => {
                Traced::ScheduleExit((value != 0).then_some(Resumed { hook_caller: value }))
            }
            glue::RU_SCHED_WAKING => Traced::Waking(thread(), Waker(())),
            glue::RU_IRQ_HANDLER_EXIT => Traced::IrqHandlerExit(IrqHandler { function: value }),
            glue::RU_CPUHP_EXIT => Traced::CpuOnline,
            _ => return,
        };
        // SAFETY: The caller's promise.
        unsafe { WithOps::<_, Arc<H>>::handler(ops) }.hit(traced);
    }
}

impl<H: Handler> Drop for Hooks<H> {
    fn drop(&mut self) {
        for &tracepoint in self.hooked.iter().rev() {
            // SAFETY: By the invariant it is hooked.
            unsafe { glue::ru_tracepoint_unhook(tracepoint as u32, self.context.as_ops()) };
        }
        // SAFETY: It only waits for the hooks that are running, before the context is freed.
        unsafe { glue::ru_tracepoint_synchronize() };
    }
}
