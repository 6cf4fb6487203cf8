// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Gives each wait its waker. Either may come first, as each waits for a walk of its own thread.

use std::collections::BTreeMap;

use runwind_profile::{Sample, Waker};

/// Beyond this many, the oldest is taken to have lost its other half.
const MOST_HELD: usize = 1 << 16;

/// The halves that are still alone, by the time of the waking and the thread that slept.
#[derive(Default)]
pub(crate) struct Wakers(BTreeMap<(u64, u32), Half>);

struct Half {
    sample: Sample,
    /// For a waker: whether it is an interrupt.
    is_interrupt: Option<bool>,
}

impl Wakers {
    /// Takes a wait that has a waker. Like the next, it may return a wait that is done.
    pub(crate) fn add_wait(&mut self, sample: Sample, runnable_from: u64) -> Option<Sample> {
        self.add((runnable_from, sample.tid), Half { sample, is_interrupt: None })
    }

    pub(crate) fn add_waker(
        &mut self,
        sample: Sample,
        woken_tid: u32,
        is_interrupt: bool,
    ) -> Option<Sample> {
        self.add((sample.time, woken_tid), Half { sample, is_interrupt: Some(is_interrupt) })
    }

    fn add(&mut self, key: (u64, u32), new: Half) -> Option<Sample> {
        let Some(old) = self.0.remove(&key) else {
            self.0.insert(key, new);
            return (self.0.len() > MOST_HELD).then(|| self.0.pop_first()?.1.into_wait()).flatten();
        };
        let (mut wait, waker, is_interrupt) = match (old.is_interrupt, new.is_interrupt) {
            (Some(is_interrupt), None) => (new.sample, old.sample, is_interrupt),
            (None, Some(is_interrupt)) => (old.sample, new.sample, is_interrupt),
            // Threads outside our PID namespace all have one number, and a sweep may cut at a waking.
            _ => {
                self.0.insert(key, new);
                return old.into_wait();
            }
        };
        if let Some(details) = &mut wait.wait {
            details.waker = Some(Waker::new(&waker, is_interrupt));
        }
        Some(wait)
    }

    pub(crate) fn held(&mut self) -> impl Iterator<Item = &mut Sample> {
        self.0.values_mut().map(|half| &mut half.sample)
    }

    /// The waits that are left, without wakers.
    pub(crate) fn give_up(&mut self) -> Vec<Sample> {
        std::mem::take(&mut self.0).into_values().filter_map(Half::into_wait).collect()
    }
}

impl Half {
    fn into_wait(self) -> Option<Sample> {
        self.is_interrupt.is_none().then_some(self.sample)
    }
}
