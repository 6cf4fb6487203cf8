// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Follows the control flow of one function, the least doubtful paths first.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic};
use rustc_hash::FxHashMap;

use super::callee::Callee;
use super::machine::Machine;
use super::{Flow, X86Analyser};
use crate::rule::Value;

/// The most instructions that one search runs.
const INSTRUCTION_LIMIT: u32 = 8000;
/// The doubt that padding after a call adds. It aligns a loop, or it ends the function.
const PADDING_DOUBT: u32 = 16;

/// One way through the code.
#[derive(Clone)]
pub struct Path {
    pub address: u64,
    pub machine: Machine,
    /// SP at each call on the way that may not return, and so may be followed by unrelated code.
    pub doubtful_calls: Vec<Value>,
    /// SP has risen, with no call or branch since: this looks like an epilogue.
    pub released_stack: bool,
    doubt: u32,
}

/// What to do with a path that has reached an instruction.
pub enum Verdict {
    Follow,
    Drop,
    StopSearch,
}

/// Looks at each instruction before it runs.
pub trait Visitor {
    fn visit(&mut self, path: &Path, instruction: &Instruction, flow: Flow) -> Verdict;

    /// The search begins again: what has been seen so far does not hold.
    fn restart(&mut self) {}
}

struct Search<'a> {
    analyser: &'a X86Analyser<'a>,
    factory: InstructionInfoFactory,
    /// By doubt, then in the order of arrival.
    queue: BTreeMap<(u32, u32), Path>,
    /// SP and the doubt at each instruction that has run.
    seen: FxHashMap<u64, (Value, u32)>,
    /// Instructions that are reached with more than one SP, as in a loop that probes the stack.
    unsteady: Vec<u64>,
    fuel: u32,
}

/// Why a round of the search ends early.
enum Interruption {
    Done,
    Restart,
}

impl X86Analyser<'_> {
    /// A path that begins at `address`.
    pub(super) fn path(&self, address: u64) -> Path {
        let machine = Machine::new(self);
        Path { address, machine, doubtful_calls: Vec::new(), released_stack: false, doubt: 0 }
    }

    /// Takes `path` over `call`, unless the callee cannot come back to this function.
    pub(super) fn cross(&self, mut path: Path, call: &Instruction) -> Option<Path> {
        path.address = call.next_ip();
        path.released_stack = false;
        match self.callee_of(call) {
            Callee::NeverReturns => return None,
            Callee::FetchesPc(register) => path.machine.forget(register),
            Callee::Returns { popped } => path.machine.return_from_call(popped.into()),
            Callee::Unknown => {
                let mut following = self.instructions(path.address).take(64);
                let next = following.find(|next| next.mnemonic() != Mnemonic::Nop)?;
                let described = |address| self.code.described(address).is_some();
                if self.starts_function(&next) || described(next.ip()) != described(call.ip()) {
                    return None;
                }
                path.doubt += if next.ip() == path.address { 1 } else { PADDING_DOUBT };
                path.doubtful_calls.push(path.machine.sp().clone());
                path.machine.return_from_call(0);
            }
        }
        Some(path)
    }

    /// Shows `visitor` each instruction that `start` leads to, once.
    pub(super) fn search(&self, start: &Path, visitor: &mut impl Visitor) {
        let mut search = Search {
            analyser: self,
            factory: InstructionInfoFactory::new(),
            queue: BTreeMap::new(),
            seen: FxHashMap::default(),
            unsteady: Vec::new(),
            fuel: INSTRUCTION_LIMIT,
        };
        while let ControlFlow::Break(Interruption::Restart) = search.round(start.clone(), visitor) {
            search.queue.clear();
            search.seen.clear();
            visitor.restart();
        }
    }
}

impl Search<'_> {
    fn round(&mut self, start: Path, visitor: &mut impl Visitor) -> ControlFlow<Interruption> {
        self.enqueue(start)?;
        while let Some((_, path)) = self.queue.pop_first() {
            self.follow(path, visitor)?;
        }
        ControlFlow::Continue(())
    }

    /// Whether `path` is the first to reach its instruction.
    fn is_first(&mut self, path: &Path) -> ControlFlow<Interruption, bool> {
        let Some((sp, doubt)) = self.seen.get(&path.address) else {
            return ControlFlow::Continue(true);
        };
        let moved = path.machine.sp().above(sp).is_some_and(|distance| distance != 0);
        if moved && *doubt == path.doubt && !self.unsteady.contains(&path.address) {
            self.unsteady.push(path.address);
            return ControlFlow::Break(Interruption::Restart);
        }
        ControlFlow::Continue(false)
    }

    fn enqueue(&mut self, path: Path) -> ControlFlow<Interruption> {
        if self.is_first(&path)? {
            self.fuel = self.fuel.saturating_sub(1);
            self.queue.insert((path.doubt, INSTRUCTION_LIMIT - self.fuel), path);
        }
        ControlFlow::Continue(())
    }

    /// Runs `path` up to its next branch or call.
    fn follow(&mut self, mut path: Path, visitor: &mut impl Visitor) -> ControlFlow<Interruption> {
        while self.is_first(&path)? {
            let Some(fuel) = self.fuel.checked_sub(1) else {
                return ControlFlow::Break(Interruption::Done);
            };
            self.fuel = fuel;
            if self.unsteady.contains(&path.address) {
                path.machine.set_sp(Value::Computed(!path.address, 0));
            }
            let sp = path.machine.sp().clone();
            self.seen.insert(path.address, (sp.clone(), path.doubt));
            let Some(instruction) = self.analyser.decode(path.address) else { break };
            let flow = self.analyser.flow(&instruction);
            match visitor.visit(&path, &instruction, flow) {
                Verdict::Follow => {}
                Verdict::Drop => break,
                Verdict::StopSearch => return ControlFlow::Break(Interruption::Done),
            }
            path.address = instruction.next_ip();
            match flow {
                Flow::Next => {
                    path.machine.run(&instruction, &mut self.factory);
                    let rise = path.machine.sp().above(&sp);
                    path.released_stack |= rise.is_some_and(|rise| rise > 0)
                        || instruction.mnemonic() == Mnemonic::Leave;
                    continue;
                }
                Flow::Branch(target) => {
                    path.released_stack = false;
                    self.enqueue(Path { address: target, ..path.clone() })?;
                    self.enqueue(path)?;
                }
                Flow::Jump(Some(target)) => {
                    self.enqueue(Path { address: target, released_stack: false, ..path })?;
                }
                Flow::Call(_) => {
                    if let Some(path) = self.analyser.cross(path, &instruction) {
                        self.enqueue(path)?;
                    }
                }
                Flow::Jump(None) | Flow::Return | Flow::Stop => {}
            }
            break;
        }
        ControlFlow::Continue(())
    }
}
