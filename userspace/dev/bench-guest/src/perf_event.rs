// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The event that `perf record --call-graph fp` opens, for guests that have no perf.

use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::ptr::NonNull;

use anyhow::{ensure, Context, Result};
use nix::sys::mman::{mmap, munmap, MapFlags, ProtFlags};
use runwind_client::PerfAttributes;

// From linux/perf_event.h.
const TYPE_SOFTWARE: u32 = 1;
const COUNT_CPU_CLOCK: u64 = 0;
const SAMPLE_IP_TID_TIME_CALLCHAIN_PERIOD: u64 = 1 | 1 << 1 | 1 << 2 | 1 << 5 | 1 << 8;
/// The bit fields `disabled`, `inherit`, `freq` and `enable_on_exec`, counted from the first.
const FLAGS: u64 = 1 | 1 << 1 | 1 << 10 | 1 << 12;
const RECORD_SAMPLE: u32 = 9;
const CONTEXT_USER: u64 = -512i64 as u64;
/// The word of `perf_event_mmap_page` that holds `data_head`.
const HEAD_WORD: usize = 128;
/// The words of a sample before its call chain: the header, four fields and the length.
const CHAIN_WORD: usize = 6;

const PAGE_SIZE: usize = 4096;
/// Nothing reads the buffer while the target runs, so it must hold every sample.
const BUFFER_SIZE: usize = 128 << 20;

/// Samples the programs that this thread starts from now on, on the first CPU.
pub struct Event {
    mapping: NonNull<c_void>,
}

impl Event {
    pub fn open(frequency: u64) -> Result<Self> {
        let attributes = PerfAttributes {
            kind: TYPE_SOFTWARE,
            config: COUNT_CPU_CLOCK,
            rate: frequency,
            sample_type: SAMPLE_IP_TID_TIME_CALLCHAIN_PERIOD,
            flags: FLAGS,
        };
        let event = attributes.open(0, 0).context("cannot open a perf event")?;
        let size = NonZeroUsize::MIN.saturating_add(PAGE_SIZE + BUFFER_SIZE - 1);
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: The mapping is new.
        let mapping = unsafe { mmap(None, size, access, MapFlags::MAP_SHARED, event, 0)? };
        Ok(Self { mapping })
    }

    /// The user addresses of each sample, innermost first. The programs must have ended.
    pub fn stacks(&self) -> Result<Vec<&[u64]>> {
        let start = self.mapping.cast::<u64>();
        // SAFETY: The word is in the mapping's first page.
        let used = unsafe { start.add(HEAD_WORD).read_volatile() } as usize;
        ensure!(used + PAGE_SIZE < BUFFER_SIZE, "the perf event's buffer filled up");
        // SAFETY: The words are in the mapping, and the kernel writes only after them.
        let mut words =
            unsafe { std::slice::from_raw_parts(start.byte_add(PAGE_SIZE).as_ptr(), used / 8) };
        let mut stacks = Vec::new();
        while let Some(header) = words.first() {
            let [a, b, c, d, _, _, e, f] = header.to_ne_bytes();
            let (kind, size) = (u32::from_ne_bytes([a, b, c, d]), u16::from_ne_bytes([e, f]));
            ensure!(kind == RECORD_SAMPLE, "the perf event was throttled, or lost samples");
            let (record, rest) = words.split_at(usize::from(size) / 8);
            let mut contexts = record[CHAIN_WORD..].split(|&word| word == CONTEXT_USER);
            stacks.push(contexts.nth(1).unwrap_or_default());
            words = rest;
        }
        Ok(stacks)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: The mapping is ours, and nothing borrows it any more. The event ends with it.
        let _ = unsafe { munmap(self.mapping, PAGE_SIZE + BUFFER_SIZE) };
    }
}
