// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The samples of many CPUs, and the ring that they wait in, by the module's rules.

use std::collections::VecDeque;
use std::sync::Arc;

use runwind_client::uapi::*;

use super::records::{bytes_of, header, Stack, Workload};

pub const FREQUENCY: u64 = 999;
pub const SIZE: usize = 32 << 20;
/// With all tables in place, one sample in this many is handed off.
pub const HANDOFF_INTERVAL: u64 = 100;
const HEADERS: usize = size_of::<rust_unwind_sample>() + size_of::<rust_unwind_trace>();

#[derive(Clone, Copy, PartialEq)]
enum Walk {
    Complete,
    HandedOff,
    /// The hand-off did not fit.
    NoRoom,
}

/// A run whose samples are numbered from 0. The CPUs take turns, each at its own place in the workload.
#[derive(Clone)]
pub struct Run {
    pub workload: Arc<Workload>,
    pub cpus: u64,
    pub samples: u64,
}

impl Run {
    pub fn stack(&self, number: u64) -> &Stack {
        let (stacks, cpu) = (&self.workload.stacks, number % self.cpus);
        let start = cpu * stacks.len() as u64 / self.cpus;
        &stacks[(start + number / self.cpus) as usize % stacks.len()]
    }

    /// In nanoseconds from the start.
    pub fn time(&self, number: u64) -> u64 {
        number * 1_000_000_000 / (self.cpus * FREQUENCY)
    }

    /// What follows the header of its trace.
    fn tail(&self, number: u64, walk: Walk) -> &[u8] {
        let stack = self.stack(number);
        match walk {
            Walk::Complete => bytes_of(&stack.frames),
            Walk::HandedOff => &stack.handoff,
            Walk::NoRoom => bytes_of(&stack.frames[..1]),
        }
    }
}

pub struct Ring {
    pub run: Run,
    pub counters: rust_unwind_counters,
    /// A bit for each object that has a table.
    pub tables: u64,
    /// The time of the first sample, by `CLOCK_MONOTONIC`.
    start: u64,
    waiting: VecDeque<(u64, Walk)>,
    used: usize,
    handoffs_waiting: usize,
}

impl Ring {
    pub fn new(run: Run, start: u64) -> Self {
        let (counters, waiting) = Default::default();
        Self { run, counters, tables: 0, start, waiting, used: 0, handoffs_waiting: 0 }
    }

    /// Takes the samples up to `time`.
    pub fn fill(&mut self, time: u64) {
        let Self { run, counters, .. } = self;
        while counters.samples < run.samples && run.time(counters.samples) <= time {
            let number = counters.samples;
            counters.samples += 1;
            let size = |walk| HEADERS + run.tail(number, walk).len();
            let is_walked =
                run.stack(number).objects & !self.tables == 0 && number % HANDOFF_INTERVAL != 0;
            let walk = if is_walked {
                Walk::Complete
            } else if self.used + size(Walk::HandedOff) <= SIZE - SIZE / 8 {
                Walk::HandedOff
            } else {
                Walk::NoRoom
            };
            if self.used + size(walk) > SIZE - SIZE / 16 {
                counters.samples_lost += 1;
                continue;
            }
            counters.handoffs += u64::from(walk == Walk::HandedOff);
            counters.handoffs_lost += u64::from(walk == Walk::NoRoom);
            self.handoffs_waiting += usize::from(walk == Walk::HandedOff);
            self.used += size(walk);
            self.waiting.push_back((number, walk));
        }
    }

    pub fn has_ended(&self) -> bool {
        self.counters.samples == self.run.samples
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Whether the module would end the wait of a read.
    pub fn is_ready(&self) -> bool {
        self.handoffs_waiting > 0 || self.used >= SIZE / 4 || self.has_ended()
    }

    /// Gives `write` the records that fit `capacity`. Returns the size of the next, or 0.
    pub fn read(&mut self, mut capacity: usize, mut write: impl FnMut(&[u8])) -> usize {
        let pid = std::process::id();
        while let Some(&(number, walk)) = self.waiting.front() {
            let (tail, cookie, cpu) =
                (self.run.tail(number, walk), number + 1, (number % self.run.cpus) as u32);
            let size = HEADERS + tail.len();
            if size > capacity {
                return size;
            }
            write(bytes_of(&[rust_unwind_sample {
                record: header::<rust_unwind_sample>(RUST_UNWIND_RECORD_SAMPLE, 0),
                cookie,
                time: self.start + self.run.time(number),
                pid,
                tid: pid + cpu,
                cpu,
                kernel_depth: 0,
                comm: *b"cc1plus\0\0\0\0\0\0\0\0\0",
            }]));
            let (depth, end) = match walk {
                Walk::Complete => {
                    (tail.len() / size_of::<rust_unwind_frame>(), RUST_UNWIND_END_OUTERMOST)
                }
                Walk::HandedOff => (1, RUST_UNWIND_END_NO_UNWIND_DATA),
                Walk::NoRoom => (1, RUST_UNWIND_END_NO_ROOM),
            };
            let record = header::<rust_unwind_trace>(RUST_UNWIND_RECORD_TRACE, tail.len());
            write(bytes_of(&[rust_unwind_trace {
                record,
                sample_count: 1,
                cookie,
                depth: depth as u32,
                end,
            }]));
            write(tail);
            (capacity, self.used) = (capacity - size, self.used - size);
            self.handoffs_waiting -= usize::from(walk == Walk::HandedOff);
            self.waiting.pop_front();
        }
        0
    }
}
