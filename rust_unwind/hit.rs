// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What happens when a thread reaches a probe.

use kernel::prelude::*;
use kernel::sync::Arc;

use crate::budget::Charge;
use crate::deferred::{self, Joined};
use crate::probing::Scope;
use crate::queue::HitDetails;
use crate::session::Session;
use crate::stream::{Stream, NO_COOKIE};
use crate::sys::mm::AddressSpace;
use crate::sys::plain;
use crate::sys::probe::{self, Handler, Hit};
use crate::sys::task::{self, Thread};
use crate::sys::user_memory::UserMemory;
use crate::unwind::address::Address;
use crate::unwind::fetch::{self, Machine, Space, Step, VALUE_BYTES};
use crate::unwind::step::Memory;
use crate::{arch, echo, limits, uapi};

/// How far behind a probe the kernel's unwinder may place its frame: ftrace's call lies between.
const PROBE_REACH: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    User,
    Kernel,
    KernelReturn,
}

pub(crate) struct Probe {
    pub(crate) id: u32,
    pub(crate) kind: Kind,
    pub(crate) steps: KVec<Step>,
    pub(crate) _charge: Charge,
    pub(crate) scope: Arc<Scope>,
    pub(crate) session: Arc<Session>,
}

impl Handler for Probe {
    fn wants_current(&self) -> bool {
        self.scope.has_current()
    }

    fn wants_space(&self, id: usize) -> bool {
        self.scope.has_space(id)
    }

    fn hit(&self, hit: &Hit<'_>) {
        let wanted = self.session.admits(Thread(current!()));
        let Some(stream) = self.session.stream().filter(|_| wanted) else { return };
        match self.kind {
            Kind::User => self.hit_in_program(stream, hit),
            _ => self.hit_in_kernel(stream, hit),
        };
    }
}

impl Probe {
    /// Any context that `read` allows.
    fn fetch<'a>(
        &self,
        hit: &Hit<'_>,
        read: impl Fn(Space, Address, &mut [u8]) -> bool,
        room: &'a mut [u64; VALUE_BYTES / 8],
    ) -> Option<HitDetails<'a>> {
        let bytes = plain::bytes_mut(room).first_chunk_mut()?;
        let size = fetch::run(&self.steps, &AtProbe { hit, read }, bytes)?;
        let value_count = fetch::value_count(&self.steps) as u32;
        Some(HitDetails { probe: self.id, flags: 0, value_count, values: room.get(..size / 8)? })
    }

    /// The kernel may emulate the instruction next, so the walk cannot wait. Sleeps.
    fn hit_in_program(&self, stream: &Stream, hit: &Hit<'_>) -> Option<()> {
        let current = current!();
        let space = AddressSpace::of(current)?;
        let mut room = [0; VALUE_BYTES / 8];
        let details = {
            let memory = UserMemory::new(&space);
            self.fetch(hit, |_, at, buffer| memory.read(at, buffer).is_ok(), &mut room)?
        };
        let cookie = stream.new_cookie();
        stream.write_hit(&self.session, cookie, &[], details).then_some(())?;
        stream.trace(&self.session, cookie, Thread(current), &space)?.commit(1, false);
        Some(())
    }

    /// Any context.
    fn hit_in_kernel(&self, stream: &Stream, hit: &Hit<'_>) -> Option<()> {
        let session = &self.session;
        // Lockdown may have begun since the probe was attached.
        session.shows_kernel().then_some(())?;
        let read = |space, address, buffer: &mut [u8]| match space {
            Space::User => probe::read_user(address, buffer),
            Space::Kernel => probe::read_kernel(address, buffer),
        };
        let (mut room, mut frames) = ([0; VALUE_BYTES / 8], [0; limits::KERNEL_DEPTH]);
        let mut details = self.fetch(hit, read, &mut room)?;
        let kernel = self.kernel_stack(hit, &mut frames);

        let may_queue = !echo::is_caused_by_walk(kernel, hit.are_interrupts_off);
        let joined = match deferred::is_at_work() {
            // The call is the module's own, so the program's stack does not explain it.
            true => Joined::Refused,
            false => {
                stream.deferred.join(session.as_arc_borrow(), may_queue, || stream.new_cookie())
            }
        };
        let cookie = match joined {
            Joined::Walk(pending) => pending.cookie(),
            Joined::NoUserStack => NO_COOKIE,
            Joined::Refused | Joined::NoRoom => {
                details.flags = uapi::RUST_UNWIND_HIT_NOT_REACHED;
                NO_COOKIE
            }
        };
        let written = stream.write_hit(session, cookie, kernel, details);
        if let Joined::Walk(pending) = joined {
            pending.mark_probed();
            written.then(|| pending.count_sample());
        }
        Some(())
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
