// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The running kernel's functions: its own, and those of what is loaded into it as time goes on.

mod bpf;
mod kallsyms;
mod modules;
mod timeline;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use crate::lock;
pub use bpf::{BpfPrograms, RunningBpf};
pub use kallsyms::{kernel_build_id, Kallsyms, KernelFunction, KERNEL};
pub use timeline::LoadedFunction;
use timeline::Timeline;

/// How often the lists of modules and of BPF programs are polled.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// In the long run, kallsyms is read ahead of need for one part in this many of the time.
const READING_SHARE: u32 = 10;
/// How much reading is done at a stretch before that share applies.
const READING_BURST: Duration = Duration::from_secs(10);

/// Names kernel addresses as of the time of their sample.
///
/// A sample can wait long to be named, and its module be gone by then. So a thread notes what is
/// loaded, and reads the symbols of what is new.
pub struct KernelSymbols {
    /// The first reading, for the kernel's own functions.
    image: OnceLock<Kallsyms>,
    timeline: Arc<Mutex<Timeline>>,
}

impl KernelSymbols {
    /// Finds `proc/` and `sys/` in `root`. Without `bpf`, BPF programs have no names.
    pub fn new(root: PathBuf, bpf: Option<Box<dyn BpfPrograms>>) -> Self {
        let mut timeline = Timeline::new(root, bpf);
        timeline.poll();
        let timeline = Arc::new(Mutex::new(timeline));
        let watched = Arc::downgrade(&timeline);
        // Without the thread, only what is still loaded when its sample is named has a name.
        let _ = std::thread::Builder::new().spawn(move || watch(&watched));
        Self { image: OnceLock::new(), timeline }
    }

    /// Polls only so often. For that long, code that was just loaded may have no name, or that of
    /// what it replaced.
    pub fn poll_every(&self, interval: Duration) {
        lock(&self.timeline).tolerance = interval;
    }

    /// The function of the kernel's own image at `address`. That never changes.
    pub fn built_in(&self, address: u64) -> Option<KernelFunction<'_>> {
        self.image().function_at(address)
    }

    /// The kernel's own symbols. The first call reads them, which takes a while.
    pub fn image(&self) -> &Kallsyms {
        self.image.get_or_init(|| Kallsyms::parse(lock(&self.timeline).read()))
    }

    /// The function of a module or the like that was at `address` at `time`, by `CLOCK_MONOTONIC`.
    pub fn loaded(&self, address: u64, time: u64) -> Option<Arc<LoadedFunction>> {
        lock(&self.timeline).function_at(address, time)
    }
}

fn watch(timeline: &Weak<Mutex<Timeline>>) {
    let (mut debt, mut pause) = (Duration::ZERO, POLL_INTERVAL);
    loop {
        std::thread::sleep(pause);
        debt = debt.saturating_sub(pause / READING_SHARE);
        let Some(timeline) = timeline.upgrade() else { return };
        let mut timeline = lock(&timeline);
        pause = POLL_INTERVAL.max(timeline.tolerance);
        timeline.poll();
        if timeline.has_unread_symbols() && debt < READING_BURST {
            let start = Instant::now();
            timeline.read();
            debt += start.elapsed();
        }
    }
}
