// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Infers a rule from how a function will leave: by a return, or by a jump to another function.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use runwind_core::address::CodeAddress;

use super::machine::Machine;
use super::search::{Path, Verdict, Visitor};
use super::{Flow, X86Analyser};
use crate::rule::{Rule, Value};

/// A way out of a function.
pub struct Exit {
    pub rule: Rule,
    /// Nothing on the way was assumed.
    pub certain: bool,
}

struct ExitFinder<'a> {
    analyser: &'a X86Analyser<'a>,
    /// Unwind data may be used where the path reaches some.
    joins_described: bool,
    exit: Option<Exit>,
}

impl X86Analyser<'_> {
    pub(super) fn rule_from_exit(&self, pc: CodeAddress) -> Option<Exit> {
        let start = match pc {
            CodeAddress::Instruction(pc) => self.path(pc),
            CodeAddress::Return(pc) => self.cross(self.path(pc), &self.call_before(pc)?)?,
        };
        // Described code is read only because its description has failed.
        let joins_described = self.code.described(pc.for_lookup()).is_none();
        let mut finder = ExitFinder { analyser: self, joins_described, exit: None };
        self.search(&start, &mut finder);
        finder.exit
    }

    /// If `jump` is a PLT's, or another through a fixed slot: the words above the return address.
    pub(super) fn words_pushed_by_plt(&self, jump: &Instruction) -> Option<i64> {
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

impl ExitFinder<'_> {
    /// The rule at the start of `path`, given that `there` holds at its end.
    fn rule_at_start(&self, path: &Path, there: &Rule) -> Option<Rule> {
        let arch = self.analyser.arch;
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
            cfa.above(sp).is_none_or(|size| {
                size > self.analyser.word() && size % self.analyser.abi.call_alignment == 0
            })
        };
        if !path.doubtful_calls.iter().all(fits) {
            return None;
        }
        let saved = arch.callee_saved.iter().map(|&register| {
            match there.saved.iter().find(|(saved, _)| *saved == register) {
                Some((_, recovery)) => (register, value(recovery)),
                None => (register, path.machine.get(register).clone()),
            }
        });
        Some(Rule { saved: saved.collect(), ..Rule::new(cfa.clone(), ra) })
    }

    /// Ends the search if `there`, the rule at the end of `path`, gives one for its start.
    fn leave(&mut self, path: &Path, there: &Rule, assumed: bool) -> Verdict {
        let Some(rule) = self.rule_at_start(path, there) else { return Verdict::Drop };
        // A slot that is written through SP may be read back through FP, unnoticed.
        let one_base =
            matches!(rule.cfa, Value::Register(base, _) if base == self.analyser.arch.sp);
        let may_alias = !one_base && !path.machine.stores.is_empty();
        let certain = !assumed && !may_alias && path.doubtful_calls.is_empty();
        self.exit = Some(Exit { rule, certain });
        Verdict::StopSearch
    }
}

impl Visitor for ExitFinder<'_> {
    fn visit(&mut self, path: &Path, instruction: &Instruction, flow: Flow) -> Verdict {
        let X86Analyser { arch, code, .. } = *self.analyser;
        let word = self.analyser.word();
        if self.joins_described {
            match code.described(path.address) {
                Some(rule) if matches!(rule.cfa, Value::Expression(_)) => {}
                Some(rule) => return self.leave(path, &rule, false),
                None => {}
            }
        }
        let returning = |words: i64| arch.plain_rule(Value::Register(arch.sp, (words + 1) * word));
        match flow {
            Flow::Return => self.leave(path, &returning(0), false),
            Flow::Jump(None) => match self.analyser.words_pushed_by_plt(instruction) {
                Some(words) => self.leave(path, &returning(words), false),
                // After an epilogue this is a tail call. Anywhere else it may be a switch.
                None if path.released_stack => {
                    let popped = path.machine.load(&path.machine.sp().plus(-word));
                    let target = path.machine.operand(instruction, 0);
                    if target != Value::Unknown && target == popped {
                        return Verdict::Drop;
                    }
                    self.leave(path, &returning(0), true)
                }
                None => Verdict::Drop,
            },
            _ => Verdict::Follow,
        }
    }
}
