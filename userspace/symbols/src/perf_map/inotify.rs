// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The inotify watches of perf maps, and of the folder in which they are made.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustix::event::{poll, PollFd, PollFlags};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::rooted::{descriptor_path, resolve};

/// Waits until a descriptor can be read, or for a time. Returns when it became readable, if it did
/// so during the call and that is known. A thread that is woken learns the time too late.
pub type TimedPoll = Box<dyn Fn(BorrowedFd<'_>, Duration) -> Option<u64> + Send + Sync>;

/// The inotify instance, which exists once there is something to watch.
#[derive(Default)]
pub(super) struct Watches {
    inotify: OnceLock<Option<OwnedFd>>,
    /// The watch of `/tmp`.
    folder: OnceLock<i32>,
    pub(super) timed_poll: OnceLock<TimedPoll>,
    /// In place of the usual one.
    pub(super) heartbeat: OnceLock<Duration>,
    /// All that was written to a watched file by this time has been read.
    pub(super) quiet_at: AtomicU64,
}

/// The watch of one file, until this is dropped.
pub(super) struct Watch {
    watches: Arc<Watches>,
    pub(super) id: i32,
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(inotify) = self.watches.instance() {
            let _ = inotify::remove_watch(inotify, self.id);
        }
    }
}

impl Watches {
    pub(super) fn instance(&self) -> Option<&OwnedFd> {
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
        let id = self.add_path(file, WatchFlags::MODIFY | WatchFlags::ATTRIB)?;
        Some(Watch { watches: self.clone(), id })
    }

    /// Watches the `/tmp` of `root`, so that a new map is followed from its first line.
    pub(super) fn add_folder(&self, root: &Path) {
        if let Some(folder) = resolve(root, Path::new("/tmp")) {
            self.add_path(&folder, WatchFlags::CREATE).map(|id| self.folder.set(id));
        }
    }

    pub(super) fn remove_folder(&self) {
        if let (Some(inotify), Some(&id)) = (self.instance(), self.folder.get()) {
            let _ = inotify::remove_watch(inotify, id);
        }
    }

    /// Waits for an event as a [`TimedPoll`] does.
    pub(super) fn wait(&self, inotify: &OwnedFd, timeout: Duration) -> Option<u64> {
        if let Some(timed_poll) = self.timed_poll.get() {
            return timed_poll(inotify.as_fd(), timeout);
        }
        let _ = poll(&mut [PollFd::new(inotify, PollFlags::IN)], timeout.try_into().ok().as_ref());
        None
    }
}
