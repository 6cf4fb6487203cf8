// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Recognises a kernel probe's hit that only the thread's last walk has brought about. Needs no
//! kernel.
//!
//! A walk runs in a loop that goes on while there is work: on the way to user mode, or into a KVM
//! guest. If a hit in that loop queued another walk, the thread would never get out. The kernel does
//! not say whether a thread has been in user mode since, so two signs stand for it. No user register
//! has changed; and the hit lies beneath the same call as the walk did, or in the last stretch,
//! where interrupts are off.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The kernel stack of a walk has no more frames than this.
pub(crate) const DEPTH: usize = 32;
/// The outermost frames of a stack may be the same on the way in and on the way out. No more are.
const SHARED_FRAMES: usize = 3;
/// The way from the end of a walk to user mode takes fewer nanoseconds, even with probes on it.
const WAY_OUT_TIME: u64 = 1_000_000;

/// It is a hint that only one thread and its interrupts rely on, so it orders nothing.
pub(crate) struct LastWalk {
    /// The [`digest`] of the thread.
    state: AtomicU64,
    /// A return address outside the loop that ran the walk.
    way_out: AtomicU64,
    time: AtomicU64,
}

impl LastWalk {
    pub(crate) const fn new() -> Self {
        Self { state: AtomicU64::new(0), way_out: AtomicU64::new(0), time: AtomicU64::new(0) }
    }

    /// Notes a walk with the kernel stack `frames`, in task_work that returns to `runner`.
    pub(crate) fn note(&self, frames: &[u64], runner: u64, now: u64, state: impl FnOnce() -> u64) {
        let Some(in_runner) = frames.iter().position(|&frame| frame == runner) else { return };
        // The loop is the runner's caller.
        let beyond_loop = in_runner.saturating_add(2);
        let farthest = frames.len().saturating_sub(SHARED_FRAMES + 1);
        if let Some(&way_out) = frames.get(beyond_loop.max(farthest)) {
            self.state.store(state(), Relaxed);
            self.way_out.store(way_out, Relaxed);
            self.time.store(now, Relaxed);
        }
    }

    /// Whether a thread with this [`digest`] has the registers that it had in this walk.
    pub(crate) fn is_of(&self, state: u64) -> bool {
        self.state.load(Relaxed) == state
    }

    /// Whether a walk that was noted at its end may not have reached user mode yet.
    pub(crate) fn has_just_ended(&self, now: u64) -> bool {
        now.saturating_sub(self.time.load(Relaxed)) < WAY_OUT_TIME
    }

    /// Whether the kernel stack `frames` lies beneath the same call as this walk did.
    pub(crate) fn has_way_out_in(&self, frames: &[u64]) -> bool {
        frames.contains(&self.way_out.load(Relaxed))
    }

    /// Whether a thread with the kernel stack `frames` is still leaving this walk.
    pub(crate) fn has_caused(
        &self,
        frames: &[u64],
        are_interrupts_off: bool,
        state: impl FnOnce() -> u64,
    ) -> bool {
        (are_interrupts_off || self.has_way_out_in(frames)) && self.is_of(state())
    }
}

/// A hash of a task's address and its user registers.
pub(crate) fn digest(task: u64, pc: u64, registers: &[u64]) -> u64 {
    let mix =
        |digest: u64, word: u64| (digest.rotate_left(5) ^ word).wrapping_mul(0x0100_0000_01b3);
    registers.iter().copied().fold(mix(task, pc), mix)
}
