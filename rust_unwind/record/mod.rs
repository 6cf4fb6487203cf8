// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The one way from a sample, of any source, to its records in the ring.

mod cookies;
mod counters;
mod encode;
pub(crate) mod filter;
mod handoff;
mod header;
mod interpreted;
mod last_trace;
pub(crate) mod pace;
pub(crate) mod pending;
pub(crate) mod reentry;
mod ring;
mod stream;

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use kernel::pid_namespace::PidNamespace;
use kernel::prelude::*;
use kernel::sync::{aref::ARef, new_mutex, Arc, ArcBorrow, Mutex};

use crate::sys::counter::Usage;
use crate::sys::interrupt::Interrupted;
use crate::sys::mm::{self, AddressSpace};
use crate::sys::once::OnceBox;
use crate::sys::sched::CpuTime;
use crate::sys::task::{Names, Thread};
use crate::sys::task_work::Owner;
use crate::sys::unload::ModuleRef;
use crate::sys::{self, charged};
use crate::unwinder::{budget::Budget, objects::Keeper, Unwinder};
use crate::{limits, uapi};
pub(crate) use cookies::Cookies;
use counters::Counters;
use encode::UserStack;
pub(crate) use encode::{Kind, Sample};
use filter::Filter;
use header::header;
use pace::Pace;
use pending::Pending;
pub(crate) use reentry::{kernel_probe_origin, rule::Origin};
use reentry::{rule::Verdict, Walking};
use ring::OpenTrace;
pub(crate) use stream::{Config, Stream};

/// The part of a session that sources and pending walks share, so it may outlive the file.
#[pin_data]
pub(crate) struct Recorder {
    #[pin]
    pub(crate) unwinder: Unwinder,
    /// Thread numbers in records are as the opener sees them.
    pid_namespace: ARef<PidNamespace>,
    /// Its lock also guards the making of the stream.
    #[pin]
    config: Mutex<Config>,
    pub(crate) filter: OnceBox<Filter>,
    stream: OnceBox<Stream>,
    /// Workers that are to read another thread, and have not finished.
    pub(crate) requests: Usage,
    pub(crate) counters: Counters,
    shows_kernel: AtomicBool,
    /// It only cuts the attempts of workers short, so nothing relies on its ordering.
    closed: AtomicBool,
    pub(crate) module: ModuleRef,
}

impl Recorder {
    /// Sleeps.
    pub(crate) fn new(is_privileged: bool) -> Result<Arc<Self>> {
        let keeper = if is_privileged { Keeper::Administrator } else { Keeper::User };
        let recorder = try_pin_init!(Self {
            unwinder <- Unwinder::new(Budget::new(is_privileged)?, keeper)?,
            pid_namespace: current!().get_pid_ns().ok_or(ESRCH)?,
            config <- new_mutex!(Config::DEFAULT),
            filter: OnceBox::new(),
            stream: OnceBox::new(),
            requests: Usage::new(),
            counters: Counters::new()?,
            shows_kernel: AtomicBool::new(true),
            closed: AtomicBool::new(false),
            module: ModuleRef::new(),
        });
        Arc::pin_init(recorder, charged())
    }

    /// Fails with EBUSY once there is a stream. Sleeps.
    pub(crate) fn configure(&self, change: impl FnOnce(Config) -> Result<Config>) -> Result {
        let mut config = self.config.lock();
        if self.stream().is_some() {
            return Err(EBUSY);
        }
        *config = change(*config)?;
        Ok(())
    }

    /// Any context.
    pub(crate) fn stream(&self) -> Option<&Stream> {
        self.stream.get()
    }

    /// Makes the stream, if there is none yet. That fixes the configuration. Sleeps.
    pub(crate) fn open_stream(&self) -> Result<&Stream> {
        let config = self.config.lock();
        if self.stream().is_none() {
            self.stream.set(Stream::new(*config, &self.unwinder.budget)?)?;
        }
        self.stream().ok_or(ENOMEM)
    }

    /// Whether records may hold kernel addresses. Any context.
    pub(crate) fn shows_kernel(&self) -> bool {
        self.shows_kernel.load(Relaxed)
    }

    pub(crate) fn hide_kernel(&self) {
        self.shows_kernel.store(false, Relaxed);
    }

    /// Any context.
    pub(crate) fn admits_cpu(&self, cpu: u32) -> bool {
        self.filter.get().is_none_or(|filter| filter.has_cpu(cpu))
    }

    /// Whether `thread` passes the filter, on the CPU that it ran on last. Any context.
    pub(crate) fn admits(&self, thread: Thread<'_>) -> bool {
        self.filter.get().is_none_or(|filter| filter.has(thread))
    }

