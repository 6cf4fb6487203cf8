// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Recognises a kernel probe's hit that only the thread's last walk has brought about.
//!
//! After a deferred walk, a thread goes on through the kernel's code for returning to user mode. If
//! a hit there queued another walk, the thread would never get out. The kernel does not say whether
//! a thread has been in user mode since, so two signs stand for it: the hit lies beneath the same
//! call of that code as the walk did, and no user register has changed.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kernel::task::Task;

use crate::sys::probe::General;
use crate::sys::task;

/// Enough for the module's own frames, and the three beneath them.
const DEPTH: usize = 16;

struct LastWalk {
    state: AtomicU64,
    /// Where the loop that runs a thread's last work returns to.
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
    let frames = task::own_kernel_stack(&mut buffer).iter();
    let way_out = frames.skip_while(|&&frame| frame != runner).nth(2);
    if let Some((last, &way_out)) = last_walk().zip(way_out) {
        last.state.store(state(), Relaxed);
        last.way_out.store(way_out, Relaxed);
    }
}

/// Whether the current thread, which has this kernel stack, is still leaving its last walk. Any
/// context.
pub(crate) fn is_caused_by_walk(kernel: &[u64]) -> bool {
    last_walk().is_some_and(|last| {
        kernel.contains(&last.way_out.load(Relaxed)) && last.state.load(Relaxed) == state()
    })
}
