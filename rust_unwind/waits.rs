// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The time that threads spend off the CPU, asleep or runnable.
//!
//! A thread notes the time as it enters the scheduler, and samples itself when it comes back, with
//! both stacks as they were. So a sleeping thread costs one word, and nothing is done under the
//! runqueue's lock. A [`Sweep`] samples those that have not come back.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

use kernel::prelude::*;
use kernel::sync::Arc;

use crate::budget::Charge;
use crate::session::Session;
use crate::stream::Weight;
use crate::sweep::Sweep;
use crate::sys::charged;
use crate::sys::perf::{Event, Mark, Reach, Timers};
use crate::sys::sched::{self, Away, Handler, Hooks};
use crate::sys::task::Thread;
use crate::wait_table::{Moment, Wait, WaitTable};
use crate::{limits, uapi};

const NEVER: u64 = u64::MAX;

/// What the hooks and the workers of a sweep share.
pub(crate) struct Stopwatch {
    pub(crate) table: WaitTable,
    _charge: Charge,
    /// What the timed threads carry. perf hands it down to their children.
    mark: Mark,
    /// If not 0, every program is timed but this one, whose own waits would cause more of them.
    tool: AtomicU32,
    /// No time after this counts.
    end: AtomicU64,
    /// Last, as it may hold the last reference to the module.
    pub(crate) session: Arc<Session>,
}

/// The weight of `wait` up to `end`, unless it began later.
pub(crate) fn weigh(wait: Wait, end: Moment) -> Option<Weight> {
    let amount = wait.length_at(end)?;
    Some(Weight {
        time: end.0.saturating_sub(amount),
        amount,
        flags: uapi::RUST_UNWIND_WEIGHTED_WAIT,
    })
}

impl Stopwatch {
    fn has_ended(&self) -> bool {
        self.end.load(Relaxed) != NEVER
    }

    /// Starts to time `thread`, if it is one of ours. Any context.
    fn begin_anew(&self, thread: Thread<'_>) {
        // At the start, both the thread and whoever looks for waiting ones may make an entry.
        self.table.take(thread.global_tid());
        let is_ours = match self.tool.load(Relaxed) {
            0 => self.mark.is_active_on(thread),
            tool => thread.has_user_stack() && thread.global_pid() != tool,
        };
        if is_ours
            && !self.has_ended()
            && self.session.admits(thread)
            && !self.table.insert(Wait::new(thread.global_tid(), Moment::now()))
        {
            self.session.counters.count_lost(1);
        }
    }
}

impl Handler for Stopwatch {
    fn leaving(&self) {
        self.begin_anew(Thread(current!()));
    }

    fn back(&self, away: Option<Away>) {
        let current = current!();
        let (session, thread) = (&self.session, Thread(current));
        let Some((wait, away)) = self.table.take(thread.global_tid()).zip(away) else { return };
        let end = Moment::now().min(Moment(self.end.load(Relaxed)));
        // A new thread has no stack of its own yet, and may have found a dead one's entry.
        let weight = weigh(wait, end).filter(|_| !thread.is_new());
        let Some((stream, weight)) = session.stream().zip(weight) else { return };
        let mut buffer = [0; limits::KERNEL_DEPTH];
        let kernel = if session.shows_kernel() { away.kernel_stack(&mut buffer) } else { &[] };
        stream.write_joined(
            session,
            stream.join_at_switch(session.as_arc_borrow()),
            kernel,
            weight,
        );
    }
}

/// A session's timing of waits. Dropping it stops that. Sleeping contexts only.
pub(crate) struct Waits {
    _hooks: Hooks<Stopwatch>,
    /// After the hooks, which look for their mark.
    marked: Timers<()>,
    stopwatch: Arc<Stopwatch>,
    sweep: Option<Sweep>,
}

impl Waits {
    pub(crate) fn new(session: &Arc<Session>) -> Result<Self> {
        let marked = Timers::new(())?;
        let stopwatch = Stopwatch {
            _charge: Charge::for_request(&session.budget, WaitTable::SIZE)?,
            table: WaitTable::new()?,
            mark: marked.mark(),
            tool: AtomicU32::new(0),
            end: AtomicU64::new(NEVER),
            session: session.clone(),
        };
        let stopwatch = Arc::new(stopwatch, charged())?;
        Ok(Self { _hooks: Hooks::new(stopwatch.clone())?, marked, stopwatch, sweep: None })
    }

    /// Times a thread, or else every program but the caller. Those that wait already count from now.
    pub(crate) fn add(&mut self, target: Option<(Thread<'_>, Reach)>) -> Result {
        let stopwatch = &self.stopwatch;
        if stopwatch.has_ended() {
            return Err(EBUSY);
        }
        if stopwatch.tool.load(Relaxed) != 0 || (target.is_none() && self.marked.len() > 0) {
            return Err(EEXIST);
        }
        let catch_up =
            |thread: Thread<'_>| thread.is_waiting().then(|| stopwatch.begin_anew(thread));
        if let Some((thread, reach)) = target {
            self.marked.add_thread(thread, Event::NONE, reach)?;
            catch_up(thread);
            return Ok(());
        }
        stopwatch.tool.store(Thread(current!()).global_pid(), SeqCst);
        let mut next = 1;
        while let Some((tid, task)) = sched::next_thread(next) {
            task.and_then(|task| catch_up(Thread(&task)));
            next = tid.saturating_add(1);
            sched::yield_if_due();
        }
        Ok(())
    }

    /// Has no later time count, and begins the last sweep, unless that has been done.
    pub(crate) fn end(&mut self) {
        if !self.stopwatch.has_ended() {
            let now = Moment::now();
            self.stopwatch.end.store(now.0, SeqCst);
            self.sweep = Some(Sweep::new(now, true));
        }
    }

    /// Goes on with a sweep, or begins one. Returns how many threads it has yet to sample.
    pub(crate) fn sweep(&mut self) -> Result<u32> {
        let sweep = self.sweep.get_or_insert_with(|| Sweep::new(Moment::now(), false));
        let remaining = sweep.advance(&self.stopwatch)?;
        if remaining == 0 && !self.stopwatch.has_ended() {
            self.sweep = None;
        }
        Ok(remaining)
    }
}

impl Drop for Waits {
    /// What the last sweep did not get to is lost.
    fn drop(&mut self) {
        let Stopwatch { table, session, end, .. } = &*self.stopwatch;
        if self.stopwatch.has_ended() {
            let counts = |wait: Wait| wait.length_at(Moment(end.load(Relaxed))) > Some(0);
            let left = table.from(0).filter(|&(_, wait)| counts(wait) && table.replace(wait, None));
            session.counters.count_lost(left.count() as u64);
        }
    }
}
