// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Part of a test that runs in a process of its own, perhaps as another user.

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::panic::{catch_unwind, set_hook, AssertUnwindSafe};

use nix::libc;
use nix::sys::signal::{kill, Signal};
use nix::sys::wait::{waitpid, WaitStatus};
use nix::unistd::{fork, ForkResult, Pid};

/// The user and the group that own nothing.
pub const NOBODY: u32 = 65_534;

/// One end of the line between a test and its child.
pub struct Line(PipeReader, PipeWriter);

impl Line {
    pub fn send(&mut self) {
        self.1.write_all(b"\n").unwrap();
    }

    #[track_caller]
    pub fn receive(&mut self) {
        self.0.read_exact(&mut [0]).expect("the other process has ended");
    }

    /// Lets the other process take its turn.
    #[track_caller]
    pub fn take_turns(&mut self) {
        self.send();
        self.receive();
    }
}

/// A child, which is killed if the test drops it.
pub struct Forked {
    pid: Option<Pid>,
    pub line: Line,
}

impl Forked {
    pub fn start(child: impl FnOnce(&mut Line)) -> Self {
        let (down, up) = (std::io::pipe().unwrap(), std::io::pipe().unwrap());
        // SAFETY: Tests run one at a time, and fork before they start threads, so no lock is held.
        if let ForkResult::Parent { child } = unsafe { fork() }.unwrap() {
            return Self { pid: Some(child), line: Line(up.0, down.1) };
        }
        drop((up.0, down.1));
        // What the harness captures would stay in this process.
        set_hook(Box::new(|panic| drop(writeln!(std::io::stderr(), "the child {panic}"))));
        let failed = catch_unwind(AssertUnwindSafe(|| child(&mut Line(down.0, up.1)))).is_err();
        // SAFETY: It ends the process without running the parent's destructors.
        unsafe { libc::_exit(failed.into()) }
    }

    pub fn pid(&self) -> u32 {
        self.pid.unwrap().as_raw() as u32
    }

    pub fn wait(mut self) -> WaitStatus {
        waitpid(self.pid.take(), None).unwrap()
    }

    /// Fails the test unless the child succeeds.
    #[track_caller]
    pub fn finish(self) {
        let status = self.wait();
        assert!(matches!(status, WaitStatus::Exited(_, 0)), "{status:?}");
    }
}

impl Drop for Forked {
    fn drop(&mut self) {
        if let Some(pid) = self.pid {
            let _ = kill(pid, Signal::SIGKILL).and_then(|()| waitpid(pid, None));
        }
    }
}

/// Runs `child` in a forked process, and fails the test if it does.
#[track_caller]
pub fn in_child(child: impl FnOnce()) {
    Forked::start(|_| child()).finish();
}

/// Makes this process an ordinary one of [`NOBODY`]'s, for good.
pub fn become_nobody() {
    // SAFETY: The only pointer is that to an empty list.
    unsafe {
        assert_eq!(libc::setgroups(0, std::ptr::null()), 0);
        assert_eq!(libc::setresgid(NOBODY, NOBODY, NOBODY), 0);
        assert_eq!(libc::setresuid(NOBODY, NOBODY, NOBODY), 0);
        assert_eq!(libc::prctl(libc::PR_SET_DUMPABLE, 1), 0);
    }
}
