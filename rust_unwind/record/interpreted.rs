// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The records of interpreters: their frames, and the definitions of their code. Sleeping contexts only.

use core::slice;

use super::header::{header, words};
use super::ring::{Payload, RecordRing};
use crate::runwind_core::interpreter::Entry;
use crate::runwind_core::ring::Reservation;
use crate::unwinder::interpreter::{Definition, Entries};
use crate::unwinder::{spaces::KnownSpace, walker::Round, walker::Walk, Unwinder};
use crate::{limits, sys, uapi};

/// What a trace has of the interpreters in its thread.
#[derive(Clone, Copy)]
pub(super) struct InterpretedFrames<'a> {
    found: &'a Entries,
    stack_pointers: &'a [u64],
}

impl<'a> InterpretedFrames<'a> {
    /// Definitions are records of their own, since later traces rely on them even if this one is lost.
    pub(super) fn find(
        ring: &RecordRing,
        unwinder: &Unwinder,
        walk: &Walk<'a>,
        known: &mut KnownSpace,
        found: &'a mut Entries,
    ) -> Self {
        let send = |Definition { object, number, oldest, address, values }: Definition<'_>| {
            let code =
                uapi::rust_unwind_code { object, number, oldest, address, ..Default::default() };
            ring.write_sample(sys::now(), uapi::RUST_UNWIND_RECORD_CODE, &code, values, &[])
        };
        let most_bytes = if ring.is_backed_up() {
            limits::DEFINITION_BYTES_IF_BEHIND
        } else {
            limits::DEFINITION_BYTES
        };
        if walk.round != Round::Linked {
            unwinder.walk_interpreters(walk, known, found, most_bytes, &send);
        }
        Self { found, stack_pointers: walk.stack_pointers() }
    }

    pub(super) fn have_links(&self) -> bool {
        self.found.links().is_some()
    }
}

impl Payload for InterpretedFrames<'_> {
    fn words(&self) -> usize {
        let fixed = self
            .stack_pointers
            .len()
            .saturating_add(size_of::<uapi::rust_unwind_interpreted>() / 8);
        let entries = self.found.count().saturating_mul(size_of::<Entry>() / 8);
        fixed.saturating_mul(self.found.iter().len()).saturating_add(entries)
    }

    #[inline(always)]
    fn write(self, out: &mut Reservation<'_>) {
        for part in self.found.iter() {
            let entries = part.entries.as_flattened();
            let extra = entries.len().saturating_add(self.stack_pointers.len());
            let interpreted = uapi::rust_unwind_interpreted {
                record: header::<uapi::rust_unwind_interpreted>(
                    uapi::RUST_UNWIND_RECORD_INTERPRETED,
                    extra,
                ),
                object: part.object,
                end: part.end,
                entry_count: part.entries.len() as u64,
                sp_count: self.stack_pointers.len() as u64,
            };
            out.append(words(slice::from_ref(&interpreted)));
            out.append(entries);
            out.append(self.stack_pointers);
        }
    }
}
