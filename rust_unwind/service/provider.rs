// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whose tables serve kernel callers now.
//!
//! Each CPU keeps a count of the provider, so a walk takes no lock and writes to no shared line.

use core::sync::atomic::{fence, AtomicU64, Ordering::SeqCst};

use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, Mutex};

use super::Server;
use crate::sys::per_cpu::PerCpu;
use crate::sys::slot::Slot;
use crate::sys::{charged, uncharged};
use crate::unwinder::budget::Budget;
use crate::unwinder::objects::Keeper;
use crate::unwinder::Unwinder;

pub(super) enum Provider {
    Session(Arc<Server>),
    /// The module's, which finds sections by itself.
    Own(Arc<Unwinder>),
}

/// The provider, as of a version.
struct Lease(Provider, u64);

#[derive(Default)]
struct Choice {
    /// The last one serves, so an agent can take over from another.
    servers: KVec<Arc<Server>>,
    /// It is made when it is first needed.
    own: Option<Arc<Unwinder>>,
}

#[pin_data]
pub(super) struct Providers {
    #[pin]
    choice: Mutex<Choice>,
    /// It changes under that lock. With the fences, either a change finds a lease in its slot, or
    /// the walk that puts it back sees the change.
    version: AtomicU64,
    leases: PerCpu<Slot<Lease>>,
    /// The module's own unwinders are paid for by whoever has loaded it.
    budget: Arc<Budget>,
}

impl Providers {
    pub(super) fn new() -> Result<impl PinInit<Self>> {
        let (leases, budget) = (PerCpu::new()?, Budget::new(true)?);
        Ok(pin_init!(Self {
            choice <- new_mutex!(Choice::default()),
            version: AtomicU64::new(0),
            leases,
            budget,
        }))
    }

    pub(super) fn with<T>(&self, walk: impl FnOnce(&Provider) -> Result<T>) -> Result<T> {
        let slot = self.leases.here().ok_or(ENOMEM)?;
        let kept = slot.replace(None).filter(|lease| lease.1 == self.version.load(SeqCst));
        let lease = kept.map_or_else(|| self.lease(), Ok)?;
        let (result, version) = (walk(&lease.0), lease.1);
        slot.replace(Some(lease));
        fence(SeqCst);
        if version != self.version.load(SeqCst) {
            slot.replace(None);
        }
        result
    }

    #[cold]
    fn lease(&self) -> Result<KBox<Lease>> {
        let mut choice = self.choice.lock();
        let provider = match (choice.servers.last(), &choice.own) {
            (Some(server), _) => Provider::Session(server.clone()),
            (None, Some(own)) => Provider::Own(own.clone()),
            (None, None) => {
                let own = self.budget.opener.pay(|flags| {
                    Arc::pin_init(Unwinder::new(self.budget.clone(), Keeper::Module)?, flags)
                })?;
                Provider::Own(choice.own.insert(own).clone())
            }
        };
        Ok(KBox::new(Lease(provider, self.version.load(SeqCst)), uncharged())?)
    }

    /// Fails with EEXIST if `server` has been added.
    pub(super) fn add(&self, server: &Arc<Server>) -> Result {
        self.change(|choice| {
            if choice.servers.iter().any(|other| Arc::ptr_eq(other, server)) {
                return Err(EEXIST);
            }
            choice.servers.push(server.clone(), charged())?;
            Ok(choice.own.take())
        })
        .map(drop)
    }

    /// Only walks that are running still use `server` afterwards.
    pub(super) fn remove(&self, server: &Arc<Server>) {
        self.change(|choice| choice.servers.retain(|other| !Arc::ptr_eq(other, server)));
    }

    /// Has the module's own unwinder begin anew, if that is still `full`.
    pub(super) fn discard(&self, full: &Unwinder) {
        self.change(|choice| choice.own.take_if(|own| core::ptr::eq(&**own, full)));
    }

    fn change<T>(&self, change: impl FnOnce(&mut Choice) -> T) -> T {
        let mut choice = self.choice.lock();
        let result = change(&mut choice);
        self.version.fetch_add(1, SeqCst);
        drop(choice);
        fence(SeqCst);
        self.leases.iter().for_each(|slot| drop(slot.replace(None)));
        result
    }
}
