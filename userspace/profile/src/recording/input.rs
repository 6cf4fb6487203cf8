// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A file or a pipe, with a view of the bytes ahead. `BufReader` has none across its refills.

use std::io::{self, ErrorKind, Read};

const BUFFER_SIZE: usize = 64 << 10;

pub(super) struct Input<R> {
    source: R,
    buffer: Box<[u8]>,
    /// The part of `buffer` that has been read and not skipped.
    start: usize,
    end: usize,
}

impl<R: Read> Input<R> {
    pub(super) fn new(source: R) -> Self {
        Self { source, buffer: vec![0; BUFFER_SIZE].into(), start: 0, end: 0 }
    }

    /// The next `count` bytes, or fewer if the file or the buffer has no more.
    pub(super) fn peek(&mut self, count: usize) -> io::Result<&[u8]> {
        let count = count.min(BUFFER_SIZE);
        while self.end - self.start < count {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(0) => break,
                Ok(read) => self.end += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(&self.buffer[self.start..self.end.min(self.start + count)])
    }

    /// Passes bytes that [`peek`](Self::peek) has shown.
    pub(super) fn skip(&mut self, count: usize) {
        self.start += count;
    }

    /// Replaces `bytes` with the next `length`, and says whether the file had them all.
    /// The vector grows with the bytes that are there, whatever the length claims.
    pub(super) fn take(&mut self, length: u64, bytes: &mut Vec<u8>) -> io::Result<bool> {
        bytes.clear();
        while (bytes.len() as u64) < length {
            let missing = usize::try_from(length - bytes.len() as u64).unwrap_or(usize::MAX);
            let part = self.peek(missing)?;
            let count = part.len();
            if count == 0 {
                return Ok(false);
            }
            bytes.extend_from_slice(part);
            self.skip(count);
        }
        Ok(true)
    }
}
