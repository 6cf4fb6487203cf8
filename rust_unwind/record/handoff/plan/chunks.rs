// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The memory that a hand-off will copy. Needs no kernel.

use core::ops::DerefMut;

use super::Process;
use crate::runwind_core::address::Address;

/// Memory to copy. Both ends are aligned to a word.
#[derive(Clone, Copy)]
pub(crate) struct Chunk {
    pub(crate) start: u64,
    pub(crate) end: u64,
}

impl Chunk {
    pub(crate) fn words(&self) -> usize {
        (self.end.saturating_sub(self.start) / 8) as usize
    }
}

#[derive(Debug)]
pub(crate) struct NoMemory;

/// A vector of chunks.
pub(crate) trait ChunkList: Default + DerefMut<Target = [Chunk]> {
    fn try_push(&mut self, chunk: Chunk) -> Result<(), NoMemory>;

    fn push_unless_empty(&mut self, chunk: Chunk) -> Result<(), NoMemory> {
        if chunk.start < chunk.end {
            self.try_push(chunk)?;
        }
        Ok(())
    }

    /// Extends the first chunk that these bytes touch, or else adds one.
    fn add(&mut self, start: u64, end: u64) -> Result<(), NoMemory> {
        let new = Chunk { start: start & !7, end: end.saturating_add(7) & !7 };
        let touched = self.iter_mut().find(|old| old.start <= new.end && new.start <= old.end);
        let Some(old) = touched else { return self.push_unless_empty(new) };
        *old = Chunk { start: old.start.min(new.start), end: old.end.max(new.end) };
        Ok(())
    }

    /// The end of the chunk that holds `address`, if one does.
    fn end_after(&self, address: u64) -> Option<u64> {
        Some(self.iter().find(|chunk| (chunk.start..chunk.end).contains(&address))?.end)
    }

    /// Brings in the pages of each chunk, up to the first that cannot be read. A page that is out
    /// of reach only for now is left out: most are parts of a stack that nothing has touched.
    fn keep_readable_parts<P: Process>(&mut self, process: &P) -> Result<(), NoMemory> {
        for &chunk in core::mem::take(self).iter() {
            let mut part = Chunk { end: chunk.start, ..chunk };
            let first_page = chunk.start & P::PAGE_SIZE.wrapping_neg();
            for page in (first_page..chunk.end).step_by(P::PAGE_SIZE as usize) {
                let next = page.saturating_add(P::PAGE_SIZE).min(chunk.end);
                match process.fault_in(Address(part.end)) {
                    Some(true) => part.end = next,
                    Some(false) => break,
                    None => {
                        self.push_unless_empty(part)?;
                        part = Chunk { start: next, end: next };
                    }
                }
            }
            self.push_unless_empty(part)?;
        }
        Ok(())
    }
}
