// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Infers a rule from how a function will leave: by a return, or by a jump to another function.

use std::ops::ControlFlow;

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use runwind_core::address::CodeAddress;
use runwind_instructions::symbolic::Machine;

use super::search::Path;
use super::{Flow, X86Analyser};
use crate::rule::{Rule, Value};

/// A way out of a function.
pub struct Exit {
    pub rule: Rule,
    /// Nothing on the way was assumed.
    pub certain: bool,
}

impl X86Analyser<'_> {
    pub(super) fn rule_from_exit(&self, pc: CodeAddress) -> Option<Exit> {
        let start = match pc {
            CodeAddress::Instruction(pc) => self.path(pc),
            CodeAddress::Return(pc) => {
                self.call_before(pc).and_then(|call| self.cross(self.path(pc), &call))?
            }
        };
        // Described code is read only because its description has failed.
        let joins_described = self.code.described(pc.for_lookup()).is_none();
        self.search(start, |path, instruction, flow| {
            let described = if joins_described { self.code.described(path.address) } else { None };
            match (described.filter(|rule| !matches!(rule.cfa, Value::Expression(_))), flow) {
                (Some(rule), _) => ControlFlow::Break(self.exit(path, &rule, false)),
                (None, Flow::Return) => {
                    ControlFlow::Break(self.exit(path, &self.returning(0), false))
                }
                (None, Flow::Jump(None)) => {
                    ControlFlow::Break(self.exit_by_jump(path, instruction))
                }
                _ => ControlFlow::Continue(()),
            }
        })
    }

    /// The rule at an instruction where `words` lie on top of the return address.
    fn returning(&self, words: i64) -> Rule {
        self.arch.plain_rule(Value::Register(self.arch.sp, (words + 1) * self.word()))
    }

    fn exit_by_jump(&self, path: &Path, jump: &Instruction) -> Option<Exit> {
        if let Some(words) = self.words_pushed_by_plt(jump) {
            return self.exit(path, &self.returning(words), false);
        }
        // After an epilogue this is a tail call. Anywhere else it may be a switch.
        let popped = path.machine.load(&path.machine.sp().plus(-self.word()));
        let target = path.machine.x86_operand(jump, 0);
        if !path.notes.released_stack || (target != Value::Unknown && target == popped) {
            return None;
        }
        self.exit(path, &self.returning(0), true)
    }

    /// If `jump` is a PLT's, or another through a fixed slot: the words above the return address.
    fn words_pushed_by_plt(&self, jump: &Instruction) -> Option<i64> {
        if jump.mnemonic() == Mnemonic::Call {
            // A retpoline. In a PLT's header, a push and a load of the GOT's slots come before it.
            let first = self.decode(jump.ip().wrapping_sub(13));
            let is_header = first.is_some_and(|push| {
                push.mnemonic() == Mnemonic::Push && push.is_ip_rel_memory_operand()
            });
            return Some(if is_header { 2 } else { 0 });
        }
        if jump.op0_kind() != OpKind::Memory || jump.memory_index() != Register::None {
            return None;
        }
        // A PLT's header pushes one slot of the GOT, on top of an index, and jumps through the next.
        let pushes_previous_slot = |length| {
            self.decode(jump.ip().wrapping_sub(length)).is_some_and(|push| {
                let next_slot = push.memory_displacement32().wrapping_add(self.arch.word.into());
                push.mnemonic() == Mnemonic::Push
                    && push.op0_kind() == OpKind::Memory
                    && push.next_ip() == jump.ip()
                    && push.memory_base() == jump.memory_base()
                    && next_slot == jump.memory_displacement32()
            })
        };
        if [6, 3, 2].into_iter().any(pushes_previous_slot) {
            return Some(2);
        }
        matches!(jump.memory_base(), Register::None | Register::RIP | Register::EBX).then_some(0)
    }

    /// The way out from the start of `path`, given that `there` holds or is `assumed` at its end.
    fn exit(&self, path: &Path, there: &Rule, assumed: bool) -> Option<Exit> {
        let arch = self.arch;
        let cfa = substitute(&there.cfa, &path.machine, &Value::Unknown);
        let value = |value: &Value| substitute(value, &path.machine, &cfa);
        let ra = value(&there.ra);
        let usable = |value: &Value| matches!(value, Value::Register(..) | Value::Load(..));
        if there.switches_stack || !usable(&cfa) || !usable(&ra) {
            return None;
        }
        // A path that runs from a call that never returns into another function finds its return
        // address at that call's SP, or at some other place where the ABI would not have it.
        let fits = |sp: &Value| {
            cfa.above(sp)
                .is_none_or(|size| size > self.word() && size % self.abi.call_alignment == 0)
        };
        if !path.notes.doubtful_calls.iter().all(fits) {
            return None;
        }
        let saved = arch.saving(|register| match there.saved(register) {
            Some(recovery) => value(recovery),
            None => path.machine.get(register).clone(),
        });
        // A slot that is written through SP may be read back through FP, unnoticed.
        let one_base = matches!(cfa, Value::Register(base, _) if base == arch.sp);
        let may_alias = !one_base && path.machine.stores().next().is_some();
        let certain = !assumed && !may_alias && path.notes.doubtful_calls.is_empty();
        Some(Exit { rule: Rule { saved, ..Rule::new(cfa, ra) }, certain })
    }
}

/// `value`, which is in terms of the registers in `machine`, in terms of those it started with.
fn substitute(value: &Value, machine: &Machine, cfa: &Value) -> Value {
    match value {
        Value::Cfa(offset) => cfa.plus(*offset),
        Value::Register(register, offset) => machine.get(*register).plus(*offset),
        Value::Load(address, offset) => {
            machine.load(&substitute(address, machine, cfa)).plus(*offset)
        }
        _ => Value::Unknown,
    }
}
