// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Bytes or records that are appended, and read any number of times.

use std::borrow::Borrow;
use std::io::{self, BufReader, Read};

use super::scratch::BLOCK_SIZE;
use super::{Record, Scratch};

pub(crate) struct Spool {
    scratch: Scratch,
    blocks: Vec<usize>,
    /// What follows the blocks.
    tail: Vec<u8>,
    length: u64,
}

impl Spool {
    pub(crate) fn new(scratch: &Scratch) -> Self {
        Self { scratch: scratch.clone(), blocks: Vec::new(), tail: Vec::new(), length: 0 }
    }

    /// In bytes.
    pub(crate) fn len(&self) -> u64 {
        self.length
    }

    pub(crate) fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let (fitting, rest) = bytes.split_at(bytes.len().min(BLOCK_SIZE - self.tail.len()));
            self.tail.extend_from_slice(fitting);
            (self.length, bytes) = (self.length + fitting.len() as u64, rest);
            if self.tail.len() == BLOCK_SIZE {
                self.store_tail()?;
            }
        }
        Ok(())
    }

    /// Appends a record.
    pub(crate) fn push(&mut self, record: impl AsRef<[u8]>) -> io::Result<()> {
        let length = u32::try_from(record.as_ref().len()).map_err(io::Error::other)?;
        self.append(&length.to_ne_bytes())?;
        self.append(record.as_ref())
    }

    /// Gives up its buffer. Nothing may be appended after this.
    pub(super) fn close(mut self) -> io::Result<Self> {
        self.store_tail()?;
        self.tail = Vec::new();
        Ok(self)
    }

    fn store_tail(&mut self) -> io::Result<()> {
        self.blocks.push(self.scratch.store(&self.tail)?);
        self.tail.clear();
        Ok(())
    }

    /// Reads up to the end of a block, and returns how many bytes that was.
    pub(super) fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let (index, start) = (position / BLOCK_SIZE as u64, position as usize % BLOCK_SIZE);
        let count = (self.length - position).min(buffer.len().min(BLOCK_SIZE - start) as u64);
        let buffer = &mut buffer[..count as usize];
        match self.blocks.get(index as usize) {
            Some(&block) => self.scratch.load(block, start, buffer)?,
            None => buffer.copy_from_slice(&self.tail[start..][..buffer.len()]),
        }
        Ok(buffer.len())
    }

    pub(crate) fn read_exact_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<()> {
        Cursor { spool: self, position }.read_exact(buffer)
    }

    /// The records that were pushed.
    pub(crate) fn records(&self) -> impl Iterator<Item = io::Result<Record>> + '_ {
        records(self)
    }

    pub(crate) fn into_records(self) -> impl Iterator<Item = io::Result<Record>> {
        records(self)
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.scratch.release(&self.blocks);
    }
}

struct Cursor<S> {
    spool: S,
    position: u64,
}

impl<S: Borrow<Spool>> Read for Cursor<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.spool.borrow().read_at(self.position, buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

fn records(spool: impl Borrow<Spool>) -> impl Iterator<Item = io::Result<Record>> {
    let mut left = spool.borrow().length;
    let capacity = left.min(BLOCK_SIZE as u64) as usize;
    let mut input = BufReader::with_capacity(capacity, Cursor { spool, position: 0 });
    let mut read = move || {
        if left == 0 {
            return Ok(None);
        }
        let mut length = [0; size_of::<u32>()];
        input.read_exact(&mut length)?;
        let mut bytes = vec![0; u32::from_ne_bytes(length) as usize];
        input.read_exact(&mut bytes)?;
        left -= (length.len() + bytes.len()) as u64;
        Ok(Some(Record::from(bytes)))
    };
    std::iter::from_fn(move || read().transpose())
}
