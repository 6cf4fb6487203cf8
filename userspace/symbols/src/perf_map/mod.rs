// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names of generated code, from the `/tmp/perf-PID.map` or the jitdump that its process writes.
//!
//! A line carries no time, though it may reuse the addresses of an earlier one, or come long after
//! its code ran. So each line is kept with the time at which it was seen to appear.

mod file;
mod history;
mod inotify;
mod jitdump;
mod packed;
mod process;
mod watcher;

use std::path::PathBuf;
use std::sync::mpsc::{channel, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use runwind_elf::cfi::Index;
use rustc_hash::FxHashMap;

use crate::{clock, lock};
use file::MapFile;
pub use history::{GeneratedFunction, Listing, SourceLine};
pub use inotify::TimedPoll;
use inotify::Watches;
use process::Process;

/// No more of a file is read.
const LARGEST_FILE: u64 = 512 << 20;
/// Each map holds a descriptor or two. Past this many, the least recently used one is dropped.
const MOST_MAPS: usize = 256;
/// A new map is let go if its process has not been sampled in generated code after this long.
const UNSAMPLED_TIMEOUT: u64 = 2000 * clock::MILLISECOND;
/// The names of a process stay this long after its exit, for the samples that are not named yet.
const EXITED_TIMEOUT: u64 = 30_000 * clock::MILLISECOND;
/// The watcher knows best when lines came, so it gets this many pauses to read new ones.
const WATCHER_PAUSES: u32 = 200;
const WATCHER_PAUSE: Duration = Duration::from_micros(250);

/// The perf maps of all sampled processes.
pub struct PerfMaps {
    registry: Arc<Registry>,
    /// Sends PIDs to the watcher, which starts with the first process.
    sampled: OnceLock<Sender<u32>>,
}

/// The map of one process. It keeps its names after the process has exited.
#[derive(Clone)]
pub struct PerfMap(Arc<Mutex<MapFile>>);

struct Registry {
    root: PathBuf,
    watches: Arc<Watches>,
    /// No map is read under this lock.
    by_pid: Mutex<FxHashMap<u32, Entry>>,
}

struct Entry {
    map: PerfMap,
    made_at: u64,
    /// The time of the latest sample that needed it.
    used_at: Option<u64>,
}

impl PerfMaps {
    /// Finds `proc/` and `tmp/` in `root`.
    pub fn new(root: PathBuf) -> Self {
        let (watches, by_pid) = Default::default();
        Self { registry: Arc::new(Registry { root, watches, by_pid }), sampled: OnceLock::new() }
    }

    /// Follows the maps that are made from now on, and times their lines with `timed_poll`.
    pub fn watch_new_maps(&self, timed_poll: Option<TimedPoll>) {
        let Registry { root, watches, .. } = &*self.registry;
        if let Some(timed_poll) = timed_poll {
            watches.timed_poll.get_or_init(|| timed_poll);
        }
        watches.add_folder(root);
        self.watcher();
    }

    /// Has the watcher sleep for up to `interval` while no map is written. Only the first call counts.
    /// A new map is then found at its process's first sample: any watch slows all files of its file system.
    pub fn poll_every(&self, interval: Duration) {
        self.registry.watches.heartbeat.get_or_init(|| interval);
        self.registry.watches.remove_folder();
    }

    /// Says that `pid` runs generated code, so that its map is followed from now on. It never waits.
    pub fn follow(&self, pid: u32) {
        let _ = self.watcher().send(pid);
    }

    /// The map of the process that had `pid` at `time`.
    pub fn of(&self, pid: u32, time: u64) -> PerfMap {
        self.watcher();
        self.registry.map_of(pid, Some(time))
    }

    fn watcher(&self) -> &Sender<u32> {
        self.sampled.get_or_init(|| {
            let ((sender, sampled), registry) = (channel(), self.registry.clone());
            // Without the thread, the times of lines are only less exact.
            let _ = std::thread::Builder::new().spawn(move || watcher::run(&registry, &sampled));
            sender
        })
    }
}

impl PerfMap {
    /// What was at `address` at `time`, by `CLOCK_MONOTONIC`.
    pub fn find(&self, address: u64, time: u64) -> Listing {
        for _ in (0..WATCHER_PAUSES).take_while(|_| lock(&self.0).awaits_watcher(time)) {
            std::thread::sleep(WATCHER_PAUSE);
        }
        lock(&self.0).find(address, time)
    }

    /// The CFI that a jitdump has for the code at `address` at `time`, and what it calls that address.
    pub fn cfi(&self, address: u64, time: u64) -> Option<(Arc<Index>, u64)> {
        lock(&self.0).cfi(address, time)
    }

    /// Reads all that has been written by now.
    pub fn look(&self) {
        lock(&self.0).look_at_both();
    }

    /// A number that the clones of this map share, and no other map that exists.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }
}

impl Registry {
    /// `used_at` is the time of the sample that needs it, if one does.
    fn map_of(&self, pid: u32, used_at: Option<u64>) -> PerfMap {
        let known = lock(&self.by_pid).get_mut(&pid).map(|entry| {
            entry.used_at = entry.used_at.max(used_at);
            entry.map.clone()
        });
        let time = used_at.unwrap_or_else(clock::now);
        if let Some(map) = known.as_ref().filter(|map| !lock(&map.0).was_closed_before(time)) {
            return map.clone();
        }
        let process = Process::new(&self.root, pid);
        if let Some(map) = known.as_ref().filter(|_| !process.exists()) {
            return map.clone();
        }
        let fresh = PerfMap(Arc::new(Mutex::new(MapFile::new(process, self.watches.clone()))));
        let fresh = || Entry { map: fresh.clone(), made_at: clock::now(), used_at };

        let mut by_pid = lock(&self.by_pid);
        let entry = by_pid.entry(pid).or_insert_with(fresh);
        // Another thread may have been quicker.
        if known.is_some_and(|known| known.id() == entry.map.id()) {
            *entry = fresh();
        }
        let map = entry.map.clone();
        let others = by_pid.iter().filter(|(other, _)| by_pid.len() > MOST_MAPS && **other != pid);
        let oldest = others.min_by_key(|(_, entry)| entry.used_at).map(|(&oldest, _)| oldest);
        let evicted = oldest.and_then(|oldest| by_pid.remove(&oldest));
        drop(by_pid);
        if let Some(evicted) = evicted {
            lock(&evicted.map.0).close();
        }
        map
    }

    /// Lets go of the maps of processes that are no targets, or have long gone. One that is needed
    /// after all is read anew.
    fn drop_unwanted(&self) {
        let now = clock::now();
        let is_wanted = |entry: &Entry| match (entry.used_at, entry.map.0.try_lock()) {
            (None, _) => now.saturating_sub(entry.made_at) < UNSAMPLED_TIMEOUT,
            (_, Ok(map)) => !map.was_closed_before(now.saturating_sub(EXITED_TIMEOUT)),
            (_, Err(_)) => true,
        };
        lock(&self.by_pid).retain(|_, entry| is_wanted(entry));
    }

    fn for_each_map(&self, mut visit: impl FnMut(&mut MapFile)) {
        let maps: Vec<_> = lock(&self.by_pid).values().map(|entry| entry.map.clone()).collect();
        for map in maps {
            visit(&mut lock(&map.0));
        }
    }
}
