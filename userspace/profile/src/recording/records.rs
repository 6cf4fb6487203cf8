// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finding the records of a file: in its intact blocks, or before version 3 one after another.

use std::io::{self, Read};
use std::ops::Range;

use super::block::{self, Found};
use super::input::Input;
use super::{kind, varint, Error, FIRST_WITH_BLOCKS, MAGIC, VERSION};

const HEADER_SIZE: usize = MAGIC.len() + 4;
/// A file whose header is damaged is still a recording if a block starts within this many bytes.
const SEARCH_SIZE: usize = 16 << 10;
/// A kind and a length.
const LONGEST_RECORD_HEADER: usize = 20;

pub(super) enum Next<'a> {
    /// A kind and a body.
    Record(u64, &'a [u8]),
    /// Something was skipped.
    Damage,
    End,
}

pub(super) struct Records<R> {
    input: Input<R>,
    pub(super) version: u32,
    /// The present block, or before version 3 the body of the present record.
    buffer: Vec<u8>,
    /// How much of the block has been given out.
    used: usize,
    /// Nothing more can be found.
    is_stuck: bool,
}

impl<R: Read> Records<R> {
    /// Checks the header. A damaged one stays in the input, and is then met as damage.
    pub(super) fn open(source: R) -> Result<Self, Error> {
        let mut input = Input::new(source);
        let start = input.peek(HEADER_SIZE + block::MARKER.len())?;
        if start.is_empty() {
            return Err(Error::Empty);
        }
        let is_cut =
            start.len() < HEADER_SIZE && MAGIC.starts_with(&start[..start.len().min(MAGIC.len())]);
        let stated = start.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk);
        let stated = stated.map(|bytes| u32::from_le_bytes(*bytes));
        let has_block = start.get(HEADER_SIZE..) == Some(block::MARKER);
        let version = match stated {
            _ if is_cut => VERSION,
            Some(version @ 1..=VERSION) if version >= FIRST_WITH_BLOCKS || !has_block => {
                input.skip(HEADER_SIZE);
                version
            }
            _ if block::is_within(input.peek(SEARCH_SIZE)?) => VERSION,
            Some(version) if version > VERSION => return Err(Error::NewerVersion(version)),
            _ => return Err(Error::NotARecording),
        };
        Ok(Self { input, version, buffer: Vec::new(), used: 0, is_stuck: false })
    }

    pub(super) fn next(&mut self) -> io::Result<Next<'_>> {
        if self.version < FIRST_WITH_BLOCKS {
            return self.next_without_blocks();
        }
        if self.used == self.buffer.len() {
            let found = block::read(&mut self.input, &mut self.buffer)?;
            self.used = self.buffer.len();
            match found {
                Found::Block => self.used = 0,
                Found::Damage => return Ok(Next::Damage),
                Found::End => return Ok(Next::End),
            }
        }
        match record_at(&self.buffer, self.used) {
            // Numbers mean nothing until the block has said where in the recording it belongs.
            Some((kind, body)) if (self.used == 0) == (kind == kind::POSITION) => {
                self.used = body.end;
                Ok(Next::Record(kind, &self.buffer[body]))
            }
            _ => {
                self.abandon_block();
                Ok(Next::Damage)
            }
        }
    }

    fn next_without_blocks(&mut self) -> io::Result<Next<'_>> {
        if self.is_stuck {
            return Ok(Next::End);
        }
        let start = self.input.peek(LONGEST_RECORD_HEADER)?;
        match record_header(start) {
            Some((kind::UNWRITTEN, ..)) => Ok(Next::End),
            Some((kind, length, header_size)) => {
                self.input.skip(header_size);
                if self.input.take(length, &mut self.buffer)? {
                    Ok(Next::Record(kind, &self.buffer))
                } else {
                    Ok(Next::End)
                }
            }
            None if start.len() < LONGEST_RECORD_HEADER => Ok(Next::End),
            None => {
                self.abandon_block();
                Ok(Next::Damage)
            }
        }
    }

    /// Skips the rest of the block. A file without blocks has no later point to go on from.
    pub(super) fn abandon_block(&mut self) {
        self.used = self.buffer.len();
        self.is_stuck = self.version < FIRST_WITH_BLOCKS;
    }

    pub(super) fn has_more_bytes(&mut self) -> io::Result<bool> {
        Ok(!self.input.peek(1)?.is_empty())
    }
}

/// The kind, the length of the body, and the size of those two.
fn record_header(bytes: &[u8]) -> Option<(u64, u64, usize)> {
    let mut rest = bytes;
    let (kind, length) = (varint::read(&mut rest)?, varint::read(&mut rest)?);
    Some((kind, length, bytes.len() - rest.len()))
}

/// The kind of the record at `start`, and where its body is.
fn record_at(block: &[u8], start: usize) -> Option<(u64, Range<usize>)> {
    let (kind, length, header_size) = record_header(&block[start..])?;
    let start = start + header_size;
    let end = start.checked_add(usize::try_from(length).ok()?)?;
    (end <= block.len()).then_some((kind, start..end))
}
