// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a recording measures: time on the CPU, off it or both, events, or the heap.

use std::num::NonZeroU64;
use std::time::Duration;

use anyhow::{bail, ensure, Result};
use runwind_client::{uapi, Errno, PmuEvent, Rate, Session, Target};
use runwind_collector::Collector;
use runwind_probe::spec::Usage;
use runwind_probe::Spec;
use runwind_profile::{Description, Quantity};

use crate::events::NamedEvent;
use crate::{require_feature, Observer, Probes, Start, Targets};

const SECOND_NS: u64 = 1_000_000_000;
/// A wait that goes on is written in pieces of this length, so a SIGKILL costs no more of it.
const SWEEP_TIME: Duration = Duration::from_secs(10);
/// Shorter pieces keep a wait in the interval that it belongs to.
const SWEEP_TIME_WITH_INTERVALS: Duration = Duration::from_secs(1);
/// Only the last piece of a wait has its waker, so with wakers none is cut before it must be.
const SWEEP_TIME_WITH_WAKERS: Duration = Duration::from_secs(24 * 3600);
/// The module's limit, which tracepoints do not count against.
const MAX_COUNTERS: usize = 32;

/// What takes the samples of a recording.
#[derive(Default)]
pub struct Measure {
    /// What is sampled while threads run. A tracepoint has a period.
    pub running: Vec<(NamedEvent, Rate)>,
    /// Whether the time that they do not run is measured.
    pub waits: bool,
    /// Whether whoever ends a sleep is sampled too.
    pub wakers: bool,
    /// The bytes that are allocated for each sample, if the heap is what is measured.
    pub heap: Option<u64>,
}

impl Measure {
    /// The frequency, if all that is wanted is what any version of the module can sample.
    fn plain_frequency(&self) -> Option<u32> {
        match self.running[..] {
            [(ref event, Rate::Frequency(frequency))] if !self.waits => {
                (*event == NamedEvent::default()).then_some(frequency)
            }
            _ => None,
        }
    }

    fn quantity(&self) -> Quantity {
        match &self.running[..] {
            [] => Quantity::OffCpuTime,
            _ if self.waits => Quantity::WallTime,
            // A recording tells a clock by its name.
            [(event, _)] if event.is_clock() && event.name.contains("-clock") => Quantity::CpuTime,
            _ => Quantity::Events,
        }
    }

    /// Each has the index of its event as its id.
    fn counters(&self) -> impl Iterator<Item = (&NamedEvent, PmuEvent, Rate)> {
        let numbered = self.running.iter().zip(0..);
        numbered.filter_map(|((named, rate), id)| {
            Some((named, PmuEvent { id, ..named.counter? }, *rate))
        })
    }

    /// Whether samples come from [`probes`](Self::probes), or some do.
    pub fn has_probes(&self) -> bool {
        self.heap.is_some() || self.running.iter().any(|(event, _)| event.is_tracepoint())
    }

    /// The probes that it needs, if any. Fails unless the module can do all that they ask.
    pub fn probes(
        &self,
        session: &Session,
        targets: &Targets,
        observer: &mut dyn Observer,
    ) -> Result<Option<Probes>> {
        let probes = self.plan_probes(targets, observer)?;
        probes.iter().try_for_each(|probes| probes.check(session))?;
        Ok(probes)
    }

    fn plan_probes(
        &self,
        targets: &Targets,
        observer: &mut dyn Observer,
    ) -> Result<Option<Probes>> {
        if let Some(period) = self.heap {
            return Probes::plan_heap(period, targets, observer).map(Some);
        }
        let tracepoints =
            self.running.iter().zip(0..).filter(|((event, _), _)| event.is_tracepoint());
        let specs = tracepoints.map(|((event, rate), number)| {
            let period = if let Rate::Period(period @ 2..) = *rate { Some(period) } else { None };
            Ok(Spec {
                usage: Usage { number, period, is_timed: false },
                ..format!("tracepoint:{}", event.name).parse()?
            })
        });
        let specs = specs.collect::<Result<Vec<_>>>()?;
        (!specs.is_empty()).then(|| Probes::plan(specs, targets, None, observer)).transpose()
    }

    /// Refuses now what the module would refuse only in a command that is about to run.
    pub fn check(&self, session: &Session) -> Result<()> {
        if self.waits {
            require_feature(session, uapi::RUST_UNWIND_FEATURE_WAITS, "time waits", "TRACEPOINTS")?;
        }
        if self.wakers {
            require_feature(
                session,
                uapi::RUST_UNWIND_FEATURE_WAIT_REASONS,
                "sample wakers",
                "TRACEPOINTS",
            )?;
        }
        ensure!(
            self.counters().count() <= MAX_COUNTERS,
            "there can be {MAX_COUNTERS} events besides tracepoints"
        );
        for (event, counter, rate) in self.counters() {
            let is_new = counter.id != 0 || counter.event.kind >= uapi::RUST_UNWIND_EVENT_RAW;
            let feature = if is_new {
                uapi::RUST_UNWIND_FEATURE_RAW_EVENTS
            } else {
                uapi::RUST_UNWIND_FEATURE_EVENTS
            };
            if self.plain_frequency().is_none() {
                require_feature(
                    session,
                    feature,
                    &format!("sample by {}", event.name),
                    "PERF_EVENTS",
                )?;
            }
            check_rate(event, rate, session.info()?.max_frequency)?;
            if event.needs_pmu() {
                check_counter(&event.name, counter)?;
            }
        }
        Ok(())
    }

