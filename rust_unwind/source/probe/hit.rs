// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What happens when a thread reaches a probe.

use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::transmute::AsBytes;

use super::kernel_stack::{self, Caller};
use super::store::SharedStore;
use super::watched::Watched;
use crate::arch::{KernelArch, Native};
use crate::record::{self, Kind, Origin, Recorder, Sample};
use crate::runwind_core::address::Address;
use crate::runwind_core::arch::Arch;
use crate::runwind_core::fetch::store::Owner;
use crate::runwind_core::fetch::{self, History, Machine, Space, Step, VALUE_BYTES};
use crate::runwind_core::step::Memory;
use crate::sys::interrupt::Interrupted;
use crate::sys::mm::AddressSpace;
use crate::sys::probe::{self, Handler, Hit};
use crate::sys::sched;
use crate::sys::task::{self, Thread};
use crate::sys::user_memory::UserMemory;
use crate::unwinder::budget::Charge;
use crate::{limits, sys};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SiteKind {
    User,
    Kernel,
    KernelReturn,
    Tracepoint,
}

pub(super) struct Probe {
    pub(super) id: u32,
    pub(super) kind: SiteKind,
    pub(super) has_stack: bool,
    pub(super) steps: KVec<Step>,
    /// There is one if its steps need that.
    pub(super) store: Option<Arc<SharedStore>>,
    pub(super) _charge: Charge,
    pub(super) watched: Arc<Watched>,
    pub(super) recorder: Arc<Recorder>,
}

impl Handler for Probe {
    fn wants_current(&self) -> bool {
        self.watched.scope.has(Thread(current!()))
    }

    fn wants_space(&self, id: usize) -> bool {
        self.watched.has_space(id)
    }

    fn hit(&self, hit: &Hit) {
        if !self.recorder.admits(Thread(current!())) {
            return;
        }
        match self.kind {
            SiteKind::User => self.hit_in_program(hit),
            // Lockdown may have begun since the probe was attached.
            _ if self.recorder.shows_kernel() => self.hit_in_kernel(hit),
            _ => {}
        }
    }
}

