// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What to sample by, and how often.

use crate::uapi;

/// One of perf's generic events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// A `RUST_UNWIND_EVENT_*` type.
    pub kind: u32,
    /// As in `perf_event_attr`.
    pub config: u32,
    /// It does not count in user mode.
    pub exclude_user: bool,
    /// It does not count in the kernel.
    pub exclude_kernel: bool,
}

impl Event {
    /// Nanoseconds on a CPU.
    pub const CPU_CLOCK: Self = Self::new(uapi::RUST_UNWIND_EVENT_SOFTWARE, 0);
    /// Page faults, minor and major.
    pub const PAGE_FAULTS: Self = Self::new(uapi::RUST_UNWIND_EVENT_SOFTWARE, 2);
    /// Times that a thread leaves its CPU.
    pub const CONTEXT_SWITCHES: Self = Self::new(uapi::RUST_UNWIND_EVENT_SOFTWARE, 3);
    /// The processor's cycles.
    pub const CYCLES: Self = Self::new(uapi::RUST_UNWIND_EVENT_HARDWARE, 0);

    /// An event that counts in user mode and in the kernel.
    pub const fn new(kind: u32, config: u32) -> Self {
        Self { kind, config, exclude_user: false, exclude_kernel: false }
    }

    pub(crate) fn flags(self) -> u32 {
        (u32::from(self.exclude_user) * uapi::RUST_UNWIND_EVENT_EXCLUDE_USER)
            | (u32::from(self.exclude_kernel) * uapi::RUST_UNWIND_EVENT_EXCLUDE_KERNEL)
    }
}

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// About this often for each second on a CPU. The kernel keeps adjusting the period.
    Frequency(u32),
    /// Once in this many events.
    Period(u64),
}

/// Any event of a PMU's, as one of several in a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PmuEvent {
    /// For a raw event, its `kind` is `RUST_UNWIND_EVENT_RAW` or a PMU's type, and its `config` is 0.
    pub event: Event,
    /// For a raw event: `config` to `config3`, as in `perf_event_attr`.
    pub raw_config: [u64; 4],
    /// What its samples carry.
    pub id: u32,
}

impl From<Event> for PmuEvent {
    fn from(event: Event) -> Self {
        Self { event, raw_config: [0; 4], id: 0 }
    }
}
