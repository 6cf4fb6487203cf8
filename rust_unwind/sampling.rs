// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Starting and stopping the timers that sample for a session. Sleeping contexts only.

use kernel::prelude::*;
use kernel::sync::Arc;

use crate::session::Session;
use crate::sys::perf::{Handler, Interrupted, Reach, Timers};
use crate::sys::task::{self, Thread};
use crate::{limits, sys, uapi};

pub(crate) const START_FLAGS: u32 = uapi::RUST_UNWIND_START_ALL_CPUS
    | uapi::RUST_UNWIND_START_INHERIT
    | uapi::RUST_UNWIND_START_ON_EXEC;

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
        let all_cpus = request.flags & uapi::RUST_UNWIND_START_ALL_CPUS != 0;
        if all_cpus && (request.tid != 0 || request.flags != uapi::RUST_UNWIND_START_ALL_CPUS) {
            return Err(EINVAL);
        }
        let frequency = Some(request.frequency).filter(|&it| it <= limits::MAX_FREQUENCY);
        let period =
            frequency.and_then(|it| 1_000_000_000u64.checked_div(it.into())).ok_or(ERANGE)?;
        let task = task::find(request.tid)?;
        if self.cpus.is_some() || (all_cpus && self.threads.as_ref().is_some_and(|it| it.len() > 0))
        {
            return Err(EEXIST);
        }
        session.open_stream()?;
        let new_timers = || Timers::new(Sampler(session.clone()));

        if all_cpus {
            let mut timers = new_timers()?;
            for cpu in 0..sys::cpu_limit() {
                match timers.add_cpu(cpu, period) {
                    Ok(()) | Err(ENODEV) => {}
                    Err(error) => return Err(error),
                }
            }
            self.cpus = Some(timers);
            return Ok(());
        }

        let timers = match &mut self.threads {
            Some(timers) => timers,
            none => none.insert(new_timers()?),
        };
        if timers.covers(Thread(&task)) {
            return Err(EEXIST);
        }
        if timers.len() >= limits::MAX_TIMERS {
            return Err(ENOSPC);
        }
        let reach = Reach {
            inherit: request.flags & uapi::RUST_UNWIND_START_INHERIT != 0,
            on_exec: request.flags & uapi::RUST_UNWIND_START_ON_EXEC != 0,
        };
        timers.add_thread(Thread(&task), period, reach)
    }
}
