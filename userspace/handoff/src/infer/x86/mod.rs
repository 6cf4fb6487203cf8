// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads x86 instructions, 32-bit and 64-bit.

mod backward;
mod callee;
mod epilogues;
mod forward;
mod search;
mod starts;

use std::cell::RefCell;
use std::sync::Arc;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
use runwind_core::address::CodeAddress;
use runwind_instructions::{x86::classify, Class};
use rustc_hash::FxHashMap;

use super::{Analyser, Landing};
use crate::arch::{Arch, X86Abi};
use crate::code::Code;
use crate::rule::Rule;

/// The most bytes between a clone and a frame in its child's code.
const CLONE_REACH: u64 = 50;
/// The most bytes between the load of a system call's number and the call.
const NUMBER_REACH: u64 = 64;

/// What has been learnt about one body of code.
#[derive(Default)]
pub struct Memo {
    callees: RefCell<FxHashMap<u64, callee::Callee>>,
    /// Function starts, by the first address of the code that was searched for them.
    starts: RefCell<FxHashMap<u64, Arc<[u64]>>>,
}

/// Answers questions about a body of code from its instructions.
#[derive(Clone, Copy)]
pub struct X86Analyser<'a> {
    pub arch: &'static Arch,
    pub abi: &'static X86Abi,
    pub code: &'a dyn Code,
    pub memo: &'a Memo,
}

impl Analyser for X86Analyser<'_> {
    fn infer(&self, pc: CodeAddress) -> Vec<Rule> {
        match self.rule_from_exit(pc) {
            Some(exit) if exit.certain => vec![exit.rule],
            exit => {
                let from_start = self.rule_from_start(pc);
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

    fn clones_before(&self, address: u64) -> Vec<u64> {
        let loads_number = |call: u64, number: u32| {
            let precedes =
                |load: &[u8]| !self.code.occurrences(load, call, NUMBER_REACH).is_empty();
            // mov $number, %eax, or mov $number, %al
            precedes(&[&[0xb8][..], &number.to_le_bytes()].concat())
                || u8::try_from(number).is_ok_and(|number| precedes(&[0xb0, number]))
        };
        let X86Abi { system_call, clone_numbers, .. } = self.abi;
        let mut calls = self.code.occurrences(system_call, address, CLONE_REACH);
        calls.retain(|&call| clone_numbers.iter().any(|&number| loads_number(call, number)));
        calls.iter().map(|call| call + system_call.len() as u64).collect()
    }

    fn correction(&self, pc: u64) -> Option<Rule> {
        self.rule_before_return(pc)
    }

    fn landing(&self, pc: u64, rule: &Rule) -> Option<Landing> {
        self.landing_stage(pc, rule)
    }
}

impl X86Analyser<'_> {
    fn call_before(&self, address: u64) -> Option<Instruction> {
        // Every call has its last byte there.
        if self.code.read(address.checked_sub(1)?, &mut [0]) == 0 {
            return None;
        }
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
        let pops =
            |address| self.decode(address).is_some_and(|next| next.mnemonic() == Mnemonic::Pop);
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
