// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Samples the threads that are still waiting, for the time that they have waited. Sleeping
//! contexts only.
//!
//! Each is read by a worker of its own, so one that is stuck holds up no other. A thread that
//! wakes meanwhile samples itself: whoever changes its entry has that time.

use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::time::{delay::fsleep, Delta};

use super::table::{Timestamp, Wait};
use super::timer::OffCpuTimer;
use crate::source::remote;
use crate::sys::task::Thread;
use crate::sys::{sched, unload};

/// Each answer may bring a whole stack copy, and all must fit the ring.
const IN_FLIGHT: u64 = 16;
/// The attempts at a thread that has entered the scheduler, and is still on its CPU.
const ATTEMPTS: u32 = 100;
const PAUSE: Delta = Delta::from_micros(3200);

#[derive(Clone, Copy)]
pub(super) struct Sweep {
    /// The waits are cut here.
    cut: Timestamp,
    /// The rest of the waits is not timed.
    is_last: bool,
    /// The next entry of the table.
    position: usize,
}

impl Sweep {
    pub(super) fn new(cut: Timestamp, is_last: bool) -> Self {
        Self { cut, is_last, position: 0 }
    }

    /// Starts as many workers as the reader can keep up with. Returns how many threads are left.
    pub(super) fn advance(&mut self, timer: &Arc<OffCpuTimer>) -> Result<u32> {
        let OffCpuTimer { table, recorder, .. } = &**timer;
        let ring = &recorder.stream().ok_or(ENOENT)?.ring;
        let is_busy = || recorder.requests.get() >= IN_FLIGHT || ring.is_backed_up();
        let mut left = 0u32;
        for (next, wait) in table.iter_from(self.position) {
            if left > 0 || is_busy() {
                left = left.saturating_add(1);
                continue;
            }
            let job = Job::new(*self, wait, timer);
            // SAFETY: The closure runs in a worker of a workqueue.
            unload::spawn(&recorder.module, move || unsafe { job.run() })?;
            self.position = next;
        }
        if left == 0 {
            self.position = usize::MAX;
        }
        Ok(left.saturating_add(recorder.requests.get() as u32))
    }
}

/// A job counts among the recorder's requests.
struct Job {
    sweep: Sweep,
    wait: Wait,
    timer: Arc<OffCpuTimer>,
}

impl Job {
    fn new(sweep: Sweep, wait: Wait, timer: &Arc<OffCpuTimer>) -> Self {
        timer.recorder.requests.take(1);
        Self { sweep, wait, timer: timer.clone() }
    }

    /// # Safety
    ///
    /// The caller is a worker of a workqueue.
    unsafe fn run(&self) {
        let Self { sweep: Sweep { cut, is_last, .. }, wait, .. } = *self;
        let OffCpuTimer { table, recorder, .. } = &*self.timer;
        let task = sched::find_thread(wait.tid()).filter(|_| wait.length_at(cut).is_some());
        if let (Some(stream), Some(task)) = (recorder.stream(), task) {
            let (thread, cookie) = (Thread(&task), stream.new_cookie());
            let rest = (!is_last).then(|| Wait::new(wait.tid(), cut));
            let claim =
                || self.timer.measure_open(thread, wait, cut).filter(|_| table.replace(wait, rest));
            for _ in (0..ATTEMPTS).take_while(|_| table.has(wait) && !recorder.is_closed()) {
                // SAFETY: The caller's promise.
                if unsafe { remote::record_at_rest(recorder, thread, cookie, claim) } {
                    return;
                }
                fsleep(PAUSE);
            }
        }
        // The thread is running or gone, or began to wait too late.
        if is_last {
            table.replace(wait, None);
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.timer.recorder.requests.give_back(1);
    }
}
