// SPDX-License-Identifier: GPL-2.0 OR MIT

//! s390x. Registers 0 to 15 are r0 to r15, and 16 to 31 the floating-point ones.
//!
//! No Rust decoder for it is maintained, and its formats are few, so this reads the fields itself.

mod effects;

use runwind_core::arch::Architecture;

use crate::{Class, Comparand, Comparison, Condition, Instruction, Operand, Register, Sum, Target};

const LINK: Register = Architecture::S390x.convention().link.unwrap();

/// The size of the instruction that starts with the byte `opcode`.
#[inline]
pub fn length(opcode: u8) -> usize {
    [2, 4, 4, 6][usize::from(opcode >> 6)]
}

pub(crate) fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let length = length(*bytes.first()?);
    let mut padded = Bytes([0; 6]);
    padded.0[..length].copy_from_slice(bytes.get(..length)?);
    let mut instruction = Instruction::other(address, length);
    instruction.effects = padded.effects(address);
    padded.classify(&mut instruction);
    Some(instruction)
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
            0xa5 | 0xa7 | 0xc0 | 0xc2 | 0xc4 | 0xc6 | 0xcc => (first, second & 15),
            0x01 | 0xb2 | 0xb3 | 0xb9 => (first, second),
            0xe3 | 0xeb | 0xec => (first, last),
            _ => (first, 0),
        }
    }

    /// The displacement, which has 20 bits in a long instruction that has no other use for them.
    fn displacement(self) -> i64 {
        let high = if self.0[0] == 0xec { 0 } else { self.0[4] as i8 };
        i64::from(high) << 12 | self.short() & 0xfff
    }

    /// The base register and the displacement.
    fn storage(self) -> Option<Sum> {
        Some((self.nibble(4), self.displacement())).filter(|&(base, _)| base != 0)
    }

    /// The storage operand with an index. Register 0 stands for none.
    fn operand(self, index: Register) -> Operand {
        let mut registers = [self.nibble(4), index].into_iter().filter(|&register| register != 0);
        let (base, index) = (registers.next(), registers.next().map(|register| (register, 1)));
        Operand { base, index, offset: self.displacement(), is_relative: false }
    }

    fn classify(self, instruction: &mut Instruction) {
        let (first, second, here) = (self.nibble(2), self.nibble(3), instruction.address);
        let relative = |halfwords: i64| {
            let displacement = 2 * halfwords;
            Target::Direct { address: here.wrapping_add_signed(displacement), displacement }
        };
        let through = |register| Target::Computed(Operand::register(register));
        let (near, far) = (relative(self.short()), relative(self.long()));
        let [indexed, based] = [second, 0].map(|index| Target::Computed(self.operand(index)));
        let by_mask = (first != 15).then(|| condition_code(first));
        let count = |width| Some(Condition::equals(first, width, 1, false));
        let (target, condition) = match self.opcode() {
            // With register 0 as their target, these go nowhere; and with no mask, neither do those.
            (0x05 | 0x06 | 0x0b | 0x0c | 0x0d, _) if second == 0 => return,
            (0xb9, 0x46) if self.nibble(7) == 0 => return,
            (0x07, _) if second == 0 => return instruction.is_nop = first == 0,
            (0x07 | 0x47, _) | (0xa7 | 0xc0, 4) | (0xe3, 0x47) if first == 0 => {
                return instruction.is_nop = true;
            }
            // Compilers trap by a jump into its own second half, which is no instruction.
            (0xa7, 4) if self.short() == 1 => return instruction.traps = first == 15,
            (0x00, _) => return instruction.traps = true,
            // BCR, BC, BIC, BRC and BRCL; BSM.
            (0x07, _) => (through(second), by_mask),
            (0x47, _) => (indexed, by_mask),
            (0xe3, 0x47) => (Target::Loaded(self.operand(second)), by_mask),
            (0xa7, 4) => (near, by_mask),
            (0xc0, 4) => (far, by_mask),
            (0x0b, _) => (through(second), None),
            // Branches on a count, and on an index.
            (0x06, _) => (through(second), count(32)),
            (0xb9, 0x46) => {
                (through(self.nibble(7)), Some(Condition::equals(self.nibble(6), 64, 1, false)))
            }
            (0x46, _) => (indexed, count(32)),
            (0xe3, 0x46) => (indexed, count(64)),
            (0xa7, 6) => (near, count(32)),
            (0xa7, 7) => (near, count(64)),
            (0xcc, 6) => (far, Some(Condition::Other)),
            (0x84 | 0x85, _) | (0xec, 0x44 | 0x45) => (near, Some(Condition::Other)),
            (0x86 | 0x87, _) | (0xeb, 0x44 | 0x45) => (based, Some(Condition::Other)),
            // Branches on a comparison.
            (0xec, 0x64 | 0x65 | 0x76 | 0x77 | 0x7c..=0x7f) => (near, Some(self.comparison())),
            (0xec, 0xe4 | 0xe5 | 0xf6 | 0xf7 | 0xfc..=0xff) => (based, Some(self.comparison())),
            // BALR, BASSM and BASR; BAL and BAS; BRAS and BRASL.
            (0x05 | 0x0c | 0x0d, _) => {
                return instruction.transfer(Class::Call, through(second), None)
            }
            (0x45 | 0x4d, _) => return instruction.transfer(Class::Call, indexed, None),
            (0xc0, 5) => return instruction.transfer(Class::Call, far, None),
            (0xa7, 5) => {
                instruction.transfer(Class::Call, near, None);
                // With another register, it skips a pool of constants and keeps their address.
                let pool = instruction.direct_target().map(|target| instruction.end()..target);
                return instruction.literal = pool.filter(|_| first != LINK);
            }
            (0x0a, _) => {
                return (instruction.class, instruction.number) =
                    (Class::SystemCall, Some(self.0[1].into()))
            }
            _ => return instruction.class = self.control_class(),
        };
        let class = if target == through(LINK) { Class::Return } else { Class::Jump };
        instruction.transfer(class, target, condition);
    }

    fn control_class(self) -> Class {
        let (first, last) = (self.nibble(2), self.nibble(3));
        // These control registers hold the roots of the primary, secondary and home spaces.
        let loads_a_root = || {
            (0..=(last + 16 - first) % 16).any(|index| matches!((first + index) % 16, 1 | 7 | 13))
        };
        match self.opcode() {
            // PC and PR; LPSW, LPSWE and LPSWEY; SIE and DIAG; LCTLG.
            (0xb2, 0x18) => Class::FarCall,
            (0x01, 0x01) => Class::FarReturn,
            (0x82, _) | (0xb2, 0xb2) | (0xeb, 0x71) => Class::InterruptReturn,
            (0xb2, 0x14) => Class::VmEntry,
            (0x83, _) => Class::VmCall,
            (0xeb, 0x2f) if loads_a_root() => Class::Cr3Write,
            _ => Class::Other,
        }
    }

    fn comparison(self) -> Condition {
        let code = self.0[5] & 0x7f;
        let is_signed = code & 1 == 0;
        let (right, mask) = match (code >= 0x7c, is_signed) {
            (true, true) => (Comparand::Constant((self.0[4] as i8).into()), self.nibble(3)),
            (true, false) => (Comparand::Constant(self.0[4].into()), self.nibble(3)),
            (false, _) => (Comparand::Register(self.nibble(3)), self.nibble(8)),
        };
        let width = if code & 2 == 0 { 64 } else { 32 };
        let holds = [4, 8, 2].map(|bit| mask & bit != 0);
        Condition::Compare(Comparison { left: self.nibble(2), right, width, is_signed, holds })
    }
}

/// The mask's highest bit stands for condition code 0.
fn condition_code(mask: Register) -> Condition {
    let zero = matches!(mask, 7 | 8).then_some(mask == 8);
    Condition::of_flags(&[44, 45], zero, |[low, high]| {
        mask & (8 >> (2 * u8::from(high) + u8::from(low))) != 0
    })
}
