// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An hrtimer for each CPU.

use core::ptr::NonNull;

use kernel::prelude::*;

use super::interrupt::Interrupted;
use super::{charged, glue};

pub(crate) trait Handler: Send + Sync {
    /// Runs in the hard interrupt of the timer's own CPU. Returns when it is to run next.
    fn expire(&self, interrupted: &Interrupted<'_>) -> Option<u64>;
}

#[repr(C)]
struct Target<H> {
    base: glue::ru_timer_target,
    handler: H,
}

/// Times are by `CLOCK_MONOTONIC`. It must be dropped in a context that may sleep.
///
/// # Invariants
///
/// `timers` is from `ru_timers_create`, for `target`.
pub(crate) struct CpuTimers<H: Handler> {
    timers: NonNull<c_void>,
    target: Pin<KBox<Target<H>>>,
}

// SAFETY: The kernel's hrtimer functions may be called from any thread, and `H` is `Send` and `Sync`.
unsafe impl<H: Handler> Send for CpuTimers<H> {}
// SAFETY: As above.
unsafe impl<H: Handler> Sync for CpuTimers<H> {}

impl<H: Handler> CpuTimers<H> {
    /// None of them runs yet. Sleeps.
    pub(crate) fn new(handler: H) -> Result<Self> {
        let base = glue::ru_timer_target { expire: Some(Self::expire) };
        let target = KBox::pin(Target { base, handler }, charged())?;
        // SAFETY: The target stays in place until `drop` has destroyed the timers.
        let timers = unsafe { glue::ru_timers_create(core::ptr::from_ref(&*target).cast()) };
        // INVARIANT: They were just made.
        Ok(Self { timers: NonNull::new(timers).ok_or(ENOMEM)?, target })
    }

    pub(crate) fn handler(&self) -> &H {
        &self.target.handler
    }

    /// Interrupts are off, and the handler is not the caller.
    pub(crate) fn start_here(&self, expires: u64) {
        // SAFETY: By the invariant the timers exist.
        unsafe { glue::ru_timer_start(self.timers.as_ptr(), expires) }
    }

    /// False too after the CPU has been offline, which takes its timer away. Interrupts are off.
    pub(crate) fn runs_here(&self) -> bool {
        // SAFETY: By the invariant the timers exist.
        unsafe { glue::ru_timer_is_queued(self.timers.as_ptr()) }
    }

    /// Interrupts are off.
    pub(crate) fn stop_here(&self) {
        // SAFETY: By the invariant the timers exist.
        unsafe { glue::ru_timer_stop(self.timers.as_ptr()) }
    }

    /// # Safety
    ///
    /// `target` is that of a live `Self`, and `regs` a `pt_regs`.
    unsafe extern "C" fn expire(target: *const glue::ru_timer_target, regs: *mut c_void) -> u64 {
        // SAFETY: The caller's promise. `base` is the first field.
        let (target, interrupted) =
            unsafe { (&*target.cast::<Target<H>>(), Interrupted::new(regs)) };
        target.handler.expire(&interrupted).unwrap_or(0)
    }
}

impl<H: Handler> Drop for CpuTimers<H> {
    fn drop(&mut self) {
        // SAFETY: Nobody else can start a timer any more, and this waits for running handlers.
        unsafe { glue::ru_timers_destroy(self.timers.as_ptr()) }
    }
}
