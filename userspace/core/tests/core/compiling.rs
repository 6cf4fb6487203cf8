// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An interpreter's compiled steps, against the same steps on a plain stack of words and faults.

use fastrand::Rng;
use runwind_core::fetch::Operation::*;
use runwind_core::fetch::{self, validate_interpreter, Machine, Space, Step};
use runwind_core::interpreter::{
    compile, walk, Definitions, Entry, Instruction, Interpreter, KnownCode, Stop, Thread,
};

const MEMORY_SIZE: usize = 64;
const VARIABLES: u64 = 3;
const DEPTH: usize = 64;

struct Small([u8; MEMORY_SIZE]);

impl Machine for Small {
    fn register(&self, number: u64) -> Option<u64> {
        (number != 0).then_some(number)
    }

    fn address(&self) -> u64 {
        16
    }

    fn flags(&self) -> u64 {
        0
    }

    fn read(&self, _: Space, address: u64, buffer: &mut [u8]) -> bool {
        let bytes = self.0.get(address as usize..).and_then(|rest| rest.get(..buffer.len()));
        bytes.map(|bytes| buffer.copy_from_slice(bytes)).is_some()
    }
}

impl Thread for Small {
    fn thread_pointer(&self) -> u64 {
        24
    }

    fn pc(&self) -> u64 {
        40
    }
}

#[derive(Default)]
struct Values(Vec<u8>);

impl Definitions for Values {
    fn room(&mut self, size: usize) -> Result<&mut [u8], Stop> {
        self.0.resize(size, 0);
        Ok(&mut self.0)
    }

    fn send(&mut self, _: u64, size: usize) -> Result<u32, Stop> {
        self.0.truncate(size);
        Ok(1)
    }
}

fn expression(rng: &mut Rng, depth: u32, steps: &mut Vec<Step>) {
    let (base, size) = (rng.u64(..VARIABLES) as u8, rng.u8(1..=8));
    let (operands, operation, operand) = match rng.u8(if depth == 0 { 0..6 } else { 0..14 }) {
        0 | 1 => (0, Constant, rng.u64(..40)),
        2 => (0, Get, base.into()),
        3 => (0, Field, fetch::Field { base, offset: rng.i32(-2..32), size }.operand()),
        4 => (0, Register, rng.u64(..16)),
        5 => (0, rng.choice([Address, ThreadPointer, ProgramCounter]).unwrap(), 0),
        6 => (1, LoadUser, size.into()),
        7..=9 => (1, FaultAsZero, 0),
        _ => (2, rng.choice([Add, Add, Subtract, And, Xor, Below, Or, Multiply]).unwrap(), 0),
    };
    (0..operands).for_each(|_| expression(rng, depth - 1, steps));
    steps.push(Step { operation, operand });
}

/// They jump only forward, and end in the definition of their values.
fn random_steps(rng: &mut Rng) -> Vec<Step> {
    let (mut steps, mut starts) = (Vec::new(), Vec::new());
    for _ in 0..8 {
        starts.push(steps.len());
        let kinds = [Set, Set, Anchor, Anchor, Number, Number, JumpIf, JumpUnless, Require];
        let operation = rng.choice(kinds).unwrap();
        expression(rng, 4, &mut steps);
        steps.push(Step { operation, operand: u64::from(operation == Set) * rng.u64(..VARIABLES) });
    }
    starts.push(steps.len());
    for (index, step) in steps.iter_mut().enumerate() {
        if matches!(step.operation, JumpIf | JumpUnless) {
            let later = &starts[starts.partition_point(|&start| start <= index)..];
            step.operand = *rng.choice(later).unwrap() as u64;
        }
    }
    let end = [Constant, Constant, DefineCode, Set];
    steps.extend(end.map(|operation| Step { operation, operand: 0 }));
    steps
}

/// The anchors, and the values unless the steps stop early.
type Outcome = (Vec<Entry>, Result<Vec<Option<u64>>, Stop>);

