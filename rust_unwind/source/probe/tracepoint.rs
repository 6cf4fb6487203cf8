// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Probes on tracepoints, as one perf event on each CPU.
//!
//! A thread's own event would also fire in whoever wakes that thread.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kernel::prelude::*;

use super::hit::Probe;
use crate::record::{self, Origin};
use crate::sys::perf::{self, Attributes, Events, Overflow};

/// About what perf allocates for one event, and charges to nobody.
pub(super) const EVENT_SIZE: usize = 2048;

struct Traced {
    probe: Probe,
    /// A walk may well be switched out, and the hit then has the stack of that walk.
    is_switch: AtomicBool,
}

impl perf::Handler for Traced {
    fn overflow(&self, overflow: &Overflow<'_>) {
        let Some(entry) = overflow.trace_entry() else { return };
        let interrupted = &overflow.interrupted;
        self.probe.hit_tracepoint(entry.address, interrupted, |kernel| {
            if self.is_switch.load(Relaxed) {
                Origin::Switch
            } else if interrupted.in_user_mode() {
                // A system call's tracepoints lie outside the loop that runs walks.
                Origin::KernelProbe
            } else {
                record::kernel_probe_origin(kernel, entry.are_interrupts_off)
            }
        });
    }
}

/// Dropping it detaches the probe. Sleeping contexts only.
pub(super) struct TracepointProbe {
    events: Events<Traced>,
    attributes: Attributes,
}

impl TracepointProbe {
    /// `id` is that of the tracepoint's folder in tracefs.
    pub(super) fn attach(id: u64, probe: Probe) -> Result<Self> {
        let events = Events::new(Traced { probe, is_switch: AtomicBool::new(false) })?;
        let attributes = Attributes {
            kind: perf::TRACEPOINT,
            config: [id, 0, 0, 0],
            period: 1,
            wants_raw: true,
            ..Default::default()
        };
        let mut attached = Self { events, attributes };
        attached.cover_online_cpus()?;
        attached.events.handler().is_switch.store(attached.events.are_sched_switch(), Relaxed);
        Ok(attached)
    }

    pub(super) fn detach_all(probes: KVVec<Self>) {
        Events::drop_all(probes, |probe| &mut probe.events);
    }

    pub(super) fn cover_online_cpus(&mut self) -> Result {
        let recorder = self.events.handler().probe.recorder.clone();
        self.events.cover_online_cpus(self.attributes, |cpu| recorder.admits_cpu(cpu))
    }
}
