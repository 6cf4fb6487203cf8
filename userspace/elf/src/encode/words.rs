// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A rule as the data words of a row.

use runwind_core::arch::Architecture;
use runwind_core::rule::{Base, Indirect, Recovery, Rule};
use runwind_core::sframe::{Abi, Dialect, ShortRow, Version, Width};

use super::output::Output;
use super::Format;

const PADDING: i32 = 0;
/// The low bits of an indirect CFA's control word.
const INDIRECT: u32 = 7;

#[inline]
pub(super) fn fixed_ra_offset(abi: Abi) -> Option<i32> {
    (abi == Abi::Amd64).then_some(-8)
}

#[inline]
pub(super) fn unsigned_width(value: u32) -> Width {
    match u8::from(value > 0xff) + u8::from(value > 0xffff) {
        0 => Width::One,
        1 => Width::Two,
        _ => Width::Four,
    }
}

/// The sign moves to the lowest bit, which makes small values of either sign small.
#[inline]
fn signed_width(value: i32) -> Width {
    unsigned_width(((value << 1) ^ (value >> 31)) as u32)
}

/// The rule for RA that a row gives by saying nothing.
#[inline]
fn implied_ra(abi: Abi) -> Recovery {
    fixed_ra_offset(abi).map_or(Recovery::Retained, |offset| Recovery::Saved(Base::Cfa, offset))
}

#[inline]
fn stored_cfa_offset(abi: Abi, offset: i32) -> Option<i32> {
    match abi {
        Abi::S390x => {
            let size = offset.checked_add(Architecture::S390x.convention().sp_off)?;
            (size % 8 == 0).then_some(size / 8)
        }
        _ => Some(offset),
    }
}

/// The info byte of the short row that takes the CFA's offset from `full` to `offset`, if any does.
#[inline]
pub(super) fn short_row(full: i32, offset: i32) -> Option<u8> {
    Some(ShortRow::new(offset.checked_sub(full)?)?.info())
}

/// A row, but for its start. It is filled in place, as moving it would take half of the time.
pub(super) struct Words {
    values: [i32; Self::LIMIT],
    count: u8,
    /// Which of the values is the CFA's offset.
    cfa_offset: u8,
    /// The width that the other values need.
    width: Width,
    from_sp: bool,
    ra_signed: bool,
}

impl Words {
    /// The most words of a row.
    pub(super) const LIMIT: usize = 8;
    /// No words, which is the row of an outermost frame.
    pub(super) const EMPTY: Self = Self {
        values: [0; Self::LIMIT],
        count: 0,
        cfa_offset: 0,
        width: Width::One,
        from_sp: false,
        ra_signed: false,
    };

    /// Fills an empty row with the words of `rule` in a function of the default type.
    #[inline(always)]
    pub(super) fn fill_plain(&mut self, format: &Format, rule: &Rule) -> Option<()> {
        let abi = format.abi;
        if rule.is_outermost() {
            return (format.version != Version::V1).then_some(());
        }
        let Recovery::Value(Base::Register(base), offset) = rule.cfa else { return None };
        if (base != abi.sp() && base != abi.fp()) || (rule.signal && format.version != Version::V3)
        {
            return None;
        }
        let from_sp = base == abi.sp();
        (self.from_sp, self.ra_signed) = (from_sp, rule.ra_signed);
        self.push_cfa_offset(stored_cfa_offset(abi, offset)?);
        let states_fp = rule.fp != Recovery::Retained;
        match (abi, rule.ra == implied_ra(abi)) {
            (Abi::Amd64, true) => {}
            (Abi::Amd64, false) => return None,
            (_, false) => self.push_offset(plain_slot(format, rule.ra)?),
            (_, true) if !states_fp => {}
            (Abi::S390x, true) => self.push_offset(PADDING),
            (_, true) => return None,
        }
        if states_fp {
            self.push_offset(plain_slot(format, rule.fp)?);
        }
        Some(())
    }

