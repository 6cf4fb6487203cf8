// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One stepped thread: what its last instruction did, and the verdict on each answer.

use std::fs;

use anyhow::Result;
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::go::GoRuntime;
use crate::machine::{self, Registers, Step};
use crate::process::{number, read, read_word, AddressSpace, Files};
use crate::report::{Mistake, Report};
use crate::truth::{Transfer, Truth};
use crate::unwinders::Answer;

/// A signal frame has the interrupted address within this many words of its start.
const SIGNAL_FRAME_WORDS: u64 = 72;

/// The thread as it was when it was last resumed.
struct Before {
    registers: Registers,
    step: Step,
    /// It was sent a signal that it has a handler for.
    enters_handler: bool,
}

/// An answer that is not the present stack. While a function such as longjmp switches
/// stacks, the one that it is about to arrive on is as true as the one that it leaves.
struct Doubt {
    place: String,
    /// Where its last frame is.
    last: String,
    answer: Answer,
    mistake: Mistake,
}

pub struct Thread {
    tid: Pid,
    pub truth: Truth,
    /// Set if the thread runs one goroutine, whose stack may move.
    pub go: Option<GoRuntime>,
    before: Option<Before>,
    doubts: Vec<Doubt>,
}

impl Thread {
    pub fn new(tid: Pid, truth: Truth) -> Self {
        Self { tid, truth, go: None, before: None, doubts: Vec::new() }
    }

    /// Whether `signal`, if it were sent now, would run a handler at once.
    pub fn handles(&self, signal: Signal) -> Result<bool> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.tid))?;
        let has_signal = |field| {
            let mask = status.lines().find_map(|line| line.strip_prefix(field));
            let mask = mask.and_then(|mask: &str| u64::from_str_radix(mask.trim(), 16).ok());
            mask.is_some_and(|mask| mask >> (signal as i32 - 1) & 1 != 0)
        };
        Ok(has_signal("SigCgt:") && !has_signal("SigBlk:"))
    }

    /// Notes what the thread is about to do. Returns whether that is to stop at a breakpoint.
    pub fn prepare(&mut self, registers: Registers, enters_handler: bool) -> bool {
        let step = machine::decode(self.tid, &registers);
        self.before = Some(Before { registers, step, enters_handler });
        step == Step::Breakpoint
    }

    /// Brings the truth up to `now`. Returns whether the thread has been in a system call.
    pub fn catch_up(&mut self, now: &Registers, report: &mut Report) -> bool {
        let Some(Before { registers: then, step, enters_handler }) = self.before.take() else {
            return true;
        };
        let tid = self.tid;
        let word_at_sp = || read_word(tid, now.sp, now.word);
        let system_call = step == Step::SystemCall;
        let transfer = match step {
            _ if enters_handler => {
                self.truth.interrupt(self.resume_address(&then, now), then.sp);
                self.truth.call(now.link.unwrap_or_else(word_at_sp), now.sp);
                Transfer::Local
            }
            // The instruction has faulted, or a signal has come first.
            _ if (now.pc, now.sp) == (then.pc, then.sp) => return system_call,
            Step::Call { return_address } => {
                self.truth.call(return_address, now.sp);
                Transfer::Local
            }
            Step::Pop | Step::Jump { .. } if self.go.is_some() => self.follow_go(then.pc, now.pc),
            Step::Pop => self.truth.ret(now.pc, then.sp, now.sp, word_at_sp),
            Step::Jump { untaken } if untaken != Some(now.pc) => match now.link {
                Some(_) => self.truth.branch(now.pc, now.sp),
                None => self.truth.jump(now.pc, now.sp.wrapping_sub(now.word), now.sp),
            },
            Step::SystemCall if self.truth.in_trampoline() => {
                self.truth.pop();
                Transfer::Local
            }
            _ => return system_call,
        };
        self.settle((transfer == Transfer::NonLocal).then_some(now.pc), report);
        system_call
    }

    /// Go's stacks move, so a return or a computed jump `from` there `to` here counts by address.
    fn follow_go(&mut self, from: u64, to: u64) -> Transfer {
        if self.go.as_ref().is_some_and(|go| go.resumes(from))
            && self.truth.addresses().next() != Some(to)
        {
            return self.truth.resume(to);
        }
        if self.truth.addresses().next() == Some(to) {
            self.truth.pop();
        }
        Transfer::Local
    }

    /// Where a thread that was at `then` goes on, once the handler that starts at `now` returns.
    fn resume_address(&self, then: &Registers, now: &Registers) -> u64 {
        // Only the signal frame shows whether the kernel has chosen to restart a system call.
        let saved = |&address: &u64| {
            let frame = read(self.tid, now.sp..now.sp + SIGNAL_FRAME_WORDS * now.word);
            frame.chunks(now.word as usize).any(|saved| number(saved) == address)
        };
        then.other_resumption.filter(saved).unwrap_or(then.pc)
    }

    pub fn has_doubts(&self) -> bool {
        !self.doubts.is_empty()
    }

    /// Decides the doubts, now that the function has been left; for `arrival`, if non-locally.
    pub fn settle(&mut self, arrival: Option<u64>, report: &mut Report) {
        for Doubt { place, last, answer, mistake } in self.doubts.drain(..) {
            // A dynamic linker empties the stack, and then jumps to the program's entry.
            let emptied = answer.callers.is_empty() && self.truth.addresses().next().is_none();
            if arrival.is_none() || !(emptied || self.truth.bears_out(&answer, arrival)) {
                report.wrong += 1;
                report.mistakes.entry(place).or_insert(mistake);
            } else if let Some(reason) = answer.incomplete {
                report.add_incomplete(&last, reason);
            } else {
                report.complete += 1;
                report.in_transit += 1;
            }
        }
    }

    fn is_true(&self, answer: &Answer) -> bool {
        let frames = [&[answer.pc], &answer.callers[..]].concat();
        if self.go.as_ref().is_some_and(|go| go.leaves_goroutine(&frames)) {
            // The scheduler will come back to the goroutine, but does not run on its behalf.
            return self
                .truth
                .addresses()
                .take(answer.callers.len())
                .eq(answer.callers.iter().copied());
        }
        self.truth.bears_out(answer, None)
    }

    /// Compares `answer`, for the instruction at `pc`, with the truth.
    pub fn judge(
        &mut self,
        pc: u64,
        answer: Answer,
        files: &mut Files,
        report: &mut Report,
    ) -> Result<()> {
        report.instructions += 1;
        report.handed_off += u64::from(answer.handed_off);
        let is_true = answer.pc == pc && self.is_true(&answer);
        if is_true && answer.incomplete.is_none() {
            report.complete += 1;
            return Ok(());
        }
        let space = AddressSpace::read(self.tid.as_raw(), files)?;
        let describe = |address| space.describe(address, files);
        let last = describe(answer.callers.last().copied().unwrap_or(pc));
        match answer.incomplete {
            Some(reason) if is_true => report.add_incomplete(&last, reason),
            _ => {
                let expected =
                    [pc].into_iter().chain(self.truth.addresses()).map(describe).collect();
                let found =
                    [answer.pc].into_iter().chain(answer.callers.iter().copied()).map(describe);
                let mistake =
                    Mistake { expected, found: found.chain(answer.incomplete.clone()).collect() };
                self.doubts.push(Doubt { place: describe(pc), last, answer, mistake });
            }
        }
        Ok(())
    }
}
