// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whether a function returns.

use iced_x86::{Instruction, Mnemonic, Register};
use rustc_hash::FxHashSet;

use super::{Flow, X86Analyser};

/// The most instructions read in one function, and in all that one question leads to.
const FUNCTION_LIMIT: usize = 600;
const TOTAL_LIMIT: u32 = 4000;
/// How many calls deep a question is followed.
const DEPTH_LIMIT: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callee {
    /// It has a way to a return, which takes this many bytes of arguments off the stack.
    Returns {
        popped: u16,
    },
    /// It only copies its return address to this register.
    FetchesPc(Register),
    NeverReturns,
    Unknown,
}

impl X86Analyser<'_> {
    pub(super) fn callee_of(&self, call: &Instruction) -> Callee {
        let Flow::Call(Some(start)) = self.flow(call) else { return Callee::Unknown };
        if let Some(&known) = self.memo.callees.borrow().get(&start) {
            return known;
        }
        let callee = match self.pc_thunk(start) {
            Some(register) => Callee::FetchesPc(register),
            None => self.examine(start, DEPTH_LIMIT, &mut { TOTAL_LIMIT }),
        };
        self.memo.callees.borrow_mut().insert(start, callee);
        callee
    }

    /// 32-bit code calls such a thunk in its prologue, while scratch registers are in use.
    fn pc_thunk(&self, start: u64) -> Option<Register> {
        let load = self.decode(start)?;
        let loads = load.mnemonic() == Mnemonic::Mov && load.memory_base() == Register::ESP;
        (loads && self.code.holds(load.next_ip(), &[0xc3])).then(|| load.op0_register())
    }

    fn examine(&self, start: u64, depth: u32, fuel: &mut u32) -> Callee {
        let mut pending = vec![start];
        // Calls wait until no path without one is left.
        let mut calls = Vec::new();
        let mut seen = FxHashSet::default();
        let mut verdict = Callee::NeverReturns;
        loop {
            let Some(address) = pending.pop() else {
                let Some((target, next)) = calls.pop() else { return verdict };
                let known = self.memo.callees.borrow().get(&target).copied();
                match known.unwrap_or_else(|| self.examine(target, depth - 1, fuel)) {
                    Callee::Returns { .. } | Callee::FetchesPc(_) => pending.push(next),
                    Callee::NeverReturns => {}
                    Callee::Unknown => verdict = Callee::Unknown,
                }
                continue;
            };
            if !seen.insert(address) {
                continue;
            }
            *fuel = fuel.saturating_sub(1);
            let affordable = *fuel > 0 && seen.len() <= FUNCTION_LIMIT;
            let Some(instruction) = self.decode(address).filter(|_| affordable) else {
                return Callee::Unknown;
            };
            let next = instruction.next_ip();
            match self.flow(&instruction) {
                Flow::Next => pending.push(next),
                Flow::Branch(target) => pending.extend([target, next]),
                Flow::Jump(Some(target)) => pending.push(target),
                Flow::Call(Some(target)) if depth > 0 => calls.push((target, next)),
                Flow::Call(_) | Flow::Jump(None) => verdict = Callee::Unknown,
                Flow::Return => {
                    let popped = i64::from(instruction.stack_pointer_increment()) - self.word();
                    return Callee::Returns { popped: popped as u16 };
                }
                // A debugger or a handler may step over a breakpoint.
                Flow::Stop if instruction.mnemonic() == Mnemonic::Int3 => verdict = Callee::Unknown,
                Flow::Stop => {}
            }
        }
    }
}
