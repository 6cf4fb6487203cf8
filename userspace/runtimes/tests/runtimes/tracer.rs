// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs a program under ptrace, and looks at its stack where it asks for that.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::libc;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{waitpid, WaitPidFlag, WaitStatus};
use nix::unistd::Pid;

use crate::notes::{Call, Notes, Verdicts, NOTED};
use crate::observer::{calls, read, Observer, Seen};

/// From an `access` of this to the thread's next system call, each instruction is looked at.
const STEP: &str = "/step";

/// A file of `tests/programs`.
pub fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(name)
}

pub struct Run {
    pub notes: Notes,
    /// The stack at each noted call, by its key.
    pub stacks: BTreeMap<String, Vec<Seen>>,
    /// The interpreted frames at each instruction that was stepped.
    pub stepped: Vec<Vec<Call>>,
    /// How many of all those have native frames missing.
    pub incomplete: usize,
}

impl Run {
    /// Asserts that each stack is as the program has noted it, and returns how many there are.
    pub fn assert_as_noted(&self) -> usize {
        self.notes.assert_seen(
            &self.stacks.iter().map(|(key, stack)| (key.clone(), calls(stack))).collect(),
        )
    }

    pub fn verdicts(&self) -> Verdicts {
        self.notes.judge(self.stepped.iter().map(Vec::as_slice))
    }

    /// What an output for people would have of the stack at `key`, from the root: the names of
    /// interpreted frames, and the files of native ones, up to a dot and without repeats.
    pub fn outline(&self, key: &str) -> String {
        let shown = self.stacks[key].iter().rev().filter_map(|frame| match frame {
            Seen::Interpreted(call) => Some(call.name.clone()),
            Seen::Native(file, is_own) => {
                (!is_own).then(|| format!("<{}>", file.split('.').next().unwrap()))
            }
        });
        let mut shown = Vec::from_iter(shown);
        shown.dedup_by(|one, next| one == next && one.starts_with('<'));
        shown.join(";")
    }
}

/// Follows `command` with its threads and children, until all have ended with status 0.
pub fn trace(command: &mut Command) -> Run {
    let output = tempfile::NamedTempFile::new().unwrap();
    command.stdout(std::fs::File::options().append(true).open(output.path()).unwrap());
    // SAFETY: It makes one system call.
    unsafe { command.pre_exec(|| Ok(ptrace::traceme()?)) };
    let first = Pid::from_raw(command.spawn().map(|child| child.id()).unwrap() as i32);
    waitpid(first, None).unwrap();
    let options = Options::PTRACE_O_TRACESYSGOOD
        | Options::PTRACE_O_EXITKILL
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEEXEC;
    ptrace::setoptions(first, options).unwrap();
    ptrace::syscall(first, None).unwrap();

    let (mut observer, mut stacks, mut stepped) = (Observer::new(), BTreeMap::new(), Vec::new());
    // Tests run side by side, each in a thread of its own.
    while let Ok(status) = waitpid(None, Some(WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD)) {
        let (tid, signal) = match status {
            WaitStatus::PtraceSyscall(tid) => {
                if let Some(path) = accessed_path(tid) {
                    observer.mappings_changed();
                    if let Some(key) = path.strip_prefix(NOTED) {
                        stacks.insert(key.to_owned(), observer.stack(process_of(tid), tid));
                    } else if path == STEP {
                        step(tid, &mut observer, &mut stepped);
                    }
                }
                (tid, None)
            }
            WaitStatus::PtraceEvent(tid, ..) | WaitStatus::Stopped(tid, Signal::SIGSTOP) => {
                (tid, None)
            }
            WaitStatus::Stopped(tid, signal) => (tid, Some(signal)),
            WaitStatus::Exited(_, 0) => continue,
            other => panic!("{command:?}: {other:?}"),
        };
        // Another thread may have ended the process.
        let _ = ptrace::syscall(tid, signal);
    }
    let notes = Notes::parse(&String::from_utf8_lossy(&std::fs::read(output.path()).unwrap()));
    Run { notes, stacks, stepped, incomplete: observer.incomplete }
}

/// The path, if the thread is returning from `access`.
fn accessed_path(tid: Pid) -> Option<String> {
    let registers = ptrace::getregs(tid).ok()?;
    let is_return =
        registers.orig_rax == libc::SYS_access as u64 && registers.rax != -libc::ENOSYS as u64;
    let bytes =
        is_return.then_some(registers.rdi..)?.map_while(|address| read(tid, address, 1)?.pop());
    String::from_utf8(bytes.take_while(|&byte| byte != 0).collect()).ok()
}

fn process_of(tid: Pid) -> u32 {
    let status = std::fs::read_to_string(format!("/proc/{tid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix("Tgid:")).unwrap().trim().parse().unwrap()
}

fn step(tid: Pid, observer: &mut Observer, stepped: &mut Vec<Vec<Call>>) {
    const SYSCALL: [u8; 2] = [0x0f, 0x05];
    let process = process_of(tid);
    while read(tid, ptrace::getregs(tid).unwrap().rip, 2).unwrap() != SYSCALL {
        stepped.push(calls(&observer.stack(process, tid)));
        ptrace::step(tid, None).unwrap();
        assert_eq!(
            waitpid(tid, Some(WaitPidFlag::__WALL)),
            Ok(WaitStatus::Stopped(tid, Signal::SIGTRAP))
        );
    }
}
