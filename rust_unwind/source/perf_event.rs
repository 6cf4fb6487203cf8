// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sampling by perf's counters and software events.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kernel::cpu::nr_cpu_ids;
use kernel::prelude::*;
use kernel::sync::Arc;

use super::scope::{Inheritance, Scope, Target};
use crate::record::pace::Pace;
use crate::record::{Kind, Origin, Recorder, Sample};
use crate::sys::per_cpu::PerCpu;
use crate::sys::perf::{self, Attributes, Events, Overflow};
use crate::sys::task::Thread;
use crate::sys::{self, charged, errno};

/// An event, and where its samples are taken.
#[derive(Clone, Copy)]
pub(crate) struct Event {
    pub(crate) attributes: Attributes,
    pub(crate) origin: Origin,
    /// What its records carry.
    pub(crate) id: u32,
}

#[derive(Default)]
struct Overflows {
    /// When the last was on this CPU.
    last_time: AtomicU64,
    pace: Pace,
}

struct Sampler {
    /// `None` for a software event with a fixed period, each of which the user has asked for.
    paces: Option<PerCpu<Overflows>>,
    id: u32,
    origin: Origin,
    /// perf follows the threads itself. Their set only counts those that it lets go of.
    scope: Scope,
    recorder: Arc<Recorder>,
}

impl perf::Handler for Sampler {
    fn overflow(&self, overflow: &Overflow<'_>) {
        let Self { paces, id, origin, scope, recorder } = self;
        let current = current!();
        let thread = Thread(current);
        if (scope.has_everything() && !scope.has(thread)) || !recorder.admits(thread) {
            return;
        }
        if overflow.is_throttled() {
            recorder.counters.throttles.add(1);
        }
        if overflow.interrupted.is_idle() {
            return;
        }
        let (now, own) = (sys::now(), paces.as_ref().and_then(PerCpu::here));
        let count = own.map_or(Some(overflow.period()), |Overflows { last_time, pace }| {
            recorder.pace(pace, now.saturating_sub(last_time.swap(now, Relaxed)), overflow.period())
        });
        if let Some(count) = count {
            let sample = Sample::new(thread, now, &[], Kind::Events { id: *id, count });
            let sample = Sample { is_paced: own.is_some(), ..sample };
            recorder.record_interrupt(*origin, &overflow.interrupted, sample);
        }
    }
}

/// The events of one type and config. Dropping it stops them. Sleeping contexts only.
pub(super) struct PerfEvents {
    events: Events<Sampler>,
    /// What each CPU should have, if the target is everything.
    on_cpus: Option<Attributes>,
    /// On a hybrid processor, the type of each kind of core's PMU. Otherwise only 0.
    pmu_types: KVec<u32>,
}

impl PerfEvents {
    /// Events for `target`.
    pub(super) fn new(recorder: &Arc<Recorder>, event: Event, target: &Target) -> Result<Self> {
        let Event { id, origin, .. } = event;
        // The PMUs of probes plant one as soon as the further configs give it a place.
        let config = [event.attributes.config[0], 0, 0, 0];
        let placeless = Event { attributes: Attributes { config, ..event.attributes }, ..event };
        if perf::is_raw(event.attributes.kind) && counting_pmus(placeless)?.is_empty() {
            return Err(errno!(EOPNOTSUPP));
        }
        let scope = Scope::new(origin != Origin::Counter);
        let is_paced = origin == Origin::Counter || event.attributes.freq;
        let paces = is_paced.then(PerCpu::new).transpose()?;
        let events = Events::new(Sampler { paces, id, origin, scope, recorder: recorder.clone() })?;
        let mut made = Self { events, on_cpus: None, pmu_types: KVec::new() };
        made.add(event, target)?;
        Ok(made)
    }

    /// No thread is ever sampled twice over: that fails with EEXIST.
    pub(super) fn add(&mut self, event: Event, target: &Target) -> Result {
        let added = match target {
            _ if self.on_cpus.is_some() => Err(EEXIST),
            Target::Everything => self.add_cpus(event.attributes),
            Target::Thread(task, inheritance) => self.add_thread(event, Thread(task), *inheritance),
        };
        // The kernel has several words for a counter that the processor lacks.
        added.map_err(|error| match error {
            ENOENT | EINVAL | ENXIO if event.origin == Origin::Counter => errno!(EOPNOTSUPP),
            other => other,
        })
    }

    fn add_cpus(&mut self, attributes: Attributes) -> Result {
        let Sampler { scope, recorder, .. } = self.events.handler();
        if scope.overlaps(&Target::Everything) {
            return Err(EEXIST);
        }
        scope.add(&Target::Everything, recorder)?;
        self.on_cpus = Some(attributes);
        self.cover_online_cpus()
    }

    pub(super) fn cover_online_cpus(&mut self) -> Result {
        let Some(attributes) = self.on_cpus else { return Ok(()) };
        let recorder = self.events.handler().recorder.clone();
        self.events.cover_online_cpus(attributes, |cpu| recorder.admits_cpu(cpu))
    }

    fn add_thread(&mut self, event: Event, thread: Thread<'_>, inheritance: Inheritance) -> Result {
        if self.events.are_on(thread) {
            return Err(EEXIST);
        }
        if self.pmu_types.is_empty() {
            self.pmu_types = pmu_types(event)?;
        }
        let Inheritance { inherit, on_exec } = inheritance;
        let attributes =
            Attributes { inherit, disabled: on_exec, enable_on_exec: on_exec, ..event.attributes };
        for &pmu_type in &self.pmu_types {
            let mut config = attributes.config;
            config[0] |= u64::from(pmu_type) << perf::PMU_TYPE_SHIFT;
            self.events.add_to_thread(thread, Attributes { config, ..attributes })?;
        }
        let Sampler { scope, recorder, .. } = self.events.handler();
        match scope.add_thread(thread, inheritance, recorder) {
            // The thread had lost its event, or has it now and is gone.
            Err(EEXIST | ESRCH) => Ok(()),
            added => added,
        }
    }
}

/// The types of the PMUs that can count `event`. An event for a CPU finds that CPU's PMU by itself.
fn counting_pmus(event: Event) -> Result<KVec<u32>> {
    let (mut types, mut trials) = (KVec::new(), Events::new(())?);
    let never_enabled = Attributes { disabled: true, ..event.attributes };
    for cpu in 0..nr_cpu_ids() {
        match trials.ensure_on_cpu(cpu, never_enabled) {
            Ok(pmu_type) if !types.contains(&pmu_type) => types.push(pmu_type, charged())?,
            _ => {}
        }
    }
    Ok(types)
}

/// A thread's counter counts only on cores of one PMU, so a hybrid processor needs one for each.
fn pmu_types(event: Event) -> Result<KVec<u32>> {
    let is_generic = event.origin == Origin::Counter && !perf::is_raw(event.attributes.kind);
    let mut types = if is_generic { counting_pmus(event)? } else { KVec::new() };
    if types.len() < 2 {
        types.clear();
        types.push(0, charged())?;
    }
    Ok(types)
}
