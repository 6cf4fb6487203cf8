// SPDX-License-Identifier: GPL-2.0 OR MIT

//! s390x. Registers 0 to 15 are r0 to r15, and 16 to 31 the floating-point ones.

use gimli::{RunTimeEndian, Vendor};
use runwind_core::arch::{Arch as _, S390x};
use runwind_elf::Machine;

use super::{Arch, SAME_NUMBERS};
use crate::code::Code;
use crate::link::{Condition, Dialect, Effect, Flow, Instruction, Sum, Target};
use crate::reader::Family;
use crate::rule::{Register, Rule, Value};

const LINK: Register = 14;
const SP: Register = 15;

pub static S390X: Arch = Arch {
    machine: Machine::S390x,
    endian: RunTimeEndian::Big,
    vendor: Vendor::Default,
    word: 8,
    address_mask: u64::MAX,
    sp: SP,
    fp: 11,
    pc: S390x::PC.0,
    result: 2,
    callee_saved: &[6, 7, 8, 9, 10, 11, 12, 13, 24, 25, 26, 27, 28, 29, 30, 31],
    sp_off: S390x::SP_OFF,
    red_zone: 0,
    snapshot_numbers: &SAME_NUMBERS,
    signal_rule: |code, pc, interrupted| S390X.core_signal_rule::<S390x>(code, pc, interrupted),
    family: Family::Link(Dialect {
        link: LINK,
        stack_alignment: 8,
        sizes: &[2, 4, 6],
        decode,
        number_register: 1,
        clone_numbers: [120, 435],
        chain_rule,
        chains_records: false,
        correction,
        commits_to_handler,
    }),
};

/// glibc's longjmp has no CFI for its last two instructions, by which the registers are its target's.
fn correction(code: &dyn Code, pc: u64) -> Option<Rule> {
    /// `lgr %r15, %r5; br %r4`
    const JUMP: &[u8] = &[0xb9, 0x04, 0x00, 0xf5, 0x07, 0xf4];
    let rule = Rule::new(Value::Register(5, -S390x::SP_OFF), Value::Register(4, 0));
    let jumps = code.holds(pc, JUMP) || code.holds(pc.wrapping_sub(4), JUMP);
    jumps.then_some(Rule { switches_stack: true, ..rule })
}

/// A store over the return address, in a frame that has saved every register.
fn commits_to_handler(_: &dyn Code, _: u64, instruction: &Instruction, rule: &Rule) -> bool {
    let (Value::Register(base, size), Value::Load(slot, 0)) = (&rule.cfa, &rule.ra) else {
        return false;
    };
    let overwrites = |&(to, offset): &Sum| {
        to == *base && offset.checked_sub(*size).is_some_and(|it| **slot == Value::Cfa(it))
    };
    matches!(&instruction.effects[..], [Effect::Store(_, place)] if overwrites(place))
        && S390X.callee_saved.iter().all(|&wanted| rule.saved.iter().any(|it| it.0 == wanted))
}

/// The word at SP is the caller's SP. Above that, register N is saved at 8 * N.
fn chain_rule() -> Rule {
    let chain = Value::Register(SP, 0).load();
    let saved = S390X.callee_saved.iter().map(|&register| (register, Value::Unknown)).collect();
    let ra = chain.plus(8 * i64::from(LINK)).load();
    Rule { saved, ..Rule::new(chain.plus(-S390x::SP_OFF), ra) }
}

fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let size = [2, 4, 4, 6][usize::from(bytes.first()? >> 6)];
    let mut padded = Bytes([0; 6]);
    padded.0[..size].copy_from_slice(bytes.get(..size)?);
    Some(Instruction { size: size as u64, effects: padded.effects(), flow: padded.flow(address) })
}

/// The DWARF number of a floating-point register.
fn float(number: Register) -> Register {
    16 + S390x::FLOAT_REGISTERS.iter().take_while(|&&it| Register::from(it) != number).count()
        as u16
}

#[derive(Clone, Copy)]
struct Bytes([u8; 6]);

impl Bytes {
    /// Half a byte, counted from the instruction's start.
    fn nibble(self, index: usize) -> Register {
        (self.0[index / 2] >> (4 - index % 2 * 4) & 15).into()
    }

    fn short(self) -> i64 {
        i16::from_be_bytes([self.0[2], self.0[3]]).into()
    }

    fn long(self) -> i64 {
        let [_, _, immediate @ ..] = self.0;
        i32::from_be_bytes(immediate).into()
    }

    /// The first byte of the opcode, and its other part wherever the format has that.
    fn opcode(self) -> (u8, u8) {
        let [first, second, .., last] = self.0;
        match first {
            0xa5 | 0xa7 | 0xc0 | 0xc2 | 0xc4 | 0xc6 => (first, second & 15),
            0xb2 | 0xb3 | 0xb9 => (first, second),
            0xe3 | 0xeb | 0xec => (first, last),
            _ => (first, 0),
        }
    }

    /// The base register and the displacement, which has 20 bits in a long instruction.
    fn storage(self) -> Option<Sum> {
        let offset = i64::from(self.0[4] as i8) << 12 | self.short() & 0xfff;
        Some((self.nibble(4), offset)).filter(|&(base, _)| base != 0)
    }

