// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rules from the function table that every Go program carries, stripped or not.
//!
//! It gives the frame's size at each instruction, so it is exact in prologues and in leaves
//! without a frame, where the frame pointer alone would skip a caller.

mod goroutines;
mod switches;

use std::ops::Range;

use runwind_core::address::CodeAddress;
use runwind_elf::{CgoCall, Elf, GoFrameKind, GoFunction, GoSwitch};
use runwind_instructions::Class;

use crate::arch::{Arch, Family};
use crate::infer::{AnalysedCode, Root};
use crate::rule::{Rule, Value};
pub use goroutines::{
    GoRuntime, GoRuntimeError, GoroutineCopy, GoroutineHeader, GoroutineState, LiveGoroutine,
    LiveMemory,
};
pub use switches::Switches;

/// `push %rbp; mov %rsp, %rbp`
const FRAME_POINTER_PROLOGUE: &[u8] = &[0x55, 0x48, 0x89, 0xe5];
/// The parent has left `clone` within this many instructions.
const CLONE_LIMIT: usize = 64;

/// What a callee tells about the switch of stacks that is beneath it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It is called by the switching function itself, to save the state.
    SavesState,
    /// It takes the goroutine off the thread.
    Preempts,
    /// The thread's goroutine, if it has one, is not the one that it came with.
    Schedules,
    Other,
}

/// A frame at one instruction of a Go function.
pub struct GoFrame {
    /// The rule, where no switch of stacks can be in the way.
    pub rule: Option<Rule>,
    /// Neither the instructions nor the frame pointer may be followed from here.
    pub has_misleading_code: bool,
    /// The runtime plants a return address in this function.
    pub is_planted: bool,
    /// When the frame is the outermost, whatever the rule says.
    pub root: Option<Root>,
    role: Role,
    /// The switch that the function makes, and the size of its frame.
    switch: Option<(GoSwitch, i64)>,
    /// Set if the function is `asmcgocall`.
    cgo_call: Option<CgoCall>,
    /// From the frame's instruction to the function's start and end.
    extent: Range<i64>,
}

impl GoFrame {
    pub fn new(elf: &Elf, function: &GoFunction, analysed: &AnalysedCode, pc: CodeAddress) -> Self {
        let (arch, kind) = (analysed.arch, function.frame_kind());
        let address = pc.for_lookup();
        let size = function.frame_size(address).map(i64::from);
        let is_at_entry = address == function.code.start;
        let (mut switch, cgo_call) = (None, function.cgo_call(elf));
        let rule = match kind {
            GoFrameKind::Outermost => Some(Rule::OUTERMOST),
            _ if function.name == b"runtime.morestack_noctxt" => {
                Some(with_caller_link(arch, sized_rule(arch, Value::Register(arch.sp, 0), 0)))
            }
            GoFrameKind::Ordinary | GoFrameKind::Clone => size.map(|size| {
                let own = arch.link.map_or(size, |_| size.min(function.prologue_size().into()));
                sized_rule(arch, Value::Register(arch.sp, size - own), own)
            }),
            GoFrameKind::Injected => size.map(|size| injected_rule(arch, size)),
            GoFrameKind::CalledFromC => None,
            GoFrameKind::WritesSp if is_at_entry => {
                Some(sized_rule(arch, Value::Register(arch.sp, 0), 0))
            }
            GoFrameKind::WritesSp => moved_sp_rule(function, analysed, pc),
            GoFrameKind::Switch(made) => {
                let is_tail = pc.is_instruction()
                    && made == GoSwitch::Systemstack
                    && has_popped_frame(analysed, pc);
                let counted = cgo_call
                    .as_ref()
                    .filter(|call| call.is_counted)
                    .map_or(0, |call| call.size as i64);
                let own = size.map(|size| if size >= counted { size - counted } else { size });
                switch = own.map(|size| (made, if is_tail { 0 } else { size }));
                None
            }
        };
        let has_misleading_code = match kind {
            GoFrameKind::Switch(_) | GoFrameKind::WritesSp => true,
            GoFrameKind::Injected => rule.is_none(),
            _ => false,
        };
        let role = match function.name {
            b"gosave_systemstack_switch" | b"runtime.save_g" | b"runtime.load_g" => {
                Role::SavesState
            }
            _ if function.preempts() => Role::Preempts,
            b"runtime.schedule" => Role::Schedules,
            _ => Role::Other,
        };
        let [start, end] =
            [function.code.start, function.code.end].map(|at| at.wrapping_sub(pc.value()) as i64);
        let is_entry = function.name.starts_with(b"_rt0_") || function.name == b"main";
        let root = match kind {
            GoFrameKind::Ordinary if is_entry => Some(Root::AtEntry),
            GoFrameKind::Clone => clone_root(function, analysed, address),
            _ => None,
        };
        let (is_planted, extent) = (function.name == b"runtime.goexit", start..end);
        Self { rule, has_misleading_code, is_planted, root, role, switch, cgo_call, extent }
    }
}

