// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ioctls that configure the recorder and start its sources. Sleeping contexts only.

use core::mem::offset_of;
use core::ops::RangeInclusive;

use kernel::prelude::*;
use kernel::time::{delay::fsleep, Delta};

use super::argument::{read_array, read_steps, reserved, Argument};
use super::Device;
use crate::arch::{KernelArch, Native};
use crate::record::filter::Filter;
use crate::record::{Config, Origin};
use crate::runwind_core::address::Address;
use crate::runwind_core::fetch;
use crate::source::perf_event::Event;
use crate::source::probe::{ProbeSpec, Probing, SiteKind};
use crate::source::sampling::{EventKey, Trigger};
use crate::source::scope::{Inheritance, Target};
use crate::source::{clock, remote};
use crate::sys::cgroup::Cgroup;
use crate::sys::errno;
use crate::sys::mm::AddressSpace;
use crate::sys::perf::{self, Access, Attributes};
use crate::sys::task::{self, Thread};
use crate::{limits, uapi};

pub(super) const CONFIG_FLAGS: u32 = uapi::RUST_UNWIND_CONFIG_NO_HANDOFF
    | uapi::RUST_UNWIND_CONFIG_SHARE_FRAMES
    | uapi::RUST_UNWIND_CONFIG_CGROUP_PATHS;
const START_FLAGS: u32 = uapi::RUST_UNWIND_START_ALL_CPUS
    | uapi::RUST_UNWIND_START_INHERIT
    | uapi::RUST_UNWIND_START_ON_EXEC;
const EVENT_FLAGS: u32 =
    uapi::RUST_UNWIND_EVENT_EXCLUDE_USER | uapi::RUST_UNWIND_EVENT_EXCLUDE_KERNEL;
static_assert!(START_FLAGS & EVENT_FLAGS == 0);
const KERNEL_RETURN: u32 = uapi::RUST_UNWIND_PROBE_KERNEL | uapi::RUST_UNWIND_PROBE_RETURN;
const TRACEPOINT: u32 = uapi::RUST_UNWIND_PROBE_KERNEL | uapi::RUST_UNWIND_PROBE_TRACEPOINT;
const PROBE_FLAGS: u32 = KERNEL_RETURN | TRACEPOINT | uapi::RUST_UNWIND_PROBE_NO_STACK;

const GENERIC_COUNTERS: [u32; 2] =
    [uapi::RUST_UNWIND_EVENT_HARDWARE, uapi::RUST_UNWIND_EVENT_CACHE];
const BIRTH_ATTEMPTS: u32 = 1000;
const BIRTH_PAUSE: Delta = Delta::from_micros(160);
const SECOND_NS: u64 = 1_000_000_000;
const MIN_CLOCK_PERIOD_NS: u64 = SECOND_NS / limits::MAX_FREQUENCY as u64;

impl Device {
    pub(super) fn configure(&self, request: &mut uapi::rust_unwind_config) -> Result {
        reserved(request.reserved)?;
        self.recorder.configure(|old| config(request, old))
    }

    pub(super) fn filter(&self, argument: Argument) -> Result {
        let request: uapi::rust_unwind_filter = argument.read(uapi::RUST_UNWIND_FILTER_CGROUP)?;
        self.require_admin()?;
        if request.cpu_count > kernel::cpu::nr_cpu_ids() {
            return Err(ERANGE);
        }
        let cpus: KVec<_> = read_array(request.cpus, request.cpu_count, Ok)?;
        let cgroup = if request.flags & uapi::RUST_UNWIND_FILTER_CGROUP != 0 {
            Some(Cgroup::open(request.cgroup)?)
        } else {
            reserved(request.cgroup as u32)?;
            None
        };
        let filter = Filter::new(&cpus, cgroup)?;
        let sampling = self.sampling.lock();
        if !sampling.is_idle() {
            return Err(EBUSY);
        }
        self.recorder.filter.set(filter)
    }

    /// START is START_EVENT for the CPU clock, with plain records.
    pub(super) fn start(&self, argument: Argument) -> Result {
        let uapi::rust_unwind_start { flags, tid, frequency, .. } = argument.read(START_FLAGS)?;
        let (type_, config) = (uapi::RUST_UNWIND_EVENT_SOFTWARE, perf::CPU_CLOCK);
        let clock =
            uapi::rust_unwind_event { flags, tid, frequency, type_, config, ..Default::default() };
        self.start_source(clock, false)
    }

    pub(super) fn start_event(&self, argument: Argument) -> Result {
        let first_size = offset_of!(uapi::rust_unwind_event, id);
        self.start_source(argument.read_grown(first_size, START_FLAGS | EVENT_FLAGS)?.0, true)
    }

