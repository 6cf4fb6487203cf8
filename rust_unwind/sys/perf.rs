// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Timers that interrupt a thread or a CPU after some CPU time.

use core::marker::PhantomData;
use core::ptr::{null_mut, NonNull};

use kernel::error::from_err_ptr;
use kernel::prelude::*;

use super::task::Thread;
use super::{charged, glue};

/// What a timer does.
pub(crate) trait Handler: Send + Sync {
    /// Runs in an interrupt, possibly an NMI, on top of the thread being sampled.
    fn interrupt(&self, interrupted: &Interrupted<'_>);
}

/// The registers of the code that a timer interrupted.
pub(crate) struct Interrupted<'a>(*mut c_void, PhantomData<&'a ()>);

impl Interrupted<'_> {
    pub(crate) fn in_user_mode(&self) -> bool {
        // SAFETY: The registers last as long as the handler runs.
        unsafe { glue::ru_regs_in_user_mode(self.0) }
    }

    /// The kernel stack, innermost first, without the frames of the interrupt itself.
    pub(crate) fn kernel_stack<'a>(&self, buffer: &'a mut [u64]) -> &'a [u64] {
        // SAFETY: The registers are valid, and the buffer holds as many entries as is said.
        let (pc, depth) = unsafe {
            let depth = glue::ru_kernel_stack(buffer.as_mut_ptr(), buffer.len() as u32);
            (glue::ru_regs_pc(self.0), depth as usize)
        };
        let range = match buffer.iter().take(depth).position(|&entry| entry == pc) {
            Some(first) => first..depth,
            None => {
                buffer.iter_mut().take(1).for_each(|entry| *entry = pc);
                0..1
            }
        };
        buffer.get(range).unwrap_or_default()
    }
}

#[repr(C)]
struct Target<H> {
    base: glue::ru_perf_target,
    handler: H,
}

/// Timers with one handler. Sleeping contexts only.
///
/// # Invariants
///
/// Each of `events` is a live perf event whose context is `target`, which came from
/// `KBox::into_raw`.
pub(crate) struct Timers<H: Handler> {
    events: KVVec<*mut c_void>,
    target: NonNull<Target<H>>,
}

// SAFETY: Any thread may release an event, and `H` is `Send` and `Sync`.
unsafe impl<H: Handler> Send for Timers<H> {}

/// What a thread's timer covers besides the thread as it is now.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reach {
    pub(crate) inherit: bool,
    pub(crate) on_exec: bool,
}

impl<H: Handler> Timers<H> {
    pub(crate) fn new(handler: H) -> Result<Self> {
        let base = glue::ru_perf_target { handler: Some(Self::interrupt) };
        let target = KBox::leak(KBox::new(Target { base, handler }, charged())?);
        Ok(Self { events: KVVec::new(), target: target.into() })
    }

    pub(crate) fn len(&self) -> usize {
        self.events.len()
    }

    /// Whether `thread` has one of these timers, its own or inherited.
    pub(crate) fn covers(&self, thread: Thread<'_>) -> bool {
        // SAFETY: The task is alive, and the target is only compared.
        unsafe { glue::ru_perf_task_has(thread.raw(), self.target.as_ptr().cast()) }
    }

    pub(crate) fn add_thread(
        &mut self,
        thread: Thread<'_>,
        period_ns: u64,
        reach: Reach,
    ) -> Result {
        self.add(Some(thread), -1, period_ns, reach)
    }

    /// Fails with ENODEV if the CPU is offline.
    pub(crate) fn add_cpu(&mut self, cpu: u32, period_ns: u64) -> Result {
        self.add(None, cpu.try_into()?, period_ns, Reach::default())
    }

    fn add(&mut self, thread: Option<Thread<'_>>, cpu: i32, period: u64, reach: Reach) -> Result {
        self.events.reserve(1, charged())?;
        let task = thread.map_or(null_mut(), Thread::raw);
        let target = self.target.as_ptr().cast();
        // SAFETY: The task is null or alive, and `drop` frees the target only after the event.
        let event = from_err_ptr(unsafe {
            glue::ru_perf_create(task, cpu, period, reach.inherit, reach.on_exec, target)
        })?;
        // This cannot fail: the room was reserved.
        self.events.push_within_capacity(event).map_err(|_| ENOMEM)
    }

    /// # Safety
    ///
    /// `target` is the context of one of these timers, and `regs` a `pt_regs`.
    unsafe extern "C" fn interrupt(target: *const glue::ru_perf_target, regs: *mut c_void) {
        // SAFETY: `base` is the first field, and `drop` waits for handlers before it frees them.
        let target = unsafe { &*target.cast::<Target<H>>() };
        target.handler.interrupt(&Interrupted(regs, PhantomData));
    }
}

impl<H: Handler> Drop for Timers<H> {
    fn drop(&mut self) {
        // SAFETY: The events are live, and releasing one ends its inherited copies too. Handlers
        // run with interrupts off, so after a grace period none is using the target, which is a box.
        unsafe {
            for &event in &self.events {
                glue::ru_perf_release(event);
            }
            glue::ru_synchronize_rcu();
            drop(KBox::from_raw(self.target.as_ptr()));
        }
    }
}
