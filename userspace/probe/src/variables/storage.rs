// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where the bytes of a variable are, at one site.

use std::ops::Range;

use runwind_core::fetch::{Operation, Space};

use crate::arch::Arch;
use crate::expression::Expression;

/// Why a value cannot be fetched.
pub(crate) type Missing = &'static str;

pub(crate) const OPTIMIZED_OUT: Missing = "optimized out";
pub(crate) const TOO_COMPLEX: Missing = "too complex to fetch";
pub(crate) const FLOAT_REGISTER: Missing = "in a floating-point register";

#[derive(Clone, Debug)]
pub(crate) enum Storage {
    /// At this address.
    Memory(Expression, Space),
    /// In this many low bytes of a word.
    Word(Expression, u64),
    /// Each range of its bytes somewhere else. The others are missing, for this reason.
    Pieces(Vec<(Range<u64>, Storage)>, Missing),
    Missing(Missing),
}

impl Storage {
    /// A word whose low `width` bits are those at `offset`, which counts bits in the memory's order.
    pub fn read(&self, arch: &Arch, offset: u64, width: u64) -> Result<Expression, Missing> {
        let end =
            offset.checked_add(width).filter(|_| (1..=64).contains(&width)).ok_or(TOO_COMPLEX)?;
        match self {
            Self::Memory(address, space) => {
                let size = (offset % 8 + width).div_ceil(8);
                let word = address.clone().plus((offset / 8) as i64).load(*space, size);
                Self::Word(word, size).read(arch, offset % 8, width)
            }
            Self::Word(word, size @ ..=8) if end <= 8 * size => {
                let shift = if arch.is_big_endian { 8 * size - end } else { offset };
                Ok(word.clone().by(Operation::ShiftRight, shift))
            }
            Self::Word(..) => Err(TOO_COMPLEX),
            Self::Pieces(pieces, missing) => {
                let holds =
                    |bytes: &Range<u64>| bytes.start <= offset / 8 && end.div_ceil(8) <= bytes.end;
                let (bytes, piece) = pieces.iter().find(|it| holds(&it.0)).ok_or(*missing)?;
                piece.read(arch, offset - 8 * bytes.start, width)
            }
            Self::Missing(reason) => Err(reason),
        }
    }
}