    /// Tells the collector what to do with weights and waits.
    pub fn prepare(&self, collector: &mut Collector, has_intervals: bool) {
        let period = self.description().clock_period().filter(|_| !self.waits);
        collector.weigh_in(period.and_then(NonZeroU64::new).unwrap_or(NonZeroU64::MIN));
        if self.waits {
            let time = if self.wakers { SWEEP_TIME_WITH_WAKERS } else { SWEEP_TIME };
            collector.sweep_every(if has_intervals { SWEEP_TIME_WITH_INTERVALS } else { time });
        }
    }

    /// Describes a run that begins now.
    pub fn description(&self) -> Description {
        if let Some(period) = self.heap {
            return Description::of_heap(period);
        }
        let names = Vec::from_iter(self.running.iter().map(|(event, _)| event.name.clone()));
        let (name, rate, events) = match self.running[..] {
            [] => ("off-cpu".to_owned(), None, Vec::new()),
            [(_, rate)] => (
                if self.waits { "wall".to_owned() } else { names.concat() },
                Some(rate),
                Vec::new(),
            ),
            _ => (names.join(","), None, names),
        };
        Description { events, ..Description::starting_now(&name, self.quantity(), rate) }
    }

    /// What starts it on a target.
    pub fn start(&self) -> impl Start {
        let mut all = self.counters().map(|(_, counter, rate)| (counter, rate));
        let counters: [_; MAX_COUNTERS] = std::array::from_fn(|_| all.next());
        let (plain_frequency, has_probes) = (self.plain_frequency(), self.has_probes());
        let waits =
            self.waits.then_some(if self.wakers { uapi::RUST_UNWIND_WAITS_WAKERS } else { 0 });
        move |session: &Session, target| {
            let start = |&(counter, rate): &(PmuEvent, Rate)| match plain_frequency {
                Some(frequency) => session.start(target, frequency),
                None => session.start_event(target, counter, rate),
            };
            let waits = waits.into_iter().map(|flags| session.start_waits_with(target, flags));
            let probes =
                has_probes.then_some(target).into_iter().map(|target| session.watch(target));
            // A thread that was made between two calls on its parent has inherited only one.
            let mut outcome = Ok(());
            for started in counters.iter().flatten().map(start).chain(waits).chain(probes) {
                match started {
                    Err(error) if error.errno() != Some(Errno::EEXIST) => return Err(error),
                    started => outcome = started,
                }
            }
            outcome
        }
    }
}

fn check_rate(event: &NamedEvent, rate: Rate, most: u32) -> Result<()> {
    let (frequency, remedy) = match rate {
        Rate::Frequency(frequency) => {
            ensure!((1..=most).contains(&frequency), "-F takes a frequency from 1 to {most} Hz");
            (frequency.into(), "lower -F")
        }
        Rate::Period(period) if event.is_clock() => {
            let least = SECOND_NS / u64::from(most);
            ensure!(period >= least, "for {}, -c takes {least} nanoseconds or more", event.name);
            (SECOND_NS / period, "raise -c")
        }
        Rate::Period(_) => return Ok(()),
    };
    if let Some(most) = kernel_frequency_limit().filter(|&most| frequency > most) {
        bail!("the kernel allows {most} Hz; {remedy}, or raise kernel.perf_event_max_sample_rate");
    }
    Ok(())
}

/// `wanted`, or the kernel's limit if that is lower.
pub fn allowed_frequency(wanted: u32) -> u32 {
    let limit = kernel_frequency_limit().and_then(|limit| u32::try_from(limit).ok());
    limit.map_or(wanted, |limit| limit.min(wanted))
}

/// The administrator sets this, and the kernel lowers it when perf's interrupts take too long.
fn kernel_frequency_limit() -> Option<u64> {
    std::fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate").ok()?.trim().parse().ok()
}

/// Tries the counter in a session of its own, from an exec that never comes.
fn check_counter(name: &str, counter: PmuEvent) -> Result<()> {
    let never = Target::Thread { tid: 0, inherit: false, on_exec: true };
    match Session::open()?.start_event(never, counter, Rate::Frequency(1)) {
        Err(error) if error.errno() == Some(Errno::EOPNOTSUPP) => bail!(
            "cannot sample by {name}: this machine has no PMU that can, as is usual in a virtual \
             machine; -e cpu-clock needs none"
        ),
        tried => Ok(tried?),
    }
}
