// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A set of threads that follows them through fork and exec, up to their last instruction.
//! Like perf, it lets go of one that execs a program which its user could not trace.
//!
//! It has a bit for each possible thread number, so it cannot fill up. A thread that has gone
//! leaves its bits behind, and the next to get that number has them written anew before it runs.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use kernel::prelude::*;
use kernel::sync::Arc;

use crate::record::Recorder;
use crate::sys::once::OnceBox;
use crate::sys::task::Thread;
use crate::sys::tracepoint::{Handler, Traced, Tracepoint};
use crate::sys::{charged, filled};
use crate::unwinder::budget::{Budget, Charge};

/// `PID_MAX_LIMIT`.
const THREAD_NUMBERS: usize = 1 << 22;

/// What is followed besides a thread as it is now.
#[derive(Clone, Copy, Default)]
pub(crate) struct Inheritance {
    /// The threads and children that it makes from now on.
    pub(crate) inherit: bool,
    /// Nothing counts before its next exec.
    pub(crate) on_exec: bool,
}

/// A bit for each thread number of the initial PID namespace. Any context, except to make it.
///
/// A change is `SeqCst`, so that it comes before the source's look at whether the thread is asleep.
struct Bitmap {
    words: KVVec<AtomicU64>,
    _charge: Charge,
}

impl Bitmap {
    fn new(budget: &Arc<Budget>) -> Result<Self> {
        let _charge = Charge::for_request(budget, THREAD_NUMBERS / 8)?;
        Ok(Self { words: filled(THREAD_NUMBERS / 64, charged(), AtomicU64::default)?, _charge })
    }

    fn get(&self, tid: u32) -> bool {
        let word = self.words.get(tid as usize / 64);
        word.is_some_and(|word| (word.load(Relaxed) >> (tid % 64)) & 1 == 1)
    }

    fn set(&self, tid: u32, value: bool) {
        // Most forks on a machine are of other threads, and then nothing is written.
        let Some(word) = self.words.get(tid as usize / 64).filter(|_| self.get(tid) != value)
        else {
            return;
        };
        if value {
            word.fetch_or(1 << (tid % 64), SeqCst);
        } else {
            word.fetch_and(!(1 << (tid % 64)), SeqCst);
        }
    }
}

pub(super) struct ThreadSet {
    active: Bitmap,
    /// The children of these get the same bits. One that is not active waits for an exec.
    inheriting: Bitmap,
    /// The other threads that wait for an exec. Few sessions have any.
    waiting_alone: OnceBox<Bitmap>,
    recorder: Arc<Recorder>,
}

impl ThreadSet {
    pub(super) const TRACEPOINTS: &'static [Tracepoint] =
        &[Tracepoint::NewTask, Tracepoint::PrepareExec, Tracepoint::ExecRename, Tracepoint::Exec];

    /// Sleeps.
    pub(super) fn new(recorder: &Arc<Recorder>) -> Result<Self> {
        let budget = &recorder.unwinder.budget;
        let (active, inheriting) = (Bitmap::new(budget)?, Bitmap::new(budget)?);
        Ok(Self { active, inheriting, waiting_alone: OnceBox::new(), recorder: recorder.clone() })
    }

    /// Whether `thread` counts now. Any context.
    pub(super) fn has(&self, thread: Thread<'_>) -> bool {
        self.active.get(thread.global_tid())
    }

    /// Whether `thread` counts now, or will after its next exec. Any context.
    pub(super) fn follows(&self, thread: Thread<'_>) -> bool {
        let tid = thread.global_tid();
        self.active.get(tid)
            || self.inheriting.get(tid)
            || self.waiting_alone.get().is_some_and(|waiting| waiting.get(tid))
    }

    /// Fails with EEXIST if `thread` is followed already. Sleeps.
    pub(super) fn add(&self, thread: Thread<'_>, inheritance: Inheritance) -> Result {
        let waits_alone = inheritance.on_exec && !inheritance.inherit;
        if waits_alone && self.waiting_alone.get().is_none() {
            self.waiting_alone.set(Bitmap::new(&self.recorder.unwinder.budget)?)?;
        }
        if thread.is_exiting() {
            return Err(ESRCH);
        }
        if self.follows(thread) {
            return Err(EEXIST);
        }
        self.assign(thread.global_tid(), [!inheritance.on_exec, inheritance.inherit, waits_alone]);
        Ok(())
    }

    fn bitmaps(&self) -> [Option<&Bitmap>; 3] {
        [Some(&self.active), Some(&self.inheriting), self.waiting_alone.get()]
    }

    fn bits(&self, tid: u32) -> [bool; 3] {
        self.bitmaps().map(|bitmap| bitmap.is_some_and(|bitmap| bitmap.get(tid)))
    }

    fn assign(&self, tid: u32, bits: [bool; 3]) {
        for (bitmap, bit) in self.bitmaps().into_iter().zip(bits) {
            if let Some(bitmap) = bitmap {
                bitmap.set(tid, bit);
            }
        }
    }
}

impl Handler for ThreadSet {
    fn hit(&self, traced: Traced<'_>) {
        let current = current!();
        let thread = Thread(current);
        let tid = thread.global_tid();
        match traced {
            Traced::NewTask(child) => {
                let [active, inheriting, _] = self.bits(tid);
                self.assign(child.global_tid(), [active && inheriting, inheriting, false]);
            }
            Traced::PrepareExec { changes_ids: true } | Traced::Exec { is_dumpable: false } => {
                if self.follows(thread) {
                    self.recorder.counters.count_unsampled_program(tid, thread.exec_id());
                }
                self.assign(tid, [false; 3]);
                self.assign(thread.global_pid(), [false; 3]);
            }
            // The thread is about to take the number of its process.
            Traced::PrepareExec { .. } => self.assign(thread.global_pid(), self.bits(tid)),
            Traced::ExecRename if self.follows(thread) => self.active.set(tid, true),
            _ => {}
        }
    }
}
