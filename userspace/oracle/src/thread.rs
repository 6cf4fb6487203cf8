// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One stepped thread: what its last instruction did, and the verdict on each answer.

use std::fs;

use anyhow::Result;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
use nix::libc::user_regs_struct;
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::process::{read, read_word, word_size, AddressSpace, Files};
use crate::report::{Mistake, Report};
use crate::truth::{Transfer, Truth};
use crate::unwinders::Answer;

/// What the kernel leaves in the register of results while it may restart a system call.
const RESTART_CODES: std::ops::RangeInclusive<i32> = -516..=-512;

/// The thread as it was when it was last resumed.
struct Before {
    registers: user_regs_struct,
    instruction: Instruction,
    /// It was sent a signal that it has a handler for.
    enters_handler: bool,
}

/// A complete answer that is not the present stack. While a function such as longjmp switches
/// stacks, the one that it is about to arrive on is as true as the one that it leaves.
struct Doubt {
    place: String,
    callers: Vec<u64>,
    mistake: Mistake,
}

pub struct Thread {
    tid: Pid,
    pub truth: Truth,
    before: Option<Before>,
    doubts: Vec<Doubt>,
}

impl Thread {
    pub fn new(tid: Pid, truth: Truth) -> Self {
        Self { tid, truth, before: None, doubts: Vec::new() }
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
    pub fn prepare(&mut self, registers: user_regs_struct, enters_handler: bool) -> bool {
        let (pc, bitness) = (registers.rip, 8 * word_size(&registers) as u32);
        let code = read(self.tid, pc..pc.saturating_add(15));
        let instruction = Decoder::with_ip(bitness, &code, pc, DecoderOptions::NONE).decode();
        self.before = Some(Before { registers, instruction, enters_handler });
        instruction.mnemonic() == Mnemonic::Int3
    }

    /// Brings the truth up to `now`. Returns whether the thread has been in a system call.
    pub fn catch_up(&mut self, now: &user_regs_struct, report: &mut Report) -> bool {
        let Some(Before { registers: then, instruction, enters_handler }) = self.before.take()
        else {
            return true;
        };
        let (tid, word) = (self.tid, word_size(now));
        let word_at_sp = || read_word(tid, now.rsp, word);
        let system_call = matches!(
            instruction.mnemonic(),
            Mnemonic::Syscall | Mnemonic::Sysenter | Mnemonic::Int
        );
        let transfer = match instruction.mnemonic() {
            _ if enters_handler => {
                self.truth.interrupt(self.resume_address(&then, now), then.rsp);
                self.truth.call(word_at_sp(), now.rsp);
                Transfer::Local
            }
            // The instruction has faulted, or a signal has come first.
            _ if (now.rip, now.rsp) == (then.rip, then.rsp) => return system_call,
            Mnemonic::Call if !self.fetches_own_address(&instruction, now) => {
                self.truth.call(instruction.next_ip(), now.rsp);
                Transfer::Local
            }
            Mnemonic::Ret => self.truth.ret(now.rip, then.rsp, now.rsp, word_at_sp),
            Mnemonic::Jmp if instruction.is_jmp_near_indirect() => {
                self.truth.jump(now.rip, now.rsp.wrapping_sub(word), now.rsp)
            }
            _ if system_call && self.truth.in_trampoline() => {
                self.truth.pop();
                Transfer::Local
            }
            _ => return system_call,
        };
        self.settle((transfer == Transfer::NonLocal).then_some(now.rip), report);
        system_call
    }

    /// 32-bit code calls the next instruction, a pop, to learn where it is.
    fn fetches_own_address(&self, call: &Instruction, now: &user_regs_struct) -> bool {
        const POP_REGISTER: std::ops::RangeInclusive<u64> = 0x58..=0x5f;
        now.rip == call.next_ip() && POP_REGISTER.contains(&read_word(self.tid, now.rip, 1))
    }

    /// Where a thread that was at `then` goes on, once the handler that starts at `now` returns.
    fn resume_address(&self, then: &user_regs_struct, now: &user_regs_struct) -> u64 {
        let word = word_size(now) as usize;
        let restart = then.rip.wrapping_sub(2);
        // Only the signal frame shows whether the kernel has chosen to restart the call.
        let saved = |address: u64| {
            let frame = read(self.tid, now.rsp..now.rsp + 256);
            frame.chunks(word).any(|saved| saved == &address.to_le_bytes()[..word])
        };
        let in_call = then.orig_rax as i32 >= 0 && RESTART_CODES.contains(&(then.rax as i32));
        if in_call && saved(restart) {
            restart
        } else {
            then.rip
        }
    }

    /// Decides the doubts, now that the function has been left; for `arrival`, if non-locally.
    pub fn settle(&mut self, arrival: Option<u64>, report: &mut Report) {
        for Doubt { place, callers, mistake } in self.doubts.drain(..) {
            // A dynamic linker empties the stack, and then jumps to the program's entry.
            let emptied = callers.is_empty() && self.truth.addresses().next().is_none();
            let arrived =
                |pc| emptied || [pc].into_iter().chain(self.truth.addresses()).eq(callers);
            if arrival.is_some_and(arrived) {
                report.complete += 1;
                report.in_transit += 1;
            } else {
                report.wrong += 1;
                report.mistakes.entry(place).or_insert(mistake);
            }
        }
    }

    /// Compares `answer`, for the instruction at `pc`, with the truth.
    pub fn judge(
        &mut self,
        pc: u64,
        answer: Answer,
        files: &mut Files,
        report: &mut Report,
    ) -> Result<()> {
        let Answer { callers, incomplete } = answer;
        if incomplete.is_none() && self.truth.addresses().eq(callers.iter().copied()) {
            report.instructions += 1;
            report.complete += 1;
            return Ok(());
        }
        let space = AddressSpace::read(self.tid.as_raw(), files)?;
        let describe = |address| space.describe(address, files);
        report.instructions += 1;
        match incomplete {
            Some(reason) => {
                let last = describe(callers.last().copied().unwrap_or(pc));
                *report.incomplete_at.entry(format!("{last}: {reason}")).or_default() += 1;
                *report.incomplete.entry(reason).or_default() += 1;
            }
            None => {
                let expected = self.truth.addresses().map(describe).collect();
                let found = callers.iter().copied().map(describe).collect();
                let mistake = Mistake { expected, found };
                self.doubts.push(Doubt { place: describe(pc), callers, mistake });
            }
        }
        Ok(())
    }
}
