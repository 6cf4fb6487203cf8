// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The header and the records of a jitdump file. They are in the byte order of the machine.

use std::ops::Range;
use std::sync::Arc;

use gimli::{EndianSlice, NativeEndian, Reader};

use crate::perf_map::history::SourceLine;

pub(super) const HEADER_SIZE: usize = 40;
/// Each record starts with its kind, its size and its time.
pub(super) const PREFIX_SIZE: usize = 16;
const MAGIC: u32 = 0x4a69_5444;
/// The flag of a file whose times are counts of the processor's.
const HAS_OTHER_CLOCK: u64 = 1;
/// V8 puts this in the header's padding, and adds the size of an ELF header to each line's address.
const V8_PADDING: u32 = 0xdead_beef;
const V8_LINE_SHIFT: u64 = 64;
/// In place of a file's name, this repeats the one before.
const SAME_FILE: &[u8] = b"\xff";
const LONGEST_NAME: usize = 64 << 10;

const LOAD: u32 = 0;
const MOVE: u32 = 1;
const LINES: u32 = 2;
const UNWIND_DATA: u32 = 4;

type Input<'a> = EndianSlice<'a, NativeEndian>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    /// Where the first record is.
    pub(super) size: u64,
    pub(super) has_monotonic_times: bool,
    line_shift: u64,
    /// It tells one file from the next, when a process starts afresh.
    made_at: u64,
}

pub(super) enum Record {
    Load {
        code: Range<u64>,
        name: Arc<[u8]>,
    },
    Move {
        from: u64,
        to: Range<u64>,
    },
    /// For the code that will be loaded at `start`, by the offset in that.
    Lines {
        start: u64,
        lines: Vec<(u64, SourceLine)>,
    },
    /// The `.eh_frame` of the code that is loaded next.
    UnwindData(Vec<u8>),
}

impl Header {
    pub(super) fn parse(bytes: &[u8; HEADER_SIZE]) -> Option<Self> {
        let mut input = Input::new(bytes, NativeEndian);
        let [magic, _version, size, _machine, padding, _pid] =
            [(); 6].map(|()| input.read_u32().ok());
        let (made_at, flags) = (input.read_u64().ok()?, input.read_u64().ok()?);
        (magic? == MAGIC).then_some(Self {
            size: u64::from(size?).max(HEADER_SIZE as u64),
            has_monotonic_times: flags & HAS_OTHER_CLOCK == 0,
            line_shift: if padding? == V8_PADDING { V8_LINE_SHIFT } else { 0 },
            made_at,
        })
    }

    /// The record of this `kind` that has `body` after its prefix, unless it is of no use or malformed.
    pub(super) fn record(&self, kind: u32, body: &[u8]) -> Option<Record> {
        let mut input = Input::new(body, NativeEndian);
        let range = |start: u64, size| Some(start..start.checked_add(size).filter(|_| size != 0)?);
        match kind {
            LOAD => {
                let [_threads, _mapping, start, size, _index] = words(&mut input)?;
                let name = input.read_null_terminated_slice().ok()?.slice();
                let name = name[..name.len().min(LONGEST_NAME)].into();
                Some(Record::Load { code: range(start, size)?, name })
            }
            MOVE => {
                let [_threads, _mapping, from, to, size] = words(&mut input)?;
                Some(Record::Move { from, to: range(to, size)? })
            }
            LINES => {
                let [start, count] = words(&mut input)?;
                Some(Record::Lines { start, lines: self.lines(input, start, count)? })
            }
            UNWIND_DATA => {
                // The section comes first, and its search table after it.
                let [size, table_size, _mapped_size] = words(&mut input)?;
                let size = usize::try_from(size.checked_sub(table_size)?).ok()?;
                Some(Record::UnwindData(input.slice().get(..size)?.to_vec()))
            }
            _ => None,
        }
    }

    fn lines(&self, mut input: Input, start: u64, count: u64) -> Option<Vec<(u64, SourceLine)>> {
        let (mut lines, mut file) = (Vec::new(), Arc::<[u8]>::default());
        for _ in 0..count {
            let (address, line) = (input.read_u64().ok()?, input.read_i32().ok()?);
            let _column = input.read_u32().ok()?;
            let name = input.read_null_terminated_slice().ok()?.slice();
            if name != SAME_FILE && *name != *file {
                file = name.into();
            }
            let offset = address.checked_sub(start)?.checked_sub(self.line_shift)?;
            lines.push((offset, SourceLine { file: file.clone(), line: line.max(0) as u32 }));
        }
        lines.sort_by_key(|(offset, _)| *offset);
        Some(lines)
    }
}

/// The kind, the size and the time of a record.
pub(super) fn parse_prefix(bytes: &[u8; PREFIX_SIZE]) -> Option<(u32, u64, u64)> {
    let mut input = Input::new(bytes, NativeEndian);
    Some((input.read_u32().ok()?, input.read_u32().ok()?.into(), input.read_u64().ok()?))
}

fn words<const COUNT: usize>(input: &mut Input) -> Option<[u64; COUNT]> {
    let mut words = [0; COUNT];
    for word in &mut words {
        *word = input.read_u64().ok()?;
    }
    Some(words)
}
