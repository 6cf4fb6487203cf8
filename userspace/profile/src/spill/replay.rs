// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reading a pipe more than once.

use std::cell::RefCell;
use std::io::{self, Read};
use std::rc::Rc;

use super::{Scratch, Spool};

/// Keeps a copy of what it reads. A clone goes on from the same position, and shares the copy.
#[derive(Clone)]
pub struct Replay<R> {
    shared: Rc<RefCell<(R, Spool)>>,
    position: u64,
}

impl<R> Replay<R> {
    /// Starts where `source` is now.
    pub fn new(source: R, scratch: &Scratch) -> Self {
        Self { shared: Rc::new(RefCell::new((source, Spool::new(scratch)))), position: 0 }
    }
}

impl<R: Read> Read for Replay<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (source, copy) = &mut *self.shared.borrow_mut();
        let count = if self.position < copy.len() {
            copy.read_at(self.position, buffer)?
        } else {
            let count = source.read(buffer)?;
            copy.append(&buffer[..count])?;
            count
        };
        self.position += count as u64;
        Ok(count)
    }
}
