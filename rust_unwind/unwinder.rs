// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a session needs to walk a stack. It knows nothing of records or ioctls.

use kernel::prelude::*;
use kernel::sync::Arc;

use crate::budget::Budget;
use crate::counters::Counters;
use crate::objects::Objects;
use crate::walker::Walkers;

#[pin_data]
pub(crate) struct Unwinder {
    #[pin]
    pub(crate) objects: Objects,
    pub(crate) walkers: Walkers,
    pub(crate) budget: Arc<Budget>,
    pub(crate) counters: Counters,
}

impl Unwinder {
    /// Sleeps.
    pub(crate) fn new(is_privileged: bool) -> Result<impl PinInit<Self>> {
        let (budget, walkers) = (Budget::new(is_privileged)?, Walkers::new()?);
        Ok(pin_init!(Self {
            objects <- Objects::new(budget.clone(), is_privileged),
            walkers,
            budget,
            counters: Counters::default(),
        }))
    }
}
