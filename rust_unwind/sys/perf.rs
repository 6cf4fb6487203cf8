// SPDX-License-Identifier: GPL-2.0 OR MIT

//! perf events that call back when a thread or a CPU has counted enough, and perf's policy.

use core::ptr::{null_mut, NonNull};

use kernel::bindings;
use kernel::cpu::nr_cpu_ids;
use kernel::error::{from_err_ptr, to_result};
use kernel::prelude::*;

use super::interrupt::Interrupted;
use super::task::Thread;
use super::{charged, errno, filled, WithOps};
use crate::glue::{self, perf_event, pt_regs, ru_perf_ops};
use crate::limits;

pub(crate) use glue::ru_perf_attributes as Attributes;

// The configs of linux/perf_event.h, whose numbers are ABI.
pub(crate) const CPU_CLOCK: u32 = 0;
pub(crate) const TASK_CLOCK: u32 = 1;
/// All page faults, then minor, major, alignment and emulation faults.
pub(crate) const FAULTS: [u32; 5] = [2, 5, 6, 7, 8];
/// Context switches, migrations and cgroup switches.
pub(crate) const SWITCHES: [u32; 3] = [3, 4, 11];
pub(crate) const BRANCHES: u32 = 4;
/// Where the config of a generic hardware event names its PMU.
pub(crate) const PMU_TYPE_SHIFT: u32 = 32;

/// What perf's policy is asked about. Beyond the capabilities, it is up to the security modules.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    Kernel,
    AllCpus,
    Tracing,
}

/// Fails unless the caller has `access`. Sleeps.
pub(crate) fn allow(access: Access) -> Result {
    // SAFETY: They have no preconditions.
    to_result(unsafe {
        match access {
            Access::Kernel => glue::ru_perf_allow_kernel(),
            Access::AllCpus => glue::ru_perf_allow_cpu(),
            Access::Tracing => glue::ru_perf_allow_tracepoint(),
        }
    })
}

pub(crate) trait Handler: Send + Sync {
    /// Runs on top of the thread being sampled, with preemption off: in an interrupt, an NMI, a
    /// page fault, or the scheduler with its lock held.
    fn overflow(&self, overflow: &Overflow<'_>);
}

/// The handler of events that are never enabled.
impl Handler for () {
    fn overflow(&self, _: &Overflow<'_>) {}
}

/// An event has counted a whole period.
pub(crate) struct Overflow<'a> {
    pub(crate) interrupted: Interrupted<'a>,
    period: u64,
    is_throttled: bool,
}

impl Overflow<'_> {
    /// The number of events that the sample stands for.
    pub(crate) fn period(&self) -> u64 {
        self.period
    }

    /// Whether the kernel has just stopped the event until the next tick, as it overflows too often.
    pub(crate) fn is_throttled(&self) -> bool {
        self.is_throttled
    }
}

/// Events with one handler. Sleeping contexts only.
///
/// # Invariants
///
/// Each pointer in the two lists is null, or a perf event that has not been released, which calls
/// back with `context`. That came from `KBox::leak`.
pub(crate) struct Events<H: Handler> {
    of_threads: KVVec<*mut perf_event>,
    /// The event of each CPU, by its number.
    of_cpus: KVVec<*mut perf_event>,
    context: NonNull<WithOps<ru_perf_ops, H>>,
}

// SAFETY: Any thread may release an event, and `H` is `Send` and `Sync`.
unsafe impl<H: Handler> Send for Events<H> {}

impl<H: Handler> Events<H> {
    pub(crate) fn new(handler: H) -> Result<Self> {
        let of_cpus = filled(nr_cpu_ids() as usize, charged(), null_mut)?;
        let ops = ru_perf_ops { overflow: Some(Self::overflow) };
        let context = KBox::leak(KBox::new(WithOps { ops, handler }, charged())?);
        Ok(Self { of_threads: KVVec::new(), of_cpus, context: context.into() })
    }

