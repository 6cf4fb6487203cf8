// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Gathers rows into SFrame functions.

use std::num::NonZeroU8;
use std::ops::Range;

use runwind_core::address::FunctionOffset;
use runwind_core::rule::Rule;
use runwind_core::sframe::{Abi, Dialect};

use super::interpreter::Row;
use super::{Hole, HoleReason};
use crate::encode::{EncodeError, Encoder, Format, Function};

/// A lookup reads a function's rows one by one, so a longer function is written as several.
const ROW_LIMIT: usize = 256;
/// A function costs 21 bytes. From this many rows on, that is less than widening their starts.
const DENSE_ROW_COUNT: usize = 32;

pub(super) struct Writer {
    format: Format,
    encoder: Encoder,
    /// The function being gathered.
    code: Range<u64>,
    rows: Vec<(FunctionOffset, Rule)>,
    holes: Vec<Hole>,
}

impl Writer {
    pub(super) fn new(abi: Abi, dialect: Dialect) -> Self {
        let format = Format { dialect, ..Format::new(abi) };
        let encoder = Encoder::new(format.clone());
        Self { format, encoder, code: 0..0, rows: Vec::new(), holes: Vec::new() }
    }

    #[inline(always)]
    pub(super) fn row(&mut self, code: Range<u64>, row: &Row) -> Result<(), EncodeError> {
        match row {
            Row::Rule(rule) => self.rule(code, rule),
            Row::Repeating(block) => self.repeating(code, block),
            Row::Hole(reason) => {
                self.hole(code, *reason);
                Ok(())
            }
        }
    }

    #[inline(always)]
    pub(super) fn rule(&mut self, code: Range<u64>, rule: &Rule) -> Result<(), EncodeError> {
        let adjoins = code.start == self.code.end;
        if adjoins && self.rows.last().is_some_and(|(_, last)| last == rule) {
            self.code.end = code.end;
            return Ok(());
        }
        // The interpreter has vouched for RA and FP, but s390x cannot store every CFA offset.
        if self.format.abi == Abi::S390x && !self.format.can_express(rule) {
            self.hole(code, HoleReason::Cfa);
            return Ok(());
        }
        let size = self.code.end - self.code.start;
        let has_narrow_starts = self.rows.last().is_some_and(|(start, _)| start.0 <= 0xff);
        let would_widen = has_narrow_starts && size > 0xff && self.rows.len() >= DENSE_ROW_COUNT;
        if !adjoins || would_widen || self.rows.len() == ROW_LIMIT {
            self.end_function()?;
            self.code.start = code.start;
        }
        self.rows.push((FunctionOffset(narrow(code.start - self.code.start)?), *rule));
        self.code.end = code.end;
        Ok(())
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
        let mut rows: Vec<_> = (0..).map(FunctionOffset).zip(block.iter().copied()).collect();
        rows.dedup_by_key(|(_, rule)| *rule);
        let function = Function::new(aligned, narrow(code.end - aligned)?, &rows);
        self.encoder.add(&Function { block_size: NonZeroU8::new(period as u8), ..function })
    }

    fn hole(&mut self, code: Range<u64>, reason: HoleReason) {
        match self.holes.last_mut() {
            Some(last) if last.code.end == code.start && last.reason == reason => {
                last.code.end = code.end;
            }
            _ => self.holes.push(Hole { code, reason }),
        }
    }

    pub(super) fn end_function(&mut self) -> Result<(), EncodeError> {
        if !self.rows.is_empty() {
            let size = narrow(self.code.end - self.code.start)?;
            self.encoder.add(&Function::new(self.code.start, size, &self.rows))?;
            self.rows.clear();
        }
        self.code.start = self.code.end;
        Ok(())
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
