// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One step: from a frame to its caller.

use super::address::{Address, CodeAddress};
use super::arch::Arch;
use super::goroutine::{GoRegister, GoThread, Goroutine, ROOT_FRAME_LIMIT};
use super::rule::{Base, Indirect, Recovery, Register, Rule};
use super::trace::End;

/// Rules can read the registers below this number.
const REGISTER_LIMIT: u16 = 32;

/// Memory could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault;

impl From<Fault> for End {
    fn from(_: Fault) -> Self {
        Self::UnreadableMemory
    }
}

/// The memory of the process being unwound.
pub trait Memory {
    /// Fills `buffer` from `address`.
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault>;

    /// The stack word at `address`.
    fn word(&self, address: Address) -> Result<u64, Fault> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes)?;
        Ok(u64::from_ne_bytes(bytes))
    }

    /// For the hot loop: a reader of the stack words that are at hand. Others are `None` or 0.
    #[inline(always)]
    fn peeker(&self) -> impl Fn(Address) -> Option<u64> {
        |address| self.word(address).ok()
    }
}

/// The registers of the thread being unwound, where it stopped.
pub trait Registers {
    /// The next instruction to run.
    fn pc(&self) -> Address;

    /// The value of `register`, if it is known.
    fn get(&self, register: Register) -> Option<u64>;

    /// The same, for a number that no table has chosen.
    #[inline(always)]
    fn get_fixed(&self, register: Register) -> Option<u64> {
        self.get(register)
    }
}

/// Where a frame's registers, other than PC, SP and FP, can be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Context {
    /// Nowhere: the frame made a call.
    Called,
    /// Only the link register is known: the frame called Go's `morestack` before it had saved that.
    Linked(u64),
    /// Nowhere: the frame was interrupted, but only a table says so.
    Opaque,
    /// In the thread's [`Registers`].
    Thread,
    /// In the signal frame at this address.
    Signal(Address),
}

/// The frame that a walk has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// The next instruction to run, or the return address.
    pub pc: Address,
    /// The stack pointer.
    pub sp: Address,
    /// The frame pointer register, unless it is undefined or could not be recovered.
    pub fp: Option<u64>,
    /// The other registers.
    pub context: Context,
}

impl Cursor {
    /// The topmost frame of a thread.
    pub fn top<A: Arch>(registers: &impl Registers) -> Self {
        Self {
            pc: registers.pc(),
            sp: Address(registers.get_fixed(A::SP).unwrap_or(0)),
            fp: registers.get_fixed(A::FP),
            context: Context::Thread,
        }
    }

    /// Whether the frame was stopped at an arbitrary instruction, and so is a topmost one.
    #[inline]
    pub fn interrupted(&self) -> bool {
        !matches!(self.context, Context::Called | Context::Linked(_))
    }

    /// `pc`, with what kind of address it is.
    #[inline]
    pub fn code_address(&self) -> CodeAddress {
        CodeAddress::new(self.pc.0, self.interrupted())
    }

    /// The address to find the rule by.
    #[inline]
    pub fn lookup_address(&self) -> Address {
        Address(self.code_address().for_lookup())
    }

    /// The caller's stack pointer, once it has passed the checks.
    #[inline]
    pub(super) fn caller_sp<A: Arch>(&self, cfa: Address) -> Result<Address, End> {
        let sp = cfa.offset(A::SP_OFF).ok_or(End::WrongDirection)?;
        if sp <= self.sp && !(sp == self.sp && self.context != Context::Called) {
            return Err(End::WrongDirection);
        }
        if sp.0 & A::SP_ALIGNMENT_MASK != 0 {
            return Err(End::MisalignedStack);
        }
        Ok(sp)
    }

    /// The caller, according to `rule`.
    #[inline(always)]
    pub fn step<A: Arch>(
        &self,
        rule: &Rule,
        registers: &impl Registers,
        memory: &impl Memory,
    ) -> Result<Self, End> {
        if rule.is_outermost() {
            return Err(End::Outermost);
        }
        match GoRegister::of(rule.cfa) {
            None => self.step_on_stack::<A>(rule, registers, memory),
            Some(base) => self.step_across::<A>(base, rule, registers, memory),
        }
    }

    /// The caller of a frame that ends in the record which FP points to.
    #[inline(always)]
    pub fn leave_record<A: Arch>(&self, memory: &impl Memory) -> Option<Self> {
        let record = Address(self.fp?);
        let sp = self.caller_sp::<A>(record.offset(16)?).ok()?;
        let (fp, pc) = (memory.word(record).ok()?, memory.word(record.offset(8)?).ok()?);
        Some(Self { pc: A::strip_return_address(pc), sp, fp: Some(fp), context: Context::Called })
    }

