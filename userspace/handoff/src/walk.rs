// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The walk: from one frame's registers to the outermost frame.

use std::sync::Arc;

use crate::arch::Arch;
use crate::library::{Library, Objects};
use crate::link::Dialect;
use crate::plan::Plan;
use crate::reader::{Family, Reader, Root};
use crate::registers::Registers;
use crate::rule::{Rule, Scope, Value};
use crate::snapshot::{Mapping, Snapshot};
use crate::trace::{End, Finished, Frame, Method};
use crate::x86::Memo;

/// The most bytes that a program's entry code puts on the stack.
const ENTRY_FRAME_LIMIT: u64 = 256;
/// How many words of libgcc's frame are searched for its context.
const CONTEXT_REACH: usize = 1024;
/// The largest frame that is left by its frame pointer alone.
const UNDESCRIBED_FRAME_LIMIT: u64 = 1 << 16;
/// The most bytes that a function is taken to skip when it realigns its frame.
const REALIGNMENT_LIMIT: u64 = 128;

pub struct Walk<'a> {
    arch: &'static Arch,
    snapshot: &'a Snapshot<'a>,
    library: &'a mut Library,
    objects: &'a mut dyn Objects,
    depth: usize,
    /// The mapping that the last address was in. The next one usually is too.
    recent: Option<&'a Mapping>,
    /// What is learnt about generated code holds for this snapshot only.
    generated: Memo,
}

/// A frame that the walk has reached.
struct Position {
    registers: Registers,
    frame: Frame,
    /// The address is in executable memory.
    mapped: bool,
    plan: Option<Arc<Plan>>,
}

impl Position {
    fn is_return_address(&self) -> Option<bool> {
        match &self.plan {
            _ if !self.mapped => Some(false),
            plan => plan.as_ref()?.is_return_address,
        }
    }
}

impl<'a> Walk<'a> {
    pub fn new(
        snapshot: &'a Snapshot<'a>,
        library: &'a mut Library,
        objects: &'a mut dyn Objects,
        depth: usize,
    ) -> Self {
        let arch = Arch::of(snapshot.architecture);
        Self { arch, snapshot, library, objects, depth, recent: None, generated: Memo::default() }
    }

    /// Adds to `frames` the frame that has `registers`, which `method` found, and its callers.
    pub fn run(
        &mut self,
        mut frames: Vec<Frame>,
        registers: Registers,
        method: Method,
    ) -> Finished {
        let mut position = self.locate(registers, method);
        let end = loop {
            if frames.len() >= self.depth {
                break End::DepthLimit;
            }
            frames.push(position.frame);
            match self.step(&position) {
                Ok(caller) => position = caller,
                Err(end) => break end,
            }
        };
        Finished { frames, end }
    }

    /// Whether `frame` claims a return address that no call precedes.
    pub fn is_impossible(&mut self, frame: &Frame) -> bool {
        !frame.interrupted
            && frame.object != Frame::NO_OBJECT
            && (self.library.plan(self.arch, frame, self.objects))
                .is_some_and(|plan| plan.is_return_address == Some(false))
    }

