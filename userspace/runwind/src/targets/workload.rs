// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The command that a recording runs.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::{kill, Signal};
use nix::unistd::Pid;
use runwind_client::{Errno, Session, Target};
use runwind_profile::text;

use super::interrupt::Interrupt;
use super::Start;
use crate::terminal::say;

/// How long a command gets to act on a signal that was passed on, before it is sent SIGTERM.
const GRACE: Duration = Duration::from_secs(1);
const GRACE_STEP: Duration = Duration::from_millis(10);

pub struct Workload(Child);

/// Where exec will probably find `name`.
pub fn locate(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| Path::is_file(path))
}

impl Workload {
    /// Starts the command. With `following`, it is followed from its first instruction.
    /// A failure is reported, and becomes the status that a shell would give.
    pub fn spawn(
        program: &OsStr,
        arguments: &[OsString],
        following: Option<(Arc<Session>, impl Start)>,
    ) -> Result<Self, ExitCode> {
        let mut command = Command::new(program);
        command.args(arguments);
        if let Some((session, start)) = following {
            let target = Target::Thread { tid: 0, inherit: true, on_exec: true };
            let start = move || {
                let started = start(&session, target);
                started.map_err(|error| error.errno().unwrap_or(Errno::EIO).into())
            };
            // SAFETY: It makes one system call, and neither allocates nor locks.
            unsafe { command.pre_exec(start) };
        }
        command.spawn().map(Self).map_err(|error| {
            let name = text::printable(program.as_encoded_bytes());
            if error.kind() == io::ErrorKind::NotFound {
                say!("runwind: cannot run {name}: not found; check its name and PATH");
                return ExitCode::from(127);
            }
            say!("runwind: cannot run {name}: {error}");
            ExitCode::from(126)
        })
    }

    pub fn has_exited(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }

    /// The number stays the child's until it is waited for, so no other process is hit.
    pub fn signal(&mut self, signal: Signal) {
        if !self.has_exited() {
            let _ = kill(Pid::from_raw(self.0.id() as i32), signal);
        }
    }

    /// Waits for it, and returns its status as a shell would.
    pub fn wait(mut self, interrupt: Option<Interrupt>) -> io::Result<ExitCode> {
        if let Some(interrupt) = interrupt.filter(|it| !it.from_terminal) {
            self.signal(interrupt.signal);
            let deadline = Instant::now() + GRACE;
            while !self.has_exited() && Instant::now() < deadline {
                std::thread::sleep(GRACE_STEP);
            }
            self.signal(Signal::SIGTERM);
        }
        let status = self.0.wait()?;
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        Ok(code.map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
    }
}
