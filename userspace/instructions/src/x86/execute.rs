// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs what iced-x86 has decoded. That tells more than an [`Effect`](crate::Effect) can: any
//! memory that is overwritten, and the frames of 32-bit code.

use iced_x86::{self as iced, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};

use crate::symbolic::{Machine, Value};
use crate::Register;

fn writes(access: OpAccess) -> bool {
    !matches!(access, OpAccess::None | OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess)
}

impl Machine {
    /// Runs `instruction`, which neither calls a function nor returns from one.
    pub fn run_x86(&mut self, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        if self.run_exactly(instruction).is_none() {
            self.forget_outputs(instruction, factory);
        }
        if *self.sp() == Value::Unknown {
            // What is pushed from here on can still be found again.
            self.set(self.convention.sp, Value::Computed(instruction.ip(), 0));
        }
    }

    /// The value of operand `index`, if it is a whole word.
    pub fn x86_operand(&self, instruction: &Instruction, index: u32) -> Value {
        match instruction.op_kind(index) {
            OpKind::Register => self.value(instruction.op_register(index)),
            OpKind::Memory => self.load(&self.address(instruction)),
            _ => Value::Unknown,
        }
    }

    /// Forgets the general register that `part` is part of.
    pub fn forget_x86(&mut self, part: iced::Register) {
        if let Some(register) = self.number(part) {
            self.set(register, Value::Unknown);
        }
    }

    /// In 32-bit code, a register's DWARF number is its encoding.
    fn number(&self, part: iced::Register) -> Option<Register> {
        let number = super::number(part)?;
        let encoding = || part.full_register().number() as Register;
        Some(if self.convention.word == 8 { number } else { encoding() })
    }

    /// The number of `register`, if it holds a whole word.
    fn whole(&self, register: iced::Register) -> Option<Register> {
        self.number(register).filter(|_| register.size() == usize::from(self.convention.word))
    }

    fn value(&self, register: iced::Register) -> Value {
        self.whole(register).map_or(Value::Unknown, |register| self.get(register).clone())
    }

    fn address(&self, instruction: &Instruction) -> Value {
        use iced::Register::{FS, GS};
        if instruction.memory_index() != iced::Register::None
            || matches!(instruction.memory_segment(), FS | GS)
        {
            return Value::Unknown;
        }
        let displacement = instruction.memory_displacement32() as i32;
        self.value(instruction.memory_base()).plus(displacement.into())
    }

    /// Runs the instructions that frames are built with. Changes nothing for any other.
    fn run_exactly(&mut self, instruction: &Instruction) -> Option<()> {
        let (sp, fp, word) =
            (self.convention.sp, self.convention.fp, i64::from(self.convention.word));
        let [first, second] = [instruction.op0_register(), instruction.op1_register()]
            .map(|register| self.whole(register));
        let increment = i64::from(instruction.stack_pointer_increment());
        let immediate = || Some(i64::from(instruction.try_immediate(1).ok()? as i32));
        match instruction.mnemonic() {
            Mnemonic::Push | Mnemonic::Call if increment == -word => {
                self.store(self.sum((sp, -word)), word, self.x86_operand(instruction, 0));
                self.set(sp, self.sum((sp, -word)));
            }
            Mnemonic::Pop => self.pop(sp, first?),
            Mnemonic::Leave => self.pop(fp, fp),
            Mnemonic::Mov if instruction.op0_kind() == OpKind::Memory => {
                self.store(self.address(instruction), word, self.get(second?).clone());
            }
            Mnemonic::Xchg => {
                let values = (self.get(first?).clone(), self.get(second?).clone());
                self.set(first?, values.1);
                self.set(second?, values.0);
            }
            Mnemonic::Mov => self.set(first?, self.x86_operand(instruction, 1)),
            Mnemonic::Lea => self.set(first?, self.address(instruction)),
            Mnemonic::Add => self.set(first?, self.sum((first?, immediate()?))),
            Mnemonic::Sub => self.set(first?, self.sum((first?, -immediate()?))),
            _ => return None,
        }
        Some(())
    }

    /// Loads `register` from where `base` points, and leaves SP just above that.
    fn pop(&mut self, base: Register, register: Register) {
        let value = self.load(self.get(base));
        self.set(self.convention.sp, self.sum((base, self.convention.word.into())));
        self.set(register, value);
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
            self.forget_x86(used.register());
        }
        if matches!(instruction.mnemonic(), Mnemonic::Syscall | Mnemonic::Int) {
            self.set(self.convention.result, Value::Unknown);
        }
        if increment != 0 {
            self.set(self.convention.sp, sp);
        }
    }
}