    fn generated_code(&self) -> Reader<'_> {
        Reader::new(self.arch, self.snapshot, &self.generated)
    }

    fn locate(&mut self, mut registers: Registers, method: Method) -> Position {
        if !registers.interrupted {
            registers.pc = self.snapshot.return_address(registers.pc, registers.sp);
        }
        let Registers { pc, interrupted, .. } = registers;
        let address = registers.lookup_address();
        let mut frame = Frame { offset: pc, object: Frame::NO_OBJECT, method, interrupted };
        let mut mappings = self.recent.into_iter().chain(self.snapshot.mappings);
        let Some(mapping) = mappings.find(|mapping| mapping.contains(address)) else {
            return Position { registers, frame, mapped: false, plan: None };
        };
        self.recent = Some(mapping);
        let plan = if mapping.object == Frame::NO_OBJECT {
            let reader = self.generated_code();
            Some(Arc::new(Plan::for_generated(&reader, self.snapshot, mapping, pc, interrupted)))
        } else {
            (frame.object, frame.offset) = (mapping.object, mapping.offset_of(pc));
            self.library.plan(self.arch, &frame, self.objects)
        };
        Position { registers, frame, mapped: true, plan }
    }

    /// The caller that `rule` gives, unless it cannot be one.
    fn follow(&mut self, from: &Position, rule: &Rule, method: Method) -> Result<Position, End> {
        let scope = Scope { arch: self.arch, frame: &from.registers, snapshot: self.snapshot };
        let caller = self.locate(rule.apply(scope)?, method);
        match caller.is_return_address() {
            Some(false) if !rule.interrupts => Err(End::BadReturnAddress),
            _ => Ok(caller),
        }
    }

    fn step(&mut self, from: &Position) -> Result<Position, End> {
        let Some(plan) = &from.plan else {
            return if from.mapped { Err(End::NoUnwindData) } else { self.leave_wild_call(from) };
        };
        if self.is_root(plan, &from.registers) {
            return Err(End::Outermost);
        }
        if let Some(rule) = &plan.overwritten {
            return self.leave_overwritten(from, rule).ok_or(End::NoUnwindData);
        }
        let described = match &plan.described {
            Ok((rule, method)) => self.follow(from, rule, *method),
            Err(end) => Err(*end),
        };
        if let Some(rule) = &plan.correction {
            return self.overrule(from, rule, described);
        }
        let end = match described {
            // The description is missing, or wrong here. The instructions may still be clear.
            Err(
                end @ (End::NoUnwindData
                | End::BadReturnAddress
                | End::WrongDirection
                | End::MisalignedStack
                | End::UnreadableMemory
                | End::BadTable),
            ) if !plan.misleading => end,
            result => return result,
        };
        match self.infer(from, plan) {
            Err(End::NoUnwindData) if end == End::NoUnwindData => {
                let caller = match &self.arch.family {
                    Family::X86(_) => self.follow_frame_pointer(from),
                    Family::Link(dialect) => self.follow_chain(from, dialect),
                };
                caller.ok_or(end)
            }
            Err(_) if end != End::NoUnwindData => Err(end),
            result => result,
        }
    }

    /// The `described` caller if the `correction` leads there too, or else where that leads.
    fn overrule(
        &mut self,
        from: &Position,
        correction: &Rule,
        described: Result<Position, End>,
    ) -> Result<Position, End> {
        let actual = match (self.follow(from, correction, Method::Inferred), &described) {
            (Err(_), Err(End::Outermost)) => return described,
            (actual, _) => actual?,
        };
        let arch = self.arch;
        let agrees = |described: &Position| {
            [arch.pc, arch.sp].iter().chain(arch.callee_saved).all(|&register| {
                actual.registers.get(arch, register) == described.registers.get(arch, register)
            })
        };
        Ok(described.ok().filter(agrees).unwrap_or(actual))
    }

    fn is_root(&self, plan: &Plan, registers: &Registers) -> bool {
        let used = self.snapshot.initial_sp.checked_sub(registers.sp);
        match plan.root {
            Some(Root::Always) => true,
            Some(Root::InChild) => registers.get(self.arch, self.arch.result) == Ok(0),
            Some(Root::AtEntry) => {
                self.snapshot.initial_sp.abs_diff(registers.sp) <= ENTRY_FRAME_LIMIT
            }
            // The entry code's callees begin at the first SP, if a call pushes nothing.
            None if self.arch.link().is_some() => {
                let near = used.is_some_and(|used| used <= ENTRY_FRAME_LIMIT);
                near && plan.described.is_err() && self.ends_the_chain(registers)
            }
            // Above the first SP there are only the program's arguments.
            None => plan.described.is_err() && used == Some(0) && registers.sp != 0,
        }
    }

    /// Whether a frame that made a call has a record of its own that names no caller, as when
    /// musl's entry code has cleared FP and the link register, and jumped on.
    fn ends_the_chain(&self, registers: &Registers) -> bool {
        let (arch, sp) = (self.arch, registers.sp);
        let word = |offset| self.snapshot.number(sp.wrapping_add(offset), arch.word).ok();
        matches!(&arch.family, Family::Link(dialect) if dialect.chains_records)
            && !registers.interrupted
            && registers.get(arch, arch.fp) == Ok(sp)
            && word(0) == Some(0)
            && word(8).map(|saved| self.snapshot.return_address(saved, sp)) == Some(0)
    }

    /// The caller according to the instructions, if all readings that give one give the same.
    fn infer(&mut self, from: &Position, plan: &Plan) -> Result<Position, End> {
        let Position { frame, registers, .. } = from;
        let rules = plan.inferred.get_or_init(|| match frame.object {
            Frame::NO_OBJECT => {
                self.generated_code().instructions.infer(registers.pc, frame.interrupted)
            }
            _ => self.library.infer(frame),
        });
        let mut found = Err(End::NoUnwindData);
        for rule in rules {
            match (self.follow(from, rule, Method::Inferred), &found) {
                (Ok(other), Ok::<Position, _>(first))
                    if other.registers.sp != first.registers.sp =>
                {
                    return Err(End::NoUnwindData);
                }
                // Generated code is seldom in the snapshot, so its calls cannot be checked.
                (Ok(caller), Err(_))
                    if caller.plan.is_some() || caller.is_return_address().is_some() =>
                {
                    found = Ok(caller);
                }
                (Err(end @ (End::UnknownRegister | End::StackCopyTooShort)), Err(_)) => {
                    found = Err(end);
                }
                _ => {}
            }
        }
        found
    }

    /// libgcc keeps a context for the frame that it overwrites, among that frame's variables. It
    /// holds the CFA and, next to it, the true return address. The saved registers are lost.
    fn leave_overwritten(&mut self, from: &Position, rule: &Rule) -> Option<Position> {
        let (arch, snapshot, word) = (self.arch, self.snapshot, self.arch.word);
        let mut rule = Rule::new(rule.cfa.clone(), Value::Constant(0));
        let sp = rule.apply(Scope { arch, frame: &from.registers, snapshot }).ok()?.sp;
        let cfa = sp.wrapping_add_signed(-arch.sp_off);
        let mut slots = (from.registers.sp..sp).step_by(word.into()).take(CONTEXT_REACH);
        slots.find_map(|slot| {
            snapshot.number(slot, word).ok().filter(|&value| value == cfa)?;
            let address = snapshot.number(slot + u64::from(word), word).ok()?;
            rule = Rule::new(rule.cfa.clone(), Value::Constant(address));
            rule.saved.extend(arch.callee_saved.iter().map(|&register| (register, Value::Unknown)));
            let caller = self.follow(from, &rule, Method::Inferred).ok()?;
            (caller.is_return_address() == Some(true)).then_some(caller)
        })
    }

    /// A call through a bad pointer has faulted at its target, before anything ran there.
    fn leave_wild_call(&mut self, from: &Position) -> Result<Position, End> {
        let rule = self.arch.entry_rule();
        let caller = self.follow(from, &rule, Method::Inferred).ok();
        caller
            .filter(|caller| from.frame.interrupted && caller.is_return_address() == Some(true))
            .ok_or(End::NoUnwindData)
    }

    /// The last resort. If the function keeps no frame pointer, FP is some caller's, and following
    /// it would skip frames. Their return addresses would lie between SP and FP, so none may.
    fn follow_frame_pointer(&mut self, from: &Position) -> Option<Position> {
        let Position { registers, frame, .. } = from;
        let (arch, sp) = (self.arch, registers.sp);
        let fp = registers.get(arch, arch.fp).ok()?;
        fp.checked_sub(sp).filter(|&size| size <= UNDESCRIBED_FRAME_LIMIT)?;
        let caller = self.follow(from, &arch.frame_pointer_rule(), Method::FramePointer).ok()?;
        caller.plan.as_ref()?;
        // Generated frames hold pointers to code, and a JIT that keeps frame pointers does so in
        // every function that calls.
        let trusted = frame.object == Frame::NO_OBJECT && !frame.interrupted;
        for slot in (sp..fp).step_by(arch.word.into()) {
            let word = self.snapshot.number(slot, arch.word).ok()?;
            let above = slot.wrapping_add(arch.word.into());
            let skipped = self.locate(registers.caller(arch, word, above, false), frame.method);
            if skipped.is_return_address().unwrap_or(!trusted) {
                return None;
            }
        }
        // A realigned frame holds a copy of its return address, and ends only at the original.
        let above = caller.registers.sp..caller.registers.sp.saturating_add(REALIGNMENT_LIMIT);
        let copy = self.snapshot.number(fp.wrapping_add(arch.word.into()), arch.word);
        let original = |slot| self.snapshot.number(slot, arch.word) == copy;
        (trusted || !above.step_by(arch.word.into()).any(original)).then_some(caller)
    }

    /// The last resort where there is a link register. An interrupted function may have no frame
    /// of its own, and one that made a call must hold one return address and no more.
    fn follow_chain(&mut self, from: &Position, dialect: &Dialect) -> Option<Position> {
        let (arch, registers) = (self.arch, &from.registers);
        if registers.interrupted {
            return None;
        }
        let mut caller = self.follow(from, &(dialect.chain_rule)(), Method::FramePointer).ok()?;
        caller.plan.as_ref()?;
        if dialect.chains_records {
            let least = caller.registers.sp;
            caller.registers.sp = self.sp_from_record(&caller).filter(|&sp| sp >= least)?;
        }
        let size = caller.registers.sp.checked_sub(registers.sp)?;
        let mut count = 0;
        for offset in (0..Some(size).filter(|&it| it <= UNDESCRIBED_FRAME_LIMIT)?).step_by(8) {
            let slot = (registers.sp + offset).wrapping_add_signed(-arch.sp_off);
            let word = self.snapshot.number(slot, arch.word).ok()?;
            let held = registers.caller(arch, word, caller.registers.sp, false);
            let held = self.locate(held, Method::FramePointer);
            count += u32::from(held.is_return_address() != Some(false));
        }
        (count == 1).then_some(caller)
    }

    /// The SP of a frame whose FP points to its record, by where its rule says that record is.
    /// A rule that starts from FP neither tells SP nor needs it, so the lower bound stays.
    fn sp_from_record(&self, position: &Position) -> Option<u64> {
        let arch = self.arch;
        let (rule, _) = position.plan.as_ref()?.described.as_ref().ok()?;
        if matches!(rule.cfa, Value::Register(base, _) if base == arch.fp) {
            return Some(position.registers.sp);
        }
        let (_, Value::Load(record, 0)) = rule.saved.iter().find(|it| it.0 == arch.fp)? else {
            return None;
        };
        let (&Value::Cfa(slot), &Value::Register(base, size)) = (&**record, &rule.cfa) else {
            return None;
        };
        let fp = position.registers.get(arch, arch.fp).ok().filter(|_| base == arch.sp)?;
        fp.checked_add_signed(slot.checked_add(size)?.checked_neg()?)
    }
}
