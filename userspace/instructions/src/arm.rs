// SPDX-License-Identifier: GPL-2.0 OR MIT

//! 32-bit ARM and Thumb, through yaxpeax. Registers 0 to 15 are r0 to r15.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv7::Operand::*;
use yaxpeax_arm::armv7::{self, ConditionCode, InstDecoder, Opcode, RegShiftStyle};

use crate::{Class, Condition, Effect, Instruction, Mode, Operand, Register, Target};

const SP: Register = 13;
const LINK: Register = 14;
const PC: Register = 15;

/// What the instructions just before mean for the next.
#[derive(Default)]
pub(crate) struct Context {
    in_block: u8,
    is_linked: bool,
}

impl Context {
    pub(crate) fn apply(&mut self, mode: Mode, instruction: &mut Instruction) {
        if !matches!(mode, Mode::Arm | Mode::Thumb) {
            return;
        }
        let is_jump =
            matches!(instruction.class, Class::Jump | Class::ConditionalJump | Class::Return);
        let condition = instruction.condition.or((self.in_block > 0).then_some(Condition::Other));
        match instruction.target {
            Some(target) if is_jump && self.is_linked => {
                instruction.transfer(Class::Call, target, condition)
            }
            Some(target) => instruction.transfer(instruction.class, target, condition),
            None if instruction.traps => instruction.condition = condition,
            None => {}
        }
        self.in_block = self.in_block.saturating_sub(1).max(instruction.governs);
        let after_next = pc_value(mode, instruction.address);
        self.is_linked = instruction.effects.contains(&Effect::OwnAddress(LINK, after_next));
    }
}

/// What PC reads as, in the instruction at `address`.
fn pc_value(mode: Mode, address: u64) -> u64 {
    address.wrapping_add(if mode == Mode::Thumb { 4 } else { 8 })
}

pub(crate) fn decode(mode: Mode, bytes: &[u8], address: u64) -> Option<Instruction> {
    let first = u16::from_le_bytes(*bytes.first_chunk()?);
    let is_thumb = mode == Mode::Thumb;
    let bytes = bytes.get(..if is_thumb && first < 0xe800 { 2 } else { 4 })?;
    let word = bytes.first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes));
    let word = if is_thumb { word.rotate_left(16) } else { word };

    let mut instruction = Instruction::other(address, bytes.len());
    let place = Place { mode, pc: pc_value(mode, address) };
    // The decoder does not know the floating-point instructions, of which this is VLDR from PC.
    if word & 0x0f3f_0e00 == 0x0d1f_0a00 && word >> 28 != 15 {
        let start = place.near(4 * (word & 0xff), word & 1 << 23 != 0);
        instruction.literal =
            Some(start..start.saturating_add(if word & 1 << 8 == 0 { 4 } else { 8 }));
        return Some(instruction);
    }
    // It panics where a pair of registers would start at PC, which is no instruction anyway.
    let is_pair = word & 0x0e10_00d0 == 0xd0 || word & 0x0fe0_00f0 == 0x01a0_0090;
    if !is_thumb && is_pair && (word & 0xf000 == 0xf000 || word & 0x0ff0_00ff == 0x01a0_009f) {
        return Some(instruction);
    }
    let decoder = InstDecoder::default().with_thumb_mode(is_thumb).allow_nonconforming(true);
    if let Ok(decoded) = decoder.decode(&mut U8Reader::new(bytes)) {
        instruction.literal = place.literal(&decoded);
        instruction.effects.extend(place.effect(&decoded));
        place.classify(&decoded, &mut instruction);
    }
    Some(instruction)
}

#[derive(Clone, Copy)]
struct Place {
    mode: Mode,
    pc: u64,
}

fn register(operand: &armv7::Operand) -> Option<Register> {
    match operand {
        Reg(register) | RegWBack(register, _) => Some(register.number().into()),
        RegShift(shifted) => match shifted.into_shift() {
            RegShiftStyle::RegImm(shift) if shift.imm() == 0 => {
                Some(shift.shiftee().number().into())
            }
            _ => None,
        },
        _ => None,
    }
}

