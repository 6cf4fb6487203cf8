// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Follows a Go thread between its goroutine's stack and its system stack.
//!
//! The functions that switch leave no trace on either stack. Whether one has switched yet shows in
//! its SP, and where it came from is in the runtime's structures.

use runwind_core::address::Address;
use runwind_core::goroutine::{GoThread, Goroutine, ROOT_FRAME_LIMIT};
use runwind_elf::{CgoCall, GoSwitch};

use super::{sized_rule, with_caller_link, GoFrame, Role};
use crate::arch::Arch;
use crate::registers::Registers;
use crate::rule::{Rule, Value};
use crate::snapshot::Snapshot;
use crate::End;

/// What one walk has learnt of the thread, from the frames that it has passed.
pub struct Switches<'a> {
    arch: &'static Arch,
    snapshot: &'a Snapshot<'a>,
    thread_pointer: u64,
    thread: Option<GoThread>,
    /// The top of the system stack while the present frame ran, if a callback has since lowered it.
    outer_system_sp: Option<u64>,
    callee: Role,
    /// The last that a callee has done to the goroutine.
    departure: Role,
}

impl<'a> Switches<'a> {
    pub fn new(arch: &'static Arch, snapshot: &'a Snapshot<'a>, thread_pointer: u64) -> Self {
        let (thread, callee, departure) = (None, Role::Other, Role::Other);
        Self { arch, snapshot, thread_pointer, thread, outer_system_sp: None, callee, departure }
    }

    /// For a goroutine that is off its `thread`, and so cannot be found from that.
    pub fn with_thread(self, thread: Option<GoThread>) -> Self {
        Self { thread, ..self }
    }

    /// Notes a frame that the walk has left.
    pub fn pass(&mut self, frame: Option<&GoFrame>) {
        self.callee = frame.map_or(Role::Other, |frame| frame.role);
        if matches!(
            (self.departure, self.callee),
            (Role::Other, Role::Preempts) | (_, Role::Schedules)
        ) {
            self.departure = self.callee;
        }
    }

    /// The rule for `frame`, if its function switches stacks.
    pub fn rule(&mut self, frame: &GoFrame, registers: &Registers) -> Option<Result<Rule, End>> {
        let (switch, size) = frame.switch?;
        let rule = self.leave(switch, size, frame, registers);
        Some(rule.map(|rule| Rule { switches_stack: true, ..rule }))
    }

    fn leave(
        &mut self,
        switch: GoSwitch,
        size: i64,
        frame: &GoFrame,
        registers: &Registers,
    ) -> Result<Rule, End> {
        let (arch, sp) = (self.arch, registers.sp);
        let has_called_out = !registers.pc.is_instruction() && self.callee != Role::SavesState;
        let sized = |sp| Ok(sized_rule(arch, Value::Constant(sp), size));
        if switch == GoSwitch::Mcall && has_called_out {
            return Err(End::Outermost);
        }
        if switch == GoSwitch::Morestack && self.departure == Role::Schedules {
            return Err(End::Outermost);
        }
        let abi = arch.go.as_ref().ok_or(End::NoUnwindData)?;
        if let Some(call) = frame.cgo_call.as_ref().filter(|_| has_called_out) {
            return self.leave_c(call, size, sp);
        }

        let thread = self.thread(registers).ok_or(End::UnreadableMemory)?;
        let system_sp = self.outer_system_sp.unwrap_or(thread.system.saved_sp);
        let below_top = system_sp.wrapping_sub(sp);
        let goroutine = thread.current.as_ref().ok_or(End::UnreadableMemory);
        let is_on_goroutine = goroutine.is_ok_and(|g| g.stack.contains(&sp));
        match switch {
            GoSwitch::Systemstack if below_top == 0 => sized(goroutine?.saved_sp),
            GoSwitch::Systemstack => sized(sp),
            GoSwitch::Mcall if below_top <= ROOT_FRAME_LIMIT => Err(End::Outermost),
            GoSwitch::Morestack if below_top <= ROOT_FRAME_LIMIT => match goroutine {
                Ok(goroutine) => {
                    Ok(self.resuming(goroutine.saved_sp, goroutine, goroutine.saved_link))
                }
                Err(_) if self.departure == Role::Preempts => Err(End::Outermost),
                Err(end) => Err(end),
            },
            GoSwitch::Mcall | GoSwitch::Morestack => {
                let mut rule = sized(sp)?;
                if self.has_lost_link(frame, registers) {
                    rule.ra = Value::Constant(goroutine?.saved_pc);
                }
                Ok(if switch == GoSwitch::Mcall { rule } else { with_caller_link(arch, rule) })
            }
            GoSwitch::Gogo if is_on_goroutine => {
                // The saved link register is cleared once it has been loaded.
                let loaded = arch.link.and_then(|link| registers.get(arch, link).ok());
                let link = Some(goroutine?.saved_link).filter(|&link| link != 0).or(loaded);
                Ok(Rule { interrupts: true, ..self.resuming(sp, goroutine?, link.unwrap_or(0)) })
            }
            GoSwitch::Gogo if self.has_lost_link(frame, registers) => Err(End::UnknownRegister),
            GoSwitch::Gogo => sized(sp),
            GoSwitch::Asmcgocall => {
                let has_made_frame =
                    |call: &CgoCall| below_top.wrapping_sub(call.size) < call.alignment;
                let has_switched =
                    below_top == 0 || frame.cgo_call.as_ref().is_some_and(has_made_frame);
                match goroutine {
                    _ if is_on_goroutine => sized(sp),
                    Ok(goroutine) if has_switched => sized(goroutine.saved_sp),
                    _ if frame.extent.start == 0 => sized(sp),
                    _ => Err(End::NoUnwindData),
                }
            }
            GoSwitch::Cgocallback => {
                let home = if is_on_goroutine { system_sp } else { sp };
                if home == system_sp {
                    self.outer_system_sp = Some(self.word(home.wrapping_add(abi.callback_slot))?);
                }
                sized(home)
            }
        }
    }