/// The rule of a frame of `size` bytes that starts at `sp`.
fn sized_rule(arch: &Arch, sp: Value, size: i64) -> Rule {
    let mut rule = match arch.link {
        Some(link) => {
            // A function with a frame keeps its return address at SP.
            let ra = if size == 0 { Value::Register(link, 0) } else { sp.clone().load() };
            let (cfa, saved) = (sp.plus(size - arch.sp_off()), arch.saving(|_| Value::Unknown));
            // One that calls `morestack` has no frame, though it has made a call.
            Rule { saved, switches_stack: size == 0, ..Rule::new(cfa, ra) }
        }
        None => arch.pushed_fp_rule(sp.plus(size + i64::from(arch.word))),
    };
    if arch.link.is_none() && size == 0 {
        rule.saved.retain(|(register, _)| *register != arch.fp);
    } else if arch.word != 8 {
        // Go keeps no frame pointer on 32-bit x86.
        rule.saved.iter_mut().for_each(|(_, value)| *value = Value::Unknown);
    }
    // The register may have been given another `g`, but one of the same thread.
    rule.saved.retain(|(register, _)| Some(*register) != arch.go_g);
    rule
}

/// The caller of `morestack` has no frame yet, so it passes its link in another register.
fn with_caller_link(arch: &Arch, mut rule: Rule) -> Rule {
    let caller_link = arch.go.as_ref().and_then(|abi| abi.caller_link);
    rule.saved.extend(arch.link.zip(caller_link.map(|link| Value::Register(link, 0))));
    rule
}

/// When a frame at `address` in `clone` is the child's. Its own code follows the parent's return.
fn clone_root(function: &GoFunction, analysed: &AnalysedCode, address: u64) -> Option<Root> {
    let code = analysed.code.instructions(analysed.arch.architecture, function.code.start);
    let mut root = None;
    for instruction in code.take(CLONE_LIMIT).take_while(|it| it.end() <= address) {
        match instruction.class {
            // 32-bit x86 calls the kernel by `int $0x80`.
            Class::SystemCall | Class::Interrupt => root = Some(Root::InChild),
            Class::Return => return Some(Root::Always),
            _ => {}
        }
    }
    root
}

fn injected_rule(arch: &Arch, size: i64) -> Rule {
    let sp = Value::Register(arch.sp, 0);
    let mut rule = Rule { interrupts: true, ..sized_rule(arch, sp.clone(), size) };
    if let (Family::LinkRegister(abi), Some(link)) = (&arch.family, arch.link) {
        // The handler has pushed the link register, to have room for the interrupted address.
        rule.saved.push((link, sp.plus(size).load()));
        rule.cfa = rule.cfa.plus(abi.stack_alignment);
    }
    rule
}

/// The rule in a function that keeps its own SP in a register, perhaps while on the system stack.
fn moved_sp_rule(function: &GoFunction, analysed: &AnalysedCode, pc: CodeAddress) -> Option<Rule> {
    let (arch, start) = (analysed.arch, function.code.start);
    let is_chained = arch.link.is_none()
        && analysed.code.holds(start, FRAME_POINTER_PROLOGUE)
        && pc.value() >= start + FRAME_POINTER_PROLOGUE.len() as u64
        && function.frame_size(pc.for_lookup())? != 0;
    let rule = if is_chained {
        arch.frame_pointer_rule()
    } else {
        analysed.analyser.infer(pc).into_iter().next()?
    };
    Some(Rule { switches_stack: true, ..rule })
}

/// Whether the function has left its frame for a tail call, in a way that its frame sizes miss.
fn has_popped_frame(analysed: &AnalysedCode, pc: CodeAddress) -> bool {
    let entry = analysed.arch.entry_rule();
    let is_entry = |rule: &Rule| (&rule.cfa, &rule.ra) == (&entry.cfa, &entry.ra);
    analysed.arch.link.is_some() && analysed.analyser.infer(pc).first().is_some_and(is_entry)
}
