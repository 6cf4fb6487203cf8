// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The unwinders that are compared.

mod core;
mod frame_pointers;
mod framehop;
mod libunwind;

use std::hint::black_box;

pub use self::core::Core;
pub use self::framehop::Framehop;
pub use frame_pointers::FramePointers;
pub use libunwind::Libunwind;

use crate::sample::Sample;

/// Writes frames into a buffer of its own, until that is full or the stack ends.
pub trait Unwinder: Send {
    fn name(&self) -> &'static str;

    /// Walks from `sample`, and returns the number of frames.
    fn unwind(&mut self, sample: &Sample) -> usize;

    /// Walks the live stack from this very function. `beneath` is a frame further out.
    fn unwind_self(&mut self, beneath: &Sample) -> usize {
        black_box(self.unwind(&Sample::here(beneath.stack)))
    }

    /// The first `depth` addresses of the last walk.
    fn addresses(&self, depth: usize) -> Vec<u64>;

    /// Empties the caches, and drops what was made from DWARF. It must be the first use of the unwinder in its thread.
    fn forget(&mut self);

    /// The number of cache misses since the last call, if they are counted.
    fn take_misses(&mut self) -> Option<u64> {
        None
    }
}
