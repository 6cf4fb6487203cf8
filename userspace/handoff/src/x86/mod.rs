// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads x86 instructions, 32-bit and 64-bit.

mod backward;
mod callee;
mod epilogues;
mod forward;
mod machine;
mod roots;
mod search;
mod starts;

use std::cell::RefCell;
use std::sync::Arc;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
use runwind_instructions::{x86::classify, Class};
use rustc_hash::FxHashMap;

use crate::arch::Arch;
use crate::code::Code;
use crate::reader::{Instructions, Landing, Root};
use crate::rule::{Register, Rule};

/// What differs between the two.
pub struct Dialect {
    /// The general registers, by DWARF number.
    pub registers: &'static [iced_x86::Register],
    /// The instruction that makes a system call.
    pub system_call: [u8; 2],
    /// The numbers of clone and clone3.
    pub clone_numbers: [u32; 2],
    /// How the code begins that glibc's makecontext plants as a coroutine's return address.
    pub context_exit: &'static [u8],
    /// The registers that an exception is passed to its handler in.
    pub exception_registers: [Register; 2],
    /// What SP is a multiple of at a call to a function that the compiler cannot see into.
    pub call_alignment: i64,
}

/// What has been learnt about one body of code.
#[derive(Default)]
pub struct Memo {
    callees: RefCell<FxHashMap<u64, callee::Callee>>,
    /// Function starts, by the first address of the code that was searched for them.
    starts: RefCell<FxHashMap<u64, Arc<[u64]>>>,
}

/// Answers questions about a body of code from its instructions.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub arch: &'static Arch,
    pub dialect: &'static Dialect,
    pub code: &'a dyn Code,
    pub memo: &'a Memo,
}

impl Instructions for Reader<'_> {
    fn infer(&self, pc: u64, interrupted: bool) -> Vec<Rule> {
        match self.rule_from_exit(pc, interrupted) {
            Some(exit) if exit.certain => vec![exit.rule],
            exit => {
                let from_start = self.rule_from_start(pc, interrupted);
                from_start.into_iter().chain(exit.map(|exit| exit.rule)).collect()
            }
        }
    }

    fn follows_call(&self, address: u64) -> Option<bool> {
        if self.call_before(address).is_some() {
            return Some(true);
        }
        (self.code.read(address.wrapping_sub(7), &mut [0; 7]) == 7).then_some(false)
    }

    fn is_in_entry(&self, entry: u64, pc: u64, interrupted: bool) -> bool {
        pc.wrapping_sub(entry) < roots::ENTRY_REACH && self.is_in_run(entry, pc, interrupted)
    }

    fn thread_root(&self, pc: u64, interrupted: bool, described: bool) -> Option<Root> {
        (!described).then(|| self.root_after_clone(pc, interrupted))?
    }

    fn is_in_context_exit(&self, pc: u64) -> bool {
        self.follows_context_exit(pc)
    }

    fn correction(&self, pc: u64) -> Option<Rule> {
        self.rule_before_return(pc)
    }

    fn landing(&self, pc: u64, rule: &Rule) -> Option<Landing> {
        self.landing_stage(pc, rule)
    }
}

impl Reader<'_> {
    fn call_before(&self, address: u64) -> Option<Instruction> {
        // A longer call has prefixes, without which it is still a call.
        [5, 2, 3, 6, 4, 7].into_iter().find_map(|length| {
            let call = self.decode(address.checked_sub(length)?)?;
            let direct = call.is_call_near() && self.code.may_be_code(call.near_branch_target());
            (call.next_ip() == address && (direct || call.is_call_near_indirect())).then_some(call)
        })
    }

    /// Whether the code at `address` drops the return address of the call that led there.
    fn is_retpoline(&self, address: u64) -> bool {
        (self.arch.retpoline_frame)(self.code, address).is_some_and(|size| size > self.word())
    }

    fn word(&self) -> i64 {
        self.arch.word.into()
    }

    fn decoder<'b>(&self, bytes: &'b [u8], address: u64) -> Decoder<'b> {
        Decoder::with_ip(8 * u32::from(self.arch.word), bytes, address, DecoderOptions::NONE)
    }

    fn decode(&self, address: u64) -> Option<Instruction> {
        let mut bytes = [0; 15];
        let length = self.code.read(address, &mut bytes);
        let instruction = self.decoder(&bytes[..length], address).decode();
        (!instruction.is_invalid()).then_some(instruction)
    }

    /// The instructions from `address` on, in the order of their addresses.
    fn instructions(&self, address: u64) -> impl Iterator<Item = Instruction> + '_ {
        std::iter::successors(self.decode(address), |previous| self.decode(previous.next_ip()))
    }

    /// Where `instruction` can go next. A call that only fetches its own address goes straight on.
    fn flow(&self, instruction: &Instruction) -> Flow {
        let classified = classify(instruction);
        let target = classified.direct_target();
        let pops = |address| self.decode(address).is_some_and(|i| i.mnemonic() == Mnemonic::Pop);
        match (classified.class, target) {
            (Class::Return, _) => Flow::Return,
            (Class::Call, Some(next)) if next == classified.end() && pops(next) => Flow::Next,
            (Class::Call, Some(body)) if self.is_retpoline(body) => Flow::Jump(None),
            (Class::Call, _) => Flow::Call(target),
            (Class::FarCall, _) => Flow::Call(None),
            (Class::ConditionalJump, Some(target)) => Flow::Branch(target),
            (Class::Jump, _) => Flow::Jump(target),
            (Class::FarJump, _) => Flow::Jump(None),
            _ if classified.falls_through() => Flow::Next,
            _ => Flow::Stop,
        }
    }
}

/// Where an instruction can go next. A target is missing if it is computed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Next,
    Branch(u64),
    Jump(Option<u64>),
    Call(Option<u64>),
    Return,
    Stop,
}
