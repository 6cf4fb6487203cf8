// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An interpreter's steps: those that pass the check end, keep to their limits and leak nothing.

#![no_main]

#[allow(dead_code)]
#[path = "walk/choices.rs"]
mod choices;

use std::cell::Cell;
use std::sync::atomic::AtomicU64;

use runwind_core::fetch::{validate_interpreter, Chain, Field, Machine, Operation, Space, Step};
use runwind_core::interpreter::{
    compile, walk, Definitions, Entry, Instruction, Interpreter, KnownCode, Peeker, Site, Slot,
    Stop, Thread, LINK,
};

use choices::Choices;

const REGISTERS: u64 = 16;
const MEMORY_SIZE: usize = 256;
/// What buffers hold before a walk. No memory does.
const STALE: u8 = 0xee;
/// Twice the work that a walk of the greatest depth may take.
const MOST_READS: usize = 1 << 20;

struct Target {
    memory: [u8; MEMORY_SIZE],
    has_words_at_hand: bool,
    reads: Cell<usize>,
}

impl Machine for Target {
    fn register(&self, number: u64) -> Option<u64> {
        assert!(number < REGISTERS);
        Some(number * 8)
    }

    fn address(&self) -> u64 {
        0
    }

    fn flags(&self) -> u64 {
        unreachable!("only a probe has flags")
    }

    fn read(&self, space: Space, address: u64, buffer: &mut [u8]) -> bool {
        assert!(space == Space::User && self.reads.replace(self.reads.get() + 1) < MOST_READS);
        let bytes = self.memory.get(address as usize..).and_then(|rest| rest.get(..buffer.len()));
        bytes.map(|bytes| buffer.copy_from_slice(bytes)).is_some()
    }
}

impl Thread for Target {
    fn thread_pointer(&self) -> u64 {
        8
    }

    fn pc(&self) -> u64 {
        u64::MAX
    }

    fn peeker(&self, site: Site) -> impl Peeker {
        move |address| self.word(site, address).filter(|_| self.has_words_at_hand).unwrap_or(0)
    }
}

#[derive(Debug, Default, PartialEq)]
struct Sent {
    room: Vec<u8>,
    definitions: Vec<Vec<u8>>,
}

impl Definitions for Sent {
    fn room(&mut self, size: usize) -> Result<&mut [u8], Stop> {
        if size > 1 << 12 {
            return Err(Stop::WorkLimit);
        }
        self.room.resize(size, STALE);
        Ok(&mut self.room)
    }

    fn send(&mut self, _: u64, size: usize) -> Result<u32, Stop> {
        let mut rest = &self.room[..size];
        while let Some(header) = rest.split_off(..8) {
            let length = u32::from_ne_bytes(header[4..].try_into().unwrap()) as usize;
            let (value, padding) =
                rest.split_off(..length.next_multiple_of(8)).unwrap().split_at(length);
            // A number may be anything.
            assert!(
                (length == 8 || !value.contains(&STALE)) && padding.iter().all(|&byte| byte == 0)
            );
        }
        assert!(rest.is_empty());
        self.definitions.push(self.room.drain(..).take(size).collect());
        (self.definitions.len() < 64).then_some(self.definitions.len() as u32).ok_or(Stop::NoRoom)
    }
}

fn step(choices: &mut Choices) -> Option<Step> {
    let operation = Operation::from_code(choices.below(64) as u32)?;
    let mut offset = || 8 * choices.below(4) as u16;
    let chain = Chain {
        cursor: 0,
        tag_mask: 7,
        caller: offset(),
        code: offset(),
        position: 0,
        stamp: offset(),
    };
    let operand = match (operation, choices.byte()) {
        (_, 0xff) => choices.word(),
        (Operation::Field, byte) => {
            Field { base: byte % 4, offset: choices.offset(), size: 1 + byte / 32 }.operand()
        }
        (Operation::Follow, _) => chain.operand().unwrap(),
        (_, byte) => byte.into(),
    };
    Some(Step { operation, operand })
}

/// The entries, why they end and the definitions, of two walks in a row.
fn run(steps: &[Step], target: &Target, depth: usize) -> ([(Vec<Entry>, Stop); 2], Sent) {
    let (slots, hints) = <([Slot; 8], [AtomicU64; 4])>::default();
    let mut instructions = vec![Instruction::default(); steps.len()];
    let count = compile(steps, &mut instructions).unwrap();
    let instructions = &instructions[..count];
    let interpreter = Interpreter {
        instructions,
        known: KnownCode(&slots),
        hints: &hints,
        process: 1,
        program: 2,
    };
    let mut sent = Sent::default();
    let walks = [(); 2].map(|()| {
        let mut entries = vec![[0; 2]; 2 * depth + 2];
        let (count, stop) = walk(&interpreter, target, &mut sent, &mut entries, depth);
        assert!(entries.drain(count..).all(|entry| entry == [0; 2]));
        let is_frame = |code: u64| code != 0 && code & LINK == 0;
        assert!(entries.iter().filter(|&&[_, code]| is_frame(code)).count() <= depth);
        target.reads.set(0);
        (entries, stop)
    });
    (walks, sent)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let choices = &mut Choices(bytes);
    let depth = choices.of([8, 0, 1, 64]);
    let steps = Vec::from_iter(std::iter::from_fn(|| step(choices)));
    if validate_interpreter(&steps, REGISTERS).is_err() {
        return;
    }
    let memory =
        std::array::from_fn(|_| Some(choices.byte()).filter(|&byte| byte != STALE).unwrap_or(0));
    let target = |has_words_at_hand| Target { memory, has_words_at_hand, reads: Cell::new(0) };
    assert_eq!(run(&steps, &target(true), depth), run(&steps, &target(false), depth));
});
