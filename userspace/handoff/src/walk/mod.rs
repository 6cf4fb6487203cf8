// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The walk: from one frame's registers to the outermost frame.

mod chain;
mod lessons;
mod luajit;
mod ruby;
mod v8;

use std::sync::Arc;

use runwind_core::address::{Address, CodeAddress};
use runwind_core::goroutine::GoThread;
use runwind_core::step::{Context, Cursor};

use crate::address_space::AddressSpace;
use crate::arch::{Arch, Family};
use crate::evaluate::Scope;
use crate::go::Switches;
use crate::infer::{AnalysedCode, Memo, Root};
use crate::learnt::Step;
use crate::object_cache::{ObjectCache, Objects};
use crate::registers::Registers;
use crate::rule::{Rule, Value};
use crate::snapshot::{Snapshot, SpecialRegisters, Walked};
use crate::strategy::FrameStrategy;
use crate::{sframe, End, Frame, Method};

/// The most bytes that a program's entry code puts on the stack.
const ENTRY_FRAME_LIMIT: u64 = 256;
/// How many words of libgcc's frame are searched for its context.
const CONTEXT_REACH: usize = 1024;
/// Most walks add fewer frames than this, and so allocate once.
const USUAL_DEPTH: usize = 48;

/// A whole stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finished {
    /// Its frames, innermost first, the module's included.
    pub frames: Vec<Frame>,
    /// Why there are no more.
    pub end: End,
}

pub struct Walk<'a> {
    arch: &'static Arch,
    snapshot: &'a Snapshot<'a>,
    special: SpecialRegisters,
    cache: &'a mut ObjectCache,
    objects: &'a mut dyn Objects,
    depth: usize,
    space: AddressSpace<'a>,
    /// What is learnt about generated code holds for this snapshot only.
    generated: Memo,
    /// The object that has V8, if any does. It is searched for at the first frame of generated code.
    v8: Option<Option<u32>>,
    /// Those of the frames of the last run, or 0 for the frames that it was given.
    pub stack_pointers: Vec<u64>,
    /// How the last run has left the frames of generated code that the module cannot leave.
    pub steps: Vec<Step>,
}

/// A frame that the walk has reached.
struct Position {
    registers: Registers,
    frame: Frame,
    /// The address is in executable memory.
    mapped: bool,
    strategy: Option<Arc<FrameStrategy>>,
    /// Frames may be missing between this one and the last.
    follows_gap: bool,
    /// The rule that has led here from generated code, if it holds whenever a frame is at that place.
    reached_by: Option<runwind_core::rule::Rule>,
}

impl Position {
    fn is_return_address(&self) -> Option<bool> {
        match &self.strategy {
            _ if !self.mapped => Some(false),
            strategy => strategy.as_ref()?.is_return_address,
        }
    }
}

impl<'a> Walk<'a> {
    pub fn new(
        snapshot: &'a Snapshot<'a>,
        special: SpecialRegisters,
        cache: &'a mut ObjectCache,
        objects: &'a mut dyn Objects,
        depth: usize,
    ) -> Self {
        let (arch, generated) = (Arch::of(snapshot.architecture), Memo::default());
        let space = AddressSpace::new(snapshot);
        Self {
            arch,
            snapshot,
            special,
            cache,
            objects,
            depth,
            space,
            generated,
            v8: None,
            stack_pointers: Vec::new(),
            steps: Vec::new(),
        }
    }

    /// The stack according to the thread's registers.
    pub fn walk_from_top(&mut self) -> Finished {
        let registers = Registers::top(self.arch, self.snapshot);
        self.run(&[], registers, Method::Registers, self.switches())
    }

    /// The stack of a goroutine that goes on with `registers`, and is locked to any `thread`.
    pub fn walk_goroutine(&mut self, registers: Registers, thread: Option<GoThread>) -> Finished {
        self.run(&[], registers, Method::Registers, self.switches().with_thread(thread))
    }

    /// Goes on from the last of the module's frames, and says how many of those are sound. The
    /// module does not look at the code, so a wrong rule can lead it to where no call precedes.
    pub fn resume(&mut self, walked: &Walked) -> (Finished, usize) {
        let (frames, mut go) = (walked.frames, self.switches());
        for (index, frame) in frames.iter().enumerate() {
            let strategy = self.cache.strategy(self.arch, frame, self.objects);
            let is_return_address = strategy.and_then(|strategy| strategy.is_return_address);
            if is_return_address == Some(false) && !frame.interrupted {
                let frames = frames[..index.min(self.depth)].to_vec();
                return (Finished { frames, end: End::BadReturnAddress }, index);
            }
            if index + 1 < frames.len() {
                go.pass(strategy.and_then(|strategy| strategy.go.as_ref()));
            }
        }
        let [passed @ .., last] = frames else { return (self.walk_from_top(), 0) };
        (self.run(passed, Registers::last(self.arch, walked), last.method, go), frames.len())
    }