impl Probe {
    /// Runs the steps, and has `record` record the hit unless they rule it out. Any context that
    /// `read` allows.
    fn run(
        &self,
        hit: &Hit,
        read: impl Fn(Space, Address, &mut [u8]) -> bool,
        record: impl FnOnce(Kind<'_>),
    ) -> Option<()> {
        let (machine, (steps, later)) = (AtProbe { hit, read }, fetch::split(&self.steps));
        let mut room = [0u64; VALUE_BYTES / 8];
        let size =
            fetch::run(steps, &machine, self, AsBytes::as_bytes_mut(&mut room).first_chunk_mut()?)?;
        let value_count = fetch::value_count(steps) as u32;
        let kind = Kind::Hit { probe: self.id, value_count, values: room.get(..size / 8)? };
        if self.has_stack {
            record(kind);
        } else {
            self.record(Origin::Stackless, &[], kind);
        }
        fetch::run(later, &machine, self, AsBytes::as_bytes_mut(&mut room).first_chunk_mut()?)
            .map(drop)
    }

    fn record(&self, origin: Origin, kernel: &[u64], kind: Kind<'_>) {
        let current = current!();
        let sample = Sample::new(Thread(current), sys::now(), kernel, kind);
        self.recorder.record_any(origin, &sample);
    }

    /// Sleeps.
    fn hit_in_program(&self, hit: &Hit) {
        let current = current!();
        let Some(space) = AddressSpace::of(current) else { return };
        // Page faults are disabled while a `UserMemory` exists, so none may last until the walk.
        let read = |_, at, buffer: &mut [u8]| UserMemory::new(&space).read(at, buffer).is_ok();
        self.run(hit, read, |kind| self.record(Origin::UserProbe, &[], kind));
    }

    /// Any context.
    fn hit_in_kernel(&self, hit: &Hit) {
        self.run(hit, read_without_faults, |kind| {
            let mut frames = [0; limits::KERNEL_DEPTH];
            let kernel = self.kernel_stack(hit, &mut frames);
            self.record(record::kernel_probe_origin(kernel, hit.are_interrupts_off), kernel, kind);
        });
    }

    /// `origin` is given the kernel stack. Any context.
    pub(super) fn hit_tracepoint(
        &self,
        entry: Address,
        interrupted: &Interrupted<'_>,
        origin: impl FnOnce(&[u64]) -> Origin,
    ) {
        let recorder = &self.recorder;
        if !self.wants_current() || !recorder.admits(Thread(current!())) || !recorder.shows_kernel()
        {
            return;
        }
        self.run(&Hit::of_tracepoint(entry), read_without_faults, |kind| {
            let mut frames = [0; limits::KERNEL_DEPTH];
            let kernel = if interrupted.in_user_mode() {
                &[]
            } else {
                interrupted.kernel_stack(&mut frames)
            };
            self.record(origin(kernel), kernel, kind);
        });
    }

    /// The kernel's keys must outlast an exec, and be found from any thread.
    fn owner(&self) -> Owner {
        if self.kind != SiteKind::User {
            return Owner::default();
        }
        let (process, program) = Thread(current!()).program();
        Owner { process, program }
    }

    /// The probe's address and its callers, without the frames of the probe itself. Any context.
    fn kernel_stack<'a>(&self, hit: &Hit, buffer: &'a mut [u64]) -> &'a [u64] {
        let link = Native::LINK.and_then(|link| hit.registers.words.get(usize::from(link.0)));
        let caller = match link {
            _ if self.kind == SiteKind::KernelReturn => Caller::AtPc,
            Some(&link) if hit.is_kernel_entry => Caller::InLink(link),
            _ => Caller::Traced,
        };
        let depth = task::own_kernel_stack(buffer).len();
        kernel_stack::from_probe(buffer, depth, hit.registers.pc, hit.address.0, caller)
    }
}

fn read_without_faults(space: Space, address: Address, buffer: &mut [u8]) -> bool {
    match space {
        Space::User => probe::read_user(address, buffer),
        Space::Kernel => probe::read_kernel(address, buffer),
    }
}

impl History for Probe {
    fn now(&self) -> u64 {
        sys::now()
    }

    fn keep(&self, key: u64, word: u64) -> bool {
        // Only a probe in a program may sleep.
        let has_ended =
            |process| self.kind == SiteKind::User && sched::find_thread(process).is_none();
        let is_kept =
            self.store.as_ref().is_some_and(|store| store.keep(self.owner(), key, word, has_ended));
        if !is_kept {
            self.recorder.counters.count_lost(1);
        }
        is_kept
    }

    fn take(&self, key: u64) -> Option<u64> {
        self.store.as_ref()?.take(self.owner(), key)
    }

    fn sample(&self, stratum: u64, amount: u64, period: u64) -> u64 {
        self.store
            .as_ref()
            .map_or(amount, |store| store.sample(self.owner(), stratum, amount, period))
    }
}

struct AtProbe<'a, R> {
    hit: &'a Hit,
    read: R,
}

impl<R: Fn(Space, Address, &mut [u8]) -> bool> Machine for AtProbe<'_, R> {
    fn register(&self, number: u64) -> Option<u64> {
        // The number was checked when the probe was attached, so there is nothing to mispredict.
        self.hit.registers.words.get(number as usize % Native::REGISTER_COUNT).copied()
    }

    fn address(&self) -> u64 {
        self.hit.address.0
    }

    fn flags(&self) -> u64 {
        self.hit.registers.flags
    }

    fn read(&self, space: Space, address: u64, buffer: &mut [u8]) -> bool {
        (self.read)(space, Address(address), buffer)
    }
}
