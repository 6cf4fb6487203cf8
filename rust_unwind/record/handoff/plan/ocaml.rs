// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The stacks of OCaml 5, which runs on fibres in the heap, and calls C on the thread's own stack.
//! Needs no kernel.
//!
//! Its CFI leads from one to the next, so userspace only has to have them all.

use super::{ChunkList, NoMemory, Planner, Process};
use crate::runwind_core::address::Address;

/// Offsets in a domain's state, `Caml_state`.
const CURRENT_FIBRE: i64 = 40;
const EXCEPTION_HANDLER: i64 = 48;
const C_STACK: i64 = 64;
/// Offsets in the `stack_info` at the bottom of a fibre, and in the `stack_handler` at its top.
const SAVED_SP: i64 = 0;
const TOP: i64 = 16;
const PARENT: i64 = 24;
const HANDLER_SIZE: u64 = 32;

const LARGEST_FIBRE: u64 = 1 << 32;
/// The most fibres of one thread that are copied.
const FIBRE_LIMIT: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Fibre {
    bottom: Address,
    top: Address,
}

impl Fibre {
    fn at(bottom: u64, word: &impl Fn(Address) -> Option<u64>) -> Option<Self> {
        let top = field(bottom, TOP, word)?;
        let is_sound = top.wrapping_sub(bottom) < LARGEST_FIBRE;
        is_sound.then_some(Self { bottom: Address(bottom), top: Address(top) })
    }

    pub(super) fn contains(&self, address: Address) -> bool {
        self.bottom < address && address <= self.top
    }
}

/// A thread that runs OCaml.
pub(super) struct Domain {
    pub(super) fibre: Fibre,
    /// Where the thread's own stack was left.
    pub(super) c_stack: Address,
}

impl Domain {
    /// The one whose state is at `state`. A fibre always has a handler for exceptions on it.
    pub(super) fn at(state: u64, word: &impl Fn(Address) -> Option<u64>) -> Option<Self> {
        let bottom = field(state, CURRENT_FIBRE, word)?;
        let handler = Address(field(state, EXCEPTION_HANDLER, word)?);
        let is_near = handler.0.wrapping_sub(bottom) < LARGEST_FIBRE;
        let fibre = is_near.then(|| Fibre::at(bottom, word))??;
        let c_stack = Address(field(state, C_STACK, word)?);
        (fibre.contains(handler) && !fibre.contains(c_stack)).then_some(Self { fibre, c_stack })
    }
}

fn field(structure: u64, offset: i64, word: &impl Fn(Address) -> Option<u64>) -> Option<u64> {
    (structure >= 4096 && structure & 7 == 0).then(|| word(Address(structure).offset(offset)?))?
}

impl<P: Process> Planner<'_, P> {
    /// Adds `current` and the fibres that have resumed it. Returns whether one is larger than its copy.
    pub(super) fn add_fibres(
        &self,
        current: Fibre,
        chunks: &mut impl ChunkList,
    ) -> Result<bool, NoMemory> {
        let word = |address| self.process.word(address).ok();
        let parent = |fibre: &Fibre| Fibre::at(field(fibre.top.0, PARENT, &word)?, &word);
        let (mut room, mut is_cut) = (self.limit.bounded, false);
        for (index, fibre) in
            core::iter::successors(Some(current), parent).take(FIBRE_LIMIT).enumerate()
        {
            let (Address(bottom), Address(top)) = (fibre.bottom, fibre.top);
            let saved = field(bottom, SAVED_SP, &word).filter(|&sp| fibre.contains(Address(sp)));
            let start = match (index, saved.unwrap_or(top)) {
                (0, _) if fibre.contains(self.thread.top.sp) => self.thread.top.sp.0,
                // A call to C that allocates nothing keeps the fibre's SP only in a register.
                (0, saved) => saved.min(top.saturating_sub(self.limit.unbounded)).max(bottom),
                (_, saved) => saved,
            };
            let whole = top.saturating_add(HANDLER_SIZE).saturating_sub(start);
            let size = whole.min(room);
            (room, is_cut) = (room.saturating_sub(size), is_cut || size < whole);
            chunks.add(start, start.saturating_add(size))?;
            chunks.add(bottom, bottom.saturating_add(8))?;
        }
        Ok(is_cut)
    }
}
