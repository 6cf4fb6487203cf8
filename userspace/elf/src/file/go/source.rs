// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The files, lines and inlined calls in Go's function table.

use std::ops::Range;

use super::{GoFunction, GoTable, HeaderField, RecordField};
use crate::Elf;

/// Among a function's tables of values: which inlined call each instruction belongs to.
const INLINED_CALL_INDEX: usize = 2;
/// Among a function's data: the records of its inlined calls.
const INLINED_CALLS: usize = 3;
/// Among a function's data: where its arguments are, for tracebacks.
const ARGUMENTS: usize = 5;
/// That list has no more bytes. One from `0xf0` on is a mark, such as these, and not an offset.
const ARGUMENTS_LIMIT: usize = 171;
const AGGREGATE_MARKS: [u8; 2] = [0xfe, 0xfd];
/// The deepest nest of inlined calls that is followed.
const DEPTH_LIMIT: usize = 256;
/// How many functions' inlined calls must make sense before an address is taken for their base.
const PROOF_COUNT: usize = 16;

/// A function that is running at some instruction, whether it was called or inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GoSourceFrame<'a> {
    /// Its name.
    pub function: &'a [u8],
    /// The file and the line that it has reached.
    pub position: Option<(&'a [u8], u32)>,
}

struct InlinedCall<'a> {
    callee: &'a [u8],
    /// An instruction whose position is that of the call.
    site: u64,
}

impl GoTable {
    /// Whether the first functions' records of inlined calls are sound when measured from `base`.
    pub(super) fn has_inlined_calls_at(&self, elf: &Elf, base: u64) -> bool {
        let inliners = self.functions().filter(|function| function.inlined_calls().is_some());
        let calls = inliners.take(PROOF_COUNT).map(|function| function.inlined_call(elf, base, 0));
        // Zeros would pass for calls, all to the first function.
        let calls = calls.collect::<Option<Vec<_>>>().unwrap_or_default();
        calls.iter().any(|call| call.callee != calls[0].callee)
    }
}

impl<'a> GoFunction<'a> {
    /// The functions that are running at `address`, innermost first. The last is this one.
    /// `elf` is the file that the table was read from.
    pub fn source_frames(&self, elf: &Elf, mut address: u64) -> Vec<GoSourceFrame<'a>> {
        let mut frames = Vec::new();
        while let Some(index) = self.inlined_call_index(address) {
            let base = self.table.function_data.filter(|_| frames.len() < DEPTH_LIMIT);
            let Some(call) = base.and_then(|base| self.inlined_call(elf, base, index)) else {
                // The line is that of some callee, and would mislead under this function's name.
                return vec![GoSourceFrame { function: self.name, position: None }];
            };
            frames.push(GoSourceFrame { function: call.callee, position: self.position(address) });
            address = call.site;
        }
        frames.push(GoSourceFrame { function: self.name, position: self.position(address) });
        frames
    }

    /// The name of the function that each of its inlined calls is to.
    pub fn inlined_callees(&self, elf: &Elf) -> Vec<&'a [u8]> {
        let indices = self.values(self.listed(INLINED_CALL_INDEX, false).unwrap_or(0));
        let last = indices.filter_map(|(_, index)| u32::try_from(index).ok()).max();
        let (Some(base), Some(last)) = (self.table.function_data, last) else { return Vec::new() };
        (0..=last).map_while(|index| Some(self.inlined_call(elf, base, index)?.callee)).collect()
    }

    /// The code of each of its inlined calls, with that of the calls within it. The order is that of
    /// [`GoFunction::inlined_callees`].
    pub fn inlined_code(&self, elf: &Elf) -> Vec<Vec<Range<u64>>> {
        let runs: Vec<_> =
            self.values(self.listed(INLINED_CALL_INDEX, false).unwrap_or(0)).collect();
        let parent = |index: usize| {
            let site = self.inlined_call(elf, self.table.function_data?, index as u32)?.site;
            usize::try_from(runs.get(runs.partition_point(|(code, _)| code.end <= site))?.1).ok()
        };
        let parents: Vec<_> = (0..self.inlined_callees(elf).len()).map(parent).collect();
        let mut all = vec![Vec::new(); parents.len()];
        for (code, index) in &runs {
            let nest = std::iter::successors(usize::try_from(*index).ok(), |&index| {
                *parents.get(index)?
            });
            for index in nest.take(DEPTH_LIMIT).filter(|&index| index < parents.len()) {
                all[index].push(code.clone());
            }
        }
        all
    }

    /// The bytes of its caller's frame that the first words of its arguments belong in.
    pub fn argument_words(&self, elf: &Elf) -> Vec<Range<u8>> {
        let place = self.table.function_data.zip(self.listed(ARGUMENTS, true));
        let address = place.and_then(|(base, offset)| base.checked_add(offset.into()));
        let list = address.and_then(|address| elf.read(address, ARGUMENTS_LIMIT).ok());
        let mut list = list.into_iter().flatten().filter(|byte| !AGGREGATE_MARKS.contains(byte));
        let words = std::iter::from_fn(|| {
            let offset = list.next().filter(|&offset| offset < 0xf0)?;
            Some(offset..offset.checked_add(list.next()?)?)
        });
        words.collect()
    }

    fn position(&self, address: u64) -> Option<(&'a [u8], u32)> {
        let table = self.table;
        let file = self.value(self.field(RecordField::Files), address)?;
        let slot = self.field(RecordField::Unit).checked_add(file)? as usize;
        let name = table.encoding.u32(table.part(HeaderField::UnitFiles)?, 4 * slot)?;
        let line = self.value(self.field(RecordField::Lines), address)?;
        Some((table.text_at(HeaderField::FileNames, name)?, line))
    }

    /// An entry of one of the lists after the record: of tables of values, and then of data.
    fn listed(&self, index: usize, is_data: bool) -> Option<u32> {
        let size = self.table.layout.record_size;
        let table_count = self.field(RecordField::TableCount) as usize;
        let (skipped, count) =
            if is_data { (table_count, self.record[size - 1].into()) } else { (0, table_count) };
        let entry = self.table.encoding.u32(self.record, size + 4 * (skipped + index))?;
        (index < count && entry != u32::MAX).then_some(entry)
    }

    fn inlined_calls(&self) -> Option<u32> {
        self.listed(INLINED_CALLS, true)
    }

    fn inlined_call_index(&self, address: u64) -> Option<u32> {
        self.value(self.listed(INLINED_CALL_INDEX, false)?, address)
    }

    fn inlined_call(&self, elf: &Elf, base: u64, index: u32) -> Option<InlinedCall<'a>> {
        let GoTable { encoding, layout, .. } = self.table;
        let offset =
            u64::from(self.inlined_calls()?) + u64::from(index) * layout.inlined_size as u64;
        let record = elf.read(base.checked_add(offset)?, layout.inlined_size).ok()?;
        let name = encoding.u32(&record, layout.inlined_name)?;
        let site = encoding.u32(&record, layout.inlined_name + 4)?;
        let site =
            self.code.start.checked_add(site.into()).filter(|site| self.code.contains(site))?;
        // A name begins where another has ended.
        if name != 0 && !self.table.text_at(HeaderField::Names, name - 1)?.is_empty() {
            return None;
        }
        Some(InlinedCall { callee: self.table.text_at(HeaderField::Names, name)?, site })
    }
}
