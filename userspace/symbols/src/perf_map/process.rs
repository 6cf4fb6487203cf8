// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where a process keeps its perf map and its jitdump, and how long the process lives.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use runwind_elf::Elf;

use crate::clock::{self, MILLISECOND};
use crate::rooted::{open_linked, open_mapped, open_without_link, resolve};

/// The unit of times in `/proc/PID/stat`, on every architecture that the module runs on.
const USER_TICK: u64 = 10 * MILLISECOND;

pub(super) struct Process {
    root: PathBuf,
    pid: u32,
    /// The PID in the process's own namespace.
    own_pid: u32,
    /// The `starttime`, in ticks since the boot. `None` if the process was gone at the first look.
    start: Option<u64>,
    /// Its `/tmp`, until the map is found: a container's is out of reach once that has exited.
    folder: Option<File>,
}

fn start_of(root: &Path, pid: u32) -> Option<u64> {
    const START_FIELD: usize = 19;
    let status = fs::read(root.join(format!("proc/{pid}/stat"))).ok()?;
    let after_name = status.rsplit(|&byte| byte == b')').next()?;
    std::str::from_utf8(after_name).ok()?.split_whitespace().nth(START_FIELD)?.parse().ok()
}

impl Process {
    pub(super) fn new(root: &Path, pid: u32) -> Self {
        let status = fs::read(root.join(format!("proc/{pid}/status"))).unwrap_or_default();
        let own_pid = String::from_utf8_lossy(&status)
            .lines()
            .find_map(|line| line.strip_prefix("NSpid:")?.split_whitespace().last()?.parse().ok())
            .unwrap_or(pid);
        Self { root: root.to_owned(), pid, own_pid, start: start_of(root, pid), folder: None }
    }

    pub(super) fn exists(&self) -> bool {
        self.start.is_some()
    }

    /// Whether it has exited since it was first looked at. Another may have its PID by now.
    pub(super) fn has_exited(&self) -> bool {
        self.start.is_some() && start_of(&self.root, self.pid) != self.start
    }

    /// Whether a file that was last written at `time` is left over from an earlier process.
    pub(super) fn began_after(&self, time: u64) -> bool {
        /// The start time and the file's stamp both come from coarse clocks.
        const SLACK: u64 = 100 * MILLISECOND;
        let age = |start: u64| clock::since_boot().saturating_sub(start.saturating_mul(USER_TICK));
        self.start.is_some_and(|start| age(start) + SLACK < clock::now().saturating_sub(time))
    }

    /// The file that it was started from.
    pub(super) fn open_program(&self) -> Option<Elf> {
        let file = open_linked(&self.root.join(format!("proc/{}/exe", self.pid)))?;
        Elf::open(file).ok().filter(|_| !self.has_exited())
    }

    /// The address at which the kernel started its program.
    pub(super) fn entry(&self) -> Option<u64> {
        let vector = fs::read(self.root.join(format!("proc/{}/auxv", self.pid))).ok()?;
        let mut pairs = vector
            .as_chunks()
            .0
            .as_chunks()
            .0
            .iter()
            .map(|pair: &[_; 2]| pair.map(u64::from_ne_bytes));
        pairs.find_map(|[key, value]| (key == libc::AT_ENTRY).then_some(value))
    }

    /// The jitdump that it has mapped, as the format asks. One in `/tmp` is found after its exit too.
    pub(super) fn open_jitdump(&self) -> Option<File> {
        let name = format!("jit-{}.dump", self.own_pid);
        let folder = self.root.join(format!("proc/{}", self.pid));
        let mapped = || open_mapped(&folder, &name).filter(|_| !self.has_exited());
        let left_behind = || {
            let folder = self.folder.as_ref().and_then(|folder| folder.try_clone().ok());
            let file = match folder {
                Some(folder) => open_without_link(folder, &name),
                None => open_without_link(
                    resolve(&self.root, Path::new("/tmp"))?,
                    &format!("jit-{}.dump", self.pid),
                ),
            }?;
            let written = file.metadata().ok()?.modified().ok().and_then(clock::at_stamp);
            written.is_none_or(|written| !self.began_after(written)).then_some(file)
        };
        mapped().or_else(left_behind)
    }

    /// The map where the process itself would put it or, failing that, in our own `/tmp`.
    pub(super) fn open_map(&mut self) -> Option<File> {
        let temporary = |root: &Path| resolve(root, Path::new("/tmp"));
        let map_in = |folder: &File, pid| open_without_link(folder, &format!("perf-{pid}.map"));
        let own_root = self.root.join(format!("proc/{}/root", self.pid));
        self.folder = temporary(&own_root).or(self.folder.take());
        let own = self.folder.as_ref().and_then(|folder| map_in(folder, self.own_pid));
        let map = own.or_else(|| map_in(&temporary(&self.root)?, self.pid));
        if map.is_some() {
            self.folder = None;
        }
        map
    }
}
