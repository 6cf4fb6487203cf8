// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A whole section: listing its functions and rows, and finding the rule for an instruction.

use super::super::address::{FunctionOffset, SectionOffset};
use super::super::rule::Rule;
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
            position: function.first_row,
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
            self.rows(&function).try_for_each(|row| row.map(drop))
        })
    }

    /// The rule for the instruction at `code`, or `None` where the section has a hole.
    ///
    /// A signal trampoline without rows is a hole too: only the architecture knows its frame.
    pub fn find(&self, code: SectionOffset) -> Result<Option<Rule>, Error> {
        let found = match self.header.has(Header::SORTED) {
            true => self.search_index(code)?,
            false => self.scan_index(code)?,
        };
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
        let mut last = None;
        for _ in 0..=Self::SCAN_LIMIT {
            match rows.next_head()? {
                Some(head) if head.start <= offset => last = Some(head),
                _ => {
                    let row = last.map(|head| head.row(&self.source, &self.header, &function));
                    return Ok(row.transpose()?.map(|row| row.rule));
                }
            }
        }
        Err(Error::ScanLimit)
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
            let middle = low.saturating_add(high.abs_diff(low) / 2);
            if self.entry(middle)?.start <= code {
                low = middle.saturating_add(1);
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
    position: u64,
    remaining: u32,
}

impl<S: Source> Rows<'_, S> {
    #[inline]
    fn next_head(&mut self) -> Result<Option<RowHead>, Error> {
        let Some(remaining) = self.remaining.checked_sub(1) else {
            return Ok(None);
        };
        let Section { source, header } = self.section;
        let head = RowHead::read(source, header, &self.function, self.position)?;
        (self.position, self.remaining) = (head.end, remaining);
        Ok(Some(head))
    }
}

impl<S: Source> Iterator for Rows<'_, S> {
    type Item = Result<Row, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let Section { source, header } = self.section;
        let head = self.next_head().transpose()?;
        let row = head.and_then(|head| head.row(source, header, &self.function));
        if row.is_err() {
            self.remaining = 0;
        }
        Some(row)
    }
}
