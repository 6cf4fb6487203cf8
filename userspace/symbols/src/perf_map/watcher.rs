// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The thread that notes each write to a perf map as it happens, however far naming lags.

use std::ffi::CStr;
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::poll::{poll, PollFd, PollFlags, PollTimeout};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use super::Registry;
use crate::clock::{self, MILLISECOND};
use crate::rooted::{descriptor_path, resolve};

/// The longest that the thread sleeps before it looks for processes to follow.
const HEARTBEAT: Duration = Duration::from_millis(20);
/// How often it looks whether processes have exited.
const EXIT_CHECK_INTERVAL: u64 = 1000 * MILLISECOND;
/// After each write, so that a program that writes all the time does not take a CPU for this too.
const PAUSE: Duration = Duration::from_micros(200);

/// Waits until a descriptor can be read, or for a time. Returns when it became readable, if it did
/// so during the call and that is known. A thread that is woken learns the time too late.
pub type TimedPoll = Box<dyn Fn(BorrowedFd<'_>, Duration) -> Option<u64> + Send + Sync>;

/// The inotify instance, which exists once there is something to watch.
#[derive(Default)]
pub(super) struct Watches {
    inotify: OnceLock<Option<OwnedFd>>,
    pub(super) timed_poll: OnceLock<TimedPoll>,
    quiet_at: AtomicU64,
}

/// The watch of one file, until this is dropped.
pub(super) struct Watch(Arc<Watches>, i32);

impl Watch {
    pub(super) fn id(&self) -> i32 {
        self.1
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(inotify) = self.0.instance() {
            let _ = inotify::remove_watch(inotify, self.1);
        }
    }
}

impl Watches {
    fn instance(&self) -> Option<&OwnedFd> {
        self.inotify.get()?.as_ref()
    }

    fn add_path(&self, file: &File, events: WatchFlags) -> Option<i32> {
        let create = || inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        let inotify = self.inotify.get_or_init(create).as_ref()?;
        inotify::add_watch(inotify, descriptor_path(file), events | WatchFlags::MASK_CREATE).ok()
    }

    /// Without a watch, a map is still read whenever its process is sampled.
    pub(super) fn add(self: &Arc<Self>, file: &File) -> Option<Watch> {
        // The attributes change when a new file takes its name.
        Some(Watch(self.clone(), self.add_path(file, WatchFlags::MODIFY | WatchFlags::ATTRIB)?))
    }

    /// Has the maps that are made in the `/tmp` of `root` followed from their first line.
    pub(super) fn add_folder(&self, root: &Path) {
        if let Some(folder) = resolve(root, Path::new("/tmp")) {
            self.add_path(&folder, WatchFlags::CREATE);
        }
    }

    /// All that was written to a watched file by this time has been read.
    pub(super) fn quiet_at(&self) -> u64 {
        self.quiet_at.load(Relaxed)
    }

    /// Waits for up to a heartbeat, and has each map that was made or written to read.
    fn attend(&self, inotify: &OwnedFd, registry: &Registry) {
        let first_event_at = match self.timed_poll.get() {
            Some(timed_poll) => timed_poll(inotify.as_fd(), HEARTBEAT),
            None => {
                let timeout = PollTimeout::try_from(HEARTBEAT).unwrap_or(PollTimeout::MAX);
                let _ = poll(&mut [PollFd::new(inotify.as_fd(), PollFlags::POLLIN)], timeout);
                None
            }
        };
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
        if !written.is_empty() {
            registry.for_each_map(|map| {
                // -1 says that events were lost.
                if written.iter().any(|&watch| watch == -1 || map.is_watched_by(watch)) {
                    map.look(first_event_at.filter(|_| map.is_watched_by(written[0])));
                }
            });
            made.into_iter().for_each(|pid| registry.map_of(pid, None).look());
        }
        self.quiet_at.store(woken, Relaxed);
        if !written.is_empty() {
            std::thread::sleep(PAUSE);
        }
    }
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
                let mut pids: Vec<_> = std::iter::once(first).chain(sampled.try_iter()).collect();
                pids.sort_unstable();
                pids.dedup();
                pids.into_iter()
                    .for_each(|pid| registry.map_of(pid, Some(clock::now())).find_file());
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if let Some(inotify) = inotify {
            registry.watches.attend(inotify, registry);
        }
        if clock::now() - checked_at > EXIT_CHECK_INTERVAL {
            registry.for_each_map(|map| {
                if map.has_exited() {
                    map.close();
                }
            });
            registry.drop_unwanted();
            checked_at = clock::now();
        }
    }
}
