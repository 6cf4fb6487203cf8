// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An hrtimer for each CPU.

use core::ptr::NonNull;

use kernel::prelude::*;

use super::interrupt::Interrupted;
use super::{charged, WithOps};
use crate::glue::{self, pt_regs, ru_timer_ops};

pub(crate) trait Handler: Send + Sync {
    /// Runs in the hard interrupt of the timer's own CPU. Returns when it is to run next.
    fn expire(&self, interrupted: &Interrupted<'_>) -> Option<u64>;
}

/// Times are by `CLOCK_MONOTONIC`. It must be dropped in a context that may sleep.
///
/// # Invariants
///
/// `timers` is from `ru_timers_create`, for `context`.
pub(crate) struct CpuTimers<H: Handler> {
    timers: NonNull<glue::ru_timers>,
    context: Pin<KBox<WithOps<ru_timer_ops, H>>>,
}

// SAFETY: Any thread may call the hrtimer functions, and `H` is `Send` and `Sync`.
unsafe impl<H: Handler> Send for CpuTimers<H> {}
// SAFETY: As above.
unsafe impl<H: Handler> Sync for CpuTimers<H> {}

impl<H: Handler> CpuTimers<H> {
    /// No timer runs yet. Sleeps.
    pub(crate) fn new(handler: H) -> Result<Self> {
        let ops = ru_timer_ops { expire: Some(Self::expire) };
        let context = KBox::pin(WithOps { ops, handler }, charged())?;
        // SAFETY: The context stays in place until `drop` has destroyed the timers.
        let timers = unsafe { glue::ru_timers_create(context.as_ops()) };
        // INVARIANT: They were just made.
        Ok(Self { timers: NonNull::new(timers).ok_or(ENOMEM)?, context })
    }

    pub(crate) fn handler(&self) -> &H {
        &self.context.handler
    }

    /// Starts this CPU's timer. Interrupts are off, and the handler is not the caller.
    pub(crate) fn start_here(&self, expires: u64) {
        // SAFETY: By the invariant the timers exist.
        unsafe { glue::ru_timer_start(self.timers.as_ptr(), expires) }
    }

    /// Whether this CPU's timer is queued here: hotplug moves it away. Interrupts are off.
    pub(crate) fn runs_here(&self) -> bool {
        // SAFETY: By the invariant the timers exist.
        unsafe { glue::ru_timer_is_queued(self.timers.as_ptr()) }
    }

    /// Stops this CPU's timer. Interrupts are off.
    pub(crate) fn stop_here(&self) {
        // SAFETY: By the invariant the timers exist.
        unsafe { glue::ru_timer_stop(self.timers.as_ptr()) }
    }

    /// # Safety
    ///
    /// `ops` is the context of a live `Self`, and `regs` outlasts the call.
    unsafe extern "C" fn expire(ops: *const ru_timer_ops, regs: *mut pt_regs) -> u64 {
        // SAFETY: The caller's promises.
        let (handler, interrupted) =
            unsafe { (WithOps::<_, H>::handler(ops), Interrupted::new(regs)) };
        handler.expire(&interrupted).unwrap_or(0)
    }
}

impl<H: Handler> Drop for CpuTimers<H> {
    fn drop(&mut self) {
        // SAFETY: Nobody else can start a timer any more, and this waits for running handlers.
        unsafe { glue::ru_timers_destroy(self.timers.as_ptr()) }
    }
}
