// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Putting a draft in the place of a regular file, or where there is none yet.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{fallocate, FallocateFlags};
use rustix::io::Errno;

use super::draft::{claim_free_name, is_at, rename_to_free, with_suffix, Draft};

/// Outputs show what other users' programs and the kernel were doing, and where they are in memory.
pub(super) const PRIVATE: u32 = 0o600;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    /// Private too, and what it replaces is kept.
    Recording,
    Private,
    Public,
}

pub(super) struct Replacement {
    /// Without symbolic links.
    pub(super) path: PathBuf,
    pub(super) content: Content,
    /// What was at the path when the run began.
    pub(super) old: Option<File>,
    /// Its size then. It grows if another run is still writing it.
    pub(super) old_size: u64,
    /// The old file is to become `PATH.old`.
    pub(super) keeps_old: bool,
    /// Otherwise the draft is in the temporary folder, and is copied into the old file.
    pub(super) can_rename: bool,
    pub(super) draft: Draft,
}

/// Where the content is after [`Replacement::publish`].
pub(super) enum Published {
    Draft,
    OldFile(File),
}

impl Replacement {
    /// Whether the path leads to something that has content, and is not ours.
    pub(super) fn is_path_taken(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|status| status.len() > 0)
            && !is_at(&self.draft.file, &self.path)
    }

    /// Makes the draft outlast us, as a partial file.
    pub(super) fn keep_aside(&mut self) -> io::Result<()> {
        if self.can_rename {
            self.draft.name_after(&self.path)?;
            return Ok(());
        }
        self.keep_in_temporary_folder()
    }

    pub(super) fn keep_in_temporary_folder(&mut self) -> io::Result<()> {
        let name = self.path.file_name().unwrap_or_default();
        self.draft.name_after(&std::env::temp_dir().join(name))?;
        Ok(())
    }

    /// Makes the path lead to what has been written.
    pub(super) fn publish(&mut self) -> io::Result<Published> {
        if is_at(&self.draft.file, &self.path) {
            return Ok(Published::Draft);
        }
        let renamed = if self.can_rename { self.rename() } else { Err(Errno::NOENT.into()) };
        let Err(error) = renamed else {
            self.draft.set_name(&self.path);
            return Ok(Published::Draft);
        };
        // A file that is a mount point cannot be renamed over, nor another user's in /tmp.
        let Some(mut old) = self.old.take_if(|old| is_at(old, &self.path)) else {
            return Err(error);
        };
        self.overwrite(&mut old)?;
        if let Some(partial) = self.draft.name() {
            fs::remove_file(partial)?;
        }
        Ok(Published::OldFile(old))
    }

    fn rename(&mut self) -> io::Result<()> {
        if self.draft.name().is_none() && self.draft.link(&self.path).is_ok() {
            return Ok(());
        }
        let (path, kept) = (&self.path, with_suffix(&self.path, "old", 1));
        let was_set_aside = is_at(&self.draft.file, &kept);
        let partial = self.draft.name_after(path)?;
        if was_set_aside {
            // A run that ended during this one took it for the old file.
            fs::remove_file(&kept)?;
        }
        loop {
            match rename_to_free(&partial, path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists && !path.is_dir() => {}
                other => return other,
            }
            let set_aside = if !self.is_old_file_unchanged() {
                // Another run has written it meanwhile, so nobody has asked for it to be replaced.
                claim_free_name(path, "old", |name| rename_to_free(path, name)).map(drop)
            } else if self.keeps_old && self.old_size > 0 {
                fs::rename(path, &kept)
            } else {
                return fs::rename(&partial, path);
            };
            match set_aside {
                // The other run was quicker.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                other => other?,
            }
        }
    }

    fn is_old_file_unchanged(&self) -> bool {
        let Some(old) = &self.old else { return false };
        is_at(old, &self.path) && old.metadata().is_ok_and(|status| status.len() == self.old_size)
    }

    /// Claims the room first, so that a full disk leaves the old content.
    fn overwrite(&mut self, old: &mut File) -> io::Result<()> {
        let new = &mut self.draft.file;
        let size = new.metadata()?.len();
        match fallocate(&*old, FallocateFlags::KEEP_SIZE, 0, size.max(1)) {
            Ok(()) | Err(Errno::OPNOTSUPP) => {}
            Err(errno) => return Err(errno.into()),
        }
        if self.content != Content::Public {
            old.set_permissions(Permissions::from_mode(PRIVATE))?;
        }
        new.rewind()?;
        io::copy(new, old)?;
        old.set_len(size)?;
        old.sync_data()
    }

    /// The file that has what was kept, while that is not the path itself.
    pub(super) fn kept_in(&self) -> Option<&Path> {
        self.draft.name().filter(|&name| name != self.path)
    }
}
