// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The time that threads spend off the CPU, asleep or runnable.
//!
//! A thread notes the time as it enters the scheduler, and samples itself when it comes back, with
//! both stacks as they were. So a sleeping thread costs one word, and nothing is done under the
//! runqueue's lock. Whoever wakes it notes that time too. A [`Sweep`] samples those that have not
//! come back.

mod sweep;
mod table;
mod timer;

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use kernel::prelude::*;
use kernel::sync::Arc;

use super::scope::Target;
use crate::record::Recorder;
use crate::sys::task::Thread;
use crate::sys::tracepoint::{Hooks, Tracepoint};
use crate::sys::{charged, sched};
use sweep::Sweep;
use table::Timestamp;
use timer::{now, OffCpuTimer};

/// A session's timing of waits. Dropping it stops that. Sleeping contexts only.
pub(super) struct Waits {
    hooks: Hooks<OffCpuTimer>,
    sweep: Option<Sweep>,
}

impl Waits {
    pub(super) fn new(recorder: &Arc<Recorder>, samples_wakers: bool) -> Result<Self> {
        use Tracepoint::*;
        let timer = Arc::new(OffCpuTimer::new(recorder, samples_wakers)?, charged())?;
        // No wait may begin whose end would be missed.
        let hooks = Hooks::new(timer, &[ScheduleExit, Waking, ScheduleEntry])?;
        Ok(Self { hooks, sweep: None })
    }

    /// Times a thread, or else every program but the caller. Those that wait already count from now.
    pub(super) fn add(&mut self, target: &Target, samples_wakers: bool) -> Result {
        let timer = self.hooks.handler();
        if timer.has_ended() || timer.samples_wakers != samples_wakers {
            return Err(EBUSY);
        }
        if timer.scope.overlaps(target) {
            return Err(EEXIST);
        }
        timer.scope.add(target, &timer.recorder)?;
        let catch_up = |thread: Thread<'_>| {
            if thread.is_waiting() {
                timer.begin_anew(thread);
            }
        };
        if let Target::Thread(task, _) = target {
            catch_up(Thread(task));
            return Ok(());
        }
        let mut next = 1;
        while let Some((tid, task)) = sched::next_thread(next) {
            if let Some(task) = task {
                catch_up(Thread(&task));
            }
            next = tid.saturating_add(1);
            sched::yield_if_due();
        }
        Ok(())
    }

    /// Stops the clock of all waits and begins the last sweep, unless that has been done.
    pub(super) fn end(&mut self) {
        let timer = self.hooks.handler();
        if !timer.has_ended() {
            let end = now();
            timer.end.store(end.0, SeqCst);
            self.sweep = Some(Sweep::new(end, true));
        }
    }

    /// Goes on with a sweep, or begins one. Returns how many threads it has yet to sample.
    pub(super) fn sweep(&mut self) -> Result<u32> {
        let sweep = self.sweep.get_or_insert_with(|| Sweep::new(now(), false));
        let remaining = sweep.advance(self.hooks.handler())?;
        if remaining == 0 && !self.hooks.handler().has_ended() {
            self.sweep = None;
        }
        Ok(remaining)
    }
}

impl Drop for Waits {
    /// What the last sweep did not get to is lost.
    fn drop(&mut self) {
        let timer = self.hooks.handler();
        if !timer.has_ended() {
            return;
        }
        let (end, counters) = (Timestamp(timer.end.load(Relaxed)), &timer.recorder.counters);
        for (_, wait) in timer.table.iter_from(0) {
            let length = wait.length_at(end).unwrap_or(0);
            if length > 0 && timer.table.replace(wait, None) {
                counters.count_lost(1);
                counters.wait_time_lost.add(length);
            }
        }
    }
}
