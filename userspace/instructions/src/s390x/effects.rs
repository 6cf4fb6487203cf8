// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The effects of s390x instructions.

use runwind_core::arch::S390x;

use super::Bytes;
use crate::{Effect, Register, Sum};

/// The DWARF number of a floating-point register.
fn float(number: Register) -> Register {
    let earlier = S390x::FLOAT_REGISTERS.iter().take_while(|&&float| u16::from(float) != number);
    16 + earlier.count() as u16
}

impl Bytes {
    pub(super) fn effects(self, address: u64) -> Vec<Effect> {
        let (first, second) = (self.nibble(2), self.nibble(3));
        // Formats with a 16-bit opcode have their registers in the fourth byte.
        let (to, from) = (self.nibble(6), self.nibble(7));
        // Go's assembler puts a lone register in the place of the index.
        let operand = self.operand(second);
        let unindexed =
            operand.base.filter(|_| operand.index.is_none()).map(|base| (base, operand.offset));
        let read = |effect: fn(Register, Sum) -> Effect, register| {
            unindexed.map_or(Effect::Clobber(register), |sum| effect(register, sum))
        };
        let store =
            |register, size| Vec::from_iter(unindexed.map(|at| Effect::store(register, at, size)));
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
            (0xe3, 0x24) => return store(first, 8),
            (0x60, _) => return store(float(first), 8),
            // ST and STY; STH and STHY; STC and STCY.
            (0x50, _) | (0xe3, 0x50) => return store(first, 4),
            (0x40, _) | (0xe3, 0x70) => return store(first, 2),
            (0x42, _) | (0xe3, 0x72) => return store(first, 1),
            // AG and AGF; AGR, AGFR and AGRK; LA and LAY of two registers.
            (0xe3, 0x08 | 0x18) => Effect::AddOther(first),
            (0xb9, 0x08 | 0x18 | 0xe8) => Effect::AddOther(to),
            (0x41, _) | (0xe3, 0x71) if second != 0 && self.storage().is_some() => {
                Effect::AddOther(first)
            }
            // LR; LGFR and LLGFR.
            (0x18, _) => Effect::SetPart(first, second),
            (0xb9, 0x14 | 0x16) => Effect::SetPart(to, from),
            // LG and LTG; LD; LA and LAY.
            (0xe3, 0x04 | 0x02) => read(Effect::Load, first),
            (0x68, _) => read(Effect::Load, float(first)),
            (0x41, _) | (0xe3, 0x71) => read(Effect::Set, first),
            // AGHI, AGFI and AGHIK; LGHI; LARL; LGRL.
            (0xa7, 0xb) => Effect::Set(first, (first, self.short())),
            (0xc2, 8) => Effect::Set(first, (first, self.long())),
            (0xec, 0xd9) => Effect::Set(first, (second, self.short())),
            (0xa7, 9) => Effect::Constant(first, self.short() as u64),
            (0xc0, 0) => Effect::OwnAddress(first, address.wrapping_add_signed(2 * self.long())),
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
            (0x07 | 0x0a | 0x15 | 0x19 | 0x44 | 0x47 | 0x49 | 0x55 | 0x59, _)
                | (0x90..=0x97 | 0xc6 | 0xd0..=0xdf | 0xe5 | 0xe7 | 0xed, _)
                | (0xa7, 0..=4 | 0xe | 0xf)
                | (0xb9, 0x20 | 0x21 | 0x30 | 0x31)
                | (0xc0, 4)
                | (0xc2, 0xc..=0xf)
                | (0xc4, 7 | 0xb | 0xf)
                | (0xe3, 0x20 | 0x21 | 0x30 | 0x31 | 0x36 | 0x47 | 0x55 | 0x59)
                | (0xeb, 0x51..=0x57 | 0x6a | 0x6e | 0x7a | 0x7e)
                | (0xec, 0x64 | 0x65 | 0x76 | 0x77 | 0x7c..=0x7f)
                | (0xec, 0xe4 | 0xe5 | 0xf6 | 0xf7 | 0xfc..=0xff)
        )
    }
}
