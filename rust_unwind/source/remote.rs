// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The stacks of a thread that is never stopped or signalled.
//!
//! A thread at rest is read by a worker, and the result kept only if it did not run meanwhile. A
//! running thread is sampled by an interrupt, and walks its own stack on its way to user mode. If it
//! stays in the kernel, the worker walks for it, and that holds if the thread's walk is still queued.

use kernel::prelude::*;
use kernel::sync::{aref::ARef, Arc, ArcBorrow};
use kernel::task::Task;
use kernel::time::{delay::fsleep, Delta};

use crate::record::pending::Pending;
use crate::record::{Kind, Recorder, Sample};
use crate::sys::interrupt::{self, Interrupted};
use crate::sys::task::Thread;
use crate::sys::task_work::{Owner, TaskWork};
use crate::sys::{self, charged, unload};
use crate::{limits, uapi};

const ATTEMPTS: u32 = 200;
const PAUSE: Delta = Delta::from_micros(3200);

/// A request in flight.
struct Request {
    work: TaskWork<Self>,
    task: ARef<Task>,
    cookie: u64,
    recorder: Arc<Recorder>,
}

// SAFETY: The work is a field of the request, which is only ever in an `Arc`. The worker holds a
// count while the interrupt queues the work and keeps it alive. A recorder holds the module.
unsafe impl Owner for Request {
    type Data = Pending;

    fn run(this: ArcBorrow<'_, Self>, pending: &Pending, runner: u64) {
        this.recorder.run_pending(pending, runner, true);
    }
}

/// Queues a request, and returns the cookie of its answer. Sleeps.
pub(crate) fn request(recorder: &Arc<Recorder>, task: ARef<Task>) -> Result<u64> {
    let cookie = recorder.open_stream()?.new_cookie();
    if !recorder.requests.try_take(1, limits::PENDING_REQUESTS.into()) {
        return Err(EAGAIN);
    }
    let request = Request { work: TaskWork::new(), task, cookie, recorder: recorder.clone() };
    let request = Arc::new(request, charged())?;
    // SAFETY: The closure runs in a worker of a workqueue.
    unload::spawn(&recorder.module, move || unsafe { serve(&request) })?;
    Ok(cookie)
}

impl Drop for Request {
    fn drop(&mut self) {
        self.recorder.requests.give_back(1);
    }
}

/// What an interrupt came to.
#[derive(Clone, Copy)]
enum Caught {
    Missed,
    WalkQueued,
    /// The thread has no user stack. The flag says whether there was room for the sample.
    WithoutUserStack(bool),
}

/// # Safety
///
/// The caller is a worker of a workqueue.
unsafe fn serve(request: &Arc<Request>) {
    let Request { task, cookie, recorder, .. } = &**request;
    let (thread, cookie) = (Thread(task), *cookie);
    for _ in 0..ATTEMPTS {
        let claim = || Some((sys::now(), Kind::Plain));
        // SAFETY: The caller's promise.
        if recorder.is_closed() || unsafe { record_at_rest(recorder, thread, cookie, claim) } {
            return;
        }
        let mut caught = Caught::Missed;
        interrupt::call_on(thread.cpu(), |interrupted| {
            if thread.is_current() {
                caught = sample_running(request, interrupted);
            }
        });
        if let Caught::WithoutUserStack(is_written) = caught {
            return request.end_bare(uapi::RUST_UNWIND_END_NO_USER_STACK, is_written.into());
        }
        fsleep(PAUSE);
        if let Caught::WalkQueued = caught {
            // SAFETY: The caller's promise.
            return unsafe { request.take_over_walk() };
        }
    }
    let sample = Sample::new(thread, sys::now(), &[], Kind::Plain);
    let is_written = recorder.write_sample(&sample, cookie);
    request.end_bare(uapi::RUST_UNWIND_END_NOT_REACHED, is_written.into());
}

/// Samples the thread, from an interrupt on top of it.
fn sample_running(request: &Arc<Request>, interrupted: &Interrupted<'_>) -> Caught {
    let Request { work, task, cookie, recorder } = &**request;
    let (thread, mut buffer) = (Thread(task), [0; limits::KERNEL_DEPTH]);
    let kernel =
        if interrupted.in_user_mode() { &[] } else { interrupted.kernel_stack(&mut buffer) };
    let sample = Sample::new(thread, sys::now(), kernel, Kind::Plain);
    if !thread.has_user_stack() {
        return Caught::WithoutUserStack(recorder.write_sample(&sample, *cookie));
    }
    work.data.open(*cookie, 0);
    if !work.claim().is_some_and(|claim| claim.queue(request)) {
        return Caught::Missed;
    }
    work.keep_alive(request);
    if recorder.write_sample(&sample, *cookie) {
        work.data.count_sample();
    }
    Caught::WalkQueued
}

impl Request {
    /// Afterwards the work is no longer on the thread's list, so it cannot outlast the session.
    ///
    /// # Safety
    ///
    /// The caller is a worker of a workqueue.
    unsafe fn take_over_walk(&self) {
        let (thread, pending) = (Thread(&self.task), &self.work.data);
        if !self.work.is_claimed() {
            return;
        }
        // The thread cannot reach user mode without running the work.
        let confirm = || {
            let is_withdrawn = pending.is_of_program_in(thread) && self.work.cancel();
            is_withdrawn.then(|| pending.close())
        };
        // SAFETY: The caller's promise.
        let is_answered = unsafe { self.recorder.trace_other(thread, self.cookie, confirm) };
        if !is_answered && self.work.cancel() {
            self.end_bare(uapi::RUST_UNWIND_END_NO_USER_STACK, pending.close());
        }
    }

    fn end_bare(&self, end: u32, samples: u64) {
        if let Some(trace) =
            self.recorder.stream().and_then(|stream| stream.bare_trace(self.cookie, end))
        {
            trace.commit(samples, true);
        }
    }
}

/// Records `thread` if it is at rest. If it has stayed so through the walk, `claim` gives the time
/// and kind of the sample, or `None` to drop it. Returns whether the thread was recorded.
///
/// # Safety
///
/// The caller is a worker of a workqueue.
pub(super) unsafe fn record_at_rest(
    recorder: &Recorder,
    thread: Thread<'_>,
    cookie: u64,
    claim: impl Fn() -> Option<(u64, Kind<'static>)>,
) -> bool {
    let Some(switches) = thread.at_rest() else { return false };
    let mut buffer = [0; limits::KERNEL_DEPTH];
    let kernel = thread.kernel_stack(&mut buffer);
    let confirm = || {
        if thread.at_rest() != Some(switches) {
            return None;
        }
        let (time, kind) = claim()?;
        Some(recorder.write_sample(&Sample::new(thread, time, kernel, kind), cookie).into())
    };
    // SAFETY: The caller's promise.
    unsafe { recorder.trace_other(thread, cookie, confirm) }
}
