// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Races, failures and random calls. The kernel is the judge of most of it: a warning fails the boot.
//!
//! They are short, unless `scripts/stress` sets `RUST_UNWIND_STRESS=long`.

mod cpu_time;
mod failing_allocations;
mod lifetimes;
mod many_programs;
mod random_calls;
mod sections;
mod storm;
mod storms;

use std::fmt::Debug;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::support::*;

fn is_long() -> bool {
    std::env::var("RUST_UNWIND_STRESS").as_deref() == Ok("long")
}

/// How many rounds or seconds.
fn effort(short: u64, long: u64) -> u64 {
    match is_long() {
        true if is_debug_kernel() => long / 2,
        true => long,
        false => short,
    }
}

fn seed() -> u64 {
    std::env::var("RUST_UNWIND_SEED").map_or(1, |seed| seed.parse().expect("a number as the seed"))
}

/// The seeded random numbers of one of a test's threads.
fn random(thread: u64) -> Rng {
    Rng::with_seed(seed() << 8 | thread)
}

/// Repeats `round` for a time, and at least once. Returns how often.
fn repeat_for(seconds: u64, mut round: impl FnMut()) -> u64 {
    let end = Instant::now() + Duration::from_secs(seconds);
    (1..).find(|_| (round(), Instant::now() >= end).1).unwrap()
}

/// Prints a result, for `scripts/stress` to collect.
fn figure(name: &str, value: impl Debug) {
    println!("\nfigure: {name}: {value:?}");
}

/// Runs `test` with a file system for its programs. Then that must unmount, and the module unload.
fn leaving_nothing(test: impl FnOnce(&Mount)) {
    let folder = Mount::new("tmpfs");
    test(&folder);
    drop(folder);
    unload_module();
    load_module("");
}

/// A kernel function that nothing in a guest calls, but [`call_quiet_function`].
const QUIET_FUNCTION: &str =
    by_arch("__x64_sys_getsid", "__arm64_sys_getsid", "__s390x_sys_getsid");

fn call_quiet_function() {
    nix::unistd::getsid(None).unwrap();
}
