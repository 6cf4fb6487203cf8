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

/// perf's type and config for an event, and the id that its records carry.
pub(crate) type EventKey = (u32, u32, u32);

/// What a session samples. Dropping it stops that.
#[derive(Default)]
pub(crate) struct Sampling {
    /// There is a clock for each period that was asked for.
    clocks: KVec<Clock>,
    events: Option<PerfEvents>,
    /// A session samples one event at a time, besides its waits and its plain clocks.
    weighted_event: Option<EventKey>,
    waits: Option<Waits>,
}

impl Sampling {
    pub(crate) fn is_idle(&self) -> bool {
        self.clocks.is_empty() && self.events.is_none() && self.waits.is_none()
    }

    /// `weighted_event` is `None` for plain records.
    pub(crate) fn start(
        &mut self,
        recorder: &Arc<Recorder>,
        trigger: Trigger,
        weighted_event: Option<EventKey>,
        target: &Target,
    ) -> Result {
        if weighted_event.zip(self.weighted_event).is_some_and(|(new, old)| new != old) {
            return Err(EBUSY);
        }
        match (trigger, &mut self.events) {
            (Trigger::Clock(settings), _) => self.start_clock(recorder, settings, target)?,
            (Trigger::Event(event), Some(events)) => events.add(event, target)?,
            (Trigger::Event(event), none) => {
                *none = Some(PerfEvents::new(recorder, event, target)?)
            }
        }
        self.weighted_event = weighted_event.or(self.weighted_event);
        Ok(())
    }

    /// No thread is ever sampled twice over: that fails with EEXIST.
    fn start_clock(
        &mut self,
        recorder: &Arc<Recorder>,
        settings: clock::Settings,
        target: &Target,
    ) -> Result {
        let is_alike = |clock: &&Clock| clock.settings().id.is_some() == settings.id.is_some();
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

    pub(crate) fn start_waits(&mut self, recorder: &Arc<Recorder>, target: &Target) -> Result {
        let waits = match &mut self.waits {
            Some(waits) => waits,
            none => none.insert(Waits::new(recorder)?),
        };
        waits.add(target)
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
        if let Some(events) = &mut self.events {
            // The next call tries again.
            let _ = events.cover_online_cpus();
        }
    }
}
