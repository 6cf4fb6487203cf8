// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The numbers that tie a stack to those who asked for it.

use kernel::prelude::*;

use crate::sys::counter::Counter;
use crate::sys::{self, per_cpu::PerCpu};

/// The low bits of a cookie are the CPU that gave it out.
const CPU_BITS: u32 = 14;
static_assert!(kernel::bindings::NR_CPUS <= 1 << CPU_BITS);

/// How many each CPU has given out.
pub(crate) struct Cookies(PerCpu<Counter>);

impl Cookies {
    /// Sleeps.
    pub(crate) fn new() -> Result<Self> {
        PerCpu::new().map(Self)
    }

    /// It is never 0. Any context.
    #[inline(always)]
    pub(crate) fn next(&self) -> u64 {
        let cpu = sys::cpu();
        let count = self.0.of(cpu).map_or(0, |own| own.add(1));
        (count << CPU_BITS) | u64::from(cpu)
    }
}
