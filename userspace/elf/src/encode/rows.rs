// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The rows of one function.
//!
//! Most rows differ from the one before only in the CFA's offset. Those are kept as that number
//! alone, which spares copying, comparing and encoding a whole rule for each.

use runwind_core::goroutine::GoRegister;
use runwind_core::rule::{Recovery, Rule};
use runwind_core::sframe::{Dialect, Width};

use super::output::Output;
use super::words::{short_row, unsigned_width, Words};
use super::Format;

/// The most bytes of a row: its start, its info byte and its words.
const ROW_SIZE_LIMIT: usize = 4 + 1 + 4 * Words::LIMIT;

/// How a function's rows are written.
#[derive(Clone, Copy)]
pub(super) struct Style {
    pub flexible: bool,
    /// The extension's short rows are used where they fit.
    pub short: bool,
}

#[derive(Default)]
pub(crate) struct Rows {
    /// Each row's start, and its CFA's offset unless it has the next of `rules`.
    rows: Vec<(u32, Option<i32>)>,
    rules: Vec<Rule>,
}

impl Rows {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    #[inline]
    pub(crate) fn last_start(&self) -> Option<u32> {
        self.rows.last().map(|&(start, _)| start)
    }

    /// The last rule that was given in full.
    #[inline]
    pub(crate) fn last_rule(&self) -> Option<&Rule> {
        self.rules.last()
    }

    #[inline]
    pub(crate) fn push(&mut self, start: u32, rule: &Rule) {
        self.rows.push((start, None));
        self.rules.push(*rule);
    }

    /// Adds a row like the last, whose CFA must be a sum, but with another offset in that sum.
    #[inline]
    pub(crate) fn push_offset(&mut self, start: u32, cfa_offset: i32) {
        self.rows.push((start, Some(cfa_offset)));
    }

    pub(crate) fn clear(&mut self) {
        self.rows.clear();
        self.rules.clear();
    }

    pub(super) fn is_signal(&self) -> bool {
        self.rules.iter().any(|rule| rule.signal && !rule.is_outermost())
    }

    #[inline]
    pub(super) fn start_width(&self) -> Width {
        unsigned_width(self.last_start().unwrap_or(0))
    }

    /// The room that [`Rows::write`] needs.
    pub(super) fn size_limit(&self) -> usize {
        self.len() * ROW_SIZE_LIMIT
    }

    /// Returns whether the extension was used, or the start of a row that `style` cannot hold.
    #[inline(always)]
    pub(super) fn write(
        &self,
        format: &Format,
        style: Style,
        out: &mut Output,
    ) -> Result<bool, u32> {
        let (start_width, signal) = (self.start_width(), self.is_signal());
        let (mut rules, mut words) = (self.rules.iter(), Words::EMPTY);
        let (mut written_offset, mut is_extended) = (0, false);
        for &(start, cfa_offset) in &self.rows {
            if let Some(offset) = cfa_offset {
                if let Some(info) = style.short.then(|| short_row(written_offset, offset)).flatten()
                {
                    out.field(start, start_width);
                    out.bytes(&[info]);
                    is_extended = true;
                    continue;
                }
                words.set_cfa_offset(format.abi, offset).ok_or(start)?;
                written_offset = offset;
            } else {
                let rule = rules.next().filter(|rule| rule.signal == signal || rule.is_outermost());
                let rule = rule.ok_or(start)?;
                words = Words::EMPTY;
                if style.flexible {
                    words.fill_flexible(format, rule).ok_or(start)?;
                    is_extended |=
                        format.dialect == Dialect::Extended && GoRegister::of(rule.cfa).is_some();
                } else {
                    words.fill_plain(format, rule).ok_or(start)?;
                }
                match rule.cfa {
                    Recovery::Value(_, offset) => written_offset = offset,
                    Recovery::Indirect(_) => is_extended |= !rule.is_outermost(),
                    _ => {}
                }
            }
            out.record::<ROW_SIZE_LIMIT>(
                #[inline(always)]
                |out| {
                    out.field(start, start_width);
                    words.write(out);
                },
            );
        }
        Ok(is_extended)
    }
}
