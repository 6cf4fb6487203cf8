// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The part of a session that produces records. It is made when first needed.

use kernel::prelude::*;
use kernel::sync::ArcBorrow;

use crate::counters::Counter;
use crate::deferred::{self, Deferred, Joined, Pending};
use crate::handoff::{Handoff, StackLimit};
use crate::queue::{HitDetails, OpenTrace, Queue};
use crate::session::{Config, Session};
use crate::sys::mm::AddressSpace;
use crate::sys::perf::Interrupted;
use crate::sys::sched;
use crate::sys::task::{Names, Thread};
use crate::walker::Walk;
use crate::{limits, uapi};

/// The cookie of a sample that has no user stack.
pub(crate) const NO_COOKIE: u64 = 0;

/// What a sample of an event or a wait has, beyond its stacks.
#[derive(Clone, Copy)]
pub(crate) struct Weight {
    pub(crate) time: u64,
    pub(crate) amount: u64,
    /// `RUST_UNWIND_WEIGHTED_*`.
    pub(crate) flags: u32,
}

pub(crate) struct Stream {
    pub(crate) queue: Pin<KBox<Queue>>,
    pub(crate) deferred: Deferred,
    config: Config,
    cookies: Counter,
}

impl Stream {
    /// Sleeps.
    pub(crate) fn new(config: Config) -> Result<Self> {
        let (queue, deferred) = (Queue::new(config.ring_size)?, Deferred::new()?);
        Ok(Self { queue, deferred, config, cookies: Counter::default() })
    }

    /// Any context.
    pub(crate) fn new_cookie(&self) -> u64 {
        self.cookies.add(1)
    }