    /// The caller of a frame in which Go switches stacks. `rule` counts from `base`.
    #[cold]
    #[inline(never)]
    fn step_across<A: Arch>(
        &self,
        base: GoRegister,
        rule: &Rule,
        registers: &impl Registers,
        memory: &impl Memory,
    ) -> Result<Self, End> {
        let word = |address| memory.word(address).ok();
        // C code may use the register for something else. Then only the hand-off finds the thread.
        let thread = || {
            let g = A::GO_G.and_then(|register| registers.get(register));
            GoThread::find(g, &word).ok_or(End::UnknownRegister)
        };
        let (slot, offset) = match rule.cfa {
            Recovery::Indirect(Indirect { offset, addend, .. }) => (offset.into(), addend),
            Recovery::Value(_, offset) => (0, offset),
            _ => return Err(End::BadTable),
        };
        let beneath_c = |distance: i64| {
            let depth = self.sp.offset(slot)?;
            Goroutine::sp_beneath_c(word(depth.offset(distance)?)?, word(depth)?, &word)
        };
        let sp = match base {
            GoRegister::Goroutine => {
                let GoThread { system, current, .. } = thread()?;
                match current {
                    Some(goroutine) if self.sp.0 == system.saved_sp => Some(goroutine.saved_sp),
                    Some(goroutine) if goroutine.stack.contains(&self.sp.0) => Some(self.sp.0),
                    _ => None,
                }
            }
            GoRegister::Resumed => return self.resume_goroutine::<A>(thread()?),
            GoRegister::Idle => {
                let GoThread { system, current, .. } = thread()?;
                (current.is_none() && system.stack.contains(&self.sp.0)).then_some(self.sp.0)
            }
            GoRegister::Chained => self.fp,
            GoRegister::CgoDepthFirst => beneath_c(8),
            GoRegister::CgoDepthLast => beneath_c(-8),
        };
        let home = Self { sp: Address(sp.ok_or(End::UnknownRegister)?), ..*self };
        let rule = Rule { cfa: Recovery::Value(Base::Register(A::SP), offset), ..*rule };
        home.step_on_stack::<A>(&rule, registers, memory)
    }

    /// The caller of `morestack`, once that is at the top of the system stack of `thread`.
    fn resume_goroutine<A: Arch>(&self, thread: GoThread) -> Result<Self, End> {
        if thread.system.saved_sp.wrapping_sub(self.sp.0) > ROOT_FRAME_LIMIT {
            return Err(End::UnknownRegister);
        }
        // A goroutine that was preempted has left the thread.
        let Goroutine { saved_pc, saved_sp, saved_link, .. } =
            thread.current.ok_or(End::Outermost)?;
        let context = if A::LINK.is_some() { Context::Linked(saved_link) } else { Context::Called };
        Ok(Self { pc: Address(saved_pc), sp: Address(saved_sp), fp: None, context })
    }

    #[inline(always)]
    fn step_on_stack<A: Arch>(
        &self,
        rule: &Rule,
        registers: &impl Registers,
        memory: &impl Memory,
    ) -> Result<Self, End> {
        let register = |register| self.register::<A>(register, registers, memory);
        let recover = |recovery, cfa: Option<Address>| {
            let (Recovery::Value(base, offset) | Recovery::Saved(base, offset)) = recovery else {
                return Err(End::BadTable);
            };
            let base = match base {
                Base::Cfa => cfa.ok_or(End::BadTable)?,
                Base::Register(number) => Address(register(number)?),
            };
            let address = base.offset(offset.into()).ok_or(End::UnreadableMemory)?;
            match recovery {
                Recovery::Saved(..) => Ok(memory.word(address)?),
                _ => Ok(address.0),
            }
        };

        let cfa = match rule.cfa {
            Recovery::Indirect(Indirect { base, index, offset, addend }) => {
                let indexed = index.map_or(Ok(0), register)?.wrapping_mul(Indirect::SCALE);
                let slot = Address(register(base)?.wrapping_add(indexed)).offset(offset.into());
                Address(memory.word(slot.ok_or(Fault)?)?).offset(addend.into()).ok_or(Fault)?
            }
            recovery => Address(recover(recovery, None)?),
        };
        // A signal handler may run on a stack of its own, and may interrupt any instruction.
        let sp = if rule.signal {
            cfa.offset(A::SP_OFF).ok_or(End::WrongDirection)?
        } else {
            self.caller_sp::<A>(cfa)?
        };
        let ra = match rule.ra {
            Recovery::Retained => register(A::LINK.ok_or(End::BadTable)?)?,
            recovery => recover(recovery, Some(cfa))?,
        };
        let fp = match rule.fp {
            Recovery::Undefined => None,
            Recovery::Retained => self.fp,
            // Most callers can be left without it.
            recovery => recover(recovery, Some(cfa)).ok(),
        };
        let context = if rule.signal { Context::Opaque } else { Context::Called };
        Ok(Self { pc: A::strip_return_address(ra), sp, fp, context })
    }

    /// The frame that the signal whose frame is at `frame` interrupted.
    pub fn interrupted_by<A: Arch>(frame: Address, memory: &impl Memory) -> Result<Self, End> {
        let saved = |register| saved_by_signal::<A>(frame, register, memory);
        Ok(Self {
            pc: Address(saved(A::PC)?),
            sp: Address(saved(A::SP)?),
            fp: Some(saved(A::FP)?),
            context: Context::Signal(frame),
        })
    }

    #[inline(always)]
    fn register<A: Arch>(
        &self,
        register: Register,
        registers: &impl Registers,
        memory: &impl Memory,
    ) -> Result<u64, End> {
        match self.context {
            _ if register == A::SP => Ok(self.sp.0),
            _ if register == A::FP => self.fp.ok_or(End::UnknownRegister),
            Context::Linked(link) if Some(register) == A::LINK => Ok(link),
            Context::Called | Context::Linked(_) | Context::Opaque => Err(End::UnknownRegister),
            Context::Thread => registers.get(register).ok_or(End::UnknownRegister),
            Context::Signal(frame) if register.0 < REGISTER_LIMIT => {
                // The number is from a table, and indexes one: a mispredicted check must not count.
                let register = Register(core::hint::black_box(register.0) % REGISTER_LIMIT);
                saved_by_signal::<A>(frame, register, memory)
            }
            Context::Signal(_) => Err(End::UnknownRegister),
        }
    }
}

fn saved_by_signal<A: Arch>(
    frame: Address,
    register: Register,
    memory: &impl Memory,
) -> Result<u64, End> {
    let slot = A::signal_slot(register).ok_or(End::UnknownRegister)?;
    Ok(memory.word(frame.offset(slot.into()).ok_or(Fault)?)?)
}
