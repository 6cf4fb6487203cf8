// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Writing to a path without harming what is there before there is something to put in its place.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

const PRIVATE: u32 = 0o600;

pub(super) struct Destination {
    path: PathBuf,
    mode: u32,
    state: State,
}

enum State {
    /// Nothing is written, so a kill leaves nothing behind.
    ToReplace,
    /// Bytes go to a file beside the path, which is removed if this is dropped.
    Draft(NamedTempFile),
    /// A regular file that cannot be replaced, and still has its old content.
    ToOverwrite(File),
    Open(File),
}

impl Destination {
    pub(super) fn prepare(path: &Path, private: bool) -> io::Result<Self> {
        let mode = if private { PRIVATE } else { 0o666 };
        let open =
            || File::options().write(true).create(true).truncate(false).mode(mode).open(path);
        let state = match fs::symlink_metadata(path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            Err(_) => {
                open()?;
                fs::remove_file(path)?;
                State::ToReplace
            }
            Ok(entry) => match standard_stream(path).filter(|_| !entry.is_file()) {
                Some(stream) => State::Open(stream),
                None => match open()? {
                    file if !file.metadata()?.is_file() => State::Open(file),
                    _ if entry.is_file() && can_replace(path, &entry) => State::ToReplace,
                    file => State::ToOverwrite(file),
                },
            },
        };
        Ok(Self { path: path.to_owned(), mode, state })
    }

    /// Makes what was written, and all that follows, appear under the path.
    pub(super) fn publish(&mut self) -> io::Result<()> {
        self.file()?;
        self.state = match std::mem::replace(&mut self.state, State::ToReplace) {
            State::Draft(draft) => State::Open(draft.persist(&self.path)?),
            other => other,
        };
        Ok(())
    }

    fn file(&mut self) -> io::Result<&File> {
        match &self.state {
            State::ToReplace => self.state = State::Draft(draft(&self.path, self.mode)?),
            State::ToOverwrite(file) => {
                if self.mode == PRIVATE {
                    file.set_permissions(Permissions::from_mode(PRIVATE))?;
                }
                file.set_len(0)?;
                self.state = State::Open(file.try_clone()?);
            }
            State::Draft(_) | State::Open(_) => {}
        }
        match &self.state {
            State::Draft(draft) => Ok(draft.as_file()),
            State::Open(file) => Ok(file),
            State::ToReplace | State::ToOverwrite(_) => unreachable!("opened above"),
        }
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn draft(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(Path::new(""));
    let permissions = Permissions::from_mode(mode);
    tempfile::Builder::new().prefix(".runwind-").permissions(permissions).tempfile_in(folder)
}

/// Not so in a read-only folder, or for a file that is mounted from another file system.
fn can_replace(path: &Path, entry: &fs::Metadata) -> bool {
    let beside = draft(path, PRIVATE).and_then(|draft| draft.as_file().metadata());
    beside.is_ok_and(|beside| beside.dev() == entry.dev())
}

/// The standard output or error, if `path` leads to it. Opening `/dev/stdout` anew would fail for
/// a socket, and lose the position in a file.
fn standard_stream(path: &Path) -> Option<File> {
    let target = fs::metadata(path).ok()?;
    [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()]
        .into_iter()
        .flatten()
        .map(File::from)
        .find(|stream| {
            stream.metadata().is_ok_and(|it| (it.dev(), it.ino()) == (target.dev(), target.ino()))
        })
}
