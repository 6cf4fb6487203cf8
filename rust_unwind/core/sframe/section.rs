// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A whole section: listing its functions and rows, and finding the rule for an instruction.

use super::super::address::{FunctionOffset, SectionOffset};
use super::super::rule::Rule;
use super::fields::Width;
use super::function::{Function, IndexEntry};
use super::header::{Dialect, Header, Version};
use super::row::{Row, RowHead};
use super::{Error, Source};

/// A section, and the source of its bytes.
#[derive(Clone, Copy, Debug)]
pub struct Section<S> {
    source: S,
    header: Header,
}

impl<'a> Section<&'a [u8]> {
    /// The standard section that `bytes` hold.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        Self::parse_as(bytes, Dialect::Standard)
    }

    /// The section that `bytes` hold, if `dialect` allows it.
    pub fn parse_as(bytes: &'a [u8], dialect: Dialect) -> Result<Self, Error> {
        Ok(Self::new(bytes, Header::read(&bytes, bytes.len() as u64, dialect)?))
    }
}

impl<S: Source> Section<S> {
    /// The most rows of a function, or functions of an unsorted index, that a lookup reads.
    pub const SCAN_LIMIT: u32 = 1 << 16;

    /// A section whose header has been read already.
    pub fn new(source: S, header: Header) -> Self {
        Self { source, header }
    }

    /// Its header.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The function at `index`.
    pub fn function(&self, index: u32) -> Result<Function, Error> {
        self.entry(index)?.function(&self.source, &self.header)
    }

    /// Every function, in the order of the index.
    pub fn functions(&self) -> impl Iterator<Item = Result<Function, Error>> + '_ {
        (0..self.header.function_count).map(|index| self.function(index))
    }

    /// The rows of `function`. They end at the first error.
    pub fn rows(&self, function: &Function) -> Rows<'_, S> {
        Rows {
            section: self,
            function: *function,
            last: RowHead::before(function),
            remaining: function.row_count,
        }
    }

    /// Decodes every record, in time proportional to the section's size.
    pub fn validate(&self) -> Result<(), Error> {
        // A row takes two bytes or more. Functions that claim more rows than fit must share them.
        let mut room = self.header.rows_end.saturating_sub(self.header.rows_start) / 2;
        self.functions().try_for_each(|function| {
            let function = function?;
            room = room.checked_sub(function.row_count.into()).ok_or(Error::Truncated)?;
            self.rows(&function).advance_while(u32::MAX, |head| {
                if !head.surely_decodes(&self.header, &function) {
                    head.row(&self.source, &self.header, &function)?;
                }
                Ok(true)
            })
        })
    }

    /// The rule for the instruction at `code`, or `None` where the section has a hole.
    ///
    /// A signal trampoline without rows is a hole too: only the architecture knows its frame.
    pub fn find(&self, code: SectionOffset) -> Result<Option<Rule>, Error> {
        let is_sorted = self.header.has(Header::SORTED);
        let found = if is_sorted { self.search_index(code)? } else { self.scan_index(code)? };
        let Some((entry, mut offset)) = found else {
            return Ok(None);
        };
        let function = entry.function(&self.source, &self.header)?;
        if function.row_count == 0 {
            let marker = self.header.version == Version::V3 && !function.flexible;
            return Ok((marker && !function.signal).then_some(Rule::OUTERMOST));
        }
        if let Some(block_size) = function.block_size {
            offset.0 %= core::num::NonZeroU32::from(block_size);
        }

        let mut rows = self.rows(&function);
        rows.advance_while(Self::SCAN_LIMIT.saturating_add(1), |head| Ok(head.start <= offset))?;
        match function.row_count.saturating_sub(rows.remaining) {
            0 => Ok(None),
            passed if passed > Self::SCAN_LIMIT => Err(Error::ScanLimit),
            _ => Ok(Some(rows.last.row(&self.source, &self.header, &function)?.rule)),
        }
    }

    #[inline]
    fn entry(&self, index: u32) -> Result<IndexEntry, Error> {
        IndexEntry::read(&self.source, &self.header, index)
    }

    fn search_index(
        &self,
        code: SectionOffset,
    ) -> Result<Option<(IndexEntry, FunctionOffset)>, Error> {
        let (mut low, mut high) = (0, self.header.function_count);
        while low < high {
            let middle = low.midpoint(high);
            if IndexEntry::read_start(&self.source, &self.header, middle)? <= code {
                low = middle.wrapping_add(1);
            } else {
                high = middle;
            }
        }
        // An empty function may share its start with a real one, and sort after it.
        for index in (0..low).rev().take(Self::SCAN_LIMIT as usize) {
            let entry = self.entry(index)?;
            if !entry.is_empty() {
                return Ok(entry.offset_of(code).map(|offset| (entry, offset)));
            }
        }
        Ok(None)
    }

    fn scan_index(
        &self,
        code: SectionOffset,
    ) -> Result<Option<(IndexEntry, FunctionOffset)>, Error> {
        for index in 0..self.header.function_count {
            if index == Self::SCAN_LIMIT {
                return Err(Error::ScanLimit);
            }
            let entry = self.entry(index)?;
            if let Some(offset) = entry.offset_of(code) {
                return Ok(Some((entry, offset)));
            }
        }
        Ok(None)
    }
}

/// The rows of one function.
pub struct Rows<'a, S> {
    section: &'a Section<S>,
    function: Function,
    last: RowHead,
    remaining: u32,
}

impl<S: Source> Rows<'_, S> {
    /// Passes at most `limit` rows, and stops before one that `accept` does not.
    #[inline(always)]
    fn advance_while(
        &mut self,
        limit: u32,
        accept: impl Fn(&RowHead) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        match self.function.start_width {
            Width::One => self.advance_by::<2>(limit, accept),
            Width::Two => self.advance_by::<3>(limit, accept),
            Width::Four => self.advance_by::<5>(limit, accept),
        }
    }

    #[inline(always)]
    fn advance_by<const HEAD_SIZE: usize>(
        &mut self,
        limit: u32,
        accept: impl Fn(&RowHead) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let Section { source, header } = self.section;
        let beyond_limit = self.remaining.saturating_sub(limit);
        while self.remaining > beyond_limit {
            let head = self.last.next::<HEAD_SIZE>(source, header)?;
            if !accept(&head)? {
                break;
            }
            (self.last, self.remaining) = (head, self.remaining.wrapping_sub(1));
        }
        Ok(())
    }
}

impl<S: Source> Iterator for Rows<'_, S> {
    type Item = Result<Row, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.remaining == 0 {
            return None;
        }
        let Section { source, header } = self.section;
        let advanced = self.advance_while(1, |_| Ok(true));
        let row = advanced.and_then(|()| self.last.row(source, header, &self.function));
        if row.is_err() {
            self.remaining = 0;
        }
        Some(row)
    }
}
