// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Starting and stopping the timers that sample for a session. Sleeping contexts only.

use kernel::prelude::*;
use kernel::sync::Arc;

use crate::session::Session;
use crate::sys::perf::{Event, Handler, Interrupted, Reach, Timers};
use crate::sys::task::{self, Thread};
use crate::{limits, sys, uapi};

pub(crate) const START_FLAGS: u32 = uapi::RUST_UNWIND_START_ALL_CPUS
    | uapi::RUST_UNWIND_START_INHERIT
    | uapi::RUST_UNWIND_START_ON_EXEC;

/// What the flags of a request say of its thread, or `None` if it is about everything that runs.
pub(crate) fn reach_of(flags: u32, tid: u32) -> Result<Option<Reach>> {
    if flags & uapi::RUST_UNWIND_START_ALL_CPUS != 0 {
        return (tid == 0 && flags == uapi::RUST_UNWIND_START_ALL_CPUS)
            .then_some(None)
            .ok_or(EINVAL);
    }
    Ok(Some(Reach {
        inherit: flags & uapi::RUST_UNWIND_START_INHERIT != 0,
        on_exec: flags & uapi::RUST_UNWIND_START_ON_EXEC != 0,
    }))
}

struct Sampler(Arc<Session>);

impl Handler for Sampler {
    fn interrupt(&self, interrupted: &Interrupted<'_>) {
        if let Some(stream) = self.0.stream() {
            stream.sample(self.0.as_arc_borrow(), interrupted);
        }
    }
}

/// What a session samples. Dropping it stops that.
#[derive(Default)]
pub(crate) struct Sampling {
    threads: Option<Timers<Sampler>>,
    cpus: Option<Timers<Sampler>>,
}

impl Sampling {
    /// START. No thread is ever sampled twice over: that fails with EEXIST.
    pub(crate) fn start(
        &mut self,
        session: &Arc<Session>,
        request: &uapi::rust_unwind_start,
    ) -> Result {
        session.require_admin()?;
        let reach = reach_of(request.flags, request.tid)?;
        let all_cpus = reach.is_none();
        let frequency = Some(request.frequency).filter(|&it| it <= limits::MAX_FREQUENCY);
        let period =
            frequency.and_then(|it| 1_000_000_000u64.checked_div(it.into())).ok_or(ERANGE)?;
        let event = Event::cpu_time(period);
        let task = task::find(request.tid)?;
        if self.cpus.is_some() || (all_cpus && self.threads.as_ref().is_some_and(|it| it.len() > 0))
        {
            return Err(EEXIST);
        }
        session.open_stream()?;
        let new_timers = || Timers::new(Sampler(session.clone()));

        let Some(reach) = reach else {
            let mut timers = new_timers()?;
            for cpu in 0..sys::cpu_limit() {
                match timers.add_cpu(cpu, event) {
                    Ok(()) | Err(ENODEV) => {}
                    Err(error) => return Err(error),
                }
            }
            self.cpus = Some(timers);
            return Ok(());
        };

        let timers = match &mut self.threads {
            Some(timers) => timers,
            none => none.insert(new_timers()?),
        };
        timers.add_thread(Thread(&task), event, reach)
    }
}