/// The base register of a memory operand, and its constant offset if it has one.
fn memory(operand: &armv7::Operand) -> Option<(Register, Option<(u16, bool)>)> {
    let (base, offset) = match *operand {
        RegDeref(base) => (base, Some((0, true))),
        RegDerefPreindexOffset(base, offset, adds, _) => (base, Some((offset, adds))),
        RegDerefPostindexOffset(base, ..) => (base, Some((0, true))),
        RegDerefPreindexRegShift(base, ..) | RegDerefPostindexRegShift(base, ..) => (base, None),
        RegDerefPreindexReg(base, ..) | RegDerefPostindexReg(base, ..) => (base, None),
        _ => return None,
    };
    Some((base.number().into(), offset))
}

impl Place {
    /// An address that counts from PC, rounded down to a word.
    fn near(self, offset: u32, adds: bool) -> u64 {
        let offset = if adds { i64::from(offset) } else { -i64::from(offset) };
        (self.pc & !3).wrapping_add_signed(offset)
    }

    fn literal(self, decoded: &armv7::Instruction) -> Option<std::ops::Range<u64>> {
        let size = match decoded.opcode {
            Opcode::LDRB | Opcode::LDRSB => 1,
            Opcode::LDRH | Opcode::LDRSH => 2,
            Opcode::LDR => 4,
            Opcode::LDRD => 8,
            _ => return None,
        };
        let (PC, Some((offset, adds))) = decoded.operands.iter().find_map(memory)? else {
            return None;
        };
        let start = self.near(offset.into(), adds);
        Some(start..start.saturating_add(size))
    }

    /// Only what tells a call or a jump table from a tail call is spelled out.
    fn effect(self, decoded: &armv7::Instruction) -> Option<Effect> {
        use Opcode::*;
        let [first, second, third, _] = &decoded.operands;
        let to = register(first)?;
        Some(match (decoded.opcode, register(second), second, third) {
            (MOV, Some(PC), ..) => Effect::OwnAddress(to, self.pc),
            (ADR, _, &Imm32(offset), _) => Effect::OwnAddress(to, self.near(offset, true)),
            (ADR | ADD | SUB, Some(PC), _, &Imm32(offset)) => {
                Effect::OwnAddress(to, self.near(offset, decoded.opcode != SUB))
            }
            // Position-independent code adds PC to make the address of a function.
            (ADD, Some(from), _, Nothing | Reg(_) | RegShift(_)) if from != PC => {
                Effect::AddOther(to)
            }
            (CMP | CMN | TST | TEQ | STR | STRB | STRH | STRD | STM(..), ..) => return None,
            (BX | BLX | CBZ | CBNZ, ..) => return None,
            _ => Effect::Clobber(to),
        })
    }

