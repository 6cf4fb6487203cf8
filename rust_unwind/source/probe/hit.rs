// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What happens when a thread reaches a probe.

use kernel::prelude::*;
use kernel::sync::Arc;

use super::watched::Watched;
use crate::budget::Charge;
use crate::record::{self, echo, Origin, Recorder, Sample};
use crate::runwind_core::address::Address;
use crate::runwind_core::fetch::{self, Machine, Space, Step, VALUE_BYTES};
use crate::runwind_core::step::Memory;
use crate::sys::mm::AddressSpace;
use crate::sys::probe::{self, Handler, Hit};
use crate::sys::task::{self, Thread};
use crate::sys::user_memory::UserMemory;
use crate::sys::{self, plain};
use crate::{arch, limits};

/// How far behind a probe the kernel's unwinder may place its frame: ftrace's call lies between.
const PROBE_REACH: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    User,
    Kernel,
    KernelReturn,
}

pub(super) struct Probe {
    pub(super) id: u32,
    pub(super) kind: Kind,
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

    fn hit(&self, hit: &Hit<'_>) {
        if !self.recorder.admits(Thread(current!())) {
            return;
        }
        match self.kind {
            Kind::User => self.hit_in_program(hit),
            // Lockdown may have begun since the probe was attached.
            _ if self.recorder.shows_kernel() => self.hit_in_kernel(hit),
            _ => {}
        }
    }
}

impl Probe {
    /// `None` if a step says that this is no hit. Any context that `read` allows.
    fn fetch<'a>(
        &self,
        hit: &Hit<'_>,
        read: impl Fn(Space, Address, &mut [u8]) -> bool,
        room: &'a mut [u64; VALUE_BYTES / 8],
    ) -> Option<record::Kind<'a>> {
        let bytes = plain::bytes_mut(room).first_chunk_mut()?;
        let size = fetch::run(&self.steps, &AtProbe { hit, read }, bytes)?;
        let value_count = fetch::value_count(&self.steps) as u32;
        Some(record::Kind::Hit { probe: self.id, value_count, values: room.get(..size / 8)? })
    }

    fn record(&self, origin: Origin, kernel: &[u64], kind: record::Kind<'_>) {
        let current = current!();
        let sample = Sample { thread: Thread(current), time: sys::now(), kernel, kind };
        Recorder::record_any(self.recorder.as_arc_borrow(), origin, &sample);
    }

    /// Sleeps.
    fn hit_in_program(&self, hit: &Hit<'_>) {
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
    fn hit_in_kernel(&self, hit: &Hit<'_>) {
        let read = |space, address, buffer: &mut [u8]| match space {
            Space::User => probe::read_user(address, buffer),
            Space::Kernel => probe::read_kernel(address, buffer),
        };
        let (mut room, mut frames) = ([0; VALUE_BYTES / 8], [0; limits::KERNEL_DEPTH]);
        let Some(kind) = self.fetch(hit, read, &mut room) else { return };
        let kernel = self.kernel_stack(hit, &mut frames);
        let is_echo = echo::is_caused_by_walk(kernel, hit.are_interrupts_off);
        self.record(if is_echo { Origin::EchoOfWalk } else { Origin::KernelProbe }, kernel, kind);
    }

    /// The probe's address and its callers, without the frames of the probe itself. Any context.
    fn kernel_stack<'a>(&self, hit: &Hit<'_>, buffer: &'a mut [u64]) -> &'a [u64] {
        // The entries before the probed frame make room for the two that may be missing.
        const SPARE: usize = 2;
        let depth = task::own_kernel_stack(buffer).len().max(SPARE);
        let pc = hit.registers.pc;
        let mut frames = buffer.iter().take(depth).enumerate().skip(SPARE);
        let found = frames.find(|(_, &at)| at.wrapping_sub(pc) < PROBE_REACH).map(|it| it.0);
        let mut start = found.map_or(depth, |index| index.saturating_add(1));

        // A function that has no frame yet, or no more, is its caller's to the kernel's unwinder.
        let link = arch::LINK_REGISTER.and_then(|number| hit.registers.words.get(number).copied());
        let next = buffer.get(start..depth).and_then(<[u64]>::first).copied();
        let caller = match self.kind {
            Kind::KernelReturn => Some(pc),
            _ => link.filter(|&link| hit.is_kernel_entry && next != Some(link)),
        };
        for frame in [caller, Some(hit.address.0)].into_iter().flatten() {
            start = start.saturating_sub(1);
            buffer.get_mut(start).into_iter().for_each(|slot| *slot = frame);
        }
        buffer.get(start..depth).unwrap_or_default()
    }
}

struct AtProbe<'a, R> {
    hit: &'a Hit<'a>,
    read: R,
}

impl<R: Fn(Space, Address, &mut [u8]) -> bool> Machine for AtProbe<'_, R> {
    fn register(&self, number: u64) -> Option<u64> {
        // The number was checked when the probe was attached, so there is nothing to mispredict.
        self.hit.registers.words.get(number as usize % arch::REGISTER_COUNT).copied()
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
