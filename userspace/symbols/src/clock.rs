// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Times as samples have them: nanoseconds of `CLOCK_MONOTONIC`.

use std::sync::LazyLock;
use std::time::SystemTime;

use rustix::time::{clock_getres, clock_gettime, ClockId, Timespec};

/// In nanoseconds, as all times are.
pub const MILLISECOND: u64 = 1_000_000;

fn nanoseconds(time: Timespec) -> u64 {
    time.tv_sec as u64 * 1000 * MILLISECOND + time.tv_nsec as u64
}

/// The time of a sample that is taken now.
pub fn now() -> u64 {
    static OFFSET: LazyLock<i64> = LazyLock::new(|| namespace_offset().unwrap_or(0));
    nanoseconds(clock_gettime(ClockId::Monotonic)).saturating_add_signed(-*OFFSET)
}

/// How far our time namespace is ahead of the initial one, whose clock the module reads.
fn namespace_offset() -> Option<i64> {
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").ok()?;
    let mut fields = offsets.strip_prefix("monotonic")?.split_whitespace().map(str::parse::<i64>);
    let (seconds, nanoseconds) = (fields.next()?.ok()?, fields.next()?.ok()?);
    seconds.checked_mul(1_000_000_000)?.checked_add(nanoseconds)
}

/// What the clock read at the time that a file is stamped with, unless that is yet to come.
pub fn at_stamp(stamp: SystemTime) -> Option<u64> {
    let (wall, monotonic) = with_wall_time();
    let age = wall.duration_since(stamp).ok()?;
    Some(monotonic.saturating_sub(age.as_nanos().try_into().unwrap_or(u64::MAX)))
}

/// The wall clock's time and [`now`], of one instant.
pub fn with_wall_time() -> (SystemTime, u64) {
    read_together(SystemTime::now, now)
}

/// A thread can be preempted between two readings, so the closest of several tries counts.
fn read_together<T>(other: impl Fn() -> T, monotonic: impl Fn() -> u64) -> (T, u64) {
    let try_once = || {
        let (before, reading, after) = (monotonic(), other(), monotonic());
        (after - before, reading, before)
    };
    let tries = [try_once(), try_once(), try_once()];
    let (_, reading, time) =
        tries.into_iter().min_by_key(|(delay, ..)| *delay).expect("three tries");
    (reading, time)
}

/// The kernel stamps a file with the time of its last tick, so a write is up to this much later.
pub(crate) fn stamp_resolution() -> u64 {
    nanoseconds(clock_getres(ClockId::RealtimeCoarse))
}

/// Nanoseconds since the boot, with the time that the machine was suspended.
pub(crate) fn since_boot() -> u64 {
    nanoseconds(clock_gettime(ClockId::Boottime))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    #[test]
    fn a_preemption_between_readings_does_not_shift_one_clock_against_the_other() {
        for preempted in 0..9 {
            let (time, readings) = (Cell::new(0), Cell::new(0));
            let read = || {
                let is_preempted = readings.replace(readings.get() + 1) == preempted;
                time.set(time.get() + if is_preempted { 1000 } else { 1 });
                time.get()
            };
            let (other, monotonic) = super::read_together(read, read);
            assert_eq!(other - monotonic, 1, "before reading {preempted}");
        }
    }
}