    fn classify(self, decoded: &armv7::Instruction, instruction: &mut Instruction) {
        use Opcode::*;
        let [first, second, ..] = &decoded.operands;
        let is_conditional =
            decoded.condition != ConditionCode::AL || matches!(decoded.opcode, CBZ | CBNZ);
        let condition = is_conditional.then_some(Condition::Other);
        let through = |register| Target::Computed(Operand::register(register));
        let by_register = |operand| match register(operand) {
            Some(LINK) => (Class::Return, through(LINK)),
            other => (Class::Jump, other.map_or(Target::Unknown, through)),
        };
        let lists_pc = decoded.operands.iter().any(|operand| matches!(operand, RegList(0x8000..)));
        let (class, target) = match (decoded.opcode, self.direct(decoded, instruction)) {
            (BL | BLX, Some(target)) => (Class::Call, target),
            (_, Some(target)) => (Class::Jump, target),
            (BLX, None) => (Class::Call, by_register(first).1),
            // A stub that goes on in ARM mode.
            (BX, _) if register(first) == Some(PC) => {
                (Class::Jump, Target::Direct { address: self.pc & !3, displacement: 0 })
            }
            (BX | BXJ, _) => by_register(first),
            (TBB | TBH, _) if memory(first).is_some_and(|(base, _)| base == PC) => {
                let entry_size = if decoded.opcode == TBB { 1 } else { 2 };
                (Class::Jump, Target::Table { start: self.pc, entry_size })
            }
            (TBB | TBH, _) => (Class::Jump, Target::Unknown),
            (POP | LDM(..), _) if lists_pc => (Class::Return, Target::Unknown),
            (LDR, _) if instruction.writes(PC) => match memory(second) {
                Some((SP, _)) => (Class::Return, Target::Unknown),
                Some((PC, None)) => (Class::Jump, Target::Table { start: self.pc, entry_size: 4 }),
                _ => (Class::Jump, Target::Unknown),
            },
            (MOV | SUB, _) if instruction.writes(PC) && decoded.s => {
                return (instruction.class, instruction.condition) =
                    (Class::InterruptReturn, condition);
            }
            (MOV, _) if instruction.writes(PC) => by_register(second),
            // A computed jump into the instructions that follow.
            (ADD, _) if instruction.writes(PC) && register(second) == Some(PC) => {
                (Class::Jump, Target::Table { start: self.pc, entry_size: 0 })
            }
            (ADD | SUB | AND | ORR | EOR | BIC | RSB, _) if instruction.writes(PC) => {
                (Class::Jump, Target::Unknown)
            }
            _ => return classify_without_target(decoded, instruction),
        };
        let exchanges = decoded.opcode == BLX || (decoded.opcode == BX && self.mode == Mode::Thumb);
        instruction.changes_mode = exchanges && matches!(target, Target::Direct { .. });
        instruction.transfer(class, target, condition);
    }

    fn direct(self, decoded: &armv7::Instruction, instruction: &Instruction) -> Option<Target> {
        // The decoder's offsets do not all count from the same place.
        let displacement = decoded.operands.iter().find_map(|operand| match *operand {
            BranchOffset(words) => Some(4 * i64::from(words) - 8),
            BranchThumbOffset(halfwords) => {
                let is_conditional = decoded.condition != ConditionCode::AL;
                let from_next =
                    instruction.length == 2 && (is_conditional || decoded.opcode != Opcode::B);
                Some(2 * (i64::from(halfwords) - i64::from(from_next)))
            }
            _ => None,
        })?;
        let to_arm = self.mode == Mode::Thumb && decoded.opcode == Opcode::BLX;
        let base = if to_arm { self.pc & !3 } else { self.pc };
        Some(Target::Direct { address: base.wrapping_add_signed(displacement), displacement })
    }
}

fn classify_without_target(decoded: &armv7::Instruction, instruction: &mut Instruction) {
    use Opcode::*;
    match (decoded.opcode, &decoded.operands) {
        (SVC, [Imm32(number), ..]) => {
            (instruction.class, instruction.number) = (Class::SystemCall, Some((*number).into()));
        }
        (HVC | SMC, _) => instruction.class = Class::VmCall,
        (ERET | RFE(..), _) => instruction.class = Class::InterruptReturn,
        (BKPT, _) => (instruction.class, instruction.traps) = (Class::Interrupt, true),
        (UDF, _) => instruction.traps = true,
        (NOP, _) => instruction.is_nop = true,
        (MOV, [to, from, ..]) => {
            instruction.is_nop = register(to).is_some() && register(to) == register(from)
        }
        // Its lowest set bit ends the mask. With "always" as its condition, it governs nothing.
        (IT, [Imm32(0..14), Imm32(mask @ 1..16), ..]) => {
            instruction.governs = 4 - mask.trailing_zeros() as u8
        }
        _ => {}
    }
}
