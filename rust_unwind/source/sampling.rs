// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Starting and stopping the clocks, events and waits of a session. Sleeping contexts only.

use kernel::prelude::*;
use kernel::sync::Arc;

use super::clock::{self, Clock};
use super::off_cpu::Waits;
use super::perf_event::{Event, PerfEvents};
use super::scope::Target;
use crate::limits;
use crate::record::Recorder;
use crate::sys::charged;

/// What takes the samples of running threads.
#[derive(Clone, Copy)]
pub(crate) enum Trigger {
    Clock(clock::Settings),
    Event(Event),
}

/// An event whose records are weighted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct EventKey {
    /// What its records carry.
    pub(crate) id: u32,
    /// These two are perf's.
    pub(crate) kind: u32,
    pub(crate) config: [u64; 4],
}

/// What a session samples. Dropping it stops that.
#[derive(Default)]
pub(crate) struct Sampling {
    /// There is a clock for each period that was asked for.
    clocks: KVec<Clock>,
    /// Each id stands for one event. A clock's has no perf events.
    events: KVec<(EventKey, Option<PerfEvents>)>,
    waits: Option<Waits>,
}

impl Sampling {
    pub(crate) fn is_idle(&self) -> bool {
        self.clocks.is_empty() && self.events.is_empty() && self.waits.is_none()
    }

    /// `weighted_event` is `None` for plain records.
    pub(crate) fn start(
        &mut self,
        recorder: &Arc<Recorder>,
        trigger: Trigger,
        weighted_event: Option<EventKey>,
        target: &Target,
    ) -> Result {
        let has_its_id = |known: &EventKey| weighted_event.is_some_and(|key| key.id == known.id);
        let new_key = match (trigger, self.events.iter_mut().find(|(known, _)| has_its_id(known))) {
            (_, Some((known, _))) if Some(*known) != weighted_event => return Err(EBUSY),
            (Trigger::Event(event), Some((_, Some(events)))) => return events.add(event, target),
            (_, Some(_)) => None,
            (_, None) => weighted_event,
        };
        if new_key.is_some() && self.events.len() >= limits::MAX_EVENTS {
            return Err(ENOSPC);
        }
        self.events.reserve(1, charged())?;
        let made = match trigger {
            Trigger::Clock(settings) => {
                self.start_clock(recorder, settings, target).map(|()| None)?
            }
            Trigger::Event(event) => Some(PerfEvents::new(recorder, event, target)?),
        };
        // This cannot fail: the room was reserved.
        new_key
            .map_or(Ok(()), |key| self.events.push_within_capacity((key, made)).map_err(|_| ENOMEM))
    }

    /// No thread is ever sampled twice over: that fails with EEXIST.
    fn start_clock(
        &mut self,
        recorder: &Arc<Recorder>,
        settings: clock::Settings,
        target: &Target,
    ) -> Result {
        let is_alike = |clock: &&Clock| clock.settings().id == settings.id;
        if self.clocks.iter().filter(is_alike).any(|clock| clock.overlaps(target)) {
            return Err(EEXIST);
        }
        if let Some(clock) = self.clocks.iter().find(|clock| clock.settings() == settings) {
            return clock.add(target);
        }
        if self.clocks.len() >= limits::MAX_CLOCKS {
            return Err(ENOSPC);
        }
        self.clocks.reserve(1, charged())?;
        // This cannot fail: the room was reserved.
        self.clocks
            .push_within_capacity(Clock::new(recorder, settings, target)?)
            .map_err(|_| ENOMEM)
    }

    pub(crate) fn start_waits(
        &mut self,
        recorder: &Arc<Recorder>,
        target: &Target,
        samples_wakers: bool,
    ) -> Result {
        let waits = match &mut self.waits {
            Some(waits) => waits,
            none => none.insert(Waits::new(recorder, samples_wakers)?),
        };
        waits.add(target, samples_wakers)
    }

    /// Goes on with a sweep of the open waits. Returns how many threads it has yet to sample.
    pub(crate) fn sweep(&mut self, is_last: bool) -> Result<u32> {
        if is_last {
            if let Some(waits) = &mut self.waits {
                waits.end();
            }
            *self = Self { waits: self.waits.take(), ..Self::default() };
        }
        self.waits.as_mut().map_or(Ok(0), Waits::sweep)
    }

    /// Extends the events to the CPUs that have come online.
    pub(crate) fn follow_hotplug(&mut self) {
        for events in self.events.iter_mut().filter_map(|(_, events)| events.as_mut()) {
            // The next call tries again.
            let _ = events.cover_online_cpus();
        }
    }
}
