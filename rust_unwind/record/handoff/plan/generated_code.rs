// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which generated code a hand-off copies, for userspace to read. Needs no kernel.

use super::{ChunkList, NoMemory, Planner, Process};
use crate::arch::{Native, UserAbi};
use crate::runwind_core::address::Address;
use crate::runwind_core::arch::Arch;
use crate::runwind_core::trace::Frame;
use crate::uapi;

/// These bytes are enough to see the call before an address, and the return after it.
const BEFORE: u64 = 16;
const AFTER_A_FRAME: u64 = 2048;
/// Many of the addresses on a stack are stale, so they get less.
const AFTER_A_WORD: u64 = 1024;
/// The most words that get code.
const WORD_LIMIT: u64 = 64;
/// The most bytes of the stack that are searched.
const SEARCH_LIMIT: u64 = 32 << 10;

impl<P: Process> Planner<'_, P> {
    /// Adds the code at the first and the last frame, and where the stack points to. `mappings` are the
    /// executable ones, in order.
    pub(crate) fn add_generated_code(
        &self,
        mappings: &[uapi::rust_unwind_mapping],
        chunks: &mut impl ChunkList,
    ) -> Result<(), NoMemory> {
        let Self { process, thread, limit } = *self;
        let is_generated =
            |mapping: &&uapi::rust_unwind_mapping| mapping.object == Frame::NO_OBJECT;
        // The kernel's page for uprobes has no object either.
        let mut generated = mappings.iter().filter(is_generated);
        if generated.all(|mapping| process.is_uretprobe_trampoline(Address(mapping.start))) {
            return Ok(());
        }
        let around = |Address(pc), after: u64| {
            let next = mappings.get(mappings.partition_point(|mapping| mapping.end <= pc));
            let mapping = next.filter(|next| next.start <= pc).filter(is_generated)?;
            let start = pc.saturating_sub(BEFORE).max(mapping.start);
            Some(start..pc.saturating_add(after).min(mapping.end))
        };
        let link = thread.link_register.map(Native::strip_return_address);
        for pc in [thread.top.pc, thread.last.pc].into_iter().chain(link) {
            if let Some(code) = around(pc, AFTER_A_FRAME) {
                chunks.add(code.start, code.end)?;
            }
        }

        let Address(sp) = Native::untagged(thread.last.sp);
        let end = chunks.end_after(sp).unwrap_or(sp).min(sp.saturating_add(SEARCH_LIMIT));
        let words = (sp..end).step_by(8).map_while(|slot| process.word_at_hand(Address(slot)));
        let wanted =
            words.filter_map(|word| around(Native::strip_return_address(word), AFTER_A_WORD));
        let mut room = WORD_LIMIT.min(limit.unbounded / (2 * AFTER_A_WORD));
        for code in wanted {
            // A recursion repeats its addresses.
            if chunks.end_after(code.start).is_some_and(|end| end >= code.end) {
                continue;
            }
            let Some(rest) = room.checked_sub(1) else { break };
            room = rest;
            chunks.add(code.start, code.end)?;
        }
        Ok(())
    }
}