    fn switches(&self) -> Switches<'a> {
        Switches::new(self.arch, self.snapshot, self.special.thread_pointer)
    }

    /// The `passed` frames, the one that has `registers`, which `method` found, and its callers.
    fn run(
        &mut self,
        passed: &[Frame],
        mut registers: Registers,
        method: Method,
        mut go: Switches,
    ) -> Finished {
        let mut frames = Vec::with_capacity(self.depth.min(passed.len() + USUAL_DEPTH));
        frames.extend_from_slice(&passed[..passed.len().min(self.depth)]);
        self.stack_pointers = Vec::with_capacity(frames.capacity());
        self.stack_pointers.resize(frames.len(), 0);
        self.steps.clear();
        registers.vector_granules =
            Some(self.special.vector_length / 8).filter(|&count| count != 0);
        let mut position = self.locate(registers, method);
        let end = loop {
            if position.follows_gap && frames.len() < self.depth {
                frames.push(Frame::GAP);
                self.stack_pointers.push(position.registers.sp);
            }
            if frames.len() >= self.depth {
                break End::DepthLimit;
            }
            frames.push(position.frame);
            self.stack_pointers.push(position.registers.sp);
            let caller = self.step(&position, &mut go);
            if position.frame.object == Frame::NO_OBJECT {
                self.note_step(&position, &caller);
            }
            match caller {
                Ok(caller) => {
                    go.pass(position.strategy.as_ref().and_then(|strategy| strategy.go.as_ref()));
                    position = caller;
                }
                Err(End::Outermost) if frames.contains(&Frame::GAP) => break End::NoUnwindData,
                Err(end) => break end,
            }
        };
        Finished { frames, end }
    }

    fn generated_code(&self) -> AnalysedCode<'_> {
        AnalysedCode::new(self.arch, &self.space, &self.generated)
    }

    #[inline(always)]
    fn locate(&mut self, mut registers: Registers, method: Method) -> Position {
        if let CodeAddress::Return(saved) = registers.pc {
            registers.pc = CodeAddress::Return(self.snapshot.return_address(saved, registers.sp));
        }
        let (pc, address) = (registers.pc, registers.pc.for_lookup());
        let (offset, interrupted) = (pc.value(), pc.is_instruction());
        let mut frame = Frame { offset, object: Frame::NO_OBJECT, method, interrupted };
        let mapping = self.space.mapping(address);
        let strategy = match mapping {
            None => None,
            Some(mapping) if mapping.object == Frame::NO_OBJECT => {
                let cfi = self.objects.generated_cfi(address);
                let analysed = self.generated_code();
                Some(Arc::new(FrameStrategy::for_generated(
                    &analysed,
                    self.snapshot,
                    mapping,
                    cfi,
                    pc,
                )))
            }
            Some(mapping) => {
                (frame.object, frame.offset) = (mapping.object, mapping.offset_of(offset));
                self.cache.strategy(self.arch, &frame, self.objects).cloned()
            }
        };
        Position {
            registers,
            frame,
            mapped: mapping.is_some(),
            strategy,
            follows_gap: false,
            reached_by: None,
        }
    }

    /// The caller that `rule` gives, unless it cannot be one.
    fn follow(&mut self, from: &Position, rule: &Rule, method: Method) -> Result<Position, End> {
        let scope = Scope { arch: self.arch, frame: &from.registers, snapshot: self.snapshot };
        let mut caller = self.locate(scope.caller(rule)?, method);
        if from.frame.object == Frame::NO_OBJECT {
            caller.reached_by = sframe::to_core(self.arch, rule);
        }
        match caller.is_return_address() {
            Some(false) if !rule.interrupts => Err(End::BadReturnAddress),
            _ => Ok(caller),
        }
    }

    #[inline(always)]
    fn step(&mut self, from: &Position, go: &mut Switches) -> Result<Position, End> {
        let Some(strategy) = &from.strategy else {
            return if from.mapped { Err(End::NoUnwindData) } else { self.leave_wild_call(from) };
        };
        if let Some(rule) = self.linked_rule(from) {
            let caller = self.follow(from, &rule, Method::FramePointer)?;
            return Ok(Position { reached_by: None, ..caller });
        }
        if self.is_root(strategy, &from.registers) {
            return Err(End::Outermost);
        }
        if let Some(rule) = &strategy.overwritten {
            return self.leave_overwritten(from, rule).ok_or(End::NoUnwindData);
        }
        if let Some(rule) = strategy.go.as_ref().and_then(|frame| go.rule(frame, &from.registers)) {
            return self.follow(from, &rule?, Method::Table);
        }
        let described = match &strategy.described {
            Ok((rule, method)) => self.follow(from, rule, *method),
            Err(end) => Err(*end),
        };
        if strategy
            .described
            .as_ref()
            .is_ok_and(|(rule, _)| self.starts_fiber(from, rule, &described))
        {
            return Err(End::Outermost);
        }
        if let Some(rule) = &strategy.correction {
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
            ) if !strategy.misleading => end,
            result => return result,
        };
        if let Some(rule) = self.v8_rule(from) {
            return rule.and_then(|rule| self.leave_v8(from, &rule)).ok_or(end);
        }
        match self.infer(from, strategy) {
            Err(End::NoUnwindData) if end == End::NoUnwindData => {
                let caller = match &self.arch.family {
                    Family::X86(_) => match self.follow_frame_pointer(from) {
                        Some(caller) if !caller.follows_gap => Some(caller),
                        doubtful => {
                            self.leave_yjit(from).or_else(|| self.leave_trace(from)).or(doubtful)
                        }
                    },
                    Family::LinkRegister(abi) => self.follow_chain(from, abi),
                };
                caller.ok_or(end)
            }
            Err(_) if end != End::NoUnwindData => Err(end),
            result => result,
        }
    }

    #[inline]
    fn linked_rule(&mut self, Position { frame, registers, .. }: &Position) -> Option<Rule> {
        let arch = Some(self.arch).filter(|_| frame.object == Frame::NO_OBJECT)?;
        let record = self.objects.link(&Cursor {
            pc: Address(registers.pc.value()),
            sp: Address(registers.sp),
            fp: registers.get(arch, arch.fp).ok(),
            context: if frame.interrupted { Context::Opaque } else { Context::Called },
        })?;
        let size = record.wrapping_sub(registers.sp).wrapping_add(2 * u64::from(arch.word));
        Some(arch.pushed_fp_rule(Value::Register(arch.sp, size as i64)))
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

    fn is_root(&self, strategy: &FrameStrategy, registers: &Registers) -> bool {
        let used = self.snapshot.initial_sp.checked_sub(registers.sp);
        match strategy.root {
            Some(Root::Always) => true,
            Some(Root::InChild) => registers.get(self.arch, self.arch.result) == Ok(0),
            Some(Root::AtEntry) => {
                self.snapshot.initial_sp.abs_diff(registers.sp) <= ENTRY_FRAME_LIMIT
            }
            // The entry code's callees begin at the first SP, if a call pushes nothing.
            None if self.arch.link.is_some() => {
                let near = used.is_some_and(|used| used <= ENTRY_FRAME_LIMIT);
                near && strategy.described.is_err() && self.ends_the_chain(registers)
            }
            // Above the first SP there are only the program's arguments.
            None => strategy.described.is_err() && used == Some(0) && registers.sp != 0,
        }
    }

    /// Whether a frame that made a call has a record of its own that names no caller, as when
    /// musl's entry code has cleared FP and the link register, and jumped on.
    fn ends_the_chain(&self, registers: &Registers) -> bool {
        let (arch, sp) = (self.arch, registers.sp);
        let word = |offset| self.snapshot.number(sp.wrapping_add(offset), arch.word).ok();
        matches!(&arch.family, Family::LinkRegister(abi) if abi.chains_records)
            && !registers.pc.is_instruction()
            && registers.get(arch, arch.fp) == Ok(sp)
            && word(0) == Some(0)
            && word(8).map(|saved| self.snapshot.return_address(saved, sp)) == Some(0)
    }

    /// The caller according to the instructions, if all readings that give one give the same.
    fn infer(&mut self, from: &Position, strategy: &FrameStrategy) -> Result<Position, End> {
        let Position { frame, registers, .. } = from;
        let rules = strategy.inferred.get_or_init(|| match frame.object {
            Frame::NO_OBJECT => self.generated_code().analyser.infer(registers.pc),
            _ => self.cache.infer(frame),
        });
        // A runtime's frame may reach past its frame record, so SP is then only a lower bound.
        let has_exact_sp = frame.object != Frame::NO_OBJECT || frame.method != Method::FramePointer;
        let arch = self.arch;
        let is_usable = |rule: &&Rule| match rule.cfa {
            Value::Register(base, size)
                if base == arch.sp && !has_exact_sp && arch.link.is_none() =>
            {
                let record = registers.sp.wrapping_add_signed(size - 2 * i64::from(arch.word));
                registers.get(arch, arch.fp) == Ok(record)
            }
            _ => true,
        };
        let mut found = Err(End::NoUnwindData);
        for rule in rules.iter().filter(is_usable) {
            match (self.follow(from, rule, Method::Inferred), &found) {
                (Ok(other), Ok::<Position, _>(first))
                    if other.registers.sp != first.registers.sp =>
                {
                    return Err(End::NoUnwindData);
                }
                // Generated code is seldom in the snapshot, so its calls cannot be checked.
                (Ok(caller), Err(_))
                    if caller.strategy.is_some() || caller.is_return_address().is_some() =>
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
        let sp = Scope { arch, frame: &from.registers, snapshot }.caller(&rule).ok()?.sp;
        let cfa = sp.wrapping_add_signed(-arch.sp_off());
        let mut slots = (from.registers.sp..sp).step_by(word.into()).take(CONTEXT_REACH);
        slots.find_map(|slot| {
            snapshot.number(slot, word).ok().filter(|&value| value == cfa)?;
            let address = snapshot.number(slot + u64::from(word), word).ok()?;
            rule = Rule::new(rule.cfa.clone(), Value::Constant(address));
            rule.saved = arch.saving(|_| Value::Unknown);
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
}
