// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A running process that the user named.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use anyhow::{anyhow, Context, Result};
use nix::errno::Errno;
use nix::libc;
use nix::poll::{poll, PollFd, PollFlags, PollTimeout};
use rustix::process::{pidfd_open, Pid, PidfdFlags};

/// A process or one thread of it, held by a pidfd.
pub struct Process {
    pub(crate) pid: u32,
    /// The user named only this thread of it.
    pub(crate) thread: Option<u32>,
    handle: OwnedFd,
}

impl Process {
    /// The process that has a thread with the number `id`.
    pub fn find(id: u32) -> Result<Self> {
        Self::open(id, None)
    }

    /// Only the thread `tid` of its process.
    pub fn find_thread(tid: u32) -> Result<Self> {
        Self::open(tid, Some(tid))
    }

    fn open(id: u32, thread: Option<u32>) -> Result<Self> {
        const PIDFD_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as _);
        let unknown = || match thread {
            Some(_) => anyhow!("there is no thread {id}; `ps -eL` lists those that run"),
            None => anyhow!("there is no process {id}; `ps -e` lists those that run"),
        };
        let pid = status_field(&format!("/proc/{id}"), "Tgid").and_then(|pid| pid.parse().ok());
        let pid: u32 = pid.ok_or_else(unknown)?;
        let (id, flags) = thread.map_or((pid, PidfdFlags::empty()), |tid| (tid, PIDFD_THREAD));
        let opened = pidfd_open(Pid::from_raw(id as i32).ok_or_else(unknown)?, flags);
        let handle = match opened.map_err(|errno| Errno::from_raw(errno.raw_os_error())) {
            Ok(handle) => handle,
            Err(Errno::ESRCH) => return Err(unknown()),
            Err(errno) => return Err(errno).with_context(|| format!("cannot watch process {pid}")),
        };
        Ok(Self { pid, thread, handle })
    }

    /// The number of the process, whichever of its threads was named.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub(crate) fn has_exited(&self) -> bool {
        let mut handle = [PollFd::new(self.handle.as_fd(), PollFlags::POLLIN)];
        poll(&mut handle, PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
    }

    pub(crate) fn program(&self) -> PathBuf {
        format!("/proc/{}/exe", self.pid).into()
    }

    /// Its threads now, in order.
    pub(crate) fn threads(&self) -> Vec<u32> {
        match self.thread {
            Some(tid) => vec![tid],
            None => threads_of(self.pid),
        }
    }

    /// Its children now, in order. There are none if the user named only a thread.
    pub(crate) fn children(&self) -> Vec<u32> {
        let mut children = if self.thread.is_none() { all() } else { Vec::new() };
        let own = Some(self.pid.to_string());
        children.retain(|pid| status_field(&format!("/proc/{pid}"), "PPid") == own);
        children
    }

    /// A line of a thread's status file, such as `State`.
    pub(crate) fn thread_status(&self, tid: u32, field: &str) -> Option<String> {
        status_field(&format!("/proc/{}/task/{tid}", self.pid), field)
    }
}

/// The threads that the process `pid` has now, in order.
pub(crate) fn threads_of(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

/// The processes that run now, in order.
pub(crate) fn all() -> Vec<u32> {
    numbered_entries("/proc")
}

/// In order.
fn numbered_entries(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut numbers =
        Vec::from_iter(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()));
    numbers.sort_unstable();
    numbers
}

pub(crate) fn status_field(folder: &str, field: &str) -> Option<String> {
    let status = fs::read(format!("{folder}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    Some(value.trim().to_owned())
}
