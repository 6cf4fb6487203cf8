// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The effects of arm64 instructions. Their classes of encoding tell these more directly than the
//! hundreds of opcodes do.

use std::ops::Range;

use super::SP;
use crate::{Effect, Register};

pub(super) fn of(word: u32, address: u64) -> Vec<Effect> {
    match Word(word) {
        word if word.is(0x0a00_0000, 0x0800_0000) => word.transfer(),
        word => word.computation(address).into_iter().collect(),
    }
}

/// What a load that counts from PC reads.
pub(super) fn literal(word: u32, address: u64) -> Option<Range<u64>> {
    let word = Word(word);
    let size = match (word.field(30, 2), word.bit(26)) {
        (3, _) => return None,
        (2, false) => 4,
        (size, _) => 4 << size,
    };
    let start = address.wrapping_add_signed(4 * word.signed(5, 19));
    word.is(0x3b00_0000, 0x1800_0000).then(|| start..start.saturating_add(size))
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

    /// What an instruction that does not touch memory does to a general register.
    fn computation(self, address: u64) -> Option<Effect> {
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
        // Data processing, MRS, and moves and conversions from floating-point and vector registers.
        let writes = self.is(0x1c00_0000, 0x1000_0000)
            || self.is(0x0e00_0000, 0x0a00_0000)
            || self.is(0xffe0_0000, 0xd520_0000)
            || (self.is(0x7f20_fc00, 0x1e20_0000) && matches!(self.field(16, 3), 0 | 1 | 4..=6))
            || self.is(0x7f3e_0000, 0x1e18_0000)
            || self.is(0xbfe0_ec00, 0x0e00_2c00);
        match result {
            // ADD of a shifted or an extended register.
            _ if self.is(0xff00_0000, 0x8b00_0000) && result != SP => {
                Some(Effect::AddOther(result))
            }
            _ if may_write_sp => Some(Effect::Clobber(result)),
            SP => None,
            // ADR and ADRP; MOVZ; MOV.
            _ if self.is(0x1f00_0000, 0x1000_0000) => {
                let distance = self.signed(5, 19) << 2 | self.field(29, 2);
                let bits = if self.bit(31) { 12 } else { 0 };
                let address = (address >> bits << bits).wrapping_add_signed(distance << bits);
                Some(Effect::OwnAddress(result, address))
            }
            _ if self.is(0x7fe0_0000, 0x5280_0000) => {
                Some(Effect::Constant(result, self.field(5, 16) as u64))
            }
            _ if self.is(0xffe0_ffe0, 0xaa00_03e0) && self.register(16) != SP => {
                Some(Effect::Set(result, (self.register(16), 0)))
            }
            _ if self.is(0xffe0_ffe0, 0x2a00_03e0) && self.register(16) != SP => {
                Some(Effect::SetPart(result, self.register(16)))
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
        let (registers, offset, indexing, loads, width) = if self.is(0x3a00_0000, 0x2800_0000) {
            // LDP and STP.
            let scale = if vector { 4 << size } else { 4 << (size / 2) };
            let offset = scale * self.signed(15, 7);
            (vec![first, self.register(10)], offset, self.field(23, 2), self.bit(22), scale)
        } else if self.is(0x3b00_0000, 0x3900_0000) {
            (vec![first], self.field(10, 12) << size, 0, loads_one, 1 << size)
        } else if self.is(0x3b20_0000, 0x3800_0000) {
            (vec![first], self.signed(12, 9), self.field(10, 2), loads_one, 1 << size)
        } else {
            // Of the rest, only a store with a register as its offset is sure to change none.
            (vec![first], 0, 0, !self.is(0x3be0_0c00, 0x3820_0800), 0)
        };
        let slots = (if indexing == AFTER { 0 } else { offset }..).step_by(width.max(1) as usize);
        let general =
            registers.into_iter().zip(slots).filter(|&(register, _)| !vector && register != SP);
        let moves = general.filter_map(|(register, slot)| match (loads, width) {
            (true, 8) => Some(Effect::Load(register, (base, slot))),
            (true, _) => Some(Effect::Clobber(register)),
            (false, 0) => None,
            (false, _) => Some(Effect::store(register, (base, slot), width as u8)),
        });
        let written_back = match indexing {
            AFTER | BEFORE => Some(Effect::Set(base, (base, offset))),
            // LD1, ST1 and their kin, when they advance their base.
            _ => self.is(0xbe80_0000, 0x0c80_0000).then_some(Effect::Clobber(base)),
        };
        moves.chain(written_back).collect()
    }
}
