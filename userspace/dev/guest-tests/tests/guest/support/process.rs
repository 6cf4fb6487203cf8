// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs programs, and keeps in step with them.

use std::fs;
use std::io::{Read, Seek, Write};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{kill, Signal};
use nix::unistd::Pid;

/// This only turns a hang into a failure. No test comes near it, however slow the machine.
const PATIENCE: Duration = Duration::from_secs(300);
const POLL_TIME: Duration = Duration::from_millis(20);

/// How a program ended, and what it printed.
#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Finished {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let [stdout, stderr] = [stdout, stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        Self { status, stdout, stderr }
    }
}

impl Finished {
    /// Fails the test unless the status is 0.
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self
    }

    /// Fails the test unless it ended with `code` and one line of error that has all of `words`.
    /// Two more may point at the mistake.
    #[track_caller]
    pub fn assert_error(&self, code: i32, words: &[&str]) {
        assert_eq!(self.status.code(), Some(code), "{self:?}");
        assert_eq!(
            self.stderr.lines().count(),
            if self.stderr.ends_with(" ^\n") { 3 } else { 1 },
            "{self:?}"
        );
        assert!(words.iter().all(|word| self.stderr.contains(word)), "no {words:?} in {self:?}");
    }
}

/// Runs `command` to its end, with no input.
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    command.output().unwrap_or_else(|error| panic!("{command:?}: {error}")).into()
}

/// Polls until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(POLL_TIME);
    }
}

/// A program that runs beside the test, and is killed if the test drops it.
pub struct Running {
    child: Child,
    stderr: fs::File,
}

impl Running {
    /// Starts `command`, with pipes for its input and output.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        Self::with_input(command, Stdio::piped())
    }

    /// Starts `command` with another standard input.
    #[track_caller]
    pub fn with_input(command: &mut Command, input: Stdio) -> Self {
        let stderr = tempfile::tempfile().unwrap();
        command.stdin(input).stdout(Stdio::piped()).stderr(stderr.try_clone().unwrap());
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { child, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The next line of its output, without the newline.
    #[track_caller]
    pub fn read_line(&mut self) -> String {
        let (mut line, mut byte) = (Vec::new(), [0]);
        while byte != *b"\n" {
            if self.child.stdout.as_mut().unwrap().read_exact(&mut byte).is_err() {
                panic!("its output ended: {:?}", self.wait());
            }
            line.push(byte[0]);
        }
        String::from_utf8_lossy(&line[..line.len() - 1]).into_owned()
    }

    /// Waits for its `say_ready()`, and returns the PID that it gives.
    #[track_caller]
    pub fn ready(&mut self) -> u32 {
        self.read_line().parse().unwrap()
    }

    /// Makes `told()` true in it, once.
    pub fn tell(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Ends its input, and waits for it to exit and for its output to end.
    pub fn wait(&mut self) -> Finished {
        drop(self.child.stdin.take());
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        self.child.stdout.as_mut().unwrap().read_to_end(&mut stdout).unwrap();
        let status = self.child.wait().unwrap();
        self.stderr.rewind().and_then(|()| self.stderr.read_to_end(&mut stderr)).unwrap();
        Output { status, stdout, stderr }.into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The threads that a process has now, in order.
pub fn threads_of(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut threads: Vec<_> =
        entries.map(|entry| entry.file_name().to_str().unwrap().parse().unwrap()).collect();
    threads.sort_unstable();
    threads
}

/// A file in a thread's folder of /proc. It is empty if the thread is gone.
pub fn proc_file(tid: u32, name: &str) -> String {
    fs::read_to_string(format!("/proc/{tid}/task/{tid}/{name}")).unwrap_or_default()
}

/// A field of a thread's status, such as `State`.
pub fn status_field(tid: u32, field: &str) -> String {
    let status = proc_file(tid, "status");
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    value.unwrap_or_else(|| panic!("thread {tid} has no {field}")).trim().to_owned()
}

/// Waits until a thread is in the state with this letter.
#[track_caller]
pub fn wait_for_state(tid: u32, state: char) {
    wait_until(&format!("{tid} is in {state}"), || status_field(tid, "State").starts_with(state));
}
