// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a session needs to walk a stack. It knows nothing of records or ioctls.

pub(crate) mod addresses;
pub(crate) mod budget;
pub(crate) mod code_map;
pub(crate) mod described;
mod executable;
mod file_code;
pub(crate) mod interpreter;
mod mapped_file;
mod moved_text;
mod object_rules;
pub(crate) mod objects;
mod program_headers;
pub(crate) mod ranges;
mod region;
pub(crate) mod spaces;
pub(crate) mod tables;
mod trampolines;
pub(crate) mod walker;

use kernel::prelude::*;
use kernel::sync::Arc;

use crate::sys::counter::Counter;
use crate::sys::per_cpu::PerCpu;
use crate::sys::slot::Slot;
use crate::uapi;
use budget::Budget;
use objects::{Keeper, Objects};
use walker::Scratch;

/// What one CPU keeps between walks.
#[derive(Default)]
pub(crate) struct Walker {
    /// A walk that finds it in use makes its own.
    scratch: Slot<Scratch>,
    pub(crate) walks: Counter,
    pub(crate) complete: Counter,
    pub(crate) frames: Counter,
    pub(crate) cache_misses: Counter,
}

#[pin_data]
pub(crate) struct Unwinder {
    #[pin]
    pub(crate) objects: Objects,
    pub(crate) walkers: PerCpu<Walker>,
    pub(crate) budget: Arc<Budget>,
}

impl Unwinder {
    /// Sleeps.
    pub(crate) fn new(budget: Arc<Budget>, keeper: Keeper) -> Result<impl PinInit<Self>> {
        let walkers = PerCpu::new()?;
        Ok(pin_init!(Self {
            objects <- Objects::new(budget.clone(), keeper),
            walkers,
            budget,
        }))
    }
}

/// The reason that stands for a stack, if its walk has failed with `error`.
pub(crate) fn end_of_failure(error: Error) -> u32 {
    match error {
        ESRCH => uapi::RUST_UNWIND_END_NO_USER_STACK,
        _ => uapi::RUST_UNWIND_END_NO_ROOM,
    }
}
