// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Attaching a session's probes. Sleeping contexts only.

mod hit;
mod kernel_stack;
mod store;
mod tracepoint;
mod watched;

use kernel::cpu::nr_cpu_ids;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::uaccess::{UserPtr, UserSlice};

use super::scope::Target;
use crate::arch::{KernelArch, Native};
use crate::limits;
use crate::record::Recorder;
use crate::runwind_core::address::{Address, FileOffset};
use crate::runwind_core::fetch::{self, Step};
use crate::sys::mm::AddressSpace;
use crate::sys::probe::{Probes, Site};
use crate::sys::{charged, errno};
use crate::unwinder::budget::Charge;
use hit::Probe;
pub(crate) use hit::SiteKind;
use store::SharedStore;
use tracepoint::TracepointProbe;
use watched::Watched;

pub(crate) struct ProbeSpec {
    /// What its hits carry.
    pub(crate) id: u32,
    pub(crate) kind: SiteKind,
    /// An address in the kernel, or in the caller's mapping of a file; or a tracepoint's id.
    pub(crate) address: Address,
    /// An address in the same mapping.
    pub(crate) semaphore: Option<Address>,
    pub(crate) has_stack: bool,
    /// The size of the store, if this probe is the first to need one.
    pub(crate) key_count: u32,
    /// They have been validated for this kind of site.
    pub(crate) steps: KVec<Step>,
}

/// A session's probes. Dropping it detaches them.
pub(crate) struct Probing {
    probes: Probes<Probe>,
    tracepoints: KVVec<TracepointProbe>,
    store: Option<Arc<SharedStore>>,
    watched: Arc<Watched>,
}

impl Probing {
    pub(crate) fn new() -> Result<Self> {
        let (probes, tracepoints) = (Probes::new(), KVVec::new());
        Ok(Self { probes, tracepoints, store: None, watched: Watched::new()? })
    }

    /// Extends the tracepoints to the CPUs that have come online.
    pub(crate) fn follow_hotplug(&mut self) {
        for tracepoint in self.tracepoints.iter_mut() {
            // The next call tries again.
            let _ = tracepoint.cover_online_cpus();
        }
    }

    /// The hits for which the kernel could not run a handler.
    pub(crate) fn missed(&self) -> u64 {
        self.probes.missed()
    }

    /// Makes the hits of `target` count.
    pub(crate) fn watch(&mut self, recorder: &Arc<Recorder>, target: &Target) -> Result {
        // Breakpoints are placed when a probe is attached, or a file is mapped, and never later.
        let maps_anew = matches!(target, Target::Thread(_, inheritance) if inheritance.on_exec);
        if self.probes.user_count() > 0 && !maps_anew {
            return Err(EBUSY);
        }
        self.watched.scope.add(target, recorder)
    }

    /// `space` is the caller's.
    pub(crate) fn attach(
        &mut self,
        recorder: &Arc<Recorder>,
        space: &AddressSpace<'_>,
        ProbeSpec { id, kind, address, semaphore, has_stack, key_count, steps }: ProbeSpec,
    ) -> Result {
        let (site, pool_size) = match kind {
            SiteKind::User => (Some(site_in_file(space, address, semaphore)?), 0),
            SiteKind::Kernel => (Some(Site::Kernel(address)), 0),
            SiteKind::KernelReturn => {
                let calls = nr_cpu_ids().saturating_add(limits::ACTIVE_CALLS);
                let size = objpool_size(calls as usize).ok_or(ENOMEM)?;
                (Some(Site::KernelReturn(address, calls)), size)
            }
            SiteKind::Tracepoint if !recorder.shows_kernel() => return Err(EACCES),
            SiteKind::Tracepoint => {
                (None, (nr_cpu_ids() as usize).saturating_mul(tracepoint::EVENT_SIZE))
            }
        };
        let in_kernel = self.probes.kernel_count().saturating_add(self.tracepoints.len());
        let is_full = match kind {
            SiteKind::User => self.probes.user_count() >= limits::MAX_USER_PROBES,
            _ => in_kernel >= limits::MAX_KERNEL_PROBES,
        };
        if is_full {
            return Err(ENOSPC);
        }
        let budget = &recorder.unwinder.budget;
        if self.store.is_none() && fetch::needs_store(&steps) {
            self.store = Some(SharedStore::new(key_count, budget)?);
        }
        let size = size_of_val(steps.as_slice()).saturating_add(size_of::<Probe>());
        let _charge = Charge::for_request(budget, size.saturating_add(pool_size))?;
        let (recorder, watched, store) =
            (recorder.clone(), self.watched.clone(), self.store.clone());
        let probe = Probe { id, kind, has_stack, steps, store, _charge, watched, recorder };
        let attached = match site {
            Some(site) => self.watched.while_attaching(space, || self.probes.attach(site, probe)),
            None => TracepointProbe::attach(address.0, probe)
                .and_then(|attached| Ok(self.tracepoints.push(attached, charged())?)),
        };
        // The kernel has several words for an instruction that it will not probe.
        attached.map_err(|error| match error {
            EINVAL | ENOEXEC | ENOTSUPP | EBUSY | ENOENT => errno!(EOPNOTSUPP),
            other => other,
        })
    }
}

/// What the kernel allocates for a kretprobe, and charges to nobody. Each possible CPU has whole
/// pages for a ring that can hold all of the `calls`, and for its share of their instances.
fn objpool_size(calls: usize) -> Option<usize> {
    const INSTANCE_SIZE: usize = 64;
    let cpus = nr_cpu_ids() as usize;
    let ring = calls.checked_next_power_of_two()?.checked_mul(size_of::<usize>())?;
    let instances = calls.checked_div(cpus)?.checked_add(2)?.checked_mul(INSTANCE_SIZE)?;
    ring.checked_add(instances)?.checked_next_multiple_of(PAGE_SIZE)?.checked_mul(cpus)
}

/// The place in its file of the byte at `address`, in a mapping that can take a breakpoint.
fn site_in_file(
    space: &AddressSpace<'_>,
    address: Address,
    semaphore: Option<Address>,
) -> Result<Site> {
    let vma = space.vma(address).ok_or(EFAULT)?;
    let offset = |address: Address| FileOffset(address.0.wrapping_sub(vma.file_base().0));
    if semaphore.is_some_and(|at| !(vma.start..vma.end).contains(&at) || at.0 % 2 != 0) {
        return Err(EINVAL);
    }
    let (instruction, semaphore) = (offset(address), semaphore.map(offset));
    let file = vma.file.filter(|_| vma.takes_breakpoints).ok_or(ENOENT)?;
    refuse_system_call(address)?;
    Ok(Site::User(file, instruction, semaphore))
}

/// The kernel steps a copy of a probed instruction. A system call leaves that step unfinished: a
/// child starts in the copy and dies, and an exec makes the kernel warn.
fn refuse_system_call(Address(address): Address) -> Result {
    'calls: for call in Native::PROBEABLE_SYSTEM_CALLS {
        let mut code = UserSlice::new(UserPtr::from_addr(address as usize), call.len()).reader();
        // The mapping may end after a shorter instruction.
        for &byte in *call {
            if code.read::<u8>()? != byte {
                continue 'calls;
            }
        }
        return Err(errno!(EOPNOTSUPP));
    }
    Ok(())
}

impl Drop for Probing {
    fn drop(&mut self) {
        TracepointProbe::detach_all(core::mem::take(&mut self.tracepoints));
    }
}
