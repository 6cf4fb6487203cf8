// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The command that a recording runs.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::io::{IsTerminal, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::{kill, Signal};
use nix::unistd::Pid;
use runwind_client::{Errno, Session, Target};
use runwind_profile::text;

use crate::{signals, Observer, Start};

/// How long a command gets to act on a signal that was passed on, before it is sent SIGTERM.
const GRACE: Duration = Duration::from_secs(1);
/// How long a command that outlives the run gets to act on SIGTERM, before it is killed.
const LAST_GRACE: Duration = Duration::from_secs(3);
const GRACE_STEP: Duration = Duration::from_millis(10);

/// The command could not be started.
#[derive(Debug, thiserror::Error)]
#[error("cannot run {name}: {reason}")]
pub struct CannotRun {
    name: String,
    reason: String,
    /// The status that a shell would give.
    pub status: u8,
}

/// What runwind needs for itself, and the command must keep off.
#[derive(Clone, Copy)]
pub(crate) enum Reserved {
    Nothing,
    StandardOutput,
    /// The standard input and output, and the standard error if that is a terminal too.
    Terminal,
}

pub(crate) struct Workload(Child);

/// Where exec will probably find `name`.
pub(crate) fn locate(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| Path::is_file(path))
}

/// The program that runs `path`: the one that its `#!` line names, or else itself.
pub(crate) fn interpreter_of(path: PathBuf) -> PathBuf {
    /// The kernel reads no more.
    const LINE_SIZE: u64 = 256;
    let mut start = Vec::new();
    if path.is_file() {
        let _ = File::open(&path).and_then(|file| file.take(LINE_SIZE).read_to_end(&mut start));
    }
    let line = start.strip_prefix(b"#!").and_then(|rest| rest.split(|&byte| byte == b'\n').next());
    let mut words = line.unwrap_or_default().split(u8::is_ascii_whitespace);
    let is_program =
        |word: &&[u8]| !(word.is_empty() || word.ends_with(b"/env") || word.starts_with(b"-"));
    words.find(is_program).and_then(|word| locate(OsStr::from_bytes(word))).unwrap_or(path)
}

impl Workload {
    /// Starts the command. With `following`, it is followed from its first instruction.
    pub(crate) fn spawn(
        program: &OsStr,
        arguments: &[OsString],
        reserved: Reserved,
        following: Option<(Arc<Session>, impl Start)>,
    ) -> Result<Self, CannotRun> {
        let mut command = Command::new(program);
        command.args(arguments);
        match reserved {
            Reserved::Nothing => &mut command,
            Reserved::StandardOutput => command.stdout(io::stderr()),
            Reserved::Terminal => {
                let errors =
                    if io::stderr().is_terminal() { Stdio::null() } else { Stdio::inherit() };
                command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors)
            }
        };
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
            let (reason, status) = match error.kind() {
                io::ErrorKind::NotFound => ("not found; check its name and PATH".to_owned(), 127),
                _ => (error.to_string(), 126),
            };
            CannotRun { name, reason, status }
        })
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }

    /// The number stays the child's until it is waited for, so no other process is hit.
    fn signal(&mut self, signal: Signal) {
        if !self.has_exited() {
            let _ = kill(Pid::from_raw(self.0.id() as i32), signal);
        }
    }

    fn exits_within(&mut self, time: Duration) -> bool {
        let deadline = Instant::now() + time;
        while !self.has_exited() {
            if Instant::now() >= deadline {
                return false;
            }
            std::thread::sleep(GRACE_STEP);
        }
        true
    }

    /// Ends it, whether it wants to or not.
    fn end(mut self, observer: &mut dyn Observer) -> io::Result<ExitCode> {
        self.signal(Signal::SIGTERM);
        if !self.exits_within(LAST_GRACE) {
            observer.warn("the command did not end on SIGTERM, and is killed");
            self.signal(Signal::SIGKILL);
        }
        self.0.wait()?;
        Ok(ExitCode::SUCCESS)
    }

    /// Waits for it, and passes signals on meanwhile. Returns its status as a shell would,
    /// or 0 if it had to be ended because the run `is_over`.
    pub(crate) fn wait(
        mut self,
        is_over: impl Fn() -> bool,
        observer: &mut dyn Observer,
    ) -> io::Result<ExitCode> {
        let mut signals_seen = 0;
        while !self.exits_within(GRACE_STEP) {
            if is_over() {
                return self.end(observer);
            }
            let count = signals::count();
            if count == signals_seen {
                continue;
            }
            signals_seen = count;
            if let Some(signal) = signals::for_command() {
                self.signal(signal);
                if !self.exits_within(GRACE) {
                    self.signal(Signal::SIGTERM);
                }
            }
        }
        let status = self.0.wait()?;
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        Ok(code.map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
    }
}
