// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Turns an interpreter's steps into instructions on registers, of which a walk needs about half as many.
//!
//! The height of the stack before each step is fixed, so each place on it is a register. A variable or a
//! constant stays an operand of the instruction that takes it. No register holds a fault: an instruction
//! that meets one skips to wherever the steps would have carried it.

use super::super::fetch::{Field, Invalid, Operation, Step, MAX_HEIGHT, VARIABLES};

/// The registers are the variables, the places on the stack, and these four, which never change.
pub(super) const STACK: u8 = VARIABLES as u8;
pub(super) const ZERO: u8 = STACK + MAX_HEIGHT as u8;
pub(super) const BIAS: u8 = ZERO + 1;
pub(super) const THREAD_POINTER: u8 = ZERO + 2;
pub(super) const PC: u8 = ZERO + 3;
/// A power of two, so that a mask can stand for a check.
pub(super) const REGISTERS: usize = 64;

/// What becomes of an instruction's fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum OnFault {
    Stop,
    /// This register becomes 0, and the walk goes on at the target.
    Zero(u8),
    /// The next value is a fault, and the walk goes on at the target.
    Value,
}

/// `result = left OPERATION (right + constant)`, or as much of that as the operation has.
#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub(super) operation: Operation,
    pub(super) result: u8,
    pub(super) left: u8,
    pub(super) right: u8,
    pub(super) on_fault: OnFault,
    pub(super) constant: u64,
    /// The size of a load, the most bytes of a value, or how many instructions a jump leads back.
    pub(super) size: u32,
    /// The index of the instruction that a jump or a fault leads to.
    pub(super) target: u16,
    /// The index of the step that it was made for.
    pub(super) step: u16,
    /// These two follow from the operation and the size.
    pub(super) jumps_on_zero: Option<bool>,
    pub(super) loads_a_word: bool,
}

impl Default for Instruction {
    fn default() -> Self {
        let (operation, on_fault, (constant, size, target, step)) =
            (Operation::Add, OnFault::Stop, Default::default());
        let (result, left, right) = (STACK, ZERO, ZERO);
        let (jumps_on_zero, loads_a_word) = (None, false);
        Self {
            operation,
            result,
            left,
            right,
            on_fault,
            constant,
            size,
            target,
            step,
            jumps_on_zero,
            loads_a_word,
        }
    }
}

/// A word on the stack: a register plus a constant.
#[derive(Clone, Copy)]
struct Operand {
    register: u8,
    constant: u64,
    /// The instructions from this index on compute it, or the words above it.
    start: usize,
    /// A fault leads past its last instruction.
    is_caught: bool,
}

struct Compiler<'a> {
    out: &'a mut [Instruction],
    count: usize,
    stack: [Operand; MAX_HEIGHT],
    height: u8,
    step: u16,
}

/// Compiles validated `steps` into `out`, which is as long. Returns how many instructions that takes.
pub fn compile(steps: &[Step], out: &mut [Instruction]) -> Result<usize, Invalid> {
    let stack = [Operand { register: ZERO, constant: 0, start: 0, is_caught: false }; MAX_HEIGHT];
    let mut compiler = Compiler { out, count: 0, stack, height: 0, step: 0 };
    for &step in steps {
        compiler.add(step).ok_or(Invalid::Malformed)?;
        compiler.step = compiler.step.wrapping_add(1);
    }
    compiler.link_jumps().ok_or(Invalid::Malformed)?;
    Ok(compiler.count)
}

