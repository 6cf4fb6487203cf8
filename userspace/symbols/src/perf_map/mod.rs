// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names of generated code, from the `/tmp/perf-PID.map` that its process writes.
//!
//! A line carries no time, though it may reuse the addresses of an earlier one, or come long after
//! its code ran. So each line is kept with the time at which it was seen to appear.

mod file;
mod history;
mod process;
mod watcher;

use std::path::PathBuf;
use std::sync::mpsc::{channel, Sender};
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use crate::{clock, lock};
use file::MapFile;
pub use history::{GeneratedFunction, Listing};
use process::Process;
use watcher::Watches;

/// Each holds a descriptor. Past this, the one unused for longest is dropped, to be read anew.
const MOST_MAPS: usize = 256;

/// The perf maps of all sampled processes.
pub struct PerfMaps {
    registry: Arc<Registry>,
    /// To the watcher, which starts with the first process.
    sampled: OnceLock<Sender<u32>>,
}

/// The map of one process. It keeps its names after the process has exited.
#[derive(Clone)]
pub struct PerfMap(Arc<Mutex<MapFile>>);

struct Registry {
    root: PathBuf,
    watches: Arc<Watches>,
    /// Each with the time of its latest use. No map is read under this lock.
    by_pid: Mutex<FxHashMap<u32, (PerfMap, u64)>>,
}

impl PerfMaps {
    /// Finds `proc/` and `tmp/` in `root`.
    pub fn new(root: PathBuf) -> Self {
        let (watches, by_pid) = Default::default();
        Self { registry: Arc::new(Registry { root, watches, by_pid }), sampled: OnceLock::new() }
    }

    /// Says that `pid` runs generated code, so that its map is followed from now on. It never waits.
    pub fn follow(&self, pid: u32) {
        let _ = self.watcher().send(pid);
    }

    /// The map of the process that had `pid` at `time`.
    pub fn of(&self, pid: u32, time: u64) -> PerfMap {
        self.watcher();
        self.registry.map_of(pid, time)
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
        lock(&self.0).find(address, time)
    }

    /// Reads all that has been written by now.
    pub fn look(&self) {
        lock(&self.0).look(clock::now());
    }

    /// The same for each clone, and for no other map that exists.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }
}

impl Registry {
    fn map_of(&self, pid: u32, time: u64) -> PerfMap {
        let known = lock(&self.by_pid).get_mut(&pid).map(|(map, used_at)| {
            *used_at = time.max(*used_at);
            map.clone()
        });
        if let Some(map) = known.as_ref().filter(|map| !lock(&map.0).was_closed_before(time)) {
            return map.clone();
        }
        let process = Process::new(&self.root, pid);
        if let Some(map) = known.as_ref().filter(|_| !process.exists()) {
            return map.clone();
        }
        let fresh = PerfMap(Arc::new(Mutex::new(MapFile::new(process, self.watches.clone()))));

        let mut by_pid = lock(&self.by_pid);
        let (map, _) = by_pid.entry(pid).or_insert_with(|| (fresh.clone(), time));
        // Another thread may have been quicker.
        if known.is_some_and(|known| known.id() == map.id()) {
            *map = fresh;
        }
        let map = map.clone();
        let others = by_pid.iter().filter(|(other, _)| by_pid.len() > MOST_MAPS && **other != pid);
        let oldest = others.min_by_key(|(_, (_, used_at))| *used_at).map(|(&oldest, _)| oldest);
        let evicted = oldest.and_then(|oldest| by_pid.remove(&oldest));
        drop(by_pid);
        if let Some((evicted, _)) = evicted {
            lock(&evicted.0).close();
        }
        map
    }

    fn for_each_map(&self, mut visit: impl FnMut(&mut MapFile)) {
        let maps: Vec<_> = lock(&self.by_pid).values().map(|(map, _)| map.clone()).collect();
        for map in maps {
            visit(&mut lock(&map.0));
        }
    }
}