    fn start_source(&self, event: uapi::rust_unwind_event, is_weighted: bool) -> Result {
        self.require_admin()?;
        reserved(event.reserved)?;
        let mut sampling = self.sampling.lock();
        let is_weighted = is_weighted || self.recorder.filter.get().is_some();
        let trigger = trigger(&event, is_weighted)?;
        let target = self.permitted_target(event.flags, event.tid)?;
        let key = EventKey { id: event.id, kind: event.type_, config: event_config(&event)? };
        sampling.start(&self.recorder, trigger, is_weighted.then_some(key), &target)
    }

    pub(super) fn start_waits(&self, argument: Argument) -> Result {
        let request: uapi::rust_unwind_watch =
            argument.read(START_FLAGS | uapi::RUST_UNWIND_WAITS_WAKERS)?;
        let target = self.traced_target(&request)?;
        let samples_wakers = request.flags & uapi::RUST_UNWIND_WAITS_WAKERS != 0;
        if samples_wakers {
            // A waker may be any thread.
            perf::allow(Access::AllCpus)?;
        }
        self.sampling.lock().start_waits(&self.recorder, &target, samples_wakers)
    }

    pub(super) fn sweep_waits(&self, request: &mut uapi::rust_unwind_sweep) -> Result {
        self.require_admin()?;
        reserved(request.reserved)?;
        let is_last = request.flags & uapi::RUST_UNWIND_SWEEP_LAST != 0;
        request.remaining = self.sampling.lock().sweep(is_last)?;
        Ok(())
    }

    pub(super) fn watch(&self, argument: Argument) -> Result {
        let target = self.traced_target(&argument.read(START_FLAGS)?)?;
        self.with_probing(|probing| probing.watch(&self.recorder, &target))
    }

    pub(super) fn attach(&self, space: &AddressSpace<'_>, argument: Argument) -> Result {
        let first_size = offset_of!(uapi::rust_unwind_probe, semaphore);
        let (request, _): (uapi::rust_unwind_probe, _) =
            argument.read_grown(first_size, PROBE_FLAGS)?;
        self.open_source()?;
        if request.flags & uapi::RUST_UNWIND_PROBE_KERNEL != 0 {
            perf::allow(Access::Kernel)?;
        }
        let spec = probe_spec(&request)?;
        self.with_probing(|probing| probing.attach(&self.recorder, space, spec))
    }

    pub(super) fn unwind_thread(&self, request: &mut uapi::rust_unwind_thread) -> Result {
        reserved(request.reserved)?;
        self.require_admin()?;
        let task = task::find(request.tid)?;
        self.open_source()?;
        request.cookie = remote::request(&self.recorder, task)?;
        Ok(())
    }

    fn traced_target(&self, request: &uapi::rust_unwind_watch) -> Result<Target> {
        self.require_admin()?;
        reserved(request.reserved)?;
        perf::allow(Access::Tracing)?;
        self.permitted_target(request.flags, request.tid)
    }

    /// Prepares for a call that takes samples.
    fn open_source(&self) -> Result {
        self.open_stream()?;
        if self.recorder.shows_kernel() && perf::allow(Access::Kernel).is_err() {
            self.recorder.hide_kernel();
        }
        Ok(())
    }

    fn permitted_target(&self, flags: u32, tid: u32) -> Result<Target> {
        self.require_admin()?;
        let target = target(flags, tid)?;
        if let Target::Everything = target {
            perf::allow(Access::AllCpus)?;
        }
        self.open_source()?;
        Ok(target)
    }

    fn with_probing(&self, change: impl FnOnce(&mut Probing) -> Result) -> Result {
        match &mut *self.probing.lock() {
            Some(probing) => change(probing),
            none => change(none.insert(Probing::new()?)),
        }
    }
}

/// `old` with the fields that `request` sets. The others are written back to that.
fn config(request: &mut uapi::rust_unwind_config, old: Config) -> Result<Config> {
    let settle = |asked: &mut u32, old: u32, allowed: RangeInclusive<u32>| {
        if *asked == 0 {
            *asked = old;
        }
        if !allowed.contains(asked) {
            return Err(ERANGE);
        }
        Ok(*asked)
    };
    let ring_sizes = limits::MIN_RING_SIZE..=limits::MAX_RING_SIZE;
    let copy_sizes = 1..=limits::MAX_STACK_COPY_SIZE;
    Ok(Config {
        depth: settle(&mut request.depth, old.depth, 1..=limits::MAX_DEPTH)?,
        ring_size: settle(&mut request.ring_size, old.ring_size, ring_sizes)?,
        stack_copy_size: settle(&mut request.stack_copy_size, old.stack_copy_size, copy_sizes)?,
        handoff: request.flags & uapi::RUST_UNWIND_CONFIG_NO_HANDOFF == 0,
        shares_frames: request.flags & uapi::RUST_UNWIND_CONFIG_SHARE_FRAMES != 0,
        has_cgroup_paths: request.flags & uapi::RUST_UNWIND_CONFIG_CGROUP_PATHS != 0,
    })
}