    /// The walk for a sample of the current thread. In a timer's interrupt.
    #[inline(always)]
    pub(crate) fn join_in_interrupt(
        &self,
        session: ArcBorrow<'_, Session>,
        interrupted: &Interrupted<'_>,
    ) -> Joined<'_> {
        let new_cookie = || self.new_cookie();
        // A thread in user mode has run its walks already.
        match interrupted.in_user_mode() && deferred::has_user_stack() {
            true => self.deferred.queue(session, new_cookie()).map_or(Joined::NoRoom, Joined::Walk),
            false => self.deferred.join(session, true, new_cookie),
        }
    }

    /// Samples the current thread. In a timer's interrupt.
    pub(crate) fn sample(&self, session: ArcBorrow<'_, Session>, interrupted: &Interrupted<'_>) {
        match self.join_in_interrupt(session, interrupted) {
            Joined::Walk(pending) => self.sample_with(&session, pending, interrupted),
            Joined::NoUserStack | Joined::Refused => {
                self.write_interrupted(&session, NO_COOKIE, interrupted);
            }
            Joined::NoRoom => session.counters.count_lost(1),
        }
    }

    /// Writes a sample whose user stack `pending` will supply. In a timer's interrupt.
    pub(crate) fn sample_with(&self, session: &Session, pending: &Pending, at: &Interrupted<'_>) {
        if self.write_interrupted(session, pending.cookie(), at) {
            pending.count_sample();
        }
    }

    /// In a timer's interrupt.
    pub(crate) fn write_interrupted(
        &self,
        session: &Session,
        cookie: u64,
        interrupted: &Interrupted<'_>,
    ) -> bool {
        let write = |kernel: &[u64]| self.write_sample(session, cookie, Thread(current!()), kernel);
        if interrupted.in_user_mode() || !session.shows_kernel() {
            return write(&[]);
        }
        write(interrupted.kernel_stack(&mut [0; limits::KERNEL_DEPTH]))
    }

    /// Returns whether there was room. Any context.
    pub(crate) fn write_sample(
        &self,
        session: &Session,
        cookie: u64,
        thread: Thread<'_>,
        kernel: &[u64],
    ) -> bool {
        self.write(session, cookie, thread, kernel, None)
    }

    /// The same, for the current thread at a probe.
    pub(crate) fn write_hit(
        &self,
        session: &Session,
        cookie: u64,
        kernel: &[u64],
        details: HitDetails<'_>,
    ) -> bool {
        self.write(session, cookie, Thread(current!()), kernel, Some(details))
    }

    #[inline(always)]
    fn write(
        &self,
        session: &Session,
        cookie: u64,
        thread: Thread<'_>,
        kernel: &[u64],
        hit: Option<HitDetails<'_>>,
    ) -> bool {
        session.counters.samples.add(1);
        let names = thread.names(&session.pid_namespace);
        let written = self.queue.write_sample(cookie, names, thread.cpu(), kernel, hit);
        if !written {
            session.counters.samples_lost.add(1);
        }
        written
    }

    /// Returns whether there was room. Any context.
    pub(crate) fn write_weighted(
        &self,
        session: &Session,
        cookie: u64,
        thread: Thread<'_>,
        kernel: &[u64],
        Weight { time, amount, flags }: Weight,
    ) -> bool {
        session.counters.samples.add(1);
        let (Names { pid, tid, comm }, cpu) = (thread.names(&session.pid_namespace), thread.cpu());
        let sample =
            uapi::rust_unwind_sample { cookie, time, pid, tid, cpu, comm, ..Default::default() };
        let weighted = uapi::rust_unwind_weighted { sample, weight: amount, flags, reserved: 0 };
        let written = self.queue.write_weighted(weighted, kernel);
        if !written {
            session.counters.samples_lost.add(1);
        }
        written
    }

    /// Writes a sample of the current thread, whose user stack is as `joined` says. Only where
    /// [`Deferred::join`] may be called.
    pub(crate) fn write_joined(
        &self,
        session: &Session,
        joined: Joined<'_>,
        kernel: &[u64],
        weight: Weight,
    ) {
        let write = |cookie, weight| {
            self.write_weighted(session, cookie, Thread(current!()), kernel, weight)
        };
        match joined {
            Joined::Walk(pending) => {
                _ = write(pending.cookie(), weight).then(|| pending.count_sample())
            }
            Joined::NoUserStack => _ = write(NO_COOKIE, weight),
            Joined::Refused | Joined::NoRoom => {
                let flags = weight.flags | uapi::RUST_UNWIND_WEIGHTED_NOT_REACHED;
                write(NO_COOKIE, Weight { flags, ..weight });
            }
        }
    }

    /// The walk for a sample that is taken in the scheduler. A switch during any session's deferred
    /// work queues no new one.
    pub(crate) fn join_at_switch(&self, session: ArcBorrow<'_, Session>) -> Joined<'_> {
        let joined = self.deferred.join(session, !deferred::is_at_work(), || self.new_cookie());
        if let Joined::Walk(pending) = joined {
            pending.mark_switched();
        }
        joined
    }

    /// Has the switches that a walk brings about happen now, while their samples can still share
    /// it: to the reader, and at the end of a time slice. Afterwards each would queue another walk,
    /// and the thread might never reach user mode. The walk's own trace wakes nobody. Sleeps.
    pub(crate) fn settle_switches(&self) {
        self.queue.wake_if_ready();
        sched::yield_if_due();
    }

    /// Unwinds `thread`, and writes as much of the result as there is room for. Sleeps.
    pub(crate) fn trace(
        &self,
        session: &Session,
        cookie: u64,
        thread: Thread<'_>,
        space: &AddressSpace<'_>,
    ) -> Option<OpenTrace<'_>> {
        self.trace_with(session, cookie, thread, space, || ())
    }

    /// The same, with a last chance to sleep before the trace holds up the ring.
    #[inline(always)]
    pub(crate) fn trace_with(
        &self,
        session: &Session,
        cookie: u64,
        thread: Thread<'_>,
        space: &AddressSpace<'_>,
        after_walk: impl FnOnce(),
    ) -> Option<OpenTrace<'_>> {
        let write = |walk: &Walk<'_>| {
            after_walk();
            self.write_walk(session, cookie, walk)
        };
        match session.walkers.walk(session, thread, space, self.config.depth, write) {
            Ok(Some(trace)) => Some(trace),
            Err(ESRCH) => self.bare_trace(cookie, uapi::RUST_UNWIND_END_NO_USER_STACK),
            _ => self.bare_trace(cookie, uapi::RUST_UNWIND_END_NO_ROOM),
        }
    }

    /// A trace with a reason and no frames. Not in interrupts.
    pub(crate) fn bare_trace(&self, cookie: u64, end: u32) -> Option<OpenTrace<'_>> {
        self.queue.open_trace(cookie, end, &[], None)
    }

    fn write_walk(&self, session: &Session, cookie: u64, walk: &Walk<'_>) -> Option<OpenTrace<'_>> {
        if !self.config.handoff || !walk.can_go_on {
            return self.queue.open_trace(cookie, walk.end, walk.frames, None);
        }
        let limit = StackLimit::new(self.config.stack_copy_size, self.queue.is_backed_up());
        let trace = Handoff::plan(walk, &session.objects, limit)
            .ok()
            .and_then(|it| self.queue.open_trace(cookie, walk.end, walk.frames, Some(it)));
        let counters = &session.counters;
        if trace.is_some() { &counters.handoffs } else { &counters.handoffs_lost }.add(1);
        // The walk's own reason would blame the program for what the hand-off could have finished.
        let no_room = uapi::RUST_UNWIND_END_NO_ROOM;
        trace.or_else(|| self.queue.open_trace(cookie, no_room, walk.frames, None))
    }
}
