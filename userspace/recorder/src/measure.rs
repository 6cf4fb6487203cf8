// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a recording measures: time on the CPU, off it or both, or an event.

use std::num::NonZeroU64;
use std::time::Duration;

use anyhow::{bail, ensure, Result};
use runwind_client::{uapi, Errno, Rate, Session, Target};
use runwind_collector::Collector;
use runwind_profile::{Description, Quantity};

use crate::events::NamedEvent;
use crate::{require_feature, Start};

const SECOND_NS: u64 = 1_000_000_000;
/// A wait that goes on is written in pieces of this length, so a SIGKILL costs no more of it.
const SWEEP_TIME: Duration = Duration::from_secs(10);
/// Shorter pieces keep a wait in the file of the interval that it belongs to.
const ROTATING_SWEEP_TIME: Duration = Duration::from_secs(1);

/// What takes the samples of a recording.
pub struct Measure {
    /// What is sampled while threads run.
    pub running: Option<(NamedEvent, Rate)>,
    /// Whether the time that they do not run is measured.
    pub waits: bool,
}

impl Measure {
    /// The frequency, if all that is wanted is what any version of the module can sample.
    fn plain_frequency(&self) -> Option<u32> {
        match self.running {
            Some((ref event, Rate::Frequency(frequency))) if !self.waits => {
                (*event == NamedEvent::default()).then_some(frequency)
            }
            _ => None,
        }
    }

    fn quantity(&self) -> Quantity {
        match &self.running {
            None => Quantity::OffCpuTime,
            Some(_) if self.waits => Quantity::WallTime,
            Some((event, _)) if !event.is_clock() => Quantity::Events,
            Some(_) => Quantity::CpuTime,
        }
    }

    /// Refuses now what the module would refuse only in a command that is about to run.
    pub fn check(&self, session: &Session) -> Result<()> {
        if self.waits {
            require_feature(session, uapi::RUST_UNWIND_FEATURE_WAITS, "time waits", "TRACEPOINTS")?;
        }
        let Some((event, rate)) = &self.running else { return Ok(()) };
        if self.plain_frequency().is_none() {
            let action = format!("sample by {}", event.name);
            require_feature(session, uapi::RUST_UNWIND_FEATURE_EVENTS, &action, "PERF_EVENTS")?;
        }
        check_rate(event, *rate, session.info()?.max_frequency)?;
        if event.needs_pmu() {
            check_counter(event)?;
        }
        Ok(())
    }

    /// Tells the collector what to do with weights and waits.
    pub fn prepare(&self, collector: &mut Collector, has_intervals: bool) {
        let period = self.description().clock_period().filter(|_| !self.waits);
        collector.weigh_in(period.and_then(NonZeroU64::new).unwrap_or(NonZeroU64::MIN));
        if self.waits {
            collector.sweep_every(if has_intervals { ROTATING_SWEEP_TIME } else { SWEEP_TIME });
        }
    }

    /// Describes a run that begins now.
    pub fn description(&self) -> Description {
        let name = match &self.running {
            None => "off-cpu",
            Some(_) if self.waits => "wall",
            Some((event, _)) => &event.name,
        };
        let rate = self.running.as_ref().map(|&(_, rate)| rate);
        Description::starting_now(name, self.quantity(), rate)
    }

    /// What starts it on a target.
    pub fn start(&self) -> impl Start {
        let running = self.running.as_ref().map(|(named, rate)| (named.event, *rate));
        let (plain_frequency, waits) = (self.plain_frequency(), self.waits);
        move |session: &Session, target| {
            let sampled = match (plain_frequency, running) {
                (Some(frequency), _) => session.start(target, frequency),
                (None, Some((event, rate))) => session.start_event(target, event, rate),
                (None, None) => Ok(()),
            };
            // A thread that was made between the two calls on its parent has inherited only one.
            match sampled {
                Err(error) if error.errno() != Some(Errno::EEXIST) => Err(error),
                _ if waits => session.start_waits(target),
                sampled => sampled,
            }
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
fn check_counter(NamedEvent { name, event }: &NamedEvent) -> Result<()> {
    let never = Target::Thread { tid: 0, inherit: false, on_exec: true };
    match Session::open()?.start_event(never, *event, Rate::Frequency(1)) {
        Err(error) if error.errno() == Some(Errno::EOPNOTSUPP) => bail!(
            "cannot sample by {name}: this machine has no PMU that can, as is usual in a virtual \
             machine; -e cpu-clock needs none"
        ),
        tried => Ok(tried?),
    }
}
