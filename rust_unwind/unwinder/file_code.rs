// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An object's code as its file has it, whatever a process has done to its own copy. Sleeping
//! contexts only.
//!
//! A walk looks for a signal trampoline only where no rule is cached. If a process that had patched
//! or hidden its trampoline could get a rule cached there, that would spoil the stacks of all others.

use core::cell::Cell;

use super::moved_text;
use super::tables::Code;
use crate::arch::Native;
use crate::runwind_core::address::{Address, FileOffset};
use crate::runwind_core::arch::Arch;
use crate::runwind_core::step::{Context, Cursor, Fault, Memory};
use crate::sys::file;
use crate::sys::user_memory::UserMemory;

/// No trampoline is longer.
const REACH: u64 = 12;

/// The bytes around an instruction.
struct Surroundings {
    start: Address,
    bytes: [u8; 2 * REACH as usize],
    /// A read has gone beyond the bytes.
    strayed: Cell<bool>,
}

impl Surroundings {
    fn of(code: &Code, memory: &UserMemory<'_>) -> Option<Self> {
        let start = Address(code.address.0.checked_sub(REACH)?);
        let offset = FileOffset(code.file_offset.0.checked_sub(REACH)?);
        let mut bytes = [0; 2 * REACH as usize];
        let vma = moved_text::restore(memory.space.vma(code.address)?, code.address, memory);
        let file = vma.file.as_deref().filter(|_| vma.inode() == code.inode)?;
        if !file::read_cached(file, offset, &mut bytes) {
            return None;
        }
        Some(Self { start, bytes, strayed: Cell::new(false) })
    }
}

impl Memory for Surroundings {
    #[inline(always)]
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        let rest = self.bytes.get(address.0.wrapping_sub(self.start.0) as usize..);
        let Some(bytes) = rest.and_then(|rest| rest.get(..buffer.len())) else {
            self.strayed.set(true);
            return Err(Fault);
        };
        buffer.copy_from_slice(bytes);
        Ok(())
    }
}

/// Whether a frame that is looked up at `code` is surely in no trampoline or retpoline of the
/// unchanged object.
#[cold]
pub(crate) fn is_ordinary(code: &Code, memory: &UserMemory<'_>) -> bool {
    let Some(around) = Surroundings::of(code, memory) else {
        return false;
    };
    let is_trampoline = |pc, context| {
        let cursor = Cursor { pc: Address(pc), sp: Address(0), fp: None, context };
        Native::signal_frame(&cursor, &around).is_some() || around.strayed.get()
    };
    let Address(address) = code.address;
    Native::correction(code.address, &around).is_none()
        && !is_trampoline(address, Context::Thread)
        && !is_trampoline(address.wrapping_add(1), Context::Called)
}
