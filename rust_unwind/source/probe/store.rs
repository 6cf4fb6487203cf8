// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The memory in which a session's probes keep their keys and strata.

use core::ops::Deref;
use core::sync::atomic::AtomicU64;

use kernel::prelude::*;
use kernel::sync::Arc;

use crate::runwind_core::fetch::store::{Slot, Store, WAYS};
use crate::sys::{self, charged, filled};
use crate::unwinder::budget::{Budget, Charge};

type Tables = Store<KVVec<Slot>, KVVec<AtomicU64>>;

pub(super) struct SharedStore {
    tables: Tables,
    _charge: Charge,
}

impl SharedStore {
    /// Sleeps.
    pub(super) fn new(key_count: u32, budget: &Arc<Budget>) -> Result<Arc<Self>> {
        let rows = (key_count as usize).div_ceil(WAYS);
        let size = rows.saturating_mul(size_of::<([Slot; WAYS], AtomicU64)>());
        let _charge = Charge::for_request(budget, size)?;
        let slots = filled(rows.saturating_mul(WAYS), charged(), Slot::default)?;
        let sums = filled(rows, charged(), AtomicU64::default)?;
        Ok(Arc::new(Self { tables: Store { slots, sums, seed: sys::now() }, _charge }, charged())?)
    }
}

impl Deref for SharedStore {
    type Target = Tables;

    fn deref(&self) -> &Tables {
        &self.tables
    }
}
