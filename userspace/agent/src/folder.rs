// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The folder that one agent has to itself.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure, Context, Result};
use runwind_profile::text;
use rustix::fs::{flock, FlockOperation};
use rustix::io::Errno;
use rustix::process::geteuid;

const PRIVATE: u32 = 0o700;
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// It is locked until this is dropped.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    /// Makes it if it is missing. Nobody else may write to it, since its files are sent with our
    /// credentials.
    pub fn open(path: &Path) -> Result<Self> {
        let name = text::path(path);
        let made = DirBuilder::new().recursive(true).mode(PRIVATE).create(path);
        let folder = made.and_then(|()| File::open(path));
        let folder = folder.with_context(|| format!("cannot use {name} as the agent's folder"))?;
        let status = folder.metadata()?;
        ensure!(
            status.uid() == geteuid().as_raw() && status.mode() & WRITABLE_BY_OTHERS == 0,
            "another user can write to {name}; name a folder of the agent's own with --folder"
        );
        match flock(&folder, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => bail!("another agent uses {name}; stop it, or give --folder"),
            locked => locked.with_context(|| format!("cannot lock {name}"))?,
        }
        Ok(Self { path: path.to_owned(), _lock: folder })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}
