// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Attaching a session's probes. Sleeping contexts only.

mod hit;
mod watched;

use core::num::NonZeroU32;

use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::Arc;

use super::scope::Target;
use crate::argument::{reserved, user_slice};
use crate::budget::Charge;
use crate::record::Recorder;
use crate::runwind_core::address::{Address, FileOffset};
use crate::runwind_core::fetch::{self, Invalid, Operation, Step};
use crate::sys::mm::AddressSpace;
use crate::sys::probe::{Place, Probes};
use crate::sys::{self, charged, errno, plain};
use crate::{arch, limits, uapi};
use hit::{Kind, Probe};
use watched::Watched;

pub(crate) const PROBE_FLAGS: u32 = uapi::RUST_UNWIND_PROBE_KERNEL | uapi::RUST_UNWIND_PROBE_RETURN;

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

    /// WATCH.
    pub(crate) fn watch(&mut self, recorder: &Arc<Recorder>, target: &Target) -> Result {
        // Breakpoints are placed when a probe is attached, or a file is mapped, and never later.
        let maps_anew = matches!(target, Target::Thread(_, reach) if reach.on_exec);
        if self.probes.user_count() > 0 && !maps_anew {
            return Err(EBUSY);
        }
        self.watched.scope.add(target, recorder)
    }

    /// ATTACH.
    pub(crate) fn attach(
        &mut self,
        recorder: &Arc<Recorder>,
        space: &AddressSpace<'_>,
        request: &uapi::rust_unwind_probe,
    ) -> Result {
        const KERNEL_RETURN: u32 = PROBE_FLAGS;
        let address = Address(request.address);
        let (kind, place, pool_size) = match request.flags {
            0 => (Kind::User, place_in_file(space, address)?, 0),
            uapi::RUST_UNWIND_PROBE_KERNEL => (Kind::Kernel, Place::Kernel(address), 0),
            KERNEL_RETURN => {
                let calls = sys::cpu_limit().saturating_add(limits::ACTIVE_CALLS);
                let place = Place::KernelReturn(address, NonZeroU32::new(calls).ok_or(EINVAL)?);
                (Kind::KernelReturn, place, objpool_size(calls as usize).ok_or(ENOMEM)?)
            }
            _ => return Err(EINVAL),
        };
        let is_full = match kind {
            Kind::User => self.probes.user_count() >= limits::MAX_USER_PROBES,
            _ => self.probes.kernel_count() >= limits::MAX_KERNEL_PROBES,
        };
        if is_full {
            return Err(ENOSPC);
        }
        let (recorder, watched) = (recorder.clone(), self.watched.clone());
        let steps = steps(request, kind)?;
        let size = size_of_val(steps.as_slice()).saturating_add(size_of::<Probe>());
        let _charge =
            Charge::for_request(&recorder.unwinder.budget, size.saturating_add(pool_size))?;
        let probe = Probe { id: request.id, kind, steps, _charge, watched, recorder };
        let attached = self.watched.while_attaching(space, || self.probes.attach(place, probe));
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
    let cpus = sys::cpu_limit() as usize;
    let ring = calls.checked_next_power_of_two()?.checked_mul(size_of::<usize>())?;
    let instances = calls.checked_div(cpus)?.checked_add(2)?.checked_mul(INSTANCE_SIZE)?;
    ring.checked_add(instances)?.checked_next_multiple_of(PAGE_SIZE)?.checked_mul(cpus)
}

/// The place in its file of the byte at `address`, in a mapping that can take a breakpoint.
fn place_in_file(space: &AddressSpace<'_>, address: Address) -> Result<Place> {
    let vma = space.vma(address).ok_or(EFAULT)?;
    let offset = FileOffset(address.0.wrapping_sub(vma.file_base().0));
    Ok(Place::User(vma.file.filter(|_| vma.takes_breakpoints).ok_or(ENOENT)?, offset))
}

fn steps(request: &uapi::rust_unwind_probe, kind: Kind) -> Result<KVec<Step>> {
    let count = request.step_count as usize;
    if count > fetch::MAX_STEPS {
        return Err(ERANGE);
    }
    let mut raw = KVec::from_elem(uapi::rust_unwind_step::default(), count, charged())?;
    let bytes = plain::bytes_mut(&mut raw);
    user_slice(request.steps, bytes.len()).reader().read_slice(bytes)?;
    let mut steps = KVec::with_capacity(count, charged())?;
    for step in raw {
        reserved(step.reserved)?;
        let operation = Operation::from_code(step.operation).ok_or(EINVAL)?;
        steps.push(Step { operation, operand: step.operand }, charged())?;
    }
    match fetch::validate(&steps, arch::GENERAL_REGISTERS, kind != Kind::User) {
        Ok(()) => Ok(steps),
        Err(Invalid::TooLarge) => Err(ERANGE),
        Err(Invalid::Malformed | Invalid::ReadsKernel) => Err(EINVAL),
    }
}
