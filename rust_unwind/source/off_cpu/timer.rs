// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a thread does as it enters and leaves the scheduler.

use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{fence, AtomicU64};

use kernel::prelude::*;
use kernel::sync::Arc;

use super::table::{Timestamp, Wait, WaitTable};
use crate::limits;
use crate::record::{Kind, Origin, Recorder, Sample};
use crate::source::scope::Scope;
use crate::sys::task::Thread;
use crate::sys::tracepoint::{Handler, Resumed, Traced, Waker};
use crate::sys::{self, charged, filled};
use crate::unwinder::budget::Charge;

const TABLE_SIZE: usize = limits::WAITING_THREADS * size_of::<AtomicU64>();
const NEVER: u64 = u64::MAX;

/// What the hooks and the workers of a sweep share.
pub(super) struct OffCpuTimer {
    pub(super) table: WaitTable<KVVec<AtomicU64>>,
    /// When each of those threads was woken, if it has been.
    wakings: WaitTable<KVVec<AtomicU64>>,
    pub(super) samples_wakers: bool,
    _charge: Charge,
    pub(super) scope: Scope,
    /// No time after this counts. It is stored with `SeqCst` before the last sweep reads the table.
    pub(super) end: AtomicU64,
    /// This field is last, as it may hold the last reference to the module.
    pub(super) recorder: Arc<Recorder>,
}

pub(super) fn now() -> Timestamp {
    Timestamp::new(sys::now())
}

/// The time and kind of a sample of `wait` up to `end`, unless it began later. If the thread has no
/// `waking`, it `was_asleep` throughout, or not at all.
fn measure(
    thread: Thread<'_>,
    wait: Wait,
    waking: Option<Wait>,
    was_asleep: bool,
    end: Timestamp,
) -> Option<(u64, Kind<'static>)> {
    let length = wait.length_at(end)?;
    // A sweep may have cut the wait before the waking, or after it.
    let (runnable, is_woken) = match waking.map(|waking| waking.length_at(end)) {
        Some(Some(awake)) => (awake.min(length), awake <= length),
        None if !was_asleep => (length, false),
        Some(None) | None => (0, false),
    };
    let (runnable_from, is_io) = (end.0.saturating_sub(runnable), thread.waits_for_io());
    Some((end.0.saturating_sub(length), Kind::Wait { length, runnable_from, is_io, is_woken }))
}

impl OffCpuTimer {
    /// Sleeps.
    pub(super) fn new(recorder: &Arc<Recorder>, samples_wakers: bool) -> Result<Self> {
        let table =
            || filled(limits::WAITING_THREADS, charged(), AtomicU64::default).map(WaitTable);
        Ok(Self {
            _charge: Charge::for_request(&recorder.unwinder.budget, 2 * TABLE_SIZE)?,
            table: table()?,
            wakings: table()?,
            samples_wakers,
            scope: Scope::new(true),
            end: AtomicU64::new(NEVER),
            recorder: recorder.clone(),
        })
    }

    pub(super) fn has_ended(&self) -> bool {
        self.end.load(Relaxed) != NEVER
    }

    /// Starts to time `thread`, if it is one of ours. Any context.
    pub(super) fn begin_anew(&self, thread: Thread<'_>) {
        // At the start, both the thread and whoever looks for waiting ones may make an entry.
        self.table.take(thread.global_tid());
        // The last switch of a thread that exits has no end.
        let can_count = if self.scope.has_everything() {
            thread.has_user_stack()
        } else {
            !thread.is_exiting()
        };
        if can_count
            && self.scope.has(thread)
            && !self.has_ended()
            && self.recorder.admits(thread)
            && !self.table.insert(Wait::new(thread.global_tid(), now()))
        {
            self.recorder.counters.count_lost(1);
        }
    }

    /// Measures a `wait` that goes on beyond `end`.
    pub(super) fn measure_open(
        &self,
        thread: Thread<'_>,
        wait: Wait,
        end: Timestamp,
    ) -> Option<(u64, Kind<'static>)> {
        // A waker makes its entry before the state changes, so that is read first.
        let is_asleep = !thread.is_runnable();
        fence(Acquire);
        measure(thread, wait, self.wakings.find(wait.tid()).filter(|_| !is_asleep), is_asleep, end)
    }

    fn wake(&self, woken: Thread<'_>, waker: Waker) {
        let tid = woken.global_tid();
        if self.table.find(tid).is_none() {
            return;
        }
        let now = now();
        self.wakings.take(tid);
        if !self.wakings.insert(Wait::new(tid, now)) || !self.samples_wakers || self.has_ended() {
            return;
        }
        let (mut buffer, is_interrupt) = ([0; limits::KERNEL_DEPTH], waker.is_interrupt());
        let kind = Kind::Waker { woken_tid: self.recorder.tid_of(woken), is_interrupt };
        let current = current!();
        let sample = Sample::new(Thread(current), now.0, waker.kernel_stack(&mut buffer), kind);
        let origin = if is_interrupt { Origin::Stackless } else { Origin::Switch };
        self.recorder.record_any(origin, &sample);
    }

    fn resume(&self, thread: Thread<'_>, resumed: Option<Resumed>) {
        let Some(wait) = self.table.take(thread.global_tid()) else { return };
        let waking = self.wakings.take(thread.global_tid());
        // A new thread has no stack of its own yet, and may have found a dead one's entry.
        let Some(resumed) = resumed.filter(|_| !thread.is_new()) else { return };
        let end = now().min(Timestamp(self.end.load(Relaxed)));
        let Some((time, kind)) = measure(thread, wait, waking, false, end) else { return };
        let mut buffer = [0; limits::KERNEL_DEPTH];
        let sample = Sample::new(thread, time, resumed.kernel_stack(&mut buffer), kind);
        self.recorder.record_any(Origin::Switch, &sample);
    }
}

impl Handler for OffCpuTimer {
    fn hit(&self, traced: Traced<'_>) {
        match traced {
            Traced::ScheduleEntry => self.begin_anew(Thread(current!())),
            Traced::ScheduleExit(resumed) => self.resume(Thread(current!()), resumed),
            Traced::Waking(woken, waker) => self.wake(woken, waker),
            _ => {}
        }
    }
}
