// SPDX-License-Identifier: GPL-2.0 OR MIT

//! arm64. Registers 0 to 30 are x0 to x30, and 31 is SP.

use gimli::{RunTimeEndian, Vendor};
use runwind_core::arch::{Arch as _, Arm64};
use runwind_elf::Machine;

use super::{Arch, SAME_NUMBERS};
use crate::code::Code;
use crate::link::{Condition, Dialect, Effect, Flow, Instruction, Target};
use crate::reader::Family;
use crate::rule::{Register, Rule};

const FP: Register = 29;
const LINK: Register = 30;
/// In most forms this number means the zero register instead.
const SP: Register = 31;

pub static ARM64: Arch = Arch {
    machine: Machine::Aarch64,
    endian: RunTimeEndian::Little,
    vendor: Vendor::AArch64,
    word: 8,
    // The top byte of a pointer is a tag.
    address_mask: u64::MAX >> 8,
    sp: SP,
    fp: FP,
    pc: <Arm64>::PC.0,
    result: 0,
    callee_saved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, FP],
    sp_off: <Arm64>::SP_OFF,
    red_zone: 0,
    snapshot_numbers: &SAME_NUMBERS,
    signal_rule: |code, pc, interrupted| ARM64.core_signal_rule::<Arm64>(code, pc, interrupted),
    family: Family::Link(Dialect {
        link: LINK,
        stack_alignment: 16,
        sizes: &[4],
        decode,
        number_register: 8,
        clone_numbers: [220, 435],
        // A frame record holds the caller's FP and then the return address, as on x86.
        chain_rule: || ARM64.frame_pointer_rule(),
        chains_records: true,
        correction,
        commits_to_handler,
    }),
};

/// glibc's assembly says what a function finds on the stack only after its `bti c`.
fn correction(code: &dyn Code, pc: u64) -> Option<Rule> {
    const BTI_C: u32 = 0xd503_245f;
    code.holds(pc, &BTI_C.to_le_bytes()).then(|| code.described(pc.wrapping_add(4)))?
}

/// Any of `cbz xA`, `add sp, sp, xB` and `br xC`, which end libgcc's epilogue in that order.
fn commits_to_handler(code: &dyn Code, pc: u64, _: &Instruction, _: &Rule) -> bool {
    const JUMP: [(u32, u32); 3] =
        [(0xff00_0000, 0xb400_0000), (0xffe0_ffff, 0x8b20_63ff), (0xffff_fc1f, 0xd61f_0000)];
    let holds = |address, (mask, value)| {
        let mut bytes = [0; 4];
        code.read(address, &mut bytes) == 4 && Word(u32::from_le_bytes(bytes)).is(mask, value)
    };
    (0..3).any(|back: u64| {
        let start = pc.wrapping_sub(4 * back);
        (0..).zip(JUMP).all(|(index, form)| holds(start.wrapping_add(4 * index), form))
    })
}

fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let word = Word(u32::from_le_bytes(*bytes.first_chunk()?));
    let effects = match word.is(0x0a00_0000, 0x0800_0000) {
        true => word.transfer(),
        false => word.computation().into_iter().collect(),
    };
    Some(Instruction { size: 4, effects, flow: word.flow(address) })
}

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn is(self, mask: u32, value: u32) -> bool {
        self.0 & mask == value
    }

    fn field(self, lowest: u32, width: u32) -> i64 {
        (self.0 >> lowest & ((1 << width) - 1)).into()
    }

    fn signed(self, lowest: u32, width: u32) -> i64 {
        self.field(lowest, width) << (64 - width) >> (64 - width)
    }

    fn bit(self, number: u32) -> bool {
        self.field(number, 1) != 0
    }

    fn register(self, lowest: u32) -> Register {
        self.field(lowest, 5) as Register
    }

    fn flow(self, address: u64) -> Flow {
        let target = |lowest, width| {
            Target::Address(address.wrapping_add_signed(4 * self.signed(lowest, width)))
        };
        let condition = |code| match code {
            0 => Condition::Zero,
            1 => Condition::NotZero,
            _ => Condition::Other,
        };
        match self.0 >> 24 {
            0x14..=0x17 => Flow::Jump(target(0, 26)),
            0x94..=0x97 => Flow::Call { direct: true },
            // B.cond; CBZ and CBNZ; TBZ and TBNZ.
            0x54 => Flow::Branch(condition(self.field(0, 4)), target(5, 19)),
            0x34 | 0x35 | 0xb4 | 0xb5 => Flow::Branch(condition(self.field(24, 1)), target(5, 19)),
            0x36 | 0x37 | 0xb6 | 0xb7 => Flow::Branch(Condition::Other, target(5, 14)),
            // BR, BLR and RET, with or without authentication. RETAA names no register.
            0xd6 | 0xd7 => match (self.field(21, 3), self.register(5)) {
                (0, LINK) | (2, SP) => Flow::Jump(Target::Return(LINK)),
                (0, register) => Flow::Jump(Target::Computed(register)),
                (1, _) => Flow::Call { direct: false },
                (2, register) => Flow::Jump(Target::Return(register)),
                _ => Flow::Stop,
            },
            0xd4 if self.is(0xffe0_001f, 0xd400_0001) => Flow::SystemCall(None),
            // BRK and its kin; UDF.
            0xd4 | 0x00 => Flow::Stop,
            _ => Flow::Next,
        }
    }

    /// What an instruction that does not touch memory does to a general register.
    fn computation(self) -> Option<Effect> {
        let result = self.register(0);
        if self.is(0xbf80_0000, 0x9100_0000) {
            // ADD and SUB of an immediate, which MOV to and from SP is too.
            let amount = self.field(10, 12) << (12 * self.field(22, 1));
            let amount = if self.bit(30) { -amount } else { amount };
            return Some(Effect::Set(result, (self.register(5), amount)));
        }
        if self.is(0xbfe0_fc00, 0x8b20_6000) && self.register(16) != SP {
            // ADD and SUB of a whole register, in the form that can name SP.
            let factor = if self.bit(30) { -1 } else { 1 };
            return Some(Effect::Add(result, self.register(5), self.register(16), factor));
        }
        // Other additions, those of an extended register or a vector's length, and AND, ORR and EOR.
        let may_write_sp = self.is(0x3f00_0000, 0x1100_0000)
            || self.is(0x3fe0_0000, 0x0b20_0000)
            || self.is(0xffa0_f800, 0x0420_5000)
            || (self.is(0x1f80_0000, 0x1200_0000) && self.field(29, 2) != 3);
        // Data processing, MRS, and moves from floating-point registers.
        let writes = self.is(0x1c00_0000, 0x1000_0000)
            || self.is(0x0e00_0000, 0x0a00_0000)
            || self.is(0xffe0_0000, 0xd520_0000)
            || self.is(0x7f27_fc00, 0x1e26_0000);
        match result {
            _ if may_write_sp => Some(Effect::Clobber(result)),
            SP => None,
            // ADR and ADRP; MOVZ; MOV.
            _ if self.is(0x1f00_0000, 0x1000_0000) => Some(Effect::OwnAddress(result)),
            _ if self.is(0x7fe0_0000, 0x5280_0000) => {
                Some(Effect::Constant(result, self.field(5, 16) as u64))
            }
            _ if self.is(0xffe0_ffe0, 0xaa00_03e0) && self.register(16) != SP => {
                Some(Effect::Set(result, (self.register(16), 0)))
            }
            _ => writes.then_some(Effect::Clobber(result)),
        }
    }

    /// The effects of a load or a store.
    fn transfer(self) -> Vec<Effect> {
        const AFTER: i64 = 1;
        const BEFORE: i64 = 3;
        let (first, base, size) = (self.register(0), self.register(5), self.field(30, 2));
        let vector = self.bit(26);
        let loads_one = self.field(22, 2) != 0;
        let (registers, offset, indexing, loads, whole) = if self.is(0x3a00_0000, 0x2800_0000) {
            // LDP and STP.
            let scale = if vector { 4 << size } else { 4 << (size / 2) };
            let offset = scale * self.signed(15, 7);
            (vec![first, self.register(10)], offset, self.field(23, 2), self.bit(22), size == 2)
        } else if self.is(0x3b00_0000, 0x3900_0000) {
            (vec![first], self.field(10, 12) << size, 0, loads_one, size == 3)
        } else if self.is(0x3b20_0000, 0x3800_0000) {
            (vec![first], self.signed(12, 9), self.field(10, 2), loads_one, size == 3)
        } else {
            // Of the rest, only a store with a register as its offset is sure to change none.
            (vec![first], 0, 0, !self.is(0x3be0_0c00, 0x3820_0800), false)
        };
        let slots = (if indexing == AFTER { 0 } else { offset }..).step_by(8);
        let general = registers.into_iter().zip(slots).filter(|it| !vector && it.0 != SP);
        let moves = general.filter_map(|(register, slot)| match (loads, whole) {
            (true, true) => Some(Effect::Load(register, (base, slot))),
            (false, true) => Some(Effect::Store(register, (base, slot))),
            (loads, false) => loads.then_some(Effect::Clobber(register)),
        });
        let written_back = match indexing {
            AFTER | BEFORE => Some(Effect::Set(base, (base, offset))),
            // LD1, ST1 and their kin, when they advance their base.
            _ => self.is(0xbe80_0000, 0x0c80_0000).then_some(Effect::Clobber(base)),
        };
        moves.chain(written_back).collect()
    }
}
