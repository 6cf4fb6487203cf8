// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What happens when a thread reaches a probe.

use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::transmute::AsBytes;

use super::kernel_stack::{self, Caller};
use super::watched::Watched;
use crate::arch::{KernelArch, Native};
use crate::record::{self, Kind, Origin, Recorder, Sample};
use crate::runwind_core::address::Address;
use crate::runwind_core::arch::Arch;
use crate::runwind_core::fetch::{self, Machine, Space, Step, VALUE_BYTES};
use crate::runwind_core::step::Memory;
use crate::sys::mm::AddressSpace;
use crate::sys::probe::{self, Handler, Hit};
use crate::sys::task::{self, Thread};
use crate::sys::user_memory::UserMemory;
use crate::unwinder::budget::Charge;
use crate::{limits, sys};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SiteKind {
    User,
    Kernel,
    KernelReturn,
}

pub(super) struct Probe {
    pub(super) id: u32,
    pub(super) kind: SiteKind,
    pub(super) steps: KVec<Step>,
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
    /// Runs the steps. `None` means that this is no hit. Any context that `read` allows.
    fn fetch<'a>(
        &self,
        hit: &Hit,
        read: impl Fn(Space, Address, &mut [u8]) -> bool,
        room: &'a mut [u64; VALUE_BYTES / 8],
    ) -> Option<Kind<'a>> {
        let bytes = AsBytes::as_bytes_mut(room).first_chunk_mut()?;
        let size = fetch::run(&self.steps, &AtProbe { hit, read }, bytes)?;
        let value_count = fetch::value_count(&self.steps) as u32;
        Some(Kind::Hit { probe: self.id, value_count, values: room.get(..size / 8)? })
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
        let mut room = [0; VALUE_BYTES / 8];
        let fetched = {
            let memory = UserMemory::new(&space);
            self.fetch(hit, |_, at, buffer| memory.read(at, buffer).is_ok(), &mut room)
        };
        if let Some(kind) = fetched {
            self.record(Origin::UserProbe, &[], kind);
        }
    }

    /// Any context.
    fn hit_in_kernel(&self, hit: &Hit) {
        let read = |space, address, buffer: &mut [u8]| match space {
            Space::User => probe::read_user(address, buffer),
            Space::Kernel => probe::read_kernel(address, buffer),
        };
        let (mut room, mut frames) = ([0; VALUE_BYTES / 8], [0; limits::KERNEL_DEPTH]);
        let Some(kind) = self.fetch(hit, read, &mut room) else { return };
        let kernel = self.kernel_stack(hit, &mut frames);
        self.record(record::kernel_probe_origin(kernel, hit.are_interrupts_off), kernel, kind);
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
