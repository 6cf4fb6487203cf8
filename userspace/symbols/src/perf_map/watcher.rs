// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The thread that notes each write to a perf map as it happens, however far naming lags.

use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::poll::{poll, PollFd, PollFlags};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use super::Registry;
use crate::clock::{self, MILLISECOND};
use crate::rooted::descriptor_path;

/// The longest that the thread sleeps while it watches. To wake on time shows that it keeps up.
const HEARTBEAT: u64 = 20 * MILLISECOND;
/// How often it looks whether processes have exited.
const EXIT_CHECK_INTERVAL: u64 = 1000 * MILLISECOND;
/// After each write, so that a program that writes all the time does not take a CPU for this too.
const PAUSE: Duration = Duration::from_micros(200);

/// The inotify instance, which exists once there is a map.
#[derive(Default)]
pub(super) struct Watches {
    inotify: OnceLock<Option<OwnedFd>>,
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

    /// Without a watch, a map is still read whenever its process is sampled.
    pub(super) fn add(self: &Arc<Self>, file: &File) -> Option<Watch> {
        let create = || inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        let inotify = self.inotify.get_or_init(create).as_ref()?;
        // The attributes change when a new file takes its name.
        let events = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::MASK_CREATE;
        let id = inotify::add_watch(inotify, descriptor_path(file), events).ok()?;
        Some(Watch(self.clone(), id))
    }

    /// All that was written to a watched file by this time has been read.
    pub(super) fn quiet_at(&self) -> u64 {
        self.quiet_at.load(Relaxed)
    }

    pub(super) fn keeps_up(&self, now: u64) -> bool {
        now.saturating_sub(self.quiet_at()) < 2 * HEARTBEAT
    }

    /// Waits for up to a heartbeat, and has each map that was written to read.
    fn attend(&self, inotify: &OwnedFd, registry: &Registry) {
        let timeout = (HEARTBEAT / MILLISECOND) as u16;
        // Only the wait is urgent. Reading takes as long as a map's owner likes.
        schedule(Policy::RealTime);
        let _ = poll(&mut [PollFd::new(inotify.as_fd(), PollFlags::POLLIN)], timeout);
        let woken = clock::now();
        schedule(Policy::ShortSlice);
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let (mut events, mut written) = (inotify::Reader::new(inotify, &mut buffer), Vec::new());
        while let Ok(event) = events.next() {
            written.push(event.wd());
            if written.len() > 4 * super::MOST_MAPS {
                break;
            }
        }
        if !written.is_empty() {
            // -1 says that events were lost.
            registry.for_each_map(|map| {
                if written.iter().any(|&watch| watch == -1 || map.is_watched_by(watch)) {
                    map.look(woken);
                }
            });
        }
        self.quiet_at.store(woken, Relaxed);
        if !written.is_empty() {
            std::thread::sleep(PAUSE);
        }
    }
}

/// Looks at the map of each process that it is sent, and from then on at each write. It returns
/// when the sender is dropped.
pub(super) fn run(registry: &Registry, sampled: &Receiver<u32>) {
    let mut checked_at = clock::now();
    loop {
        let inotify = registry.watches.instance();
        let timeout = if inotify.is_some() { 0 } else { HEARTBEAT };
        match sampled.recv_timeout(Duration::from_nanos(timeout)) {
            Ok(first) => {
                let mut pids: Vec<_> = std::iter::once(first).chain(sampled.try_iter()).collect();
                pids.sort_unstable();
                pids.dedup();
                pids.into_iter().for_each(|pid| registry.map_of(pid, clock::now()).look());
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
            checked_at = clock::now();
        }
    }
}

enum Policy {
    /// The thread preempts the writer before that can run its new code. This needs privilege.
    RealTime,
    /// A thread with a shorter slice than the running one mostly preempts it, since Linux 6.12.
    ShortSlice,
}

/// Sets the caller's policy, if it may.
#[allow(unsafe_code)]
fn schedule(policy: Policy) {
    const SHORTEST_SLICE: u64 = 100_000;
    /// `struct sched_attr`.
    #[derive(Default)]
    #[repr(C)]
    struct Attributes {
        size: u32,
        policy: u32,
        flags: u64,
        nice: i32,
        priority: u32,
        runtime: u64,
        deadline_and_period: [u64; 2],
    }
    let nice = rustix::process::getpriority_process(None).unwrap_or(0);
    let common = Attributes { size: size_of::<Attributes>() as u32, nice, ..Attributes::default() };
    let attributes = match policy {
        Policy::RealTime => Attributes { policy: libc::SCHED_FIFO as u32, priority: 1, ..common },
        Policy::ShortSlice => Attributes { runtime: SHORTEST_SLICE, ..common },
    };
    // SAFETY: The kernel only reads the structure, which has the size that it states.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}
