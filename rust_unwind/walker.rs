// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs the core's walk on a thread, with buffers that each CPU keeps. Sleeping contexts only.

use kernel::prelude::*;

use crate::arch::Native;
use crate::code_map::{self, CodeMap, RegionCache};
use crate::session::Session;
use crate::sys::mm::AddressSpace;
use crate::sys::shelf::Shelf;
use crate::sys::task::{Thread, UserRegisters};
use crate::sys::user_memory::UserMemory;
use crate::sys::{self, charged, filled, uncharged};
use crate::unwind::step::Cursor;
use crate::unwind::trace::{End, Frame, FrameWords, Method};
use crate::unwind::trail::{Footprint, Trail, TRAIL_LENGTH};
use crate::unwind::walk::{walk, Outcome};

struct Scratch {
    frames: KVVec<FrameWords>,
    regions: RegionCache,
    trail: Trail<KVVec<Footprint>>,
}

impl Scratch {
    #[cold]
    fn new() -> Result<KBox<Self>> {
        let trail = Trail::new(filled(TRAIL_LENGTH, uncharged(), Footprint::default)?);
        let scratch = Self { frames: KVVec::new(), regions: RegionCache::default(), trail };
        Ok(KBox::new(scratch, uncharged())?)
    }
}

/// A finished walk, and what a hand-off would need.
pub(crate) struct Walk<'a> {
    pub(crate) frames: &'a [FrameWords],
    pub(crate) outcome: Outcome,
    pub(crate) registers: &'a UserRegisters,
    pub(crate) thread: Thread<'a>,
    pub(crate) space: &'a AddressSpace<'a>,
}

/// Scratch space for each CPU. A walk that finds its CPU's in use makes its own.
pub(crate) struct Walkers(KVVec<Shelf<Scratch>>);

impl Walkers {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(filled(sys::cpu_limit() as usize, charged(), Shelf::new)?))
    }

    /// Unwinds `thread`, and shows `consume` the result. ESRCH means that it is in exec or exit.
    pub(crate) fn walk<T>(
        &self,
        session: &Session,
        thread: Thread<'_>,
        space: &AddressSpace<'_>,
        depth: u32,
        consume: impl FnOnce(&Walk<'_>) -> T,
    ) -> Result<T> {
        let registers =
            thread.user_registers(space).filter(|_| space.has_program()).ok_or(ESRCH)?;
        let shelf = self.0.get(sys::cpu() as usize).ok_or(ENOMEM)?;
        let mut scratch = shelf.replace(None).map_or_else(Scratch::new, Ok)?;
        let Scratch { frames, regions, trail } = &mut *scratch;
        if frames.len() < depth as usize {
            *frames = filled(depth as usize, uncharged(), Default::default)?;
        }
        let frames = frames.get_mut(..depth as usize).ok_or(ENOMEM)?;

        let outcome = {
            let (memory, objects) = (&UserMemory::new(space), &session.objects);
            if registers.compat {
                top_frame_only(&registers, session, memory, frames)
            } else {
                regions.revalidate(space, objects);
                memory.stack.set(regions.stack);
                let mut code = CodeMap { cache: regions, objects, memory, thread };
                let outcome = walk::<Native, _, _>(&registers, memory, &mut code, trail, frames);
                regions.stack = memory.stack.get();
                outcome
            }
        };
        let counters = &session.counters;
        counters.walks.add(1);
        counters.walks_complete.add((outcome.end == End::Outermost).into());
        counters.frames.add(outcome.depth as u64);
        counters.cache_misses.add(outcome.cache_misses.into());

        let frames = frames.get(..outcome.depth).unwrap_or_default();
        let result = consume(&Walk { frames, outcome, registers: &registers, thread, space });
        shelf.replace(Some(scratch));
        Ok(result)
    }
}

/// SFrame has no ABI for 32-bit code, so all but the first frame is left to the hand-off.
fn top_frame_only(
    registers: &UserRegisters,
    session: &Session,
    memory: &UserMemory<'_>,
    frames: &mut [FrameWords],
) -> Outcome {
    let last = Cursor::top::<Native>(registers);
    let region = code_map::resolve(last.pc, &session.objects, memory);
    let (object, base) = region.map_or((Frame::NO_OBJECT, 0), |it| (it.object, it.object_base.0));
    let offset = last.pc.0.wrapping_sub(base);
    let top = Frame { offset, object, method: Method::Registers, interrupted: true };
    let depth = frames.iter_mut().take(1).map(|slot| *slot = top.into()).count();
    Outcome { depth, end: End::NoUnwindData, last, cache_misses: 0 }
}
