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
use crate::runwind_core::address::Address;

pub(crate) use glue::ru_perf_attributes as Attributes;

// The types and configs of linux/perf_event.h, whose numbers are ABI.
pub(crate) const TRACEPOINT: u32 = 2;
const RAW: u32 = 4;
/// The types from here on are those of PMUs.
const TYPE_MAX: u32 = 6;
pub(crate) const CPU_CLOCK: u32 = 0;
pub(crate) const TASK_CLOCK: u32 = 1;
/// All page faults, then minor, major, alignment and emulation faults.
pub(crate) const FAULTS: [u32; 5] = [2, 5, 6, 7, 8];
/// Context switches, migrations and cgroup switches.
pub(crate) const SWITCHES: [u32; 3] = [3, 4, 11];
pub(crate) const BRANCHES: u32 = 4;
/// Where the config of a generic hardware event names its PMU.
pub(crate) const PMU_TYPE_SHIFT: u32 = 32;

/// Whether the config of an event of this type is in one PMU's own terms.
pub(crate) fn is_raw(kind: u32) -> bool {
    kind == RAW || kind >= TYPE_MAX
}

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
    /// Null, or the data of the sample, which lasts for `'a`.
    raw: *const c_void,
}

/// What a tracepoint has written of its arguments. It lasts as long as the [`Overflow`].
pub(crate) struct TraceEntry {
    pub(crate) address: Address,
    pub(crate) are_interrupts_off: bool,
}

impl Overflow<'_> {
    /// For an event that is a tracepoint, and has `wants_raw`.
    pub(crate) fn trace_entry(&self) -> Option<TraceEntry> {
        (!self.raw.is_null()).then(|| TraceEntry {
            address: Address(self.raw.addr() as u64),
            // SAFETY: Only tracepoints are asked for raw data, and theirs begins with the entry.
            are_interrupts_off: unsafe { glue::ru_trace_entry_irqs_off(self.raw) },
        })
    }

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
/// back with `context`. That came from `KBox::leak`. No handler runs or can run unless `is_in_use`.
pub(crate) struct Events<H: Handler> {
    of_threads: KVVec<*mut perf_event>,
    /// The event of each CPU, by its number.
    of_cpus: KVVec<*mut perf_event>,
    context: NonNull<WithOps<ru_perf_ops, H>>,
    is_in_use: bool,
}

// SAFETY: Any thread may release an event, and `H` is `Send` and `Sync`.
unsafe impl<H: Handler> Send for Events<H> {}

impl<H: Handler> Events<H> {
    pub(crate) fn new(handler: H) -> Result<Self> {
        let of_cpus = filled(nr_cpu_ids() as usize, charged(), null_mut)?;
        let ops = ru_perf_ops { overflow: Some(Self::overflow) };
        let context = KBox::leak(KBox::new(WithOps { ops, handler }, charged())?);
        Ok(Self { of_threads: KVVec::new(), of_cpus, context: context.into(), is_in_use: true })
    }

    /// Drops `all`, and waits only once for the handlers of the events that are `within` them.
    pub(crate) fn drop_all<T>(mut all: KVVec<T>, within: fn(&mut T) -> &mut Self) {
        all.iter_mut().for_each(|each| within(each).release());
        if !all.is_empty() {
            // SAFETY: The caller may sleep.
            unsafe { bindings::synchronize_rcu() };
        }
        // INVARIANT: Handlers run with preemption off, so the last has ended, and no event follows.
        all.iter_mut().for_each(|each| within(each).is_in_use = false);
    }

    /// Releasing an event ends its inherited copies too.
    fn release(&mut self) {
        for event in [&mut self.of_threads, &mut self.of_cpus].into_iter().flatten() {
            if let Some(event) = NonNull::new(core::mem::replace(event, null_mut())) {
                // SAFETY: By the invariant it has not been released, and it has left the list.
                unsafe { glue::perf_event_release_kernel(event.as_ptr()) };
            }
        }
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

    /// Whether those of CPUs are the tracepoint `sched_switch`.
    pub(crate) fn are_sched_switch(&self) -> bool {
        let event = self.of_cpus.iter().find(|event| !event.is_null());
        // SAFETY: By the invariant it has not been released.
        event.is_some_and(|&event| unsafe { glue::ru_perf_is_sched_switch(event) })
    }

    /// Makes the events that the `wanted` CPUs lack. perf ends a CPU's for good when that goes offline.
    pub(crate) fn cover_online_cpus(
        &mut self,
        attributes: Attributes,
        wanted: impl Fn(u32) -> bool,
    ) -> Result {
        let mut outcome = Err(ENODEV);
        for cpu in (0..nr_cpu_ids()).filter(|&cpu| wanted(cpu)) {
            match self.ensure_on_cpu(cpu, attributes) {
                Ok(_) => outcome = Ok(()),
                Err(ENODEV) => {}
                // The CPU is of another kind than the PMU.
                Err(ENOENT) if is_raw(attributes.kind) => outcome = outcome.or(Err(ENOENT)),
                Err(error) => return Err(error),
            }
        }
        outcome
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
    /// `ops` is the context of one of these events, and `regs` and `raw` outlast the call.
    unsafe extern "C" fn overflow(
        ops: *const ru_perf_ops,
        regs: *mut pt_regs,
        period: u64,
        is_throttled: bool,
        raw: *const c_void,
    ) {
        // SAFETY: The caller's promise. `drop` waits for handlers before it frees the context.
        let (handler, interrupted) =
            unsafe { (WithOps::<_, H>::handler(ops), Interrupted::new(regs)) };
        handler.overflow(&Overflow { interrupted, period, is_throttled, raw });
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
        // Only the system call refuses a counter that can never interrupt. Among the PMUs and the
        // tracepoints there are also probes and tracers, whose samples a walk could bring about
        // without end.
        if !glue::ru_perf_can_interrupt(event)
            || glue::ru_perf_is_dynamic_probe(event)
            || (is_raw(attributes.kind) && !glue::ru_perf_is_counter(event))
        {
            glue::perf_event_release_kernel(event);
            return Err(errno!(EOPNOTSUPP));
        }
        Ok(event)
    }
}

impl<H: Handler> Drop for Events<H> {
    fn drop(&mut self) {
        self.release();
        // SAFETY: Handlers run with preemption off, so after a grace period none uses the context,
        // which is a box.
        unsafe {
            if self.is_in_use {
                bindings::synchronize_rcu();
            }
            drop(KBox::from_raw(self.context.as_ptr()));
        }
    }
}
