// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Opens a folder that no other user can write to, or put another in the place of.
//!
//! The path is followed one name at a time, and each check is of a descriptor, so none can be raced.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

/// As in the kernel.
const LINK_LIMIT: u32 = 40;
/// An ACL's grants show in the group's bits.
const WRITABLE_BY_OTHERS: u32 = 0o022;
const STICKY: u32 = 0o1000;

/// The folder at `path`, which is made if it is missing. It can only be used to open its files.
pub(crate) fn open(path: &Path) -> Option<File> {
    // In a user namespace, the machine's root goes by another number.
    let root = Path::new("/proc").metadata().map_or(0, |status| status.uid());
    let mut route = Route { trusted: [user(), 0, root], links: 0 };
    route.follow(None, &std::path::absolute(path).ok()?).filter(is_private)
}

/// Whether only this user can write to `file`.
pub(crate) fn is_private(file: &File) -> bool {
    file.metadata()
        .is_ok_and(|status| status.uid() == user() && status.mode() & WRITABLE_BY_OTHERS == 0)
}

fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

struct Route {
    trusted: [u32; 3],
    links: u32,
}

impl Route {
    /// Under sudo the home may be another user's. The route ends there, before anything is made.
    fn follow(&mut self, mut folder: Option<File>, path: &Path) -> Option<File> {
        for name in path {
            let entry = open_or_make(folder.as_ref(), name)?;
            let metadata = entry.metadata().ok().filter(|status| self.is_trusted(status))?;
            folder = Some(if metadata.is_dir() {
                entry
            } else {
                self.links = Some(self.links + 1).filter(|&links| links <= LINK_LIMIT)?;
                let target = rustix::fs::readlinkat(&entry, "", Vec::new()).ok()?;
                self.follow(folder, OsStr::from_bytes(target.as_bytes()).as_ref())?
            });
        }
        folder
    }

    /// In a sticky folder, such as `/tmp`, nobody can replace what is another's.
    fn is_trusted(&self, entry: &Metadata) -> bool {
        let is_shared = entry.mode() & WRITABLE_BY_OTHERS != 0 && entry.mode() & STICKY == 0;
        self.trusted.contains(&entry.uid()) && (entry.is_symlink() || !is_shared)
    }
}

fn open_or_make(folder: Option<&File>, name: &OsStr) -> Option<File> {
    let folder = folder.map_or(rustix::fs::CWD, std::os::fd::AsFd::as_fd);
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let open = || rustix::fs::openat(folder, name, flags, Mode::empty()).ok().map(File::from);
    open().or_else(|| {
        // If another process makes it first, that one is checked like any other.
        let _ = rustix::fs::mkdirat(folder, name, Mode::RWXU);
        open()
    })
}
