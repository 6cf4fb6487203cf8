// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps the machine's small programs from being retired between their runs.
//!
//! Scripts run the same few commands again and again, and each would be read anew. Only files in
//! `/usr` are kept, since nobody waits to unmount that.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;

use nix::fcntl::{openat2, OFlag, OpenHow, ResolveFlag};
use runwind_client::Session;
use runwind_profile::ObjectId;

use crate::loader::map_file;
use crate::FileMapping;

const FOLDER: &str = "/usr/";
/// The bytes of one file and of all. Their tables and symbols take a part of that.
const LARGEST: u64 = 8 << 20;
const MOST_BYTES: u64 = 64 << 20;
const MOST_FILES: usize = 128;

/// The module retires no file that is mapped, unless it has changed.
pub(crate) struct Command {
    id: ObjectId,
    size: u64,
    _mapping: FileMapping,
}

impl Command {
    /// `path` is the object's own, which here may be another file or none.
    pub(crate) fn map(session: &Session, id: ObjectId, path: &[u8]) -> Option<Self> {
        let relative = OsStr::from_bytes(path.strip_prefix(FOLDER.as_bytes())?);
        // Another file system could hang, and opening a device could have an effect.
        let here = ResolveFlag::RESOLVE_NO_XDEV | ResolveFlag::RESOLVE_BENEATH;
        let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(here);
        let place = File::from(openat2(File::open(FOLDER).ok()?, relative, how).ok()?);
        let status = place.metadata().ok().filter(|it| it.is_file() && it.len() <= LARGEST)?;
        let file = File::open(format!("/proc/self/fd/{}", place.as_raw_fd())).ok()?;
        let (mapped, _mapping) = map_file(session, file)?;
        (mapped == id).then_some(Self { id, size: status.len(), _mapping })
    }
}

/// The oldest come first, and go first.
#[derive(Default)]
pub(crate) struct Commands(VecDeque<Command>);

impl Commands {
    pub(crate) fn keep(&mut self, command: Command) {
        self.0.push_back(command);
        while self.0.len() > MOST_FILES || self.0.iter().map(|it| it.size).sum::<u64>() > MOST_BYTES
        {
            self.0.pop_front();
        }
    }

    pub(crate) fn forget(&mut self, ids: &[ObjectId]) {
        self.0.retain(|command| !ids.contains(&command.id));
    }
}
