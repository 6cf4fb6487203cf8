// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Writing to a path without harming what is there before there is something to put in its place.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

use super::draft::{is_at, Draft};
use super::replacement::{Content, Published, Replacement, PRIVATE};
use crate::recording::MAGIC;

/// The path that stands for the standard output, or input.
pub const STANDARD_STREAM: &str = "-";

pub(super) enum Destination {
    /// A regular file, or none yet.
    Replacing { replacement: Replacement, is_kept: bool },
    /// What is written through.
    Direct(File),
}

impl Destination {
    /// Takes every descriptor that writing and completing will need.
    pub(super) fn open(given: &Path, content: Content) -> io::Result<Self> {
        if given.as_os_str() == STANDARD_STREAM {
            return Ok(Self::Direct(io::stdout().as_fd().try_clone_to_owned()?.into()));
        }
        let mode = if content == Content::Public { 0o666 } else { PRIVATE };
        let replacing = |path: &Path, old: Option<File>, can_rename, draft| {
            let keeps_old = content == Content::Recording || (old.is_some() && is_recording(path));
            let old_size = fs::metadata(path).map_or(0, |status| status.len());
            let path = path.to_owned();
            let replacement =
                Replacement { path, content, old, old_size, keeps_old, can_rename, draft };
            Self::Replacing { replacement, is_kept: false }
        };

        let entry = fs::symlink_metadata(given);
        let is_absent = entry.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        let ends_in_name =
            |name: &OsStr| given.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes());
        // Whoever watches the folder must not see the name before the content.
        if is_absent && given.file_name().is_some_and(ends_in_name) {
            return Ok(replacing(given, None, true, Draft::create(folder_of(given), mode)?));
        }
        if !entry.is_ok_and(|entry| entry.is_file()) {
            // Opening `/dev/stdout` anew would fail for a socket, and lose the position in a file.
            let stream = stream_at(io::stdout().as_fd(), given);
            if let Some(stream) = stream.or_else(|| stream_at(io::stderr().as_fd(), given)) {
                return Ok(Self::Direct(stream));
            }
        }

        let is_new = fs::metadata(given).is_err_and(|error| error.kind() == ErrorKind::NotFound);
        // The kernel decides whether the links on the way may be followed.
        let file =
            File::options().write(true).create(true).truncate(false).mode(mode).open(given)?;
        if !file.metadata()?.is_file() {
            return Ok(Self::Direct(file));
        }
        let real = fs::canonicalize(given).ok();
        let real = real.filter(|real| is_at(&file, real) && !is_descriptor(given));
        let path = real.as_deref().unwrap_or(given);
        if is_new {
            fs::remove_file(path)?;
            return Ok(replacing(path, None, true, Draft::create(folder_of(path), mode)?));
        }
        if let Some(Ok(draft)) = real.as_deref().map(|real| Draft::create(folder_of(real), mode)) {
            return Ok(replacing(path, Some(file), true, draft));
        }
        Ok(replacing(path, Some(file), false, Draft::create(&std::env::temp_dir(), mode)?))
    }

    /// Goes on to another path, with the descriptors of this one.
    pub(super) fn reopen(&mut self, path: &Path, content: Content) -> io::Result<()> {
        if let Self::Replacing { replacement, .. } = self {
            replacement.draft.release_descriptor();
        }
        *self = Self::open(path, content)?;
        if let Self::Replacing { replacement, .. } = self {
            replacement.draft.reserve_descriptor();
        }
        Ok(())
    }

    /// Makes what was written, and all that follows, outlast a failure or a kill: under the path
    /// if that costs nothing, or else beside it.
    pub(super) fn keep(&mut self) -> io::Result<()> {
        let Self::Replacing { replacement, is_kept: is_kept @ false } = self else { return Ok(()) };
        let kept = if replacement.is_path_taken() {
            replacement.keep_aside().map(|()| Published::Draft)
        } else {
            replacement.publish()
        };
        match kept {
            Ok(Published::Draft) => *is_kept = true,
            Ok(Published::OldFile(file)) => *self = Self::Direct(file),
            // The folder is gone, and may come back, as in `make clean all`.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Makes what was written appear under the path, even if that has been removed meanwhile.
    pub(super) fn complete(&mut self) -> io::Result<()> {
        // Some file systems tell only now that they are full, or that the disk has failed.
        if self.file().metadata()?.is_file() {
            self.file().sync_data()?;
        }
        let Self::Replacing { replacement, .. } = self else { return Ok(()) };
        let Err(error) = replacement.publish() else { return Ok(()) };
        if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
            // The first error is the one to report.
            let _ = replacement.keep_in_temporary_folder();
        }
        Err(error)
    }

    /// The file that has what was kept, while that is not the path itself.
    pub(super) fn kept_in(&self) -> Option<&Path> {
        match self {
            Self::Replacing { replacement, .. } => replacement.kept_in(),
            Self::Direct(_) => None,
        }
    }

    fn file(&self) -> &File {
        match self {
            Self::Replacing { replacement, .. } => &replacement.draft.file,
            Self::Direct(file) => file,
        }
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether what is written to `path` would be mixed with the standard output.
pub fn is_standard_output(path: &Path) -> bool {
    if path.as_os_str() == STANDARD_STREAM {
        return true;
    }
    let Some(stream) = stream_at(io::stdout().as_fd(), path) else { return false };
    // Two writers do not disturb each other in /dev/null.
    let is_device = stream.metadata().is_ok_and(|status| status.file_type().is_char_device());
    !is_device || io::IsTerminal::is_terminal(&stream)
}

/// `stream`, if `path` leads to it.
fn stream_at(stream: BorrowedFd<'_>, path: &Path) -> Option<File> {
    let stream = File::from(stream.try_clone_to_owned().ok()?);
    is_at(&stream, path).then_some(stream)
}

fn is_recording(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *MAGIC
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whoever passes `/dev/fd/3` means the open file, whatever its name.
fn is_descriptor(path: &Path) -> bool {
    fs::canonicalize(folder_of(path)).is_ok_and(|folder| folder.starts_with("/proc"))
}
