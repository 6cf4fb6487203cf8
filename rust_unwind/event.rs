// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sampling by any of perf's generic events.

use kernel::prelude::*;
use kernel::sync::Arc;

use crate::session::Session;
use crate::stream::Weight;
use crate::sys::errno;
use crate::sys::perf::{Event, Handler, Interrupted};
use crate::sys::task::Thread;
use crate::sys::{self, glue};
use crate::{deferred, limits, uapi};

pub(crate) const EVENT_FLAGS: u32 =
    uapi::RUST_UNWIND_EVENT_EXCLUDE_USER | uapi::RUST_UNWIND_EVENT_EXCLUDE_KERNEL;

/// `PERF_COUNT_HW_BRANCH_INSTRUCTIONS`.
const BRANCHES: u32 = 4;
const SECOND_NS: u64 = 1_000_000_000;
const MIN_CLOCK_PERIOD_NS: u64 = SECOND_NS / limits::MAX_FREQUENCY as u64;

/// Where an event's samples are taken, which decides how a walk could bring about more of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// In a timer's interrupt, at a limited frequency.
    Clock,
    /// In an interrupt or NMI. The kernel stops a counter that overflows too often in one tick.
    Hardware,
    /// In the handler of a fault.
    Fault,
    /// In the scheduler, under the runqueue's lock.
    Switch,
}

impl Source {
    pub(crate) fn of(request: &uapi::rust_unwind_event) -> Result<Self> {
        match (request.type_, request.config) {
            (uapi::RUST_UNWIND_EVENT_SOFTWARE, 0 | 1) => Ok(Self::Clock),
            (uapi::RUST_UNWIND_EVENT_SOFTWARE, 2 | 5..=8) => Ok(Self::Fault),
            (uapi::RUST_UNWIND_EVENT_SOFTWARE, 3 | 4 | 11) => Ok(Self::Switch),
            // s390 delivers its samples in batches, when the stacks that they had are gone.
            (uapi::RUST_UNWIND_EVENT_HARDWARE | uapi::RUST_UNWIND_EVENT_CACHE, _) => {
                cfg!(not(CONFIG_S390)).then_some(Self::Hardware).ok_or(errno!(EOPNOTSUPP))
            }
            _ => Err(EINVAL),
        }
    }

    /// The event that `request` asks for.
    pub(crate) fn event(self, request: &uapi::rust_unwind_event) -> Result<Event> {
        let frequency = u64::from(request.frequency);
        let is_clock = self == Self::Clock;
        let least_period = match (request.type_, request.config) {
            _ if is_clock => MIN_CLOCK_PERIOD_NS,
            // Intel's processors would log each branch to a buffer, and never interrupt.
            (uapi::RUST_UNWIND_EVENT_HARDWARE, BRANCHES) => 2,
            _ => 1,
        };
        let period = match (request.frequency, request.period) {
            (1.., 1..) => return Err(EINVAL),
            (1..=limits::MAX_FREQUENCY, _) => frequency,
            (0, period) if (least_period..=i64::MAX as u64).contains(&period) => period,
            _ => return Err(ERANGE),
        };
        Ok(Event(glue::ru_perf_event {
            kind: request.type_,
            config: request.config.into(),
            period,
            freq: frequency != 0,
            // Only the clocks all honour this, and arm64's counters refuse it.
            exclude_idle: is_clock,
            exclude_user: request.flags & uapi::RUST_UNWIND_EVENT_EXCLUDE_USER != 0,
            exclude_kernel: request.flags & uapi::RUST_UNWIND_EVENT_EXCLUDE_KERNEL != 0,
        }))
    }
}

pub(crate) struct EventSampler {
    source: Source,
    /// The process that reads the samples, if that would cause more of them without end.
    tool: Option<u32>,
    session: Arc<Session>,
}

impl EventSampler {
    /// For the caller.
    pub(crate) fn new(session: &Arc<Session>, source: Source, all_cpus: bool) -> Self {
        let feeds = all_cpus && matches!(source, Source::Fault | Source::Switch);
        let tool = feeds.then(|| Thread(current!()).global_pid());
        Self { source, tool, session: session.clone() }
    }
}

impl Handler for EventSampler {
    fn interrupt(&self, interrupted: &Interrupted<'_>) {
        let current = current!();
        let (session, thread) = (self.session.as_arc_borrow(), Thread(current));
        let Some(stream) = self.session.stream() else { return };
        let pid = thread.global_pid();
        if pid == 0 || Some(pid) == self.tool || !session.admits(thread) {
            return;
        }
        let join = |may_queue| stream.deferred.join(session, may_queue, || stream.new_cookie());
        let joined = match self.source {
            Source::Clock | Source::Hardware if interrupted.in_user_mode() => {
                stream.join_in_interrupt(session, interrupted)
            }
            Source::Clock => join(true),
            Source::Hardware => join(!deferred::is_at_work()),
            // The fault is a walk's, and not the program's.
            Source::Fault if deferred::is_at_work() => return,
            Source::Fault => join(true),
            Source::Switch => stream.join_at_switch(session),
        };
        let weight = Weight { time: sys::now(), amount: interrupted.period(), flags: 0 };
        if interrupted.in_user_mode() || !session.shows_kernel() {
            return stream.write_joined(&session, joined, &[], weight);
        }
        let mut buffer = [0; limits::KERNEL_DEPTH];
        stream.write_joined(&session, joined, interrupted.kernel_stack(&mut buffer), weight);
    }
}