    /// The number that records have for `thread`. Any context.
    pub(crate) fn tid_of(&self, thread: Thread<'_>) -> u32 {
        thread.names(&self.pid_namespace).tid
    }

    /// The record by which a hand-off says that kernel code has asked for the stack of `thread`.
    pub(crate) fn request(&self, thread: Thread<'_>) -> uapi::rust_unwind_request {
        let Names { pid, tid, .. } = thread.names(&self.pid_namespace);
        let record = header::<uapi::rust_unwind_request>(uapi::RUST_UNWIND_RECORD_REQUEST, 0);
        uapi::rust_unwind_request { record, time: sys::now(), pid, tid }
    }

    /// Any context.
    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    /// Ends the pending walks, or has them hold the recorder. All sources have stopped. Sleeps.
    pub(crate) fn close(this: &Arc<Self>) {
        this.closed.store(true, SeqCst);
        if let Some(stream) = this.stream() {
            stream.pending.cancel_all(this);
        }
    }

    /// The weight to record a sample with, or `None` if `pace` leaves it to the next. In the
    /// interrupt of a source whose rate may be lowered.
    #[inline(always)]
    pub(crate) fn pace(&self, pace: &Pace, elapsed: u64, weight: u64) -> Option<u64> {
        let own = self.counters.cpus.here()?;
        let weight = pace.admit(&own.debt, elapsed, weight);
        if weight.is_none() {
            own.samples_merged.add(1);
        }
        weight
    }

    /// Records a sample of the current thread, and sees to its user stack. Preemption is off, which
    /// keeps the walk from running before its sample is counted. At a uprobe, it sleeps instead.
    #[inline(always)]
    pub(crate) fn record(&self, origin: Origin, sample: &Sample<'_>) {
        let Some(stream) = self.stream() else { return };
        let own = || stream.pending.of_current();
        let pending = match reentry::judge(origin, own) {
            Verdict::Ignore => return,
            Verdict::WalkNow => return self.record_and_walk(stream, sample),
            Verdict::NoUserStack => {
                self.write(stream, sample, UserStack::None);
                return;
            }
            Verdict::NotReached => None,
            Verdict::Share(pending) => Some(pending),
            Verdict::Queue { generation } => {
                let may_wait_long = origin != Origin::UserModeInterrupt;
                let queued =
                    stream.pending.queue(self, stream.new_cookie(), generation, may_wait_long);
                queued.inspect(|pending| pending.is_paced.store(sample.is_paced, Relaxed))
            }
        };
        let Some(pending) = pending else {
            self.write(stream, sample, UserStack::NotReached);
            return;
        };
        match origin {
            Origin::KernelProbe | Origin::KernelProbeAfterWalk => {
                pending.has_kernel_hit.store(true, Relaxed)
            }
            Origin::Switch => pending.has_switch.store(true, Relaxed),
            _ => {}
        }
        if self.write(stream, sample, UserStack::Trace(pending.cookie())) {
            pending.count_sample();
        }
    }

    /// Records `sample` with the kernel stack that an interrupt or an event came upon.
    #[inline(always)]
    pub(crate) fn record_interrupt(
        &self,
        origin: Origin,
        interrupted: &Interrupted<'_>,
        sample: Sample<'_>,
    ) {
        if interrupted.in_user_mode() {
            self.record(origin.in_user_mode(), &sample);
        } else {
            let mut buffer = [0; limits::KERNEL_DEPTH];
            self.record_any(
                origin,
                &Sample { kernel: interrupted.kernel_stack(&mut buffer), ..sample },
            );
        }
    }

    /// [`Recorder::record`], for the paths that are not worth a copy of it.
    #[inline(never)]
    pub(crate) fn record_any(&self, origin: Origin, sample: &Sample<'_>) {
        self.record(origin, sample);
    }

    /// Sleeps.
    fn record_and_walk(&self, stream: &Stream, sample: &Sample<'_>) {
        let (current, cookie) = (current!(), stream.new_cookie());
        let Some(space) = AddressSpace::of(current) else { return };
        if !self.write(stream, sample, UserStack::Trace(cookie)) {
            return;
        }
        if let Some(trace) = stream.trace(&self.unwinder, cookie, sample.thread, &space, || ()) {
            trace.commit(1, false);
        }
    }

    /// Writes a sample whose trace the caller sees to. Returns whether there was room. Any context.
    pub(crate) fn write_sample(&self, sample: &Sample<'_>, cookie: u64) -> bool {
        self.stream().is_some_and(|stream| self.write(stream, sample, UserStack::Trace(cookie)))
    }

