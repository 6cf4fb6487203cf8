// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Why a thread was off the CPU, and who ended that.

use crate::text::printable;
use crate::{NameId, Sample, StackEnd, StackId, State, Tables};

/// How the marker of a waker starts.
pub(crate) const WAKER_MARKER: &str = "[woken by ";

/// A wait is a sleep, and then time in a runqueue. Either may be empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    /// When the sleep ended, by `CLOCK_MONOTONIC`.
    pub runnable_from: u64,
    /// The kernel counts the sleep as a wait for I/O.
    pub is_io: bool,
    /// Whoever ended it, if that was recorded.
    pub waker: Option<Waker>,
}

/// A thread at the moment that it wakes another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waker {
    /// As in [`Sample`], like the next five.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// Its `comm`.
    pub process: NameId,
    /// Its kernel stack.
    pub kernel: StackId,
    /// Its user stack.
    pub user: StackId,
    /// Why that ends.
    pub end: StackEnd,
    /// An interrupt did it, and the thread only happened to be running.
    pub is_interrupt: bool,
}

impl Waker {
    /// The waker of which `sample` was taken.
    pub fn new(sample: &Sample, is_interrupt: bool) -> Self {
        let Sample { pid, tid, process, kernel, user, end, .. } = *sample;
        Self { pid, tid, process, kernel, user, end, is_interrupt }
    }

    /// The name of its thread, unless it is an interrupt.
    pub(crate) fn thread(&self) -> Option<NameId> {
        (!self.is_interrupt).then_some(self.process)
    }
}

/// The printable name of a waker with this [`thread`](Waker::thread).
pub(crate) fn waker_name(tables: &Tables, thread: Option<NameId>) -> String {
    thread.map_or("an interrupt".to_owned(), |name| printable(tables.name(name)))
}

/// `[woken by NAME]`.
pub(crate) fn waker_marker(tables: &Tables, thread: Option<NameId>) -> String {
    format!("{WAKER_MARKER}{}]", waker_name(tables, thread))
}

impl Sample {
    /// Its weight by the narrowest states that are known, in the order of time. None is without
    /// weight, unless the sample is.
    #[inline]
    pub fn parts(&self) -> impl Iterator<Item = (State, u64)> + use<> {
        let Some(wait) = &self.wait else {
            let state = if self.off_cpu { State::OffCpu } else { State::OnCpu };
            return Some((state, self.weight)).into_iter().chain(None);
        };
        let sleep = wait.runnable_from.saturating_sub(self.time).min(self.weight);
        let asleep =
            (sleep > 0).then_some((if wait.is_io { State::Io } else { State::Asleep }, sleep));
        let runnable =
            (sleep < self.weight || sleep == 0).then_some((State::Runnable, self.weight - sleep));
        asleep.into_iter().chain(runnable)
    }
}