    pub(crate) fn handler(&self) -> &H {
        // SAFETY: By the invariant the context is a box, which only `drop` frees.
        &unsafe { self.context.as_ref() }.handler
    }

    /// Whether `thread` has one of them, its own or inherited.
    pub(crate) fn are_on(&self, thread: Thread<'_>) -> bool {
        // SAFETY: The task is alive, and the context is only compared.
        unsafe { glue::ru_perf_task_has(thread.raw(), self.context.as_ptr().cast()) }
    }

    pub(crate) fn add_to_thread(&mut self, thread: Thread<'_>, attributes: Attributes) -> Result {
        if self.of_threads.len() >= limits::MAX_THREAD_EVENTS {
            return Err(ENOSPC);
        }
        self.of_threads.reserve(1, charged())?;
        let event = create(Some(thread), -1, attributes, self.context.cast())?;
        // This cannot fail: the room was reserved.
        self.of_threads.push_within_capacity(event).map_err(|_| ENOMEM)
    }

    /// Gives `cpu` an event, unless it has one that still counts. Returns the type of its PMU. Fails
    /// with ENODEV if the CPU is offline.
    pub(crate) fn ensure_on_cpu(&mut self, cpu: u32, attributes: Attributes) -> Result<u32> {
        let event =
            self.of_cpus.get_mut(cpu as usize).filter(|_| super::is_online(cpu)).ok_or(ENODEV)?;
        // SAFETY: By the invariant each is an event that has not been released. The old one leaves
        // the list before it is.
        unsafe {
            if event.is_null() || glue::ru_perf_is_off(*event) {
                let new = create(None, cpu.try_into()?, attributes, self.context.cast())?;
                if let Some(old) = NonNull::new(core::mem::replace(event, new)) {
                    glue::perf_event_release_kernel(old.as_ptr());
                }
            }
            Ok(glue::ru_perf_pmu_type(*event))
        }
    }

    /// # Safety
    ///
    /// `ops` is the context of one of these events, and `regs` outlasts the call.
    unsafe extern "C" fn overflow(
        ops: *const ru_perf_ops,
        regs: *mut pt_regs,
        period: u64,
        is_throttled: bool,
    ) {
        // SAFETY: The caller's promise. `drop` waits for handlers before it frees the context.
        let (handler, interrupted) =
            unsafe { (WithOps::<_, H>::handler(ops), Interrupted::new(regs)) };
        handler.overflow(&Overflow { interrupted, period, is_throttled });
    }
}

/// The caller puts the event in a list of the [`Events`] whose context is `ops`.
fn create(
    thread: Option<Thread<'_>>,
    cpu: i32,
    attributes: Attributes,
    ops: NonNull<ru_perf_ops>,
) -> Result<*mut perf_event> {
    let task = thread.map_or(null_mut(), Thread::raw);
    // SAFETY: The task is null or alive, and `drop` frees the context only after the event.
    unsafe {
        let event = from_err_ptr(glue::ru_perf_create(task, cpu, &attributes, ops.as_ptr()))?;
        // Only the system call refuses a counter that can never interrupt.
        if !glue::ru_perf_can_interrupt(event) {
            glue::perf_event_release_kernel(event);
            return Err(errno!(EOPNOTSUPP));
        }
        Ok(event)
    }
}

impl<H: Handler> Drop for Events<H> {
    fn drop(&mut self) {
        // SAFETY: The events are live, and releasing one ends its inherited copies too. Handlers
        // run with preemption off, so after a grace period none uses the context, which is a box.
        unsafe {
            for &event in [&self.of_threads, &self.of_cpus].into_iter().flatten() {
                if !event.is_null() {
                    glue::perf_event_release_kernel(event);
                }
            }
            bindings::synchronize_rcu();
            drop(KBox::from_raw(self.context.as_ptr()));
        }
    }
}
