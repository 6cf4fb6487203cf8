// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a session needs to walk a stack. It knows nothing of records or ioctls.

pub(crate) mod budget;
pub(crate) mod code_map;
mod file_code;
mod moved_text;
pub(crate) mod objects;
pub(crate) mod ranges;
pub(crate) mod tables;
mod trampolines;
pub(crate) mod walker;

use kernel::prelude::*;
use kernel::sync::Arc;

use crate::sys::counter::Counter;
use crate::sys::slot::Slot;
use crate::sys::{charged, filled};
use budget::Budget;
use objects::Objects;
use walker::Scratch;

#[derive(Default)]
pub(crate) struct WalkCounters {
    pub(crate) walks: Counter,
    pub(crate) complete: Counter,
    pub(crate) frames: Counter,
    pub(crate) cache_misses: Counter,
}

#[pin_data]
pub(crate) struct Unwinder {
    #[pin]
    pub(crate) objects: Objects,
    /// One for each CPU. A walk that finds its CPU's in use makes its own.
    scratch: KVVec<Slot<Scratch>>,
    pub(crate) budget: Arc<Budget>,
    pub(crate) counters: WalkCounters,
}

impl Unwinder {
    /// Sleeps.
    pub(crate) fn new(is_privileged: bool) -> Result<impl PinInit<Self>> {
        let budget = Budget::new(is_privileged)?;
        let scratch = filled(kernel::cpu::nr_cpu_ids() as usize, charged(), Slot::new)?;
        Ok(pin_init!(Self {
            objects <- Objects::new(budget.clone(), is_privileged),
            scratch,
            budget,
            counters: WalkCounters::default(),
        }))
    }
}
