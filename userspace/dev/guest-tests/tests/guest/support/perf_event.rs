// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kernel's own events, opened without the module.

use std::fs::File;

use runwind_client::{uapi, PerfAttributes};

/// Counts the software event `PERF_COUNT_SW_*` in this thread.
pub fn software_counter(config: u64) -> File {
    let kind = uapi::RUST_UNWIND_EVENT_SOFTWARE;
    PerfAttributes { kind, config, ..Default::default() }.open(0, -1).unwrap().into()
}
