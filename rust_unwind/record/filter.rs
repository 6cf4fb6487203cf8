// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The CPUs and the cgroup that a session is confined to.

use kernel::prelude::*;

use crate::sys::cgroup::Cgroup;
use crate::sys::task::Thread;
use crate::sys::{charged, filled};

pub(crate) struct Filter {
    /// Whether each CPU passes, by its number.
    cpus: KVVec<bool>,
    cgroup: Option<Cgroup>,
}

impl Filter {
    /// Without any `numbers`, every CPU passes. Sleeps.
    pub(crate) fn new(numbers: &[u32], cgroup: Option<Cgroup>) -> Result<Self> {
        let mut cpus =
            filled(kernel::cpu::nr_cpu_ids() as usize, charged(), || numbers.is_empty())?;
        for &number in numbers {
            *cpus.get_mut(number as usize).ok_or(ERANGE)? = true;
        }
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
