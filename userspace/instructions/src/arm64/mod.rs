// SPDX-License-Identifier: GPL-2.0 OR MIT

//! arm64, through yaxpeax. Registers 0 to 30 are x0 to x30, and 31 is SP.

mod effects;

use runwind_core::arch::Architecture;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{self, InstDecoder, Opcode, SizeCode};

use crate::{Class, Condition, Instruction, Operand, Register, Target};

const LINK: Register = Architecture::Arm64.convention().link.unwrap();
/// In most forms this number means the zero register instead.
const SP: Register = Architecture::Arm64.convention().sp;
const NOP: u32 = 0xd503_201f;

pub(crate) fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let bytes = bytes.first_chunk()?;
    let word = u32::from_le_bytes(*bytes);
    let mut instruction = Instruction::other(address, bytes.len());
    instruction.effects = effects::of(word, address);
    instruction.is_nop = word == NOP;
    instruction.literal = effects::literal(word, address);
    let is_branch_or_system = word & 0x1c00_0000 == 0x1400_0000 || word >> 16 == 0;
    // A write to TTBR0_EL1 or TTBR1_EL1.
    if word & !0x3f == 0xd518_2000 {
        instruction.class = Class::Cr3Write;
    } else if let Some(Ok(decoded)) =
        is_branch_or_system.then(|| InstDecoder::default().decode(&mut U8Reader::new(bytes)))
    {
        classify(&decoded, &mut instruction);
    }
    Some(instruction)
}

fn classify(decoded: &a64::Instruction, instruction: &mut Instruction) {
    use Opcode::*;
    let (register, width) = match decoded.operands[0] {
        a64::Operand::Register(size, number) => (number, if size == SizeCode::W { 32 } else { 64 }),
        _ => (LINK, 64),
    };
    let relative = decoded.operands.iter().find_map(|operand| match *operand {
        a64::Operand::PCOffset(displacement) => {
            let address = instruction.address.wrapping_add_signed(displacement);
            Some(Target::Direct { address, displacement })
        }
        _ => None,
    });
    let through = |register| Target::Computed(Operand::register(register));
    let target = relative.unwrap_or(through(register));
    let immediate = decoded.operands.iter().find_map(|operand| match *operand {
        a64::Operand::Imm16(number) => Some(number),
        _ => None,
    });
    let mut jump_if = |condition| instruction.transfer(Class::Jump, target, Some(condition));
    match decoded.opcode {
        Bcc(code) | BCcc(code) if code < 14 => jump_if(flags(code)),
        // The zero register is not among those that a condition can name.
        CBZ | CBNZ | TBZ | TBNZ if register == SP => jump_if(Condition::Other),
        CBZ | CBNZ => jump_if(Condition::equals(register, width, 0, decoded.opcode == CBZ)),
        TBZ | TBNZ => {
            let (bit, is_set) = (immediate.unwrap_or(0) as u8, decoded.opcode == TBNZ);
            jump_if(Condition::Bit { register, bit, is_set });
        }
        B | Bcc(_) | BCcc(_) | BR | BRAA | BRAAZ | BRAB | BRABZ => {
            instruction.transfer(Class::Jump, target, None);
        }
        BL | BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => {
            instruction.transfer(Class::Call, target, None)
        }
        RET => instruction.transfer(Class::Return, target, None),
        RETAA | RETAB | RETAASPPC | RETABSPPC | RETAASPPCR | RETABSPPCR => {
            instruction.transfer(Class::Return, through(LINK), None);
        }
        SVC => {
            (instruction.class, instruction.number) = (Class::SystemCall, immediate.map(u64::from))
        }
        HVC | SMC => instruction.class = Class::VmCall,
        ERET | ERETAA | ERETAB | DRPS => instruction.class = Class::InterruptReturn,
        BRK => {
            (instruction.class, instruction.number, instruction.traps) =
                (Class::Interrupt, immediate.map(u64::from), true)
        }
        UDF | HLT => instruction.traps = true,
        _ => {}
    }
}

fn flags(code: u8) -> Condition {
    let zero = (code < 2).then_some(code == 0);
    Condition::of_flags(&[28, 29, 30, 31], zero, |[overflow, carry, zero, negative]| {
        let holds = match code / 2 {
            0 => zero,
            1 => carry,
            2 => negative,
            3 => overflow,
            4 => carry && !zero,
            5 => negative == overflow,
            _ => negative == overflow && !zero,
        };
        holds != (code % 2 == 1)
    })
}
