// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The tests that need the module. `scripts/test-guest` runs them in a guest, one at a time.

// Only this guest has a network.
#[cfg(target_arch = "x86_64")]
mod agent;
mod backtrace;
mod busy_mappings;
mod call_edges;
mod callers;
mod code_places;
mod doctor;
mod ended_programs;
mod errors;
mod file_kinds;
mod file_places;
mod frame_kinds;
mod go_stacks;
mod goroutines;
// Only this guest has perf and a C compiler.
mod guide;
mod hostile_names;
mod in_place;
mod interpreters;
mod ioctl;
#[cfg(target_arch = "x86_64")]
mod learnt_code;
mod leaves;
mod live_stacks;
mod mutexes;
mod names;
mod output_safety;
#[cfg(target_arch = "aarch64")]
mod pointer_bits;
mod probes;
mod record_command;
mod record_cpu_time;
mod record_events;
mod record_filters;
mod record_output;
mod record_targets;
mod record_waits;
mod safety;
mod signal_frames;
mod stack_cases;
mod stock_programs;
mod stress;
mod support;
mod table_cache;
mod top;
mod uprobes;
mod wait_reasons;
mod when_locked_down;

/// These tests unload modules and plant probes, so the check comes before any of them can start.
#[used]
#[link_section = ".init_array"]
static REFUSE_OUTSIDE_A_GUEST: extern "C" fn() = {
    extern "C" fn check() {
        if std::env::var_os("RUST_UNWIND_GUEST").is_none_or(|value| value != "1") {
            eprintln!("these tests run only in a guest: use scripts/test-guest");
            std::process::exit(2);
        }
    }
    check
};
