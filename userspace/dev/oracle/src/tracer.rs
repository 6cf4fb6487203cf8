// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs a program one instruction at a time, with its threads and children.

use std::collections::HashMap;
use std::ffi::OsString;
use std::process::{Command, Stdio};

use anyhow::{bail, ensure, Context, Result};
use nix::errno::Errno;
use nix::libc::PTRACE_EVENT_EXEC;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{kill, Signal};
use nix::sys::wait::{waitpid, WaitPidFlag, WaitStatus};
use nix::unistd::Pid;

use crate::go::GoRuntime;
use crate::machine::{self, Registers};
use crate::process::{read_word, Files};
use crate::report::Report;
use crate::thread::Thread;
use crate::truth::Truth;
use crate::unwinders::Unwinder;

/// The most callers that a mark may list.
const MARK_LIMIT: u64 = 1024;
/// The most instructions past the budget, to learn where a `longjmp` or the like arrives.
const SETTLING_LIMIT: u64 = 10_000;

/// A program to step through.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The program runs freely up to a breakpoint, where two registers give the address and the
    /// number of its callers. Stepping ends at the next breakpoint, if there is one.
    pub marked: bool,
    /// Sends SIGUSR2 before every instruction outside a handler, while the program handles it.
    pub interrupted: bool,
    /// It is a Go program with symbols, whose first thread keeps to one goroutine. No other is stepped.
    pub is_go: bool,
    /// The program is killed after this many instructions, and any that settle a doubt.
    pub budget: Option<u64>,
    /// The unwinder is asked only this often at each address, and for each that a signal interrupts.
    pub repeats: Option<u64>,
}

/// Steps through `run`, and asks `unwinder` for the stack at every instruction.
pub fn check(run: &Run, unwinder: &mut dyn Unwinder) -> Result<Report> {
    unwinder.prepare(run.command[0].as_ref());
    let mut tracer = Tracer {
        run,
        unwinder,
        threads: HashMap::new(),
        unborn: HashMap::new(),
        files: Files::default(),
        report: Report::default(),
        steps: 0,
        visits: HashMap::new(),
        done: false,
    };
    let result = tracer.trace();
    tracer.kill_all();
    result.map(|()| tracer.report)
}

/// A new thread is announced by its parent and stops by itself, in either order.
enum Unborn {
    Announced { parent_truth: Truth, parent_sp: u64 },
    Stopped,
}

struct Tracer<'a> {
    run: &'a Run,
    unwinder: &'a mut dyn Unwinder,
    threads: HashMap<Pid, Thread>,
    unborn: HashMap<Pid, Unborn>,
    files: Files,
    report: Report,
    steps: u64,
    visits: HashMap<(u64, Option<u64>), u64>,
    done: bool,
}

/// Waits for the children and tracees of this thread only, so that checks can run side by side.
fn wait(tid: Option<Pid>) -> nix::Result<WaitStatus> {
    waitpid(tid, Some(WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD))
}

