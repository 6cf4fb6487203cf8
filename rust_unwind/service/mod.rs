// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Stacks for other kernel code: by the tables of a session that serves, or else by in-place SFrame.
//!
//! Sleeping contexts only, unless a function says otherwise.

mod provider;
mod server;
mod subscriber;

use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

use kernel::prelude::*;

use crate::record::Cookies;
use crate::runwind_core::walk::DEFAULT_DEPTH;
use crate::sys::caller::{self, Stack};
use crate::sys::mm::AddressSpace;
use crate::sys::task::Thread;
use crate::sys::{charged, unload::ModuleRef};
use crate::unwinder::{addresses, end_of_failure, Unwinder};
use crate::{limits, uapi};
use provider::{Provider, Providers};
use server::Recipient;
pub(crate) use server::Server;
use subscriber::Subscriber;

static SERVICE: AtomicPtr<Service> = AtomicPtr::new(null_mut());

#[pin_data]
struct Service {
    #[pin]
    providers: Providers,
    cookies: Cookies,
}

/// Keeps the service.
pub(crate) struct Registration {
    _service: Pin<KBox<Service>>,
}

impl Registration {
    /// # Safety
    ///
    /// Call it once, from the module's init. The result is dropped only as the module is unloaded.
    pub(crate) unsafe fn new() -> Result<Self> {
        let service = try_pin_init!(Service {
            providers <- Providers::new()?,
            cookies: Cookies::new()?,
        });
        let service = KBox::try_pin_init(service, charged())?;
        SERVICE.store(core::ptr::from_ref(&*service).cast_mut(), Release);
        // SAFETY: The caller's promise.
        unsafe { caller::register::<Subscriber>() };
        Ok(Self { _service: service })
    }
}

/// What became of a walk.
struct Walked {
    stack: Stack,
    /// A session has the rest to do, and the recipient will get its answer.
    is_handed_off: bool,
}

impl Service {
    /// Any context.
    fn get(_loaded: &ModuleRef) -> &Self {
        // SAFETY: The reference holds the module.
        unsafe { Self::get_unchecked() }
    }

    /// # Safety
    ///
    /// Something holds the module for `'a`.
    unsafe fn get_unchecked<'a>() -> &'a Self {
        // SAFETY: The service is made before the device, and before other code can call in. It is
        // dropped only once nothing holds the module.
        unsafe { &*SERVICE.load(Acquire) }
    }

    /// Unwinds the current thread. `recipient` is called if the walk is to be handed off.
    fn walk(&self, depth: u32, recipient: impl FnOnce() -> Option<Recipient>) -> Walked {
        let current = current!();
        let space = AddressSpace::of(current).ok_or(ESRCH);
        let walked = space.and_then(|space| {
            self.providers.with(|provider| match provider {
                Provider::Session(server) => server.walk(Thread(current), &space, depth, recipient),
                Provider::Own(unwinder) => self.walk_alone(unwinder, &space, depth),
            })
        });
        walked.unwrap_or_else(|error| Walked {
            stack: Stack::empty(end_of_failure(error)),
            is_handed_off: false,
        })
    }

    fn walk_alone(&self, own: &Unwinder, space: &AddressSpace<'_>, depth: u32) -> Result<Walked> {
        let (current, mut stack, mut was_cold) = (current!(), Err(ENOMEM), false);
        own.walk(Thread(current), space, depth.min(DEFAULT_DEPTH), |walk, known, _| {
            let end = if walk.can_go_on { uapi::RUST_UNWIND_END_NO_AGENT } else { walk.end };
            (stack, was_cold) = (addresses::stack(walk, known, end), walk.outcome.cache_misses > 0);
            None
        })?;
        // No reader does this, and nobody retires its objects.
        if was_cold {
            own.budget.opener.pay(|_| own.objects.enlarge_crowded_cache());
            let (objects, bytes) = own.objects.totals();
            if objects > limits::OWN_OBJECTS || bytes > limits::OWN_RULE_BYTES {
                self.providers.discard(own);
            }
        }
        Ok(Walked { stack: stack?, is_handed_off: false })
    }
}
