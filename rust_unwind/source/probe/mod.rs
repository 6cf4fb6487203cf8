// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Attaching a session's probes. Sleeping contexts only.

mod hit;
mod kernel_stack;
mod watched;

use kernel::cpu::nr_cpu_ids;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::Arc;

use super::scope::Target;
use crate::limits;
use crate::record::Recorder;
use crate::runwind_core::address::{Address, FileOffset};
use crate::runwind_core::fetch::Step;
use crate::sys::errno;
use crate::sys::mm::AddressSpace;
use crate::sys::probe::{Probes, Site};
use crate::unwinder::budget::Charge;
use hit::Probe;
pub(crate) use hit::SiteKind;
use watched::Watched;

pub(crate) struct ProbeSpec {
    /// What its hits carry.
    pub(crate) id: u32,
    pub(crate) kind: SiteKind,
    /// An address in the kernel, or in the caller's mapping of a file.
    pub(crate) address: Address,
    /// They have been validated for this kind of site.
    pub(crate) steps: KVec<Step>,
}

/// A session's probes. Dropping it detaches them.
pub(crate) struct Probing {
    probes: Probes<Probe>,
    watched: Arc<Watched>,
}

impl Probing {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self { probes: Probes::new(), watched: Watched::new()? })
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
        ProbeSpec { id, kind, address, steps }: ProbeSpec,
    ) -> Result {
        let (site, pool_size) = match kind {
            SiteKind::User => (site_in_file(space, address)?, 0),
            SiteKind::Kernel => (Site::Kernel(address), 0),
            SiteKind::KernelReturn => {
                let calls = nr_cpu_ids().saturating_add(limits::ACTIVE_CALLS);
                (Site::KernelReturn(address, calls), objpool_size(calls as usize).ok_or(ENOMEM)?)
            }
        };
        let is_full = match kind {
            SiteKind::User => self.probes.user_count() >= limits::MAX_USER_PROBES,
            _ => self.probes.kernel_count() >= limits::MAX_KERNEL_PROBES,
        };
        if is_full {
            return Err(ENOSPC);
        }
        let (recorder, watched) = (recorder.clone(), self.watched.clone());
        let size = size_of_val(steps.as_slice()).saturating_add(size_of::<Probe>());
        let _charge =
            Charge::for_request(&recorder.unwinder.budget, size.saturating_add(pool_size))?;
        let probe = Probe { id, kind, steps, _charge, watched, recorder };
        let attached = self.watched.while_attaching(space, || self.probes.attach(site, probe));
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
fn site_in_file(space: &AddressSpace<'_>, address: Address) -> Result<Site> {
    let vma = space.vma(address).ok_or(EFAULT)?;
    let offset = FileOffset(address.0.wrapping_sub(vma.file_base().0));
    Ok(Site::User(vma.file.filter(|_| vma.takes_breakpoints).ok_or(ENOENT)?, offset))
}
