// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The common kinds of rule, in 32 bits, laid out so that a step needs few instructions.

use super::arch::Arch;
use super::rule::{Base, Recovery, Rule};
use super::trace::Method;

/// `caller_sp = (sp or fp) + size`, `ra = *(cfa - ra_depth)`, `fp = *(cfa - ra_depth - fp_gap)`.
///
/// A depth or a gap of 0 means that the value is still in its register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PackedRule(pub(super) u32);

impl PackedRule {
    const UPLOADED: u32 = 1;
    const FROM_FP: u32 = 1 << 1;
    /// A regular rule moves SP up to an aligned address, and has the return address saved.
    const IRREGULAR: u32 = 1 << 2;
    const FP_GAP: u32 = 0xf8;
    const RA_DEPTH_SHIFT: u32 = 5;
    const RA_DEPTH: u32 = 0x3ff8;
    const SIZE_SHIFT: u32 = 19;
    const MAX_SIZE: u32 = 0xfff8;
    /// No other rule saves FP and leaves the return address in its register.
    const OUTERMOST: u32 = Self::IRREGULAR | Self::FP_GAP;

    /// The bits that say whether a rule is [`plain`](Self::plain).
    pub(super) const KIND: u32 = Self::IRREGULAR | Self::FROM_FP | Self::UPLOADED;

    /// Packs `rule`, which `method` found, if it fits.
    pub fn new<A: Arch>(rule: &Rule, method: Method) -> Option<Self> {
        let uploaded = match method {
            Method::InPlace => 0,
            Method::Table => Self::UPLOADED,
            _ => return None,
        };
        if rule.is_outermost() {
            return Some(Self(Self::OUTERMOST | uploaded));
        }
        let Recovery::Value(base, offset) = rule.cfa else {
            return None;
        };
        let depth = |recovery| match recovery {
            Recovery::Saved(_, offset) => offset.unsigned_abs(),
            _ => 0,
        };
        let size = i64::from(offset).wrapping_add(A::SP_OFF) as u32 & Self::MAX_SIZE;
        let ra_depth = depth(rule.ra) & Self::RA_DEPTH;
        let fp_gap = depth(rule.fp).saturating_sub(ra_depth) & Self::FP_GAP;
        let from_fp = base == Base::Register(A::FP);
        let moves_sp = size != 0 && u64::from(size) & A::SP_ALIGNMENT_MASK == 0;
        let saves_ra = if A::LINK.is_some() { ra_depth != 0 } else { ra_depth == 8 };
        let packed = Self(
            uploaded
                | if from_fp { Self::FROM_FP } else { 0 }
                | if saves_ra && (from_fp || moves_sp) { 0 } else { Self::IRREGULAR }
                | fp_gap
                | (ra_depth << Self::RA_DEPTH_SHIFT)
                | ((size / 8) << Self::SIZE_SHIFT),
        );
        // Whatever did not fit is lost by now. Return addresses are stripped, signed or not.
        (packed.unpack::<A>() == Rule { ra_signed: false, ..*rule }).then_some(packed)
    }

    /// The rule that was packed.
    #[inline]
    pub fn unpack<A: Arch>(self) -> Rule {
        if self.0 & !Self::UPLOADED == Self::OUTERMOST {
            return Rule::OUTERMOST;
        }
        let saved = |depth: u64| Recovery::Saved(Base::Cfa, (depth as i32).wrapping_neg());
        let base = Base::Register(if self.is_from_fp() { A::FP } else { A::SP });
        let (ra_depth, fp_gap) = (self.ra_depth(), self.fp_gap());
        Rule {
            cfa: Recovery::Value(base, (self.size() as i64).wrapping_sub(A::SP_OFF) as i32),
            ra: if ra_depth == 0 { Recovery::Retained } else { saved(ra_depth) },
            fp: if fp_gap == 0 { Recovery::Retained } else { saved(ra_depth.wrapping_add(fp_gap)) },
            ..Rule::OUTERMOST
        }
    }

    /// How the rule was found.
    #[inline(always)]
    pub fn method(self) -> Method {
        if self.0 & Self::UPLOADED == 0 {
            Method::InPlace
        } else {
            Method::Table
        }
    }

    /// The kind of the regular rules that `method` found and that count from SP.
    #[inline(always)]
    pub(super) fn plain(method: Method) -> u32 {
        if method == Method::Table {
            Self::UPLOADED
        } else {
            0
        }
    }

    #[inline(always)]
    fn has_flags(self, flags: u32, method: Method) -> bool {
        self.0 & Self::KIND == flags | Self::plain(method)
    }

    /// The size of a rule that is known to be [`plain`](Self::plain).
    #[inline(always)]
    pub(super) fn plain_size<A: Arch>(self) -> u64 {
        // Where calls push the return address, the depth's high bits are 0, which saves a mask.
        if A::LINK.is_some() {
            self.size()
        } else {
            (self.0 >> 16).into()
        }
    }

    /// If the rule is a regular one that `method` found, and counts from SP: its size.
    #[inline(always)]
    pub(super) fn size_from_sp<A: Arch>(self, method: Method) -> Option<u64> {
        self.has_flags(0, method).then_some(self.plain_size::<A>())
    }

    /// The size of a regular rule that counts from FP. The SP that it gives has to be checked.
    #[inline(always)]
    pub(super) fn size_from_fp(self, method: Method) -> Option<u64> {
        self.has_flags(Self::FROM_FP, method).then_some(self.size())
    }

    #[inline(always)]
    fn is_from_fp(self) -> bool {
        self.0 & Self::FROM_FP != 0
    }

    #[inline(always)]
    fn size(self) -> u64 {
        u64::from(self.0 >> Self::SIZE_SHIFT) << 3
    }

    #[inline(always)]
    pub(super) fn ra_depth(self) -> u64 {
        ((self.0 >> Self::RA_DEPTH_SHIFT) & Self::RA_DEPTH).into()
    }

    #[inline(always)]
    pub(super) fn fp_gap(self) -> u64 {
        (self.0 & Self::FP_GAP).into()
    }
}
