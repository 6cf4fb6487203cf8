// SPDX-License-Identifier: GPL-2.0 OR MIT

//! File systems that last for one test.

use std::ffi::CString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::libc;
use nix::sys::signal::Signal;
use runwind_client::Errno;
use tempfile::TempDir;

use super::{program, run, wait_for_state, wait_until, Running, Undo};

/// A file system that everyone can reach. Dropping it fails the test if something still holds it.
pub struct Mount(TempDir);

impl Mount {
    pub fn new(kind: &str) -> Self {
        let folder = tempfile::tempdir_in("/run").unwrap();
        run(Command::new("mount").args(["-t", kind, kind]).arg(folder.path())).success();
        Self(folder)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Copies one of the test programs here.
    pub fn install(&self, name: &str) -> PathBuf {
        let copy = self.file(name.rsplit('/').next().unwrap());
        fs::copy(program(name), &copy).unwrap();
        copy
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let path = CString::new(self.0.path().as_os_str().as_bytes()).unwrap();
        let flags = if std::thread::panicking() { libc::MNT_DETACH } else { 0 };
        // SAFETY: The call reads the string.
        let unmount = || Errno::result(unsafe { libc::umount2(path.as_ptr(), flags) });
        wait_until("the file system unmounts", || unmount() != Err(Errno::EBUSY));
    }
}

/// A FUSE file system in which every name is the same file.
pub struct Fuse {
    _mount: Undo,
    server: Running,
    folder: TempDir,
}

impl Fuse {
    /// Only the user `owner` may use it.
    pub fn serving(file: &Path, owner: u32) -> Self {
        let folder = tempfile::tempdir_in("/run").unwrap();
        let mut server = Command::new(program("stack/file_server"));
        let mut server = Running::spawn(server.arg(file).arg(folder.path()).arg(owner.to_string()));
        server.ready();
        Self { _mount: Undo(format!("umount -lc {}", folder.path().display())), server, folder }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs `test` while the server is stopped.
    pub fn while_it_hangs<T>(&self, test: impl FnOnce() -> T) -> T {
        // A failed test's programs could not exit otherwise.
        let _resume = Undo(format!("kill -CONT {}", self.server.pid()));
        self.server.signal(Signal::SIGSTOP);
        wait_for_state(self.server.pid(), 'T');
        test()
    }
}
