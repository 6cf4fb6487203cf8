// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where the bytes of a variable are, at one site.

use std::ops::Range;

use runwind_core::fetch::{Operation, Space};
use runwind_steps::Expression;

use crate::arch::Arch;

/// Why a value cannot be fetched.
pub(crate) type Missing = &'static str;

pub(crate) const OPTIMIZED_OUT: Missing = "optimized out";
pub(crate) const TOO_COMPLEX: Missing = "too complex to fetch";
pub(crate) const NOT_SET: Missing = "not set yet";
pub(crate) const AMBIGUOUS: Missing = "several have this name, and nothing says which is meant";
pub(crate) const FLOAT_REGISTER: Missing = "in a floating-point register";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Storage {
    /// At this address.
    Memory(Expression, Space),
    /// In this many low bits of a word.
    Word(Expression, u64),
    /// Each range of its bits somewhere else. The others are missing, for this reason.
    Pieces(Vec<(Range<u64>, Storage)>, Missing),
    Missing(Missing),
}

impl Storage {
    /// In the low `size` bytes of a word.
    pub fn word(word: Expression, size: u64) -> Self {
        Self::Word(word, size.saturating_mul(8))
    }

    /// A word whose low `width` bits are those at `offset`, which counts bits in the memory's order.
    pub fn read(&self, arch: &Arch, offset: u64, width: u64) -> Result<Expression, Missing> {
        let end =
            offset.checked_add(width).filter(|_| (1..=64).contains(&width)).ok_or(TOO_COMPLEX)?;
        match self {
            Self::Memory(address, space) => {
                let size = (offset % 8 + width).div_ceil(8);
                let word = address.clone().plus((offset / 8) as i64).load(*space, size);
                Self::word(word, size).read(arch, offset % 8, width)
            }
            Self::Word(word, bits @ ..=64) if end <= *bits => {
                let shift = if arch.is_big_endian { bits - end } else { offset };
                Ok(word.clone().by(Operation::ShiftRight, shift))
            }
            Self::Word(..) => Err(TOO_COMPLEX),
            Self::Pieces(pieces, missing) => {
                let (mut parts, mut from) = (Vec::new(), offset);
                while from < end {
                    let (bits, piece) =
                        pieces.iter().find(|(bits, _)| bits.contains(&from)).ok_or(*missing)?;
                    let to = bits.end.min(end);
                    let part = piece.read(arch, from - bits.start, to - from)?;
                    if to - from == width {
                        return Ok(part);
                    }
                    let shift = if arch.is_big_endian { end - to } else { from - offset };
                    let mask = (1 << (to - from)) - 1;
                    parts.push(part.by(Operation::And, mask).by(Operation::ShiftLeft, shift));
                    from = to;
                }
                parts.into_iter().reduce(|low, next| low.with(Operation::Or, next)).ok_or(*missing)
            }
            Self::Missing(reason) => Err(reason),
        }
    }
}
