// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Decoded rules, remembered by instruction.
//!
//! An entry is one atomic word that holds both the key and the rule, so any number of CPUs share
//! a cache without a lock, and none sees half an entry.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::address::Address;
use super::arch::Arch;
use super::rule::{Base, Recovery, Rule};
use super::step::{Context, Cursor, Memory};
use super::trace::{End, Method};

/// The entries that a key may be in.
pub type Bucket = [AtomicU64; 4];

/// A rule of the common kind, in 32 bits.
///
/// `cfa = (sp or fp) + cfa_offset`, `ra = *(cfa - 8 * ra_slot)`, `fp = *(cfa - 8 * fp_slot)`.
/// An FP slot of 0 means retained; an RA slot of 0, outermost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PackedRule(u32);

impl PackedRule {
    const FP_SLOT_SHIFT: u32 = 8;
    const FROM_FP: u32 = 1 << 16;
    const IN_PLACE: u32 = 1 << 17;
    /// Keeps every rule apart from an empty entry.
    const PRESENT: u32 = 1 << 18;
    const CFA_SHIFT: u32 = 16;
    const CFA_MASK: u32 = 0xfff8;

    /// Packs `rule`, which `method` found, if it fits.
    pub fn new<A: Arch>(rule: &Rule, method: Method) -> Option<Self> {
        let flags = match method {
            Method::InPlace => Self::PRESENT | Self::IN_PLACE,
            Method::Table => Self::PRESENT,
            _ => return None,
        };
        if rule.is_outermost() {
            return Some(Self(flags));
        }
        let slot = |recovery| match recovery {
            Recovery::Saved(Base::Cfa, offset @ -2040..=-8) if offset % 8 == 0 => {
                Some(offset.unsigned_abs() / 8)
            }
            _ => None,
        };
        let Recovery::Value(Base::Register(base), offset) = rule.cfa else {
            return None;
        };
        let offset = u32::try_from(offset).ok().filter(|offset| offset & !Self::CFA_MASK == 0)?;
        let base = match base {
            _ if rule.signal => return None,
            base if base == A::SP => 0,
            base if base == A::FP => Self::FROM_FP,
            _ => return None,
        };
        let fp_slot = if rule.fp == Recovery::Retained { 0 } else { slot(rule.fp)? };
        let slots = slot(rule.ra)? | (fp_slot << Self::FP_SLOT_SHIFT);
        Some(Self((offset << Self::CFA_SHIFT) | flags | base | slots))
    }

    /// How the rule was found.
    #[inline]
    pub fn method(self) -> Method {
        if self.0 & Self::IN_PLACE == 0 {
            Method::Table
        } else {
            Method::InPlace
        }
    }

    /// The caller of `cursor`: what [`Cursor::step`] gives for the rule that was packed.
    #[inline(always)]
    pub fn step<A: Arch>(self, cursor: &Cursor, memory: &impl Memory) -> Result<Cursor, End> {
        let (ra_slot, fp_slot) = (self.0 as u8, (self.0 >> Self::FP_SLOT_SHIFT) as u8);
        if ra_slot == 0 {
            return Err(End::Outermost);
        }
        let base = match self.0 & Self::FROM_FP {
            0 => cursor.sp.0,
            _ => cursor.fp.ok_or(End::UnknownRegister)?,
        };
        let offset = (self.0 >> Self::CFA_SHIFT) & Self::CFA_MASK;
        let cfa = base.checked_add(offset.into()).ok_or(End::UnreadableMemory)?;
        let sp = cursor.caller_sp::<A>(Address(cfa))?;
        // An address that wraps is at the very top of the address space, which cannot be read.
        let saved = |slot: u8| memory.word(Address(cfa.wrapping_sub(u64::from(slot) << 3)));
        let pc = A::strip_return_address(saved(ra_slot)?);
        let fp = if fp_slot == 0 { cursor.fp } else { Some(saved(fp_slot)?) };
        Ok(Cursor { pc, sp, fp, context: Context::Called })
    }
}

/// A view of a cache, for code at one place in one address space.
#[derive(Clone, Copy, Debug)]
pub struct RuleCache<'a> {
    buckets: &'a [Bucket],
    origin: Address,
}

impl<'a> RuleCache<'a> {
    /// How far past its origin a cache reaches.
    pub const SPAN: u64 = 1 << 31;
    /// A cache that remembers nothing.
    pub const NONE: Self = Self { buckets: &[], origin: Address(0) };

    /// How many buckets serve `row_count` rows well. Few of a table's rows are ever hot.
    pub fn bucket_count(row_count: u32) -> usize {
        (row_count as usize / 8).clamp(32, 8192)
    }

    /// A cache in `buckets`, which start as zeros, for code from `origin` up to `end`.
    ///
    /// Views of the same buckets must have the same instructions at the same distance from
    /// their origins.
    pub fn new(buckets: &'a [Bucket], origin: Address, end: Address) -> Self {
        match end.0.wrapping_sub(origin.0) < Self::SPAN {
            true => Self { buckets, origin },
            false => Self::NONE,
        }
    }

    /// A return address and an interrupted instruction have different rules, so different keys.
    #[inline(always)]
    fn locate(&self, cursor: &Cursor) -> Option<(&'a Bucket, u32)> {
        let offset = cursor.pc.0.wrapping_sub(self.origin.0) as u32;
        let key = offset ^ (u32::from(cursor.interrupted()) << 31);
        let hash = u64::from(key.wrapping_mul(0x9e37_79b1));
        let index = hash.wrapping_mul(self.buckets.len() as u64) >> 32;
        Some((self.buckets.get(index as usize)?, key))
    }

    /// The rule for `cursor`, if it is remembered.
    #[inline(always)]
    pub fn get(&self, cursor: &Cursor) -> Option<PackedRule> {
        let (bucket, key) = self.locate(cursor)?;
        bucket.iter().find_map(|entry| {
            let entry = entry.load(Relaxed);
            ((entry >> 32) as u32 == key && entry != 0).then_some(PackedRule(entry as u32))
        })
    }

    /// Remembers the rule for `cursor`, forgetting the oldest one of a full bucket.
    pub fn insert(&self, cursor: &Cursor, rule: PackedRule) {
        let Some((bucket, key)) = self.locate(cursor) else {
            return;
        };
        let mut moving = (u64::from(key) << 32) | u64::from(rule.0);
        for entry in bucket {
            let displaced = entry.load(Relaxed);
            entry.store(moving, Relaxed);
            moving = displaced;
        }
    }
}
