// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The memory that a hand-off will copy. Sleeping contexts only.

use kernel::page::PAGE_SIZE;
use kernel::prelude::*;

use crate::runwind_core::address::Address;
use crate::sys::uncharged;
use crate::sys::user_memory::UserMemory;
use crate::sys::vma::Contended;
use crate::uapi;

/// Memory to copy. Both ends are aligned to a word.
#[derive(Clone, Copy)]
pub(super) struct Chunk {
    pub(super) start: u64,
    pub(super) end: u64,
}

impl Chunk {
    pub(super) fn words(&self) -> usize {
        (self.end.saturating_sub(self.start) / 8) as usize
    }

    pub(super) fn record_words(&self) -> usize {
        self.words().saturating_add(size_of::<uapi::rust_unwind_memory>() / 8)
    }
}

#[derive(Default)]
pub(super) struct Chunks(pub(super) KVVec<Chunk>);

impl Chunks {
    pub(super) fn add(&mut self, start: u64, end: u64) -> Result {
        let new = Chunk { start: start & !7, end: end.saturating_add(7) & !7 };
        match self.0.iter_mut().find(|old| old.start <= new.end && new.start <= old.end) {
            Some(old) => {
                *old = Chunk { start: old.start.min(new.start), end: old.end.max(new.end) }
            }
            None => self.push(new)?,
        }
        Ok(())
    }

    /// The end of the chunk that holds `address`, if one does.
    pub(super) fn end_after(&self, address: u64) -> Option<u64> {
        Some(self.0.iter().find(|chunk| (chunk.start..chunk.end).contains(&address))?.end)
    }

    /// Brings in the pages of each chunk, up to the first that cannot be read. A page that is out
    /// of reach only for now is left out: most are parts of a stack that nothing has touched.
    pub(super) fn keep_readable_parts(&mut self, memory: &UserMemory<'_>) -> Result {
        const PAGE: u64 = PAGE_SIZE as u64;
        for chunk in core::mem::take(&mut self.0) {
            let mut part = Chunk { end: chunk.start, ..chunk };
            for page in (chunk.start & !(PAGE - 1)..chunk.end).step_by(PAGE_SIZE) {
                let next = page.saturating_add(PAGE).min(chunk.end);
                match memory.bring_in(Address(part.end)) {
                    Ok(true) => part.end = next,
                    Ok(false) => break,
                    Err(Contended) => {
                        self.push(part)?;
                        part = Chunk { start: next, end: next };
                    }
                }
            }
            self.push(part)?;
        }
        Ok(())
    }

    fn push(&mut self, chunk: Chunk) -> Result {
        if chunk.start < chunk.end {
            self.0.push(chunk, uncharged())?;
        }
        Ok(())
    }
}