fn on_a_stack(steps: &[Step], thread: &Small) -> Outcome {
    let (mut stack, mut variables) = (Vec::<Option<u64>>::new(), [0; VARIABLES as usize]);
    let (mut anchors, mut values, mut next) = (Vec::new(), Vec::new(), 0);
    let load = |address: u64, size: usize| {
        let mut bytes = [0; 8];
        thread.read(Space::User, address, &mut bytes[..size]).then(|| u64::from_le_bytes(bytes))
    };
    let mut run = || loop {
        let Step { operation, operand } = steps[next];
        next += 1;
        let mut pop = || stack.pop().unwrap();
        let word = match operation {
            DefineCode => return Ok(()),
            Constant => Some(operand),
            Get => Some(variables[operand as usize]),
            Register => thread.register(operand),
            Address => Some(thread.address()),
            ThreadPointer => Some(thread.thread_pointer()),
            ProgramCounter => Some(thread.pc()),
            Field => {
                let fetch::Field { base, offset, size } = fetch::Field::from_operand(operand);
                load(variables[base as usize].wrapping_add_signed(offset.into()), size.into())
            }
            LoadUser => pop().and_then(|address| load(address, operand as usize)),
            FaultAsZero => pop().or(Some(0)),
            Add | Subtract | And | Xor | Below | Or | Multiply => {
                pop().zip(pop()).map(|(right, left)| match operation {
                    Add => left.wrapping_add(right),
                    Subtract => left.wrapping_sub(right),
                    And => left & right,
                    Xor => left ^ right,
                    Below => (left < right).into(),
                    Or => left | right,
                    _ => left.wrapping_mul(right),
                })
            }
            _ => {
                match (operation, pop()) {
                    (Number, word) => values.push(word),
                    (Require, None | Some(0)) => return Err(Stop::Inconsistent),
                    (_, None) => return Err(Stop::Unreadable),
                    (Set, Some(word)) => variables[operand as usize] = word,
                    (Anchor, Some(word)) => anchors.push([word, 0]),
                    (JumpIf, Some(1..)) | (JumpUnless, Some(0)) => next = operand as usize,
                    _ => {}
                }
                continue;
            }
        };
        stack.push(word);
    };
    let stop = run();
    (anchors, stop.map(|()| values))
}

fn compiled(steps: &[Step], thread: &Small) -> Outcome {
    let mut instructions = vec![Instruction::default(); steps.len()];
    let count = compile(steps, &mut instructions).unwrap();
    let (instructions, known) = (&instructions[..count], KnownCode(&[]));
    let interpreter = Interpreter { instructions, known, hints: &[], process: 1, program: 1 };
    let (mut sent, mut entries) = (Values::default(), vec![[0; 2]; DEPTH]);
    let (count, stop) = walk(&interpreter, thread, &mut sent, &mut entries, DEPTH);
    entries.truncate(count);
    if stop != Stop::Finished {
        return (entries, Err(stop));
    }
    let mut words = sent.0.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    let values = std::iter::from_fn(|| {
        let is_fault = words.next()? == 1;
        Some((!is_fault).then(|| words.next().unwrap()))
    });
    (entries, Ok(values.collect()))
}

#[test]
fn compiled_steps_give_what_a_stack_gives() {
    let (mut rng, mut finished_with_a_fault) = (Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        // Most words are small, so that they are addresses too.
        let thread = Small(std::array::from_fn(|at| if at % 8 == 0 { rng.u8(..80) } else { 0 }));
        let steps = random_steps(&mut rng);
        assert_eq!(validate_interpreter(&steps, 16), Ok(()));
        let expected = on_a_stack(&steps, &thread);
        assert_eq!(compiled(&steps, &thread), expected, "{steps:?}");
        finished_with_a_fault += expected.1.map_or(0, |values| values.contains(&None).into());
    }
    assert!(finished_with_a_fault > 100, "{finished_with_a_fault}");
}
