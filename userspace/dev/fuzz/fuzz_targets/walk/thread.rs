// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A thread's registers and memory, which change a little from one walk to the next.

use std::cell::Cell;
use std::ops::Range;

use runwind_core::address::Address;
use runwind_core::arch::Arch;
use runwind_core::rule::Register;
use runwind_core::step::{Fault, Memory, Registers};

use crate::choices::Choices;
use crate::code::{END, FUNCTION_SIZE, HIJACKER, REGION_SIZE, START};

/// The stack repeats after this many words, so that large frames lead somewhere too.
const PERIOD: usize = 61;
/// Each region has a signal trampoline at each of these offsets.
const TRAMPOLINES: [u64; 2] = [REGION_SIZE - FUNCTION_SIZE, REGION_SIZE - FUNCTION_SIZE / 2];

#[derive(Clone, Copy)]
enum Word {
    Fixed(u64),
    /// An address, from that of the word itself.
    Relative(i32),
}

impl Word {
    fn new(choices: &mut Choices) -> Self {
        let code = |index: u8| START + 4 + 4 * u64::from(index);
        match choices.byte() {
            function @ ..0x80 => Self::Fixed(code(function % 32 * 8)),
            0x80..0xc0 => Self::Relative(choices.offset()),
            0xc0..0xd8 => Self::Fixed(code(choices.byte()) - choices.below(4) as u64),
            0xd8..0xe8 => Self::Fixed(START + choices.of(TRAMPOLINES)),
            0xe8..0xf0 => Self::Fixed(code(choices.byte()) | u64::from(choices.byte()) << 52),
            0xf0..0xf8 => Self::Fixed(choices.of([HIJACKER, 0, START, END, u64::MAX, !15])),
            0xf8..0xfc => Self::Relative(choices.offset().wrapping_neg()),
            _ => Self::Fixed(choices.word()),
        }
    }

    fn at(self, address: u64) -> u64 {
        match self {
            Self::Fixed(value) => value,
            Self::Relative(offset) => address.wrapping_add_signed(offset.into()),
        }
    }
}

pub struct Thread {
    pc: u64,
    registers: [u64; 32],
    stack: Range<u64>,
    words: [Word; PERIOD],
    /// The hot loop gets `beyond` for the words from this address on.
    at_hand_until: u64,
    beyond: Option<u64>,
    trampolines: [&'static [u8]; 2],
    hides_code: bool,
    pub reads: Cell<usize>,
}

impl Thread {
    pub fn new(trampolines: [&'static [u8]; 2], choices: &mut Choices) -> Self {
        // The frame cache keeps only the low half of a stack pointer.
        let start = choices.of([0x7000_0000, 0xffff_ff00, 0x1000, 0x7fff_fff0_0000]);
        let stack = start..start + choices.of([0x4_0000, 0x1000, 0x100]);
        let mut words = [Word::Fixed(START + 4); PERIOD];
        let count = choices.below(PERIOD + 1);
        words[..count].fill_with(|| Word::new(choices));
        Self {
            pc: 0,
            registers: [start; 32],
            at_hand_until: choices.of([stack.end, start + 0x80, start + 0x200]),
            beyond: choices.of([None, Some(0)]),
            stack,
            words,
            trampolines,
            hides_code: false,
            reads: Cell::new(0),
        }
    }

    pub fn run<A: Arch>(&mut self, choices: &mut Choices) {
        let start = self.stack.start;
        self.pc = Word::new(choices).at(start);
        self.hides_code = choices.below(16) == 15;
        for _ in 0..choices.below(4) {
            let register = match choices.below(6) {
                0 => A::SP,
                1 => A::FP,
                2 => A::LINK.unwrap_or(A::FP),
                3 => Register(choices.below(self.registers.len()) as u16),
                _ => {
                    self.words[choices.below(PERIOD)] = Word::new(choices);
                    continue;
                }
            };
            self.registers[usize::from(register.0)] = Word::new(choices).at(start);
        }
    }

    fn code_byte(&self, address: u64) -> u8 {
        let mut trampolines = TRAMPOLINES.iter().zip(self.trampolines);
        let offset = |start| (address % REGION_SIZE).wrapping_sub(start) as usize;
        trampolines.find_map(|(&start, code)| code.get(offset(start)).copied()).unwrap_or(0)
    }
}

impl Registers for Thread {
    fn pc(&self) -> Address {
        Address(self.pc)
    }

    fn get(&self, register: Register) -> Option<u64> {
        self.registers.get(usize::from(register.0)).copied()
    }
}

impl Memory for Thread {
    fn read(&self, Address(address): Address, buffer: &mut [u8]) -> Result<(), Fault> {
        self.reads.set(self.reads.get() + 1);
        if self.hides_code || address < START || address > END - buffer.len() as u64 {
            return Err(Fault);
        }
        (address..).zip(buffer).for_each(|(address, byte)| *byte = self.code_byte(address));
        Ok(())
    }

    fn word(&self, Address(address): Address) -> Result<u64, Fault> {
        self.reads.set(self.reads.get() + 1);
        let index = self.stack.contains(&address).then(|| (address - self.stack.start) / 8);
        Ok(self.words[index.ok_or(Fault)? as usize % PERIOD].at(address))
    }

    fn peeker(&self) -> impl Fn(Address) -> Option<u64> {
        |address| self.word(address).ok().filter(|_| address.0 < self.at_hand_until).or(self.beyond)
    }
}