impl Tracer<'_> {
    fn trace(&mut self) -> Result<()> {
        let leader = self.start()?;
        self.stopped(leader, None)?;
        while !self.threads.is_empty() && !self.done {
            let status = wait(None)?;
            let handled = match status {
                WaitStatus::Exited(tid, _) | WaitStatus::Signaled(tid, ..) => {
                    self.remove(tid);
                    let failed = tid == leader && status != WaitStatus::Exited(tid, 0);
                    ensure!(!failed, "the program has failed: {status:?}");
                    Ok(())
                }
                WaitStatus::PtraceEvent(tid, _, event) => self.event(tid, event),
                WaitStatus::Stopped(tid, _) if !self.threads.contains_key(&tid) => {
                    self.meet(tid, Unborn::Stopped)
                }
                WaitStatus::Stopped(tid, signal) => {
                    self.stopped(tid, Some(signal).filter(|&signal| signal != Signal::SIGTRAP))
                }
                _ => Ok(()),
            };
            // A thread can be ended by another at any moment.
            let gone = || {
                status.pid().is_some_and(|tid| machine::registers(tid).err() == Some(Errno::ESRCH))
            };
            if handled.is_err() && !gone() {
                return handled;
            }
        }
        Ok(())
    }

    /// Starts the program, and leaves it stopped at the first instruction to check.
    fn start(&mut self) -> Result<Pid> {
        // The shell waits for a line, so that it can be attached to before it runs the program.
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"read -r line; exec "$@""#, "sh"]).args(&self.run.command);
        // Cargo's library path would only lengthen the dynamic linker's search.
        shell.env_remove("LD_LIBRARY_PATH").stdin(Stdio::piped()).stdout(Stdio::null());
        let (input, tid) = {
            let mut child = shell.spawn().context("cannot run /bin/sh")?;
            (child.stdin.take(), Pid::from_raw(child.id() as i32))
        };
        self.threads.insert(tid, Thread::new(tid, Truth::default()));
        let options = Options::PTRACE_O_EXITKILL | Options::PTRACE_O_TRACEEXEC;
        ptrace::seize(tid, options).context("cannot trace the program")?;
        drop(input);

        let mut in_program = false;
        loop {
            let signal = match wait(Some(tid))? {
                WaitStatus::PtraceEvent(_, _, PTRACE_EVENT_EXEC) => {
                    // The shell's own exec may not have been over when it was attached to.
                    let arguments = std::fs::read(format!("/proc/{tid}/cmdline"))?;
                    in_program = !arguments.starts_with(b"/bin/sh\0-c\0read -r line; exec");
                    if in_program && !self.run.marked {
                        break;
                    }
                    None
                }
                WaitStatus::Stopped(_, Signal::SIGTRAP) if in_program => {
                    let truth =
                        Truth::with_callers(&callers_at_mark(tid, &machine::registers(tid)?));
                    machine::pass_breakpoint(tid)?;
                    self.threads.insert(tid, Thread::new(tid, truth));
                    break;
                }
                WaitStatus::Stopped(_, signal) => Some(signal),
                status => {
                    self.threads.clear();
                    bail!("the program has ended before the first step: {status:?}");
                }
            };
            ptrace::cont(tid, signal)?;
        }
        if let Some(thread) = self.threads.get_mut(&tid).filter(|_| self.run.is_go) {
            thread.go = Some(GoRuntime::of(self.run.command[0].as_ref())?);
            return Ok(tid);
        }
        let children = Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK;
        ptrace::setoptions(tid, options | children)?;
        Ok(tid)
    }

    fn event(&mut self, tid: Pid, event: i32) -> Result<()> {
        let Some(thread) = self.threads.get_mut(&tid) else {
            return self.meet(tid, Unborn::Stopped);
        };
        if event == PTRACE_EVENT_EXEC {
            thread.settle(None, &mut self.report);
            *thread = Thread::new(tid, Truth::default());
        } else if event < PTRACE_EVENT_EXEC {
            let child = Pid::from_raw(ptrace::getevent(tid)? as i32);
            let (parent_truth, parent_sp) = (thread.truth.clone(), machine::registers(tid)?.sp);
            self.meet(child, Unborn::Announced { parent_truth, parent_sp })?;
        }
        Ok(ptrace::step(tid, None)?)
    }

    fn meet(&mut self, tid: Pid, news: Unborn) -> Result<()> {
        match (self.unborn.remove(&tid), news) {
            (Some(Unborn::Announced { parent_truth, parent_sp }), _)
            | (Some(Unborn::Stopped), Unborn::Announced { parent_truth, parent_sp }) => {
                // A child on a stack of its own has no callers.
                let forked = machine::registers(tid)?.sp == parent_sp;
                let truth = if forked { parent_truth } else { Truth::default() };
                self.threads.insert(tid, Thread::new(tid, truth));
                self.stopped(tid, None)
            }
            (_, news) => {
                self.unborn.insert(tid, news);
                Ok(())
            }
        }
    }

    /// Checks the thread `tid` where it has stopped, and lets it run one more instruction.
    fn stopped(&mut self, tid: Pid, signal: Option<Signal>) -> Result<()> {
        while self.advance(tid, signal)? {}
        Ok(())
    }

    /// Returns whether the instruction was emulated, so that the thread is at its next one already.
    fn advance(&mut self, tid: Pid, mut signal: Option<Signal>) -> Result<bool> {
        let registers = machine::registers(tid)?;
        let thread = self.threads.get_mut(&tid).context("an unknown thread has stopped")?;
        let was_in_handler = thread.truth.in_handler();
        if thread.catch_up(&registers, &mut self.report) {
            self.unwinder.mappings_changed();
        }
        self.steps += 1;
        let visits = self.visits.entry((registers.pc, thread.truth.interrupted_at())).or_default();
        *visits += 1;
        let budget = self.run.budget.unwrap_or(u64::MAX);
        if self.steps <= budget && self.run.repeats.is_none_or(|repeats| *visits <= repeats) {
            let answer = self.unwinder.unwind(tid.as_raw())?;
            thread.judge(registers.pc, answer, &mut self.files, &mut self.report)?;
        }

        let may_interrupt = self.run.interrupted && signal.is_none() && !was_in_handler;
        if may_interrupt && !thread.truth.in_handler() && thread.handles(Signal::SIGUSR2)? {
            signal = Some(Signal::SIGUSR2);
        }
        let enters_handler = signal.map_or(Ok(false), |signal| thread.handles(signal))?;
        self.done = thread.prepare(registers, enters_handler) && self.run.marked;
        if let Some(past_budget) = self.steps.checked_sub(budget) {
            let is_settled = !self.threads.values().any(Thread::has_doubts);
            self.done |= is_settled || past_budget >= SETTLING_LIMIT;
        }
        match signal {
            _ if self.done => Ok(false),
            None if machine::emulate(tid, &registers)? => Ok(true),
            _ => Ok(ptrace::step(tid, signal).map(|()| false)?),
        }
    }

    fn remove(&mut self, tid: Pid) {
        self.unborn.remove(&tid);
        if let Some(mut thread) = self.threads.remove(&tid) {
            thread.settle(None, &mut self.report);
        }
    }

    fn kill_all(&mut self) {
        for &tid in self.threads.keys().chain(self.unborn.keys()) {
            let _ = kill(tid, Signal::SIGKILL);
        }
        while !self.threads.is_empty() || !self.unborn.is_empty() {
            match wait(None) {
                Ok(WaitStatus::Exited(tid, _) | WaitStatus::Signaled(tid, ..)) => self.remove(tid),
                Ok(_) => {}
                Err(_) => break,
            }
        }
    }
}

fn callers_at_mark(tid: Pid, &Registers { values, word, .. }: &Registers) -> Vec<u64> {
    let [list, count] = machine::MARK_REGISTERS.map(|register| values[register]);
    (0..count.min(MARK_LIMIT)).map(|index| read_word(tid, list + index * word, word)).collect()
}
