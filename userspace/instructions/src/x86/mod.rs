// SPDX-License-Identifier: GPL-2.0 OR MIT

//! x86, through iced-x86.

mod effects;
mod execute;

use iced_x86 as iced;
use iced_x86::{ConditionCode, Decoder, DecoderError, DecoderOptions, Mnemonic, OpKind};
use runwind_core::arch::Architecture;

use crate::{Class, Condition, Error, Instruction, Operand, Register, Target};

const RCX: Register = 2;
const RSP: Register = Architecture::X86_64.convention().sp;

pub(crate) fn decode(bitness: u32, bytes: &[u8], address: u64) -> Result<Instruction, Error> {
    let mut decoder = Decoder::with_ip(bitness, bytes, address, DecoderOptions::NONE);
    let decoded = decoder.decode();
    match decoder.last_error() {
        DecoderError::None => {}
        DecoderError::NoMoreBytes => return Err(Error::Truncated(address)),
        _ => return Err(Error::Invalid(address)),
    }
    let effects = effects::of(&decoded, bitness);
    Ok(Instruction { address, effects, ..classify(&decoded) })
}

/// Classifies what iced-x86 has decoded already. The result has no effects.
pub fn classify(decoded: &iced::Instruction) -> Instruction {
    use Mnemonic::*;
    let mut instruction = Instruction::other(decoded.ip(), decoded.len());
    instruction.class = match decoded.mnemonic() {
        Call if decoded.is_call_far() || decoded.is_call_far_indirect() => Class::FarCall,
        Jmp if decoded.is_jmp_far() || decoded.is_jmp_far_indirect() => Class::FarJump,
        Call => Class::Call,
        Jmp => Class::Jump,
        Ret => Class::Return,
        Retf => Class::FarReturn,
        Syscall | Sysenter => Class::SystemCall,
        Sysret | Sysretq | Sysexit | Sysexitq => Class::SystemReturn,
        Int | Int1 | Int3 | Into => Class::Interrupt,
        Iret | Iretd | Iretq | Uiret | Erets | Eretu => Class::InterruptReturn,
        Vmlaunch | Vmresume | Vmrun => Class::VmEntry,
        Vmcall | Vmmcall => Class::VmCall,
        Mov if decoded.op0_register() == iced::Register::CR3 => Class::Cr3Write,
        Loop | Loope | Loopne | Jcxz | Jecxz | Jrcxz => Class::ConditionalJump,
        _ if decoded.is_jcc_short_or_near() => Class::ConditionalJump,
        _ => Class::Other,
    };
    instruction.target = match instruction.class {
        Class::Call | Class::Jump | Class::ConditionalJump => Some(near_target(decoded)),
        Class::Return => Some(Target::Loaded(Operand::register(RSP))),
        Class::FarCall | Class::FarJump | Class::FarReturn => Some(far_target(decoded)),
        _ => None,
    };
    instruction.condition =
        (instruction.class == Class::ConditionalJump).then(|| condition(decoded));
    instruction.number = (decoded.mnemonic() == Int).then(|| decoded.immediate8().into());
    instruction.traps = matches!(decoded.mnemonic(), Ud0 | Ud1 | Ud2 | Hlt | Int3);
    instruction.is_nop = decoded.mnemonic() == Nop;
    instruction
}

fn near_target(decoded: &iced::Instruction) -> Target {
    let width = match decoded.op0_kind() {
        OpKind::NearBranch16 => 16,
        OpKind::NearBranch32 => 32,
        OpKind::NearBranch64 => 64,
        OpKind::Register => {
            let register = number(decoded.op0_register()).map(Operand::register);
            return register.map_or(Target::Unknown, Target::Computed);
        }
        _ => return memory_operand(decoded).map_or(Target::Unknown, Target::Loaded),
    };
    let address = decoded.near_branch_target();
    let displacement = (address.wrapping_sub(decoded.next_ip()) as i64) << (64 - width);
    Target::Direct { address, displacement: displacement >> (64 - width) }
}

/// The address of a direct one is its offset in the other segment, and so is its displacement.
fn far_target(decoded: &iced::Instruction) -> Target {
    let offset = match decoded.op0_kind() {
        OpKind::FarBranch16 => decoded.far_branch16().into(),
        OpKind::FarBranch32 => decoded.far_branch32(),
        _ => return Target::Unknown,
    };
    Target::Direct { address: offset.into(), displacement: offset.into() }
}

/// The DWARF number that x86-64 gives the general register of which this is a part.
pub fn number(register: iced::Register) -> Option<Register> {
    const BY_ENCODING: [Register; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    BY_ENCODING.get(register.is_gpr().then(|| register.full_register().number())?).copied()
}

/// Only a flat address of 64 bits is one.
fn memory_operand(decoded: &iced::Instruction) -> Option<Operand> {
    use iced::Register::{FS, GS};
    if matches!(decoded.memory_segment(), FS | GS) {
        return None;
    }
    let offset = decoded.memory_displacement64() as i64;
    if decoded.memory_base() == iced::Register::RIP {
        return Some(Operand { offset, is_relative: true, ..Operand::default() });
    }
    let whole = |register: iced::Register| match register {
        iced::Register::None => Some(None),
        _ => register.is_gpr64().then(|| number(register)),
    };
    let (base, index) = (whole(decoded.memory_base())?, whole(decoded.memory_index())?);
    let index = index.map(|index| (index, decoded.memory_index_scale() as u8));
    Some(Operand { base, index, offset, is_relative: false })
}

fn condition(decoded: &iced::Instruction) -> Condition {
    use iced::Code::Loop_rel8_64_RCX;
    use ConditionCode::*;
    match decoded.mnemonic() {
        Mnemonic::Jcxz => return Condition::equals(RCX, 16, 0, true),
        Mnemonic::Jecxz => return Condition::equals(RCX, 32, 0, true),
        Mnemonic::Jrcxz => return Condition::equals(RCX, 64, 0, true),
        _ if decoded.code() == Loop_rel8_64_RCX => return Condition::equals(RCX, 64, 1, false),
        Mnemonic::Loop | Mnemonic::Loope | Mnemonic::Loopne => return Condition::Other,
        _ => {}
    }
    let code = decoded.condition_code();
    let zero = matches!(code, e | ne).then_some(code == e);
    Condition::of_flags(&[0, 2, 6, 7, 11], zero, |[carry, parity, zero, sign, overflow]| {
        let holds = match code {
            o | no => overflow,
            b | ae => carry,
            e | ne => zero,
            be | a => carry || zero,
            s | ns => sign,
            p | np => parity,
            l | ge => sign != overflow,
            le | g | None => zero || sign != overflow,
        };
        holds != matches!(code, no | ae | ne | a | ns | np | ge | g)
    })
}
