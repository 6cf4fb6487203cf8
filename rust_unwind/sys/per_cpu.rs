// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A value for each CPU, on cache lines of its own.

use kernel::cpu::nr_cpu_ids;
use kernel::prelude::*;

use super::{charged, filled};
use crate::runwind_core::ring::CacheLine;

pub(crate) struct PerCpu<T>(KVVec<CacheLine<T>>);

impl<T> PerCpu<T> {
    /// Sleeps.
    pub(crate) fn new() -> Result<Self>
    where
        T: Default,
    {
        Ok(Self(filled(nr_cpu_ids() as usize, charged(), CacheLine::default)?))
    }

    /// The value of the CPU that this ran on. A caller that can be preempted may have left that,
    /// so `T` must still bear being shared. Any context.
    #[inline(always)]
    pub(crate) fn here(&self) -> Option<&T> {
        self.of(super::cpu())
    }

    #[inline(always)]
    pub(crate) fn of(&self, cpu: u32) -> Option<&T> {
        self.0.get(cpu as usize).map(|line| &line.0)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|line| &line.0)
    }

    /// The total of a count that each CPU keeps.
    pub(crate) fn sum(&self, count: impl Fn(&T) -> u64) -> u64 {
        self.iter().map(count).fold(0, u64::wrapping_add)
    }
}