    fn flow(self, address: u64) -> Flow {
        let (first, second) = (self.nibble(2), self.nibble(3));
        let relative = |halfwords: i64| Target::Address(address.wrapping_add_signed(2 * halfwords));
        let masked = |target| match first {
            0 => Flow::Next,
            15 => Flow::Jump(target),
            8 => Flow::Branch(Condition::Zero, target),
            7 => Flow::Branch(Condition::NotZero, target),
            _ => Flow::Branch(Condition::Other, target),
        };
        match self.opcode() {
            // BCR and BASR go nowhere with register 0.
            (0x07 | 0x0d, _) if second == 0 => Flow::Next,
            (0x07, _) if second == LINK => masked(Target::Return(LINK)),
            (0x07, _) => masked(Target::Computed(second)),
            // BRC and BRCL.
            (0xa7, 4) => masked(relative(self.short())),
            (0xc0, 4) => masked(relative(self.long())),
            // BRAS with another register skips a pool of constants.
            (0xa7, 5) if first != LINK => Flow::Jump(relative(self.short())),
            // BRAS and BRASL; BASR and BAS.
            (0xa7 | 0xc0, 5) => Flow::Call { direct: true },
            (0x0d | 0x4d, _) => Flow::Call { direct: false },
            // Branches on a count, an index or a comparison.
            (0xa7, 6 | 7) | (0x84 | 0x85, _) => {
                Flow::Branch(Condition::Other, relative(self.short()))
            }
            (0xec, 0x44 | 0x45 | 0x64 | 0x65 | 0x76 | 0x77 | 0x7c..=0x7f) => {
                Flow::Branch(Condition::Other, relative(self.short()))
            }
            (0x0a, _) => Flow::SystemCall(Some(self.0[1].into()).filter(|&number| number != 0)),
            // An invalid opcode, or BC into a table.
            (0x00, _) => Flow::Stop,
            (0x47, _) if first == 15 => Flow::Stop,
            _ => Flow::Next,
        }
    }

    fn effects(self) -> Vec<Effect> {
        let (first, second) = (self.nibble(2), self.nibble(3));
        // Formats with a 16-bit opcode have their registers in the fourth byte.
        let (to, from) = (self.nibble(6), self.nibble(7));
        let unindexed = self.storage().filter(|_| second == 0);
        let read = |effect: fn(Register, Sum) -> Effect, register| {
            unindexed.map_or(Effect::Clobber(register), |sum| effect(register, sum))
        };
        let store = |register| unindexed.map(|sum| Effect::Store(register, sum));
        let multiple = |effect: fn(Register, Sum) -> Effect| {
            let slot = |index: Register| {
                let (base, offset) = self.storage()?;
                Some(effect((first + index) % 16, (base, offset + 8 * i64::from(index))))
            };
            (0..=(second + 16 - first) % 16).filter_map(slot).collect()
        };
        let effect = match self.opcode() {
            // LMG and STMG; STG and STD.
            (0xeb, 0x04) => return multiple(Effect::Load),
            (0xeb, 0x24) => return multiple(Effect::Store),
            (0xe3, 0x24) => return store(first).into_iter().collect(),
            (0x60, _) => return store(float(first)).into_iter().collect(),
            // LG and LTG; LD; LA and LAY.
            (0xe3, 0x04 | 0x02) => read(Effect::Load, first),
            (0x68, _) => read(Effect::Load, float(first)),
            (0x41, _) | (0xe3, 0x71) => read(Effect::Set, first),
            // AGHI, AGFI and AGHIK; LGHI; LARL; LGRL.
            (0xa7, 0xb) => Effect::Set(first, (first, self.short())),
            (0xc2, 8) => Effect::Set(first, (first, self.long())),
            (0xec, 0xd9) => Effect::Set(first, (second, self.short())),
            (0xa7, 9) => Effect::Constant(first, self.short() as u64),
            (0xc0, 0) => Effect::OwnAddress(first),
            (0xc4, 8) => Effect::OwnWord(first),
            // LGR and LTGR; LDGR; LGDR.
            (0xb9, 0x04 | 0x02) => Effect::Set(to, (from, 0)),
            (0xb3, 0xc1) => Effect::Set(float(to), (from, 0)),
            (0xb3, 0xcd) => Effect::Set(to, (float(from), 0)),
            _ if self.keeps_registers() => return Vec::new(),
            (0xb2 | 0xb3 | 0xb9, _) => Effect::Clobber(to),
            _ => Effect::Clobber(first),
        };
        vec![effect]
    }

    /// Whether it is one of the common branches, comparisons, stores or operations on storage.
    fn keeps_registers(self) -> bool {
        matches!(
            self.opcode(),
            (0x07 | 0x0a | 0x15 | 0x19 | 0x40 | 0x42 | 0x44 | 0x47 | 0x49 | 0x50 | 0x55 | 0x59, _)
                | (0x90..=0x97 | 0xc6 | 0xd0..=0xdf | 0xe5 | 0xe7 | 0xed, _)
                | (0xa7, 0..=4 | 0xe | 0xf)
                | (0xb9, 0x20 | 0x21 | 0x30 | 0x31)
                | (0xc0, 4)
                | (0xc2, 0xc..=0xf)
                | (0xc4, 7 | 0xb | 0xf)
                | (0xe3, 0x20 | 0x21 | 0x30 | 0x31 | 0x36 | 0x50 | 0x55 | 0x59 | 0x70 | 0x72)
                | (0xeb, 0x51..=0x57 | 0x6a | 0x6e | 0x7a | 0x7e)
                | (0xec, 0x64 | 0x65 | 0x76 | 0x77 | 0x7c..=0x7f)
        )
    }
}
