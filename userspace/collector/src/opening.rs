// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Takes an object from the module, without waiting for ever on the file system that it is on.

use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{anyhow, bail, Result};
use nix::sys::statfs::{fstatfs, FUSE_SUPER_MAGIC};
use runwind_client::{uapi, Content, Errno, Session};
use runwind_elf::{Archive, Elf, Error};
use runwind_profile::{detach, ObjectId};
use runwind_symbols::lock;

use crate::commands::{Command, Commands};

/// A file is given up once its file system has been silent for this long.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A FUSE server may stop at any time, and then even a close waits for it. So its files are copied
/// and closed at once, up to this many bytes at a time.
const COPY_LIMIT: u64 = 256 << 20;
const COPY_STEP: u64 = 256 << 10;

pub(crate) enum Code {
    Elf(Arc<Elf>),
    Copied(Arc<Elf>, CopyCharge),
    Archive(Archive),
}

/// Whether the module has failed a call because it no longer has the object.
pub(crate) fn is_retired(problem: &anyhow::Error) -> bool {
    problem.downcast_ref().and_then(runwind_client::Error::errno) == Some(Errno::ENOENT)
}

/// Part of [`COPY_LIMIT`], until it is dropped.
pub(crate) struct CopyCharge {
    copied: Arc<AtomicU64>,
    size: u64,
}

impl Drop for CopyCharge {
    fn drop(&mut self) {
        self.copied.fetch_sub(self.size, Relaxed);
    }
}

enum Progress {
    Named(Vec<u8>),
    Copying,
    Done(Result<Code>),
}

#[derive(Clone)]
pub(crate) struct Opener {
    pub(crate) session: Arc<Session>,
    /// The module keeps what is opened, and so can tell when nobody maps it.
    pub(crate) borrows: bool,
    pub(crate) commands: Arc<Mutex<Commands>>,
    copied: Arc<AtomicU64>,
}

impl Opener {
    pub(crate) fn new(session: Arc<Session>) -> runwind_client::Result<Self> {
        let borrows = session.has_feature(uapi::RUST_UNWIND_FEATURE_RETIRE_OBJECTS)?;
        Ok(Self { session, borrows, commands: Arc::default(), copied: Arc::default() })
    }

    /// The object's name, as far as that is known, and its content.
    pub(crate) fn open(&self, id: u32) -> (Option<Vec<u8>>, Result<Code>) {
        let (opener, mut name) = (self.clone(), None);
        let started =
            detach(move |sender| drop(sender.send(Progress::Done(opener.take(id, sender)))));
        let progress = match started {
            Ok(progress) => progress,
            Err(error) => return (None, Err(anyhow!("cannot start a thread to open it: {error}"))),
        };
        loop {
            match progress.recv_timeout(TIMEOUT) {
                Ok(Progress::Named(path)) => name = Some(path),
                Ok(Progress::Copying) => {}
                Ok(Progress::Done(code)) => return (name, code),
                Err(_) => return (name, Err(anyhow!("its file system does not answer"))),
            }
        }
    }

    fn take(&self, id: u32, progress: &Sender<Progress>) -> Result<Code> {
        let session = &self.session;
        let object =
            if self.borrows { session.borrow_object(id) } else { session.open_object(id) }?;
        let name = object.name.into_os_string().into_vec();
        let _ = progress.send(Progress::Named(name.clone()));
        let code = self.read(object.content, progress)?;
        let id = ObjectId::new(id).filter(|_| self.borrows && matches!(code, Code::Elf(_)));
        if let Some(command) = id.and_then(|id| Command::map(session, id, &name)) {
            lock(&self.commands).keep(command);
        }
        Ok(code)
    }

    fn read(&self, content: Content, progress: &Sender<Progress>) -> Result<Code> {
        match content {
            Content::File(file) => match self.room_to_copy(&file) {
                Some(charge) => {
                    let elf = Elf::from_bytes(copy(file, charge.size, progress)?)?;
                    Ok(Code::Copied(elf.into(), charge))
                }
                None => match Elf::open(file.try_clone()?) {
                    Err(Error::NotElf) => Ok(Code::Archive(Archive::open(file)?)),
                    elf => Ok(Code::Elf(elf.inspect(Elf::preserve)?.into())),
                },
            },
            Content::Image(bytes) => Ok(Code::Elf(Elf::from_bytes(bytes)?.into())),
            Content::Unavailable(Errno::EACCES) => bail!(
                "no permission to open it; a user's FUSE mount needs allow_other, or \
                 fuse.allow_sys_admin_access=1"
            ),
            Content::Unavailable(errno) => bail!("cannot open it: {}", errno.desc()),
        }
    }

    /// The room for `file`, if it is on FUSE and fits.
    fn room_to_copy(&self, file: &File) -> Option<CopyCharge> {
        // A server need not implement statfs.
        if fstatfs(file).is_ok_and(|status| status.filesystem_type() != FUSE_SUPER_MAGIC) {
            return None;
        }
        let size = file.metadata().ok()?.len();
        let admit = |copied: u64| copied.checked_add(size).filter(|&total| total <= COPY_LIMIT);
        self.copied.fetch_update(Relaxed, Relaxed, admit).ok()?;
        Some(CopyCharge { copied: self.copied.clone(), size })
    }
}

fn copy(file: File, size: u64, progress: &Sender<Progress>) -> Result<Vec<u8>> {
    let (mut rest, mut bytes) = (file.take(size), Vec::with_capacity(size as usize));
    let failure = |error| anyhow!("cannot read it: {error}");
    while (&mut rest).take(COPY_STEP).read_to_end(&mut bytes).map_err(failure)? > 0 {
        progress.send(Progress::Copying).map_err(|_| anyhow!("nobody waits for it any more"))?;
    }
    Ok(bytes)
}
