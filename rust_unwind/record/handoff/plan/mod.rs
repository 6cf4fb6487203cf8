// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Chooses the memory that a hand-off copies. Needs no kernel.

mod chunks;
mod code_pointers;
mod generated_code;
mod ocaml;
mod stacks;

use crate::runwind_core::address::Address;
use crate::runwind_core::step::{Cursor, Memory};
pub(crate) use chunks::{Chunk, ChunkList, NoMemory};

/// The process that is handed off.
pub(crate) trait Process: Memory {
    const PAGE_SIZE: u64;

    /// The word at a guessed address, if that takes no fault and no wait.
    fn word_at_hand(&self, address: Address) -> Option<u64>;

    /// The first VMA that ends after `address`.
    fn next_area(&self, address: Address) -> Option<Area>;

    /// Brings in a page, and returns whether it can be read. `None` means not now.
    fn fault_in(&self, address: Address) -> Option<bool>;

    fn is_uretprobe_trampoline(&self, address: Address) -> bool;
}

#[derive(Clone, Copy)]
pub(crate) struct Area {
    pub(crate) start: Address,
    pub(crate) end: Address,
    pub(crate) executable: bool,
}

/// A thread whose walk could not be finished.
pub(crate) struct ThreadState {
    pub(crate) top: Cursor,
    /// The frame where the walk ended.
    pub(crate) last: Cursor,
    pub(crate) link_register: Option<u64>,
    /// The register that Go code keeps its `g` in.
    pub(crate) go_register: Option<u64>,
    pub(crate) compat: bool,
    pub(crate) thread_pointer: Address,
    /// The SP that the program started with.
    pub(crate) initial_sp: Address,
    /// The start and size of the alternate signal stack.
    pub(crate) alternate_stack: (Address, u64),
}

/// How many bytes of one stack are copied.
#[derive(Clone, Copy)]
pub(crate) struct StackLimit {
    bounded: u64,
    /// The limit for a stack in the heap, which has no end that we can see, and is seldom deep.
    unbounded: u64,
}

impl StackLimit {
    /// Most of an unbounded copy is wasted, so it shrinks before whole hand-offs are lost.
    pub(crate) fn new(size: u32, reader_is_behind: bool) -> Self {
        let bounded = u64::from(size);
        Self { bounded, unbounded: if reader_is_behind { bounded / 64 } else { bounded / 8 } }
    }
}

pub(crate) struct Planner<'a, P> {
    pub(crate) process: &'a P,
    pub(crate) thread: &'a ThreadState,
    pub(crate) limit: StackLimit,
}
