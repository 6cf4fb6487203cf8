// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Writing to a path without harming what is there before there is something to put in its place.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{fallocate, FallocateFlags};
use rustix::io::Errno;
use tempfile::NamedTempFile;

/// Outputs show what other users' programs and the kernel were doing, and where they are in memory.
const PRIVATE: u32 = 0o600;

pub(super) enum Destination {
    /// A regular file, or none yet.
    Pending(Replacement),
    Open(File),
}

pub(super) struct Replacement {
    /// Without symbolic links.
    path: PathBuf,
    old: Option<File>,
    /// Otherwise the draft is in the temporary folder, and is copied into the old file.
    can_rename: bool,
    /// Made by the first write, so that a kill before that leaves nothing behind.
    draft: Option<NamedTempFile>,
    /// The draft has a name for people, and outlives us.
    is_kept: bool,
}

/// Where a run keeps its samples until it has ended well, if `path` is taken.
pub fn partial_path(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".partial");
    name.into()
}

impl Destination {
    pub(super) fn prepare(given: &Path) -> io::Result<Self> {
        let entry = fs::symlink_metadata(given);
        let is_absent = entry.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        let ends_in_name =
            |name: &OsStr| given.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes());
        // Whoever watches the folder must not see the name before the content.
        if is_absent
            && given.file_name().is_some_and(ends_in_name)
            && hidden_file(folder_of(given)).is_ok()
        {
            return Ok(Self::pending(given.to_owned(), None, true));
        }
        let is_plain = entry.is_ok_and(|entry| entry.is_file());
        if let Some(stream) = standard_stream(given).filter(|_| !is_plain) {
            return Ok(Self::Open(stream));
        }
        let is_new = fs::metadata(given).is_err_and(|error| error.kind() == ErrorKind::NotFound);
        // The kernel decides whether the links on the way may be followed.
        let file =
            File::options().write(true).create(true).truncate(false).mode(PRIVATE).open(given)?;
        let status = file.metadata()?;
        if !status.is_file() {
            return Ok(Self::Open(file));
        }
        let is_it = |path: &PathBuf| fs::metadata(path).is_ok_and(|it| is_same(&it, &status));
        let real = fs::canonicalize(given).ok().filter(is_it).filter(|_| !is_descriptor(given));
        let path = real.clone().unwrap_or_else(|| given.to_owned());
        if is_new {
            fs::remove_file(&path)?;
        }
        let can_rename = is_new || real.is_some() && hidden_file(folder_of(&path)).is_ok();
        Ok(Self::pending(path, (!is_new).then_some(file), can_rename))
    }

    fn pending(path: PathBuf, old: Option<File>, can_rename: bool) -> Self {
        Self::Pending(Replacement { path, old, can_rename, draft: None, is_kept: false })
    }

    /// Makes what was written, and all that follows, outlast a failure or a kill: under the path
    /// if that costs nothing, or else beside it.
    pub(super) fn keep(&mut self) -> io::Result<()> {
        match self {
            Self::Pending(pending) if pending.has_old_content() => pending.keep(),
            _ => self.complete(),
        }
    }

    /// Makes what was written, and all that follows, appear under the path.
    pub(super) fn complete(&mut self) -> io::Result<()> {
        if let Self::Pending(pending) = self {
            *self = Self::Open(pending.replace()?);
        }
        Ok(())
    }

    /// The file that has what was kept, while that is not the path itself.
    pub(super) fn kept_in(&self) -> Option<&Path> {
        match self {
            Self::Pending(Replacement { draft: Some(draft), is_kept: true, .. }) => {
                Some(draft.path())
            }
            _ => None,
        }
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Pending(pending) => pending.draft()?.as_file().write(bytes),
            Self::Open(file) => file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Replacement {
    fn has_old_content(&self) -> bool {
        self.old.as_ref().is_some_and(|old| !old.metadata().is_ok_and(|it| it.len() == 0))
    }

    fn draft(&mut self) -> io::Result<&mut NamedTempFile> {
        let draft = match self.draft.take() {
            Some(draft) => draft,
            None if self.can_rename => hidden_file(folder_of(&self.path))?,
            None => hidden_file(&std::env::temp_dir())?,
        };
        Ok(self.draft.insert(draft))
    }

    fn keep(&mut self) -> io::Result<()> {
        if self.is_kept {
            return Ok(());
        }
        let name = partial_path(Path::new(self.path.file_name().unwrap_or_default()));
        let first = self.draft()?.path().with_file_name(name);
        // A name may be taken by a run that failed or is under way. If none will do, any does.
        for number in 1..100 {
            let name = if number == 1 {
                first.clone()
            } else {
                first.with_extension(format!("partial{number}"))
            };
            let Some(draft) = self.draft.take() else { break };
            match draft.persist_noclobber(&name) {
                Ok(file) => {
                    self.draft = Some(NamedTempFile::from_parts(
                        file,
                        tempfile::TempPath::try_from_path(name)?,
                    ));
                    break;
                }
                Err(refused) => self.draft = Some(refused.file),
            }
        }
        self.draft()?.disable_cleanup(true);
        self.is_kept = true;
        Ok(())
    }

    fn replace(&mut self) -> io::Result<File> {
        let (path, is_precious) = (self.path.clone(), self.has_old_content());
        let can_rename = self.can_rename;
        let draft = self.draft()?;
        if is_precious {
            // Some file systems notice only now that they are full.
            draft.as_file().sync_data()?;
        }
        let mut new = draft.as_file().try_clone()?;
        // A file that is a mount point cannot be renamed over, nor another user's in /tmp.
        let renamed = if can_rename {
            fs::rename(draft.path(), path)
        } else {
            Err(ErrorKind::Unsupported.into())
        };
        let is_renamed = renamed.is_ok();
        if let Err(error) = renamed {
            new = overwrite(self.old.as_ref().ok_or(error)?, new)?;
        }
        self.draft()?.disable_cleanup(is_renamed);
        Ok(new)
    }
}

/// Claims the room first, so that a full disk leaves the old content.
fn overwrite(old: &File, mut new: File) -> io::Result<File> {
    let (mut old, size) = (old.try_clone()?, new.metadata()?.len());
    match fallocate(&old, FallocateFlags::KEEP_SIZE, 0, size.max(1)) {
        Ok(()) | Err(Errno::OPNOTSUPP) => {}
        Err(errno) => return Err(errno.into()),
    }
    old.set_permissions(Permissions::from_mode(PRIVATE))?;
    new.rewind()?;
    io::copy(&mut new, &mut old)?;
    old.set_len(size)?;
    Ok(old)
}

fn hidden_file(folder: &Path) -> io::Result<NamedTempFile> {
    let permissions = Permissions::from_mode(PRIVATE);
    tempfile::Builder::new().prefix(".runwind-").permissions(permissions).tempfile_in(folder)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whoever passes `/dev/fd/3` means the open file, whatever its name.
fn is_descriptor(path: &Path) -> bool {
    fs::canonicalize(folder_of(path)).is_ok_and(|folder| folder.starts_with("/proc"))
}

fn is_same(one: &fs::Metadata, other: &fs::Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// The standard output or error, if `path` leads to it. Opening `/dev/stdout` anew would fail for
/// a socket, and lose the position in a file.
fn standard_stream(path: &Path) -> Option<File> {
    let target = fs::metadata(path).ok()?;
    [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()]
        .into_iter()
        .flatten()
        .map(File::from)
        .find(|stream| stream.metadata().is_ok_and(|it| is_same(&it, &target)))
}