    #[inline(always)]
    fn write(&self, stream: &Stream, sample: &Sample<'_>, user: UserStack) -> bool {
        let kernel = if self.shows_kernel() { sample.kernel } else { &[] };
        let names = sample.thread.names(&self.pid_namespace);
        let counters = &self.counters;
        counters.count_taken(1);
        let is_written = if stream.has_cgroup_paths() {
            encode::write_with_cgroup(stream, &Sample { kernel, ..*sample }, names, user)
        } else {
            encode::write(stream, &Sample { kernel, ..*sample }, names, user, &[])
        };
        if !is_written {
            counters.samples_lost.add(1);
            if let Kind::Wait { length, .. } = sample.kind {
                counters.wait_time_lost.add(length);
            }
        }
        is_written
    }

    /// Unwinds another thread. `confirm` then gives the number of samples that have `cookie`, or
    /// `None` if the thread may have changed its stack meanwhile. Returns whether it confirmed.
    ///
    /// # Safety
    ///
    /// The caller is a worker of a workqueue.
    pub(crate) unsafe fn trace_other(
        &self,
        thread: Thread<'_>,
        cookie: u64,
        confirm: impl Fn() -> Option<u64>,
    ) -> bool {
        let Some(stream) = self.stream() else { return false };
        let settle = |trace: Option<OpenTrace<'_>>| {
            let samples = confirm();
            match (trace, samples) {
                (Some(trace), Some(samples)) => trace.commit(samples, true),
                (Some(trace), None) => trace.discard(),
                (None, _) => {}
            }
            samples.is_some()
        };
        if thread.has_user_stack() {
            let walk = |space: &AddressSpace<'_>| {
                settle(stream.trace(&self.unwinder, cookie, thread, space, || ()))
            };
            // SAFETY: The caller's promise.
            if let Some(is_confirmed) = unsafe { mm::visit(thread.0, walk) } {
                return is_confirmed;
            }
        }
        settle(stream.bare_trace(cookie, uapi::RUST_UNWIND_END_NO_USER_STACK))
    }

    /// Does a pending walk of the current thread, in task_work that returns to `runner`. Sleeps.
    #[inline(always)]
    pub(crate) fn run_pending(&self, pending: &Pending, runner: u64, is_urgent: bool) {
        let Some(stream) = self.stream() else { return };
        let _walking = Walking::begin(pending.generation());
        if pending.has_kernel_hit.load(Relaxed) {
            reentry::note_walk(runner);
        }
        if !is_urgent && pending.close_if_empty() {
            return;
        }
        let (current, cookie) = (current!(), pending.cookie());
        let thread = Thread(current);
        let start = pending.is_paced.load(Relaxed).then(|| CpuTime::start(thread));
        let settle_switches = || {
            // Waking the reader, and the end of a time slice, are switches too. Now their samples
            // can still share this walk. Later each would queue another, perhaps without end.
            if pending.has_switch.load(Relaxed) {
                stream.ring.wake_if_ready();
                sys::sched::yield_if_due();
            }
        };
        let trace = match AddressSpace::of(current) {
            Some(space) if pending.is_of_program_in(thread) => {
                stream.trace(&self.unwinder, cookie, thread, &space, settle_switches)
            }
            _ => stream.bare_trace(cookie, uapi::RUST_UNWIND_END_NO_USER_STACK),
        };
        if let (Some(start), Some(own)) = (start, self.counters.cpus.here()) {
            let end = trace.as_ref().map_or_else(sys::now, OpenTrace::end_time);
            own.debt.add(start.until(thread, end));
        }
        // It stays open this long so that the samples of a slow walk share it.
        let samples = pending.close();
        if let Some(trace) = trace {
            // The reader enlarges caches, and walks are slow until it has.
            trace.commit_quietly(samples, is_urgent || self.unwinder.objects.has_crowded_cache());
        }
        if pending.has_switch.load(Relaxed) {
            sys::sched::yield_if_due();
        } else {
            stream.ring.wake_if_ready();
        }
    }
}

// SAFETY: `new` makes a recorder in an `Arc`, and it holds the module. The work is in the heap memory
// of the stream, which is set once and never resized. Only sources queue it, and the device, which
// holds a count, stops them all and then calls `close`.
unsafe impl Owner for Recorder {
    type Data = Pending;

    fn run(this: ArcBorrow<'_, Self>, pending: &Pending, runner: u64) {
        this.run_pending(pending, runner, false);
    }
}
