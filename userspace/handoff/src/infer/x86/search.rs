// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Follows the control flow of one function, the least doubtful paths first.

use std::ops::ControlFlow;

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic};
use runwind_instructions::symbolic::{self, Machine, Search, Value};

use super::callee::Callee;
use super::{Flow, X86Analyser};

/// The most instructions that one search runs.
const INSTRUCTION_LIMIT: u32 = 8000;
/// The doubt that padding after a call adds. It aligns a loop, or it ends the function.
const PADDING_DOUBT: u32 = 16;

pub type Path = symbolic::Path<Notes>;

#[derive(Clone, Default)]
pub struct Notes {
    /// SP at each call on the way that may not return, and so may be followed by unrelated code.
    pub doubtful_calls: Vec<Value>,
    /// SP has risen, with no call or branch since: this looks like an epilogue.
    pub released_stack: bool,
}

impl X86Analyser<'_> {
    /// A path that begins at `address`.
    pub(super) fn path(&self, address: u64) -> Path {
        let machine = Machine::new(self.arch.architecture);
        Path { address, machine, doubt: 0, notes: Notes::default() }
    }

    /// Takes `path` over `call`, unless the callee cannot come back to this function.
    pub(super) fn cross(&self, mut path: Path, call: &Instruction) -> Option<Path> {
        path.address = call.next_ip();
        match self.callee_of(call) {
            Callee::NeverReturns => return None,
            Callee::FetchesPc(register) => path.machine.forget_x86(register),
            Callee::Returns { popped } => path.machine.return_from_call(popped.into()),
            Callee::Unknown => {
                let mut following = self.instructions(path.address).take(64);
                let next = following.find(|next| next.mnemonic() != Mnemonic::Nop)?;
                let described = |address| self.code.described(address).is_some();
                if self.starts_function(&next) || described(next.ip()) != described(call.ip()) {
                    return None;
                }
                path.doubt += if next.ip() == path.address { 1 } else { PADDING_DOUBT };
                path.notes.doubtful_calls.push(path.machine.sp().clone());
                path.machine.return_from_call(0);
            }
        }
        Some(path)
    }

    /// Shows `visit` each instruction that `start` leads to, before it runs. A break ends that
    /// path, and one with a value ends the search.
    pub(super) fn search<T>(
        &self,
        start: Path,
        mut visit: impl FnMut(&Path, &Instruction, Flow) -> ControlFlow<Option<T>>,
    ) -> Option<T> {
        let mut search = Search::watching_sp(start, INSTRUCTION_LIMIT);
        let mut factory = InstructionInfoFactory::new();
        while let Some(mut path) = search.next() {
            let Some(instruction) = self.decode(path.address) else { continue };
            let flow = self.flow(&instruction);
            match visit(&path, &instruction, flow) {
                ControlFlow::Continue(()) => {}
                ControlFlow::Break(None) => continue,
                ControlFlow::Break(found) => return found,
            }
            path.address = instruction.next_ip();
            path.notes.released_stack &= flow == Flow::Next;
            match flow {
                Flow::Next => {
                    let sp = path.machine.sp().clone();
                    path.machine.run_x86(&instruction, &mut factory);
                    path.notes.released_stack |= path.machine.sp().above(&sp) > Some(0)
                        || instruction.mnemonic() == Mnemonic::Leave;
                    search.follow(path);
                }
                Flow::Branch(target) => {
                    search.defer(Path { address: target, ..path.clone() });
                    search.defer(path);
                }
                Flow::Jump(Some(target)) => search.defer(Path { address: target, ..path }),
                Flow::Call(_) => {
                    if let Some(path) = self.cross(path, &instruction) {
                        search.defer(path);
                    }
                }
                Flow::Jump(None) | Flow::Return | Flow::Stop => {}
            }
        }
        None
    }
}
