// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs instructions on symbols: what each register and stack slot holds, in terms of what the
//! registers held at the start.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};

use super::X86Analyser;
use crate::arch::{Arch, X86Abi};
use crate::rule::{Register, Value};

/// Bytes that have been written.
#[derive(Clone)]
pub struct Store {
    pub address: Value,
    size: i64,
    value: Value,
}

#[derive(Clone)]
pub struct Machine {
    arch: &'static Arch,
    abi: &'static X86Abi,
    registers: Vec<Value>,
    /// Oldest first. Writes through a pointer that is not known are taken to miss the frame's
    /// saved registers.
    pub stores: Vec<Store>,
}

fn writes(access: OpAccess) -> bool {
    !matches!(access, OpAccess::None | OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess)
}

impl Machine {
    pub fn new(&X86Analyser { arch, abi, .. }: &X86Analyser) -> Self {
        let registers = (0..arch.pc).map(|register| Value::Register(register, 0)).collect();
        Self { arch, abi, registers, stores: Vec::new() }
    }

    pub fn get(&self, register: Register) -> &Value {
        self.registers.get(usize::from(register)).unwrap_or(&Value::Unknown)
    }

    pub fn sp(&self) -> &Value {
        self.get(self.arch.sp)
    }

    pub fn set_sp(&mut self, value: Value) {
        self.registers[usize::from(self.arch.sp)] = value;
    }

    /// The word at `address`.
    pub fn load(&self, address: &Value) -> Value {
        let word = i64::from(self.arch.word);
        for store in self.stores.iter().rev() {
            match address.above(&store.address) {
                Some(0) if store.size == word => return store.value.clone(),
                Some(distance) if -word < distance && distance < store.size => {
                    return Value::Unknown;
                }
                _ => {}
            }
        }
        match address {
            Value::Register(..) => address.clone().load(),
            // One pointer in memory is followed, as to a realigned frame. A list is not.
            Value::Load(inner, _) if matches!(**inner, Value::Register(..)) => {
                address.clone().load()
            }
            _ => Value::Unknown,
        }
    }

    /// Forgets the general register that `part` is part of.
    pub fn forget(&mut self, part: iced_x86::Register) {
        let mut general = self.abi.registers.iter();
        if let Some(index) = general.position(|it| it.full_register() == part.full_register()) {
            self.registers[index] = Value::Unknown;
        }
    }

    /// Forgets what a callee may change, given that it takes `popped` bytes off the stack.
    pub fn return_from_call(&mut self, popped: i64) {
        let sp = self.sp().plus(popped);
        for (register, value) in (0..).zip(&mut self.registers) {
            if !self.arch.callee_saved.contains(&register) {
                *value = Value::Unknown;
            }
        }
        self.set_sp(sp);
    }

    /// Runs `instruction`, which neither calls a function nor returns from one.
    pub fn run(&mut self, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        if self.run_exactly(instruction).is_none() {
            self.forget_outputs(instruction, factory);
        }
        if *self.sp() == Value::Unknown {
            // What is pushed from here on can still be found again.
            self.set_sp(Value::Computed(instruction.ip(), 0));
        }
    }

    /// The value of operand `index`, if it is a whole word.
    pub fn operand(&self, instruction: &Instruction, index: u32) -> Value {
        match instruction.op_kind(index) {
            OpKind::Register => self.whole(instruction.op_register(index)),
            OpKind::Memory => self.load(&self.address(instruction)),
            _ => Value::Unknown,
        }
    }

    fn index(&self, register: iced_x86::Register) -> Option<usize> {
        self.abi.registers.iter().position(|&general| general == register)
    }

    fn whole(&self, register: iced_x86::Register) -> Value {
        self.index(register).map_or(Value::Unknown, |index| self.registers[index].clone())
    }

    fn address(&self, instruction: &Instruction) -> Value {
        use iced_x86::Register::{FS, GS};
        let indexed = instruction.memory_index() != iced_x86::Register::None;
        match indexed || matches!(instruction.memory_segment(), FS | GS) {
            true => Value::Unknown,
            false => {
                let displacement = instruction.memory_displacement32() as i32;
                self.whole(instruction.memory_base()).plus(displacement.into())
            }
        }
    }

    fn store(&mut self, address: Value, size: i64, value: Value) {
        if address != Value::Unknown {
            self.stores.retain(|store| store.address != address || store.size > size);
            self.stores.push(Store { address, size, value });
        }
    }

    fn pop(&mut self) -> Value {
        let value = self.load(self.sp());
        self.set_sp(self.sp().plus(self.arch.word.into()));
        value
    }

    /// Runs the instructions that frames are built with. Changes nothing for any other.
    fn run_exactly(&mut self, instruction: &Instruction) -> Option<()> {
        let word = i64::from(self.arch.word);
        let destination = self.index(instruction.op0_register());
        let increment = i64::from(instruction.stack_pointer_increment());
        let immediate = || Some(i64::from(instruction.try_immediate(1).ok()? as i32));
        let value = match instruction.mnemonic() {
            Mnemonic::Push | Mnemonic::Call if increment == -word => {
                let value = self.operand(instruction, 0);
                self.set_sp(self.sp().plus(-word));
                self.store(self.sp().clone(), word, value);
                return Some(());
            }
            Mnemonic::Leave => {
                self.set_sp(self.get(self.arch.fp).clone());
                self.registers[usize::from(self.arch.fp)] = self.pop();
                return Some(());
            }
            Mnemonic::Mov if instruction.op0_kind() == OpKind::Memory => {
                let source = self.index(instruction.op1_register())?;
                self.store(self.address(instruction), word, self.registers[source].clone());
                return Some(());
            }
            Mnemonic::Xchg => {
                let other = self.index(instruction.op1_register())?;
                self.registers.swap(destination?, other);
                return Some(());
            }
            Mnemonic::Pop if destination.is_some() => self.pop(),
            Mnemonic::Mov => self.operand(instruction, 1),
            Mnemonic::Lea => self.address(instruction),
            Mnemonic::Add => self.registers[destination?].plus(immediate()?),
            Mnemonic::Sub => self.registers[destination?].plus(-immediate()?),
            _ => return None,
        };
        self.registers[destination?] = value;
        Some(())
    }

    fn forget_outputs(&mut self, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        let info = factory.info(instruction);
        let increment = i64::from(instruction.stack_pointer_increment());
        let sp = self.sp().plus(increment);
        if increment < 0 {
            self.store(sp.clone(), -increment, Value::Unknown);
        } else if info.used_memory().iter().any(|memory| writes(memory.access())) {
            let size = instruction.memory_size().size() as i64;
            self.store(self.address(instruction), size, Value::Unknown);
        }
        for used in info.used_registers().iter().filter(|used| writes(used.access())) {
            self.forget(used.register());
        }
        if matches!(instruction.mnemonic(), Mnemonic::Syscall | Mnemonic::Int) {
            self.registers[0] = Value::Unknown;
        }
        if increment != 0 {
            self.set_sp(sp);
        }
    }
}
