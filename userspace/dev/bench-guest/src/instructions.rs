// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Counts the instructions of the whole machine, in a guest where a nanosecond is one of them.

use std::collections::HashMap;
use std::fs;

use anyhow::Result;
use nix::libc;
use nix::sys::resource::{getrusage, UsageWho};
use nix::sys::time::TimeValLike;

/// What `work` gives, and what all other tasks executed meanwhile: the commands that it waited for,
/// kernel threads, and the interrupts on top of either. The idle task is not among them.
pub fn count<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let (before, children_before) = (living()?, reaped()?);
    let outcome = work()?;
    let children = reaped()? - children_before;
    let others: i64 = living()?.iter().map(|(id, now)| now - before.get(id).unwrap_or(&0)).sum();
    Ok((outcome, (children + others) as f64))
}

fn reaped() -> Result<i64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_nanoseconds())
}

/// The CPU time of each process but ours.
pub fn living() -> Result<HashMap<i32, i64>> {
    let ids = fs::read_dir("/proc")?.filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok());
    let others = ids.filter(|&id| id != std::process::id() as i32);
    Ok(others.filter_map(|id| Some((id, cpu_time(id)?))).collect())
}

pub fn cpu_time(process: i32) -> Option<i64> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: Both pointers are to our own variables.
    let read = unsafe {
        libc::clock_getcpuclockid(process, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    read.then_some(time.tv_sec * 1_000_000_000 + time.tv_nsec)
}
