// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Recognises a kernel probe's hit that only the thread's last walk has brought about.
//!
//! A walk runs in a loop that goes on while there is work: on the way to user mode, or into a KVM
//! guest. If a hit in that loop queued another walk, the thread would never get out. The kernel does
//! not say whether a thread has been in user mode since, so two signs stand for it. No user register
//! has changed; and the hit lies beneath the same call as the walk did, or in the last stretch,
//! where interrupts are off.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kernel::task::Task;

use crate::sys::probe::General;
use crate::sys::task;

/// Enough for the stack of a walk.
const DEPTH: usize = 32;
/// The outermost frames of a stack may be the same on the way in and on the way out. No more are.
const SHARED_FRAMES: usize = 3;

struct LastWalk {
    state: AtomicU64,
    /// A return address outside the loop that ran the walk.
    way_out: AtomicU64,
}

/// A thread that loses its entry to another only does one more walk.
static LAST_WALKS: [LastWalk; 256] =
    [const { LastWalk { state: AtomicU64::new(0), way_out: AtomicU64::new(0) } }; 256];

fn last_walk() -> Option<&'static LastWalk> {
    LAST_WALKS.get(task::current_hash() % 256)
}

/// A digest of the current thread and its user registers.
fn state() -> u64 {
    let General { words, pc, .. } = General::of_user_mode();
    let mix =
        |digest: u64, word: u64| (digest.rotate_left(5) ^ word).wrapping_mul(0x0100_0000_01b3);
    words.into_iter().fold(mix(Task::current_raw() as u64, pc), mix)
}

/// Notes that the current thread is doing a walk, in a callback that returns to `runner`.
pub(crate) fn note_walk(runner: u64) {
    let mut buffer = [0; DEPTH];
    let frames = task::own_kernel_stack(&mut buffer);
    let in_loop = frames.iter().position(|&frame| frame == runner).map(|at| at.saturating_add(1));
    let farthest = frames.len().saturating_sub(SHARED_FRAMES + 1);
    let way_out = in_loop.and_then(|at| frames.get(at.saturating_add(1).max(farthest)));
    if let Some((last, &way_out)) = last_walk().zip(way_out) {
        last.state.store(state(), Relaxed);
        last.way_out.store(way_out, Relaxed);
    }
}

/// Whether the current thread, which has this kernel stack, is still leaving its last walk. Any
/// context.
pub(crate) fn is_caused_by_walk(kernel: &[u64], are_interrupts_off: bool) -> bool {
    last_walk().is_some_and(|last| {
        (are_interrupts_off || kernel.contains(&last.way_out.load(Relaxed)))
            && last.state.load(Relaxed) == state()
    })
}
