// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From the structures of ioctls to what the recorder and the sources take. Sleeping contexts only.

use core::ops::RangeInclusive;

use kernel::prelude::*;

use crate::record::{Config, Origin};
use crate::source::perf_event::Event;
use crate::source::sampling::{ClockSettings, Trigger};
use crate::source::scope::{Reach, Target};
use crate::sys::perf::{self, Attributes};
use crate::sys::task::{self, Thread};
use crate::sys::{self, errno};
use crate::{limits, uapi};

pub(crate) const START_FLAGS: u32 = uapi::RUST_UNWIND_START_ALL_CPUS
    | uapi::RUST_UNWIND_START_INHERIT
    | uapi::RUST_UNWIND_START_ON_EXEC;
pub(crate) const EVENT_FLAGS: u32 =
    uapi::RUST_UNWIND_EVENT_EXCLUDE_USER | uapi::RUST_UNWIND_EVENT_EXCLUDE_KERNEL;

const BIRTH_ATTEMPTS: u32 = 1000;
const BIRTH_PAUSE_US: u16 = 100;
const SECOND_NS: u64 = 1_000_000_000;
const MIN_CLOCK_PERIOD_NS: u64 = SECOND_NS / limits::MAX_FREQUENCY as u64;

/// `old` with the fields that `request` sets. The others are written back to that.
pub(crate) fn config(request: &mut uapi::rust_unwind_config, old: Config) -> Result<Config> {
    let settle = |asked: &mut u32, old: u32, allowed: RangeInclusive<u32>| {
        if *asked == 0 {
            *asked = old;
        }
        allowed.contains(asked).then_some(*asked).ok_or(ERANGE)
    };
    let ring_sizes = limits::MIN_RING_SIZE..=limits::MAX_RING_SIZE;
    let copy_sizes = 1..=limits::MAX_STACK_COPY_SIZE;
    Ok(Config {
        depth: settle(&mut request.depth, old.depth, 1..=limits::MAX_DEPTH)?,
        ring_size: settle(&mut request.ring_size, old.ring_size, ring_sizes)?,
        stack_copy_size: settle(&mut request.stack_copy_size, old.stack_copy_size, copy_sizes)?,
        handoff: request.flags & uapi::RUST_UNWIND_CONFIG_NO_HANDOFF == 0,
    })
}

pub(crate) fn target(flags: u32, tid: u32) -> Result<Target> {
    match flags & START_FLAGS {
        uapi::RUST_UNWIND_START_ALL_CPUS if tid == 0 => Ok(Target::Everything),
        flags if flags & uapi::RUST_UNWIND_START_ALL_CPUS != 0 => Err(EINVAL),
        flags => {
            let inherit = flags & uapi::RUST_UNWIND_START_INHERIT != 0;
            let on_exec = flags & uapi::RUST_UNWIND_START_ON_EXEC != 0;
            let task = task::find(tid)?;
            // Until the kernel has reported the thread, its number still stands for an earlier one.
            for _ in (0..BIRTH_ATTEMPTS).take_while(|_| Thread(&task).is_being_forked()) {
                sys::sleep_us(BIRTH_PAUSE_US);
            }
            Ok(Target::Thread(task, Reach { inherit, on_exec }))
        }
    }
}

/// What START stands for.
pub(crate) fn cpu_clock(request: &uapi::rust_unwind_start) -> uapi::rust_unwind_event {
    let uapi::rust_unwind_start { flags, tid, frequency, .. } = *request;
    let (type_, config) = (uapi::RUST_UNWIND_EVENT_SOFTWARE, perf::CPU_CLOCK);
    uapi::rust_unwind_event { flags, tid, frequency, type_, config, ..Default::default() }
}

pub(crate) fn trigger(request: &uapi::rust_unwind_event, is_weighted: bool) -> Result<Trigger> {
    let origin = origin(request)?;
    let least_period = match (request.type_, request.config) {
        _ if origin == Origin::Timer => MIN_CLOCK_PERIOD_NS,
        // Intel's processors would log each branch to a buffer, and never interrupt.
        (uapi::RUST_UNWIND_EVENT_HARDWARE, perf::BRANCHES) => 2,
        _ => 1,
    };
    let period_or_frequency = match (request.frequency, request.period) {
        (1.., 1..) => return Err(EINVAL),
        (frequency @ 1..=limits::MAX_FREQUENCY, _) => frequency.into(),
        (0, period) if (least_period..=i64::MAX as u64).contains(&period) => period,
        _ => return Err(ERANGE),
    };
    let exclude_user = request.flags & uapi::RUST_UNWIND_EVENT_EXCLUDE_USER != 0;
    let exclude_kernel = request.flags & uapi::RUST_UNWIND_EVENT_EXCLUDE_KERNEL != 0;
    if origin == Origin::Timer {
        let period = SECOND_NS.checked_div(request.frequency.into()).unwrap_or(request.period);
        let settings = ClockSettings { period, is_weighted, exclude_user, exclude_kernel };
        return Ok(Trigger::Clock(settings));
    }
    let attributes = Attributes {
        kind: request.type_,
        config: request.config.into(),
        period: period_or_frequency,
        freq: request.frequency != 0,
        exclude_user,
        exclude_kernel,
        ..Default::default()
    };
    Ok(Trigger::Event(Event { attributes, origin }))
}

fn origin(request: &uapi::rust_unwind_event) -> Result<Origin> {
    match (request.type_, request.config) {
        (uapi::RUST_UNWIND_EVENT_SOFTWARE, perf::CPU_CLOCK | perf::TASK_CLOCK) => Ok(Origin::Timer),
        (uapi::RUST_UNWIND_EVENT_SOFTWARE, config) if perf::FAULTS.contains(&config) => {
            Ok(Origin::Fault)
        }
        (uapi::RUST_UNWIND_EVENT_SOFTWARE, config) if perf::SWITCHES.contains(&config) => {
            Ok(Origin::Switch)
        }
        // s390 delivers its samples in batches, when the stacks that they had are gone.
        (uapi::RUST_UNWIND_EVENT_HARDWARE | uapi::RUST_UNWIND_EVENT_CACHE, _) => {
            if cfg!(CONFIG_S390) {
                Err(errno!(EOPNOTSUPP))
            } else {
                Ok(Origin::Counter)
            }
        }
        _ => Err(EINVAL),
    }
}
