// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Gathers rows into SFrame functions.

use std::num::NonZeroU8;
use std::ops::Range;

use runwind_core::address::FunctionOffset;
use runwind_core::rule::{Recovery, Rule};
use runwind_core::sframe::{Abi, Dialect};

use super::interpreter::Row;
use super::{Hole, HoleReason};
use crate::encode::{EncodeError, Encoder, Format, Function, Rows};
use crate::quirks;

/// A lookup reads a function's rows one by one, so a longer function is written as several.
const ROW_LIMIT: usize = 64;
/// A function costs 21 bytes. From this many rows on, that is less than widening their starts.
const DENSE_ROW_COUNT: usize = 32;

pub(super) struct Writer {
    format: Format,
    encoder: Encoder,
    /// The function being gathered.
    code: Range<u64>,
    rows: Rows,
    /// The offset in its last row's CFA, if that is a sum.
    cfa_offset: Option<i32>,
    holes: Vec<Hole>,
}

impl Writer {
    pub(super) fn new(abi: Abi, dialect: Dialect, short_rows: bool) -> Self {
        let format = Format { dialect, ..Format::new(abi) };
        let mut encoder = Encoder::new(format.clone());
        encoder.short_rows = short_rows;
        let (rows, holes) = Default::default();
        Self { format, encoder, code: 0..0, rows, cfa_offset: None, holes }
    }

    /// Adds `row` for `code`. With `like_last`, it differs from its FDE's last in the CFA's offset at most.
    #[inline(always)]
    pub(super) fn row(
        &mut self,
        code: Range<u64>,
        row: &Row,
        like_last: bool,
    ) -> Result<(), EncodeError> {
        match row {
            Row::Rule(rule) if like_last && self.move_cfa(&code, rule) => Ok(()),
            Row::Rule(rule) => self.rule(code, rule),
            Row::Repeating(block) => self.repeating(code, block),
            Row::Hole(reason) => {
                self.hole(code, *reason);
                Ok(())
            }
        }
    }

    /// Adds a rule that is the last one but for the CFA's offset, if the function can take it.
    #[inline(always)]
    fn move_cfa(&mut self, code: &Range<u64>, rule: &Rule) -> bool {
        let (Recovery::Value(_, offset), Some(last)) = (rule.cfa, self.cfa_offset) else {
            return false;
        };
        if code.start != self.code.end {
            return false;
        }
        if offset != last {
            let Some(start) = self.next_start().filter(|_| self.can_store(rule)) else {
                return false;
            };
            self.rows.push_offset(start, offset);
        }
        (self.code.end, self.cfa_offset) = (code.end, Some(offset));
        true
    }

    pub(super) fn rule(&mut self, code: Range<u64>, rule: &Rule) -> Result<(), EncodeError> {
        let adjoins = code.start == self.code.end;
        let last = self.rows.last_rule().filter(|_| adjoins);
        if self.cfa_offset.is_none() && last == Some(rule) {
            self.code.end = code.end;
            return Ok(());
        }
        if last.is_some_and(|last| differs_only_in_offset(last, rule)) && self.move_cfa(&code, rule)
        {
            return Ok(());
        }
        if !self.can_store(rule) {
            self.hole(code, HoleReason::Cfa);
            return Ok(());
        }
        let start = self.next_start().filter(|_| adjoins);
        if start.is_none() {
            self.end_function()?;
            self.code.start = code.start;
        }
        self.rows.push(start.unwrap_or(0), rule);
        self.code.end = code.end;
        self.cfa_offset = match rule.cfa {
            Recovery::Value(_, offset) => Some(offset),
            _ => None,
        };
        Ok(())
    }

    /// The interpreter has vouched for RA and FP, but s390x cannot store every CFA offset.
    #[inline(always)]
    fn can_store(&self, rule: &Rule) -> bool {
        self.format.abi != Abi::S390x || self.format.can_express(rule)
    }

    /// Where another row would start in the function, unless that had better end here.
    #[inline(always)]
    fn next_start(&self) -> Option<u32> {
        let (start, count) =
            (u32::try_from(self.code.end - self.code.start).ok()?, self.rows.len());
        let would_widen =
            || start > 0xff && self.rows.last_start().is_some_and(|last| last <= 0xff);
        (count < DENSE_ROW_COUNT || (count < ROW_LIMIT && !would_widen())).then_some(start)
    }

    /// Readers differ on whether blocks count from the function or from address 0, so the
    /// repeating function starts where both agree.
    fn repeating(&mut self, code: Range<u64>, block: &[Rule]) -> Result<(), EncodeError> {
        let period = block.len() as u64;
        let aligned = code.start.checked_next_multiple_of(period).unwrap_or(code.end).min(code.end);
        for pc in code.start..aligned {
            self.rule(pc..pc + 1, &block[(pc % period) as usize])?;
        }
        if aligned == code.end {
            return Ok(());
        }
        self.end_function()?;
        let mut rows: Vec<_> = (0..).map(FunctionOffset).zip(block.iter().copied()).collect();
        rows.dedup_by_key(|(_, rule)| *rule);
        let function = Function::new(aligned, narrow(code.end - aligned)?, &rows);
        self.encoder.add(&Function { block_size: NonZeroU8::new(period as u8), ..function })
    }

    pub(super) fn hole(&mut self, mut code: Range<u64>, reason: HoleReason) {
        // The rule for a landing pad is no better than the one that follows it.
        let landing_pad = code.start.wrapping_sub(quirks::ARM64_LANDING_PAD.len() as u64);
        if (self.format.abi, reason) == (Abi::Aarch64Little, HoleReason::Misleading)
            && self.code == (landing_pad..code.start)
        {
            self.rows.clear();
            code.start = self.code.start;
        }
        match self.holes.last_mut() {
            Some(last) if last.code.end == code.start && last.reason == reason => {
                last.code.end = code.end;
            }
            _ => self.holes.push(Hole { code, reason }),
        }
    }

    pub(super) fn end_function(&mut self) -> Result<(), EncodeError> {
        if self.rows.len() > 0 {
            let size = narrow(self.code.end - self.code.start)?;
            self.encoder.add_rows(&Function::new(self.code.start, size, &[]), &self.rows)?;
            self.rows.clear();
        }
        (self.code.start, self.cfa_offset) = (self.code.end, None);
        Ok(())
    }

    /// Makes room for the functions of this many FDEs.
    pub(super) fn reserve(&mut self, fde_count: usize) {
        self.encoder.reserve(fde_count + fde_count / 8);
    }

    /// The size of the section so far, without the function being gathered.
    pub(super) fn size(&self) -> usize {
        self.encoder.size()
    }

    /// The section, for `address`, and its holes.
    pub(super) fn finish(mut self, address: u64) -> Result<(Vec<u8>, Vec<Hole>), EncodeError> {
        self.end_function()?;
        self.holes.sort_unstable_by_key(|hole| hole.code.start);
        Ok((self.encoder.finish(address)?, self.holes))
    }
}

fn narrow(size: u64) -> Result<u32, EncodeError> {
    size.try_into().map_err(|_| EncodeError::TooLarge)
}

#[inline]
fn differs_only_in_offset(one: &Rule, other: &Rule) -> bool {
    match (one.cfa, other.cfa) {
        (Recovery::Value(base, _), Recovery::Value(other_base, _)) => {
            one.fp == other.fp
                && (base, one.ra_signed, one.signal) == (other_base, other.ra_signed, other.signal)
                && one.ra == other.ra
        }
        _ => false,
    }
}
