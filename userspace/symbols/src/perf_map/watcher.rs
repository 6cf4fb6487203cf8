// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The thread that notes each write to a perf map as it happens, however far naming lags.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use rustix::fs::inotify;

use super::{file::MapFile, Registry};
use crate::clock::{self, MILLISECOND};
use crate::lock;

/// The longest that the thread sleeps before it looks for processes to follow.
const HEARTBEAT: Duration = Duration::from_millis(20);
/// How often the thread checks whether processes have exited.
const EXIT_CHECK_INTERVAL: u64 = 1000 * MILLISECOND;
/// The thread sleeps after each write, or a program that always writes would cost a second CPU.
const PAUSE: Duration = Duration::from_micros(200);

/// Waits for up to a heartbeat, and reads each map that was made or written to.
fn handle_events(inotify: &OwnedFd, registry: &Registry) {
    let heartbeat = *registry.watches.heartbeat.get().unwrap_or(&HEARTBEAT);
    let first_event_at = registry.watches.wait(inotify, heartbeat);
    let woken = clock::now();
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut events = inotify::Reader::new(inotify, &mut buffer);
    let (mut written, mut made) = (Vec::new(), Vec::new());
    while let Ok(event) = events.next() {
        written.push(event.wd());
        made.extend(event.file_name().and_then(owner_of_map));
        if written.len() > 4 * super::MOST_MAPS {
            break;
        }
    }
    if written.is_empty() {
        return registry.watches.quiet_at.store(woken, Relaxed);
    }
    registry.for_each_map(|map| {
        // IN_Q_OVERFLOW has the watch -1: events were lost.
        if written.iter().any(|&watch| watch == -1 || map.is_watched_by(watch)) {
            map.look(first_event_at.filter(|_| map.is_watched_by(written[0])));
        }
    });
    made.into_iter().for_each(|pid| registry.map_of(pid, None).look());
    registry.watches.quiet_at.store(woken, Relaxed);
    std::thread::sleep(PAUSE);
}

fn owner_of_map(name: &CStr) -> Option<u32> {
    name.to_str().ok()?.strip_prefix("perf-")?.strip_suffix(".map")?.parse().ok()
}

/// Looks at the map of each process that it is sent, and from then on at each write. It returns
/// when the sender is dropped.
pub(super) fn run(registry: &Registry, sampled: &Receiver<u32>) {
    let mut checked_at = clock::now();
    loop {
        let inotify = registry.watches.instance();
        let timeout = if inotify.is_some() { Duration::ZERO } else { HEARTBEAT };
        match sampled.recv_timeout(timeout) {
            Ok(first) => {
                for pid in BTreeSet::from_iter(sampled.try_iter().chain([first])) {
                    lock(&registry.map_of(pid, Some(clock::now())).0).find_file();
                }
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if let Some(inotify) = inotify {
            handle_events(inotify, registry);
        }
        if clock::now() - checked_at > EXIT_CHECK_INTERVAL {
            registry.for_each_map(MapFile::close_if_exited);
            registry.drop_unwanted();
            checked_at = clock::now();
        }
    }
}
