// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A file that has no name until it is worth keeping, so that no signal can leave it behind.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{linkat, renameat_with, AtFlags, Mode, OFlags, RenameFlags, CWD};
use rustix::io::Errno;

pub(super) struct Draft {
    pub(super) file: File,
    mode: u32,
    /// The name that it was last given. Others may have moved or removed it since.
    name: Option<PathBuf>,
    /// Holds a descriptor free, for a file system on which naming the draft takes a copy.
    spare: Option<File>,
}

/// Where a run keeps its samples until it has ended well, if `path` is taken.
pub fn partial_path(path: &Path) -> PathBuf {
    with_suffix(path, "partial", 1)
}

/// `PATH.SUFFIX` for the number 1, and then `PATH.SUFFIX2` and so on.
pub(super) fn with_suffix(path: &Path, suffix: &str, number: u32) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(if number == 1 { format!(".{suffix}") } else { format!(".{suffix}{number}") });
    name.into()
}

/// Calls `claim` with each name [`with_suffix`], until one is not taken.
pub(super) fn claim_free_name(
    path: &Path,
    suffix: &str,
    mut claim: impl FnMut(&Path) -> io::Result<()>,
) -> io::Result<PathBuf> {
    let mut number = 1;
    loop {
        let name = with_suffix(path, suffix, number);
        match claim(&name) {
            Ok(()) => return Ok(name),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            Err(error) => return Err(error),
        }
    }
}

/// Renames, unless `to` exists.
pub(super) fn rename_to_free(from: &Path, to: &Path) -> io::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // NFS and FUSE lack the flag.
        Err(Errno::INVAL) if to.symlink_metadata().is_ok() => Err(Errno::EXIST.into()),
        Err(Errno::INVAL) => fs::rename(from, to),
        other => Ok(other?),
    }
}

/// Whether `path` is a name of `file`.
pub(super) fn is_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), fs::metadata(path)) {
        (Ok(open), Ok(named)) => (open.dev(), open.ino()) == (named.dev(), named.ino()),
        _ => false,
    }
}

impl Draft {
    pub(super) fn create(folder: &Path, mode: u32) -> io::Result<Self> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = match rustix::fs::open(folder, flags, Mode::from_raw_mode(mode)) {
            Ok(file) => file.into(),
            Err(Errno::OPNOTSUPP) => tempfile::NamedTempFile::new_in(folder)?.into_file(),
            Err(errno) => return Err(errno.into()),
        };
        let mut draft = Self { file, mode, name: None, spare: None };
        draft.reserve_descriptor();
        Ok(draft)
    }

    pub(super) fn reserve_descriptor(&mut self) {
        if self.spare.is_none() {
            self.spare = self.file.try_clone().ok();
        }
    }

    pub(super) fn release_descriptor(&mut self) {
        self.spare = None;
    }

    /// The name that it was given, if it still has that.
    pub(super) fn name(&self) -> Option<&Path> {
        self.name.as_deref().filter(|name| is_at(&self.file, name))
    }

    /// Gives it a name that is free. This fails without `O_TMPFILE`, and once it has been removed.
    pub(super) fn link(&mut self, name: &Path) -> io::Result<()> {
        let descriptor = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        linkat(CWD, descriptor, CWD, name, AtFlags::SYMLINK_FOLLOW)?;
        self.name = Some(name.to_owned());
        Ok(())
    }

    /// Goes on in a copy, under a name that is free.
    fn copy(&mut self, name: &Path) -> io::Result<()> {
        let mut options = File::options();
        let mut copy =
            options.read(true).write(true).create_new(true).mode(self.mode).open(name)?;
        let copied = self.file.rewind().and_then(|()| io::copy(&mut self.file, &mut copy));
        if let Err(error) = copied.and_then(|_| copy.sync_data()) {
            fs::remove_file(name)?;
            return Err(error);
        }
        (self.file, self.name) = (copy, Some(name.to_owned()));
        Ok(())
    }

    /// Names it as the partial file of `path`, unless it has a name. Returns the name.
    pub(super) fn name_after(&mut self, path: &Path) -> io::Result<PathBuf> {
        if let Some(name) = self.name() {
            return Ok(name.to_owned());
        }
        self.release_descriptor();
        let mut claim = |name: &Path| self.link(name).or_else(|_| self.copy(name));
        let named = match claim_free_name(path, "partial", &mut claim) {
            Err(error) if error.kind() == ErrorKind::InvalidFilename => {
                claim_free_name(&path.with_file_name("runwind"), "partial", claim)
            }
            other => other,
        };
        self.reserve_descriptor();
        named
    }

    /// Notes that it has been renamed.
    pub(super) fn set_name(&mut self, name: &Path) {
        self.name = Some(name.to_owned());
    }
}