impl Compiler<'_> {
    fn add(&mut self, Step { operation, operand }: Step) -> Option<()> {
        use Operation::*;
        let blank = Instruction { operation, size: operand as u32, ..Instruction::default() };
        let (start, target) = (self.count, operand as u16);
        let mut push =
            |register, constant| self.push(Operand { register, constant, start, is_caught: false });
        match operation {
            Constant => push(ZERO, operand),
            Get => push(operand as u8, 0),
            Address => push(BIAS, 0),
            ThreadPointer => push(THREAD_POINTER, 0),
            ProgramCounter => push(PC, 0),
            Register | Undescribed => {
                push(ZERO, operand)?;
                self.compute(blank, 1)
            }
            Field => {
                let self::Field { base, offset, size } = self::Field::from_operand(operand);
                push(base, i64::from(offset) as u64)?;
                self.compute(Instruction { operation: LoadUser, size: size.into(), ..blank }, 1)
            }
            LoadUser | Recall => self.compute(blank, 1),
            Digest => self.compute(blank, 3),
            Add | Subtract if self.top()?.register == ZERO => {
                let constant = self.pop()?.constant;
                let sum = self.top()?;
                sum.constant = operation.apply(sum.constant, constant);
                Some(())
            }
            FaultAsZero => self.catch_as_zero(),
            Require => {
                self.catch_as_zero()?;
                self.consume(blank, 1).map(drop)
            }
            Set => self.set(operand as u8),
            Jump => self.emit(Instruction { operation: JumpUnless, target, ..blank }),
            JumpIf | JumpUnless => self.consume(Instruction { target, ..blank }, 1).map(drop),
            Scope | Anchor => self.consume(blank, 1).map(drop),
            Remember | Frame | Link => self.consume(blank, 2).map(drop),
            Number | UserString | UserBytes => {
                let start = self.consume(blank, if operation == UserBytes { 2 } else { 1 })?;
                self.catch(start, OnFault::Value)
            }
            Follow => self.emit(Instruction { result: operand as u8, constant: operand, ..blank }),
            _ => self.compute(blank, 2),
        }
    }

    fn push(&mut self, operand: Operand) -> Option<()> {
        *self.stack.get_mut(usize::from(self.height))? = operand;
        self.height = self.height.checked_add(1)?;
        Some(())
    }

    fn top(&mut self) -> Option<&mut Operand> {
        self.stack.get_mut(usize::from(self.height.checked_sub(1)?))
    }

    fn pop(&mut self) -> Option<Operand> {
        let top = *self.top()?;
        self.height = self.height.checked_sub(1)?;
        Some(top)
    }

    /// The register of the lowest free place on the stack.
    fn free_place(&self) -> u8 {
        STACK.wrapping_add(self.height)
    }

    fn emit(&mut self, instruction: Instruction) -> Option<()> {
        let Instruction { operation, size, .. } = instruction;
        let is_jump = matches!(operation, Operation::JumpIf | Operation::JumpUnless);
        *self.out.get_mut(self.count)? = Instruction {
            step: self.step,
            jumps_on_zero: is_jump.then_some(operation == Operation::JumpUnless),
            loads_a_word: (operation, size) == (Operation::LoadUser, 8),
            ..instruction
        };
        self.count = self.count.checked_add(1)?;
        Some(())
    }

    fn copy(&mut self, Operand { register, constant, .. }: Operand, result: u8) -> Option<()> {
        self.emit(Instruction { result, right: register, constant, ..Instruction::default() })
    }

    /// Has the word that was popped last be in its own place, and returns that register.
    fn settle(&mut self, operand: Operand) -> Option<u8> {
        let place = self.free_place();
        if (operand.register, operand.constant) != (place, 0) {
            self.copy(operand, place)?;
        }
        Some(place)
    }

    /// Emits `instruction` on the topmost words, and returns where their computation starts. The first
    /// of three is in the register before the second.
    fn consume(&mut self, mut instruction: Instruction, words: usize) -> Option<usize> {
        let mut lowest = self.pop()?;
        (instruction.right, instruction.constant) = (lowest.register, lowest.constant);
        if words >= 2 {
            lowest = self.pop()?;
            let is_bare = lowest.constant == 0 && words == 2;
            instruction.left = if is_bare { lowest.register } else { self.settle(lowest)? };
        }
        if words == 3 {
            lowest = self.pop()?;
            self.settle(lowest)?;
        }
        self.emit(Instruction { result: self.free_place(), ..instruction })?;
        Some(lowest.start)
    }

    /// Replaces the topmost words by the result of `instruction`.
    fn compute(&mut self, instruction: Instruction, words: usize) -> Option<()> {
        let start = self.consume(instruction, words)?;
        self.push(Operand { register: self.free_place(), constant: 0, start, is_caught: false })
    }

    fn set(&mut self, variable: u8) -> Option<()> {
        let value = self.pop()?;
        if (value.register, value.constant, value.is_caught) != (self.free_place(), 0, false) {
            return self.copy(value, variable);
        }
        self.out.get_mut(self.count.checked_sub(1)?)?.result = variable;
        Some(())
    }

    fn catch_as_zero(&mut self) -> Option<()> {
        let mut value = self.pop()?;
        if value.start != self.count {
            let register = self.settle(value)?;
            self.catch(value.start, OnFault::Zero(register))?;
            value = Operand { register, constant: 0, is_caught: true, ..value };
        }
        self.push(value)
    }

    /// Has the faults from `start` on lead to the next instruction, unless they lead elsewhere.
    fn catch(&mut self, start: usize, on_fault: OnFault) -> Option<()> {
        for instruction in self.out.get_mut(start..self.count)? {
            if instruction.on_fault == OnFault::Stop {
                (instruction.on_fault, instruction.target) = (on_fault, self.count as u16);
            }
        }
        Some(())
    }

    /// So far, a jump's target is a step.
    fn link_jumps(&mut self) -> Option<()> {
        let all = self.out.get_mut(..self.count)?;
        for index in 0..all.len() {
            let &Instruction { jumps_on_zero, target, .. } = all.get(index)?;
            if jumps_on_zero.is_some() {
                let target = all.partition_point(|made| made.step < target);
                let jump = all.get_mut(index)?;
                jump.target = target as u16;
                jump.size = index.wrapping_add(1).saturating_sub(target) as u32;
            }
        }
        Some(())
    }
}