    /// The rule of `asmcgocall` while C runs, from what it has left at `sp` to find its way back.
    fn leave_c(&self, call: &CgoCall, size: i64, sp: u64) -> Result<Rule, End> {
        let g = self.word(sp.wrapping_add(call.goroutine_slot))?;
        let depth = self.word(sp.wrapping_add(call.depth_slot))?;
        let home = Goroutine::sp_beneath_c(g, depth, &|at| self.word(at.0).ok());
        let mut rule =
            sized_rule(self.arch, Value::Constant(home.ok_or(End::UnreadableMemory)?), size);
        let register = self.arch.go_g.filter(|_| g != 0);
        rule.saved.extend(register.map(|register| (register, Value::Constant(g))));
        Ok(rule)
    }

    /// The rule that leads to where `goroutine` goes on.
    fn resuming(&self, sp: u64, goroutine: &Goroutine, link: u64) -> Rule {
        let arch = self.arch;
        let cfa = Value::Constant(sp).plus(-arch.sp_off());
        let mut saved = sized_rule(arch, Value::Constant(sp), 0).saved;
        saved.push((arch.fp, Value::Unknown));
        saved.extend(arch.link.map(|register| (register, Value::Constant(link))));
        Rule { saved, ..Rule::new(cfa, Value::Constant(goroutine.saved_pc)) }
    }

    /// Whether a function without a frame has overwritten its link register, by a call.
    fn has_lost_link(&self, frame: &GoFrame, registers: &Registers) -> bool {
        self.arch.link.is_some_and(|link| {
            let is_own = |address: u64| {
                frame.extent.contains(&(address.wrapping_sub(registers.pc.value()) as i64))
            };
            !registers.pc.is_instruction() || registers.get(self.arch, link).map_or(true, is_own)
        })
    }

    fn word(&self, address: u64) -> Result<u64, End> {
        self.snapshot.number(address, self.arch.word)
    }

    /// The thread, by the `g` that a frame with `registers` or the topmost one has.
    pub fn thread(&mut self, registers: &Registers) -> Option<GoThread> {
        if self.thread.is_none() {
            let (arch, word) = (self.arch, |Address(at)| self.word(at).ok());
            let frames = [registers.clone(), Registers::top(arch, self.snapshot)];
            let in_register = frames.iter().filter_map(|frame| frame.get(arch, arch.go_g?).ok());
            let locals = arch.first_thread_locals.clone().step_by(8);
            let locals =
                locals.filter_map(|offset| word(Address(self.thread_pointer).offset(offset)?));
            self.thread = GoThread::find(in_register.chain(locals), &word);
        }
        self.thread.clone()
    }
}