    /// Fills an empty row with the words of `rule` in a flexible function.
    pub(super) fn fill_flexible(&mut self, format: &Format, rule: &Rule) -> Option<()> {
        let abi = format.abi;
        if format.version != Version::V3 {
            return None;
        }
        if rule.is_outermost() {
            return Some(());
        }
        match (rule.cfa, format.dialect) {
            (Recovery::Indirect(Indirect { base, index, offset, addend }), Dialect::Extended) => {
                self.push_control(u32::from(base.0) << 3 | INDIRECT);
                self.push_cfa_offset(offset);
                self.push_pair((index.map_or(0, |index| u32::from(index.0) + 1), addend));
            }
            (cfa, _) => {
                let (control, offset) =
                    control_pair(cfa).filter(|(control, _)| control & 1 == 1)?;
                self.push_control(control);
                self.push_cfa_offset(stored_cfa_offset(abi, offset)?);
            }
        }
        let from_sp = self.values[0] >> 3 != i32::from(abi.fp().0);
        (self.from_sp, self.ra_signed) = (from_sp, rule.ra_signed);
        let states_fp = rule.fp != Recovery::Retained;
        if rule.ra != implied_ra(abi) {
            self.push_pair(control_pair(rule.ra)?);
        } else if states_fp {
            self.push_offset(PADDING);
        }
        if states_fp {
            self.push_pair(control_pair(rule.fp)?);
        }
        Some(())
    }

    #[inline(always)]
    fn push(&mut self, value: i32, width: Width) {
        self.values[usize::from(self.count)] = value;
        self.count += 1;
        self.width = self.width.max(width);
    }

    #[inline(always)]
    fn push_offset(&mut self, offset: i32) {
        self.push(offset, signed_width(offset));
    }

    #[inline(always)]
    fn push_cfa_offset(&mut self, stored: i32) {
        self.cfa_offset = self.count;
        self.push(stored, Width::One);
    }

    fn push_control(&mut self, control: u32) {
        self.push(control as i32, unsigned_width(control));
    }

    fn push_pair(&mut self, (control, offset): (u32, i32)) {
        self.push_control(control);
        self.push_offset(offset);
    }

    /// Changes the offset of a CFA that is a sum.
    #[inline(always)]
    pub(super) fn set_cfa_offset(&mut self, abi: Abi, offset: i32) -> Option<()> {
        self.values[usize::from(self.cfa_offset)] = stored_cfa_offset(abi, offset)?;
        Some(())
    }

    #[inline(always)]
    pub(super) fn write(&self, out: &mut Output) {
        let Self { ref values, count, cfa_offset, width, from_sp, ra_signed } = *self;
        let width = width.max(signed_width(values[usize::from(cfa_offset)]));
        out.bytes(&[u8::from(from_sp)
            | count << 1
            | (width as u8) << 5
            | u8::from(ra_signed) << 7]);
        // Most rows have one word or two. Writing two and keeping some spares a branch.
        let end = out.size + usize::from(count) * usize::from(width.bytes());
        out.field(values[0] as u32, width);
        out.field(values[1] as u32, width);
        for &value in values.get(2..count.into()).unwrap_or_default() {
            out.field(value as u32, width);
        }
        out.size = end;
    }
}

/// The word for a saved RA or FP. On s390x 0 is padding, and in version 2 an odd word a register.
#[inline]
fn plain_slot(format: &Format, recovery: Recovery) -> Option<i32> {
    let s390x = format.abi == Abi::S390x;
    let odd_is_register = s390x && format.version == Version::V2;
    match recovery {
        Recovery::Saved(Base::Cfa, PADDING) if s390x => None,
        Recovery::Saved(Base::Cfa, offset) if !odd_is_register || offset % 2 == 0 => Some(offset),
        Recovery::Value(Base::Register(register), 0) if odd_is_register => {
            Some(i32::from(register.0) << 1 | 1)
        }
        _ => None,
    }
}

/// A control word and its offset. `cfa + offset` has none, as its control word would be padding.
fn control_pair(recovery: Recovery) -> Option<(u32, i32)> {
    let (base, dereference, offset) = match recovery {
        Recovery::Value(base, offset) => (base, 0, offset),
        Recovery::Saved(base, offset) => (base, 2, offset),
        Recovery::Undefined | Recovery::Retained | Recovery::Indirect(_) => return None,
    };
    let control = match base {
        Base::Cfa => dereference,
        Base::Register(register) => u32::from(register.0) << 3 | dereference | 1,
    };
    (control != 0).then_some((control, offset))
}
