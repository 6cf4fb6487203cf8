// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a thread does as it enters and leaves the scheduler.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kernel::prelude::*;
use kernel::sync::Arc;

use super::table::{Timestamp, Wait, WaitTable};
use crate::limits;
use crate::record::{Kind, Origin, Recorder, Sample};
use crate::source::scope::Scope;
use crate::sys::task::Thread;
use crate::sys::tracepoint::{Handler, Resumed, Traced};
use crate::sys::{self, charged, filled};
use crate::unwinder::budget::Charge;

const TABLE_SIZE: usize = limits::WAITING_THREADS * size_of::<AtomicU64>();
const NEVER: u64 = u64::MAX;

/// What the hooks and the workers of a sweep share.
pub(super) struct OffCpuTimer {
    pub(super) table: WaitTable<KVVec<AtomicU64>>,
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

/// The time and kind of a sample of `wait` up to `end`, unless it began later.
pub(super) fn measure(wait: Wait, end: Timestamp) -> Option<(u64, Kind<'static>)> {
    let length = wait.length_at(end)?;
    Some((end.0.saturating_sub(length), Kind::Wait { length }))
}

impl OffCpuTimer {
    /// Sleeps.
    pub(super) fn new(recorder: &Arc<Recorder>) -> Result<Self> {
        Ok(Self {
            _charge: Charge::for_request(&recorder.unwinder.budget, TABLE_SIZE)?,
            table: WaitTable(filled(limits::WAITING_THREADS, charged(), AtomicU64::default)?),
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

    fn resume(&self, thread: Thread<'_>, resumed: Option<Resumed>) {
        let Some((wait, resumed)) = self.table.take(thread.global_tid()).zip(resumed) else {
            return;
        };
        let end = now().min(Timestamp(self.end.load(Relaxed)));
        // A new thread has no stack of its own yet, and may have found a dead one's entry.
        let Some((time, kind)) = measure(wait, end).filter(|_| !thread.is_new()) else { return };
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
            _ => {}
        }
    }
}
