// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The CPUs and the cgroup that a session is confined to.

use kernel::prelude::*;

use crate::argument::{reserved, user_slice};
use crate::sys::cgroup::Cgroup;
use crate::sys::task::Thread;
use crate::sys::{self, charged, filled};
use crate::uapi;

pub(crate) struct Filter {
    /// By number.
    cpus: KVVec<bool>,
    cgroup: Option<Cgroup>,
}

impl Filter {
    /// Sleeps.
    pub(crate) fn new(request: &uapi::rust_unwind_filter) -> Result<Self> {
        if request.cpu_count > sys::cpu_limit() {
            return Err(ERANGE);
        }
        let mut cpus = filled(sys::cpu_limit() as usize, charged(), || request.cpu_count == 0)?;
        let size = (request.cpu_count as usize).saturating_mul(size_of::<u32>());
        let mut numbers = user_slice(request.cpus, size).reader();
        while !numbers.is_empty() {
            *cpus.get_mut(numbers.read::<u32>()? as usize).ok_or(ERANGE)? = true;
        }
        let cgroup = match request.flags & uapi::RUST_UNWIND_FILTER_CGROUP {
            0 => reserved(request.cgroup as u32).map(|()| None)?,
            _ => Some(Cgroup::open(request.cgroup)?),
        };
        Ok(Self { cpus, cgroup })
    }

    /// Any context.
    pub(super) fn has_cpu(&self, cpu: u32) -> bool {
        self.cpus.get(cpu as usize) == Some(&true)
    }

    /// Whether `thread` passes, on the CPU that it ran on last. Any context.
    pub(super) fn has(&self, thread: Thread<'_>) -> bool {
        self.has_cpu(thread.cpu()) && self.cgroup.as_ref().is_none_or(|cgroup| cgroup.has(thread))
    }
}