fn target(flags: u32, tid: u32) -> Result<Target> {
    match flags & START_FLAGS {
        uapi::RUST_UNWIND_START_ALL_CPUS if tid == 0 => Ok(Target::Everything),
        flags if flags & uapi::RUST_UNWIND_START_ALL_CPUS != 0 => Err(EINVAL),
        flags => {
            let inherit = flags & uapi::RUST_UNWIND_START_INHERIT != 0;
            let on_exec = flags & uapi::RUST_UNWIND_START_ON_EXEC != 0;
            let task = task::find(tid)?;
            // Until the kernel has reported the thread, its number still stands for an earlier one.
            for _ in (0..BIRTH_ATTEMPTS).take_while(|_| Thread(&task).is_being_forked()) {
                fsleep(BIRTH_PAUSE);
            }
            Ok(Target::Thread(task, Inheritance { inherit, on_exec }))
        }
    }
}

fn trigger(request: &uapi::rust_unwind_event, is_weighted: bool) -> Result<Trigger> {
    let (origin, config) = (origin(request)?, event_config(request)?);
    let least_period = match (request.type_, request.config) {
        _ if origin == Origin::Timer => MIN_CLOCK_PERIOD_NS,
        // Intel's processors would log each branch to a buffer, and never interrupt.
        (uapi::RUST_UNWIND_EVENT_HARDWARE, perf::BRANCHES) => 2,
        (kind, _) if perf::is_raw(kind) => 2,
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
        let id = is_weighted.then_some(request.id);
        let settings = clock::Settings { period, id, exclude_user, exclude_kernel };
        return Ok(Trigger::Clock(settings));
    }
    let attributes = Attributes {
        kind: request.type_,
        config,
        period: period_or_frequency,
        freq: request.frequency != 0,
        exclude_user,
        exclude_kernel,
        exclude_guest: origin == Origin::Counter,
        ..Default::default()
    };
    Ok(Trigger::Event(Event { attributes, origin, id: request.id }))
}

/// perf's four configs. An event has either `config` or `raw_config`.
fn event_config(request: &uapi::rust_unwind_event) -> Result<[u64; 4]> {
    match (perf::is_raw(request.type_), request.config, request.raw_config) {
        (true, 0, config) => Ok(config),
        (false, config, [0, 0, 0, 0]) => Ok([config.into(), 0, 0, 0]),
        _ => Err(EINVAL),
    }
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
        (kind, _) if perf::is_raw(kind) || GENERIC_COUNTERS.contains(&kind) => {
            if !Native::SAMPLES_COUNTERS {
                return Err(errno!(EOPNOTSUPP));
            }
            Ok(Origin::Counter)
        }
        _ => Err(EINVAL),
    }
}

fn probe_spec(request: &uapi::rust_unwind_probe) -> Result<ProbeSpec> {
    reserved(request.reserved)?;
    let semaphore = (request.semaphore != 0).then_some(Address(request.semaphore));
    let kind = match (request.flags & !uapi::RUST_UNWIND_PROBE_NO_STACK, semaphore) {
        (0, _) => SiteKind::User,
        (uapi::RUST_UNWIND_PROBE_KERNEL, None) => SiteKind::Kernel,
        (KERNEL_RETURN, None) => SiteKind::KernelReturn,
        (TRACEPOINT, None) => SiteKind::Tracepoint,
        _ => return Err(EINVAL),
    };
    let key_count = match request.key_count {
        0 => limits::DEFAULT_KEYS,
        count @ ..=limits::MAX_KEYS => count,
        _ => return Err(ERANGE),
    };
    let validate = |steps: &[_], registers| {
        let registers = if kind == SiteKind::Tracepoint { 0 } else { registers };
        fetch::validate(steps, registers, kind != SiteKind::User)
    };
    let steps = read_steps(request.steps, request.step_count, fetch::MAX_STEPS, validate)?;
    let (id, address) = (request.id, Address(request.address));
    let has_stack = request.flags & uapi::RUST_UNWIND_PROBE_NO_STACK == 0;
    Ok(ProbeSpec { id, kind, address, semaphore, has_stack, key_count, steps })
}
