// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs the core's walk on a thread, with buffers that each CPU keeps. Sleeping contexts only.

use kernel::prelude::*;
use kernel::sync::Arc;

use super::budget::{Budget, Charge};
use super::code_map::{self, CodeMap, RegionCache};
use super::objects::Objects;
use super::{trampolines, Unwinder};
use crate::arch::Native;
use crate::limits;
use crate::runwind_core::frame_cache::{CachedFrame, FrameCache, FRAME_CACHE_LENGTH};
use crate::runwind_core::step::Cursor;
use crate::runwind_core::trace::{End, Frame, FrameWords, Method};
use crate::runwind_core::walk::{walk, Outcome};
use crate::sys::mm::AddressSpace;
use crate::sys::task::{Thread, UserRegisters};
use crate::sys::user_memory::UserMemory;
use crate::sys::{self, filled};

pub(super) struct Scratch {
    frames: KVVec<FrameWords>,
    regions: RegionCache,
    frame_cache: FrameCache<KVVec<CachedFrame>>,
    _charge: Charge,
}

impl Scratch {
    #[cold]
    fn new(budget: &Arc<Budget>, depth: usize) -> Result<KBox<Self>> {
        const FIXED_SIZE: usize = RegionCache::SIZE + FRAME_CACHE_LENGTH * size_of::<CachedFrame>();
        let mut _charge = Charge::nothing(budget);
        _charge.add_for_walk(
            depth.saturating_mul(size_of::<FrameWords>()).saturating_add(FIXED_SIZE),
        )?;
        budget.opener.pay(|flags| {
            let frames = filled(depth, flags, Default::default)?;
            let frame_cache =
                FrameCache::new(filled(FRAME_CACHE_LENGTH, flags, CachedFrame::default)?);
            Ok(KBox::new(
                Self { frames, regions: RegionCache::default(), frame_cache, _charge },
                flags,
            )?)
        })
    }
}

/// A finished walk, and what a hand-off would need.
pub(crate) struct Walk<'a> {
    pub(crate) frames: &'a [FrameWords],
    pub(crate) outcome: Outcome,
    /// The number of the [`Limit`](code_map::Limit) that ended the walk, or else of its `End`.
    pub(crate) end: u32,
    /// Userspace might get further.
    pub(crate) can_go_on: bool,
    pub(crate) registers: &'a UserRegisters,
    pub(crate) thread: Thread<'a>,
    pub(crate) space: &'a AddressSpace<'a>,
}

impl Unwinder {
    /// Frees what the stale regions of each CPU still hold. A CPU that is walking is skipped.
    pub(crate) fn release_stale_regions(&self) {
        for slot in &self.scratch {
            if let Some(mut scratch) = slot.replace(None) {
                scratch.regions.release_if_stale(&self.objects);
                slot.replace(Some(scratch));
            }
        }
    }

    /// Unwinds `thread`, and shows `consume` the result. ESRCH means that it is in exec or exit.
    pub(crate) fn walk<T>(
        &self,
        thread: Thread<'_>,
        space: &AddressSpace<'_>,
        depth: u32,
        consume: impl FnOnce(&Walk<'_>) -> T,
    ) -> Result<T> {
        let mut registers = UserRegisters::default();
        if !thread.read_user_registers(space, &mut registers) || !space.has_program() {
            return Err(ESRCH);
        }
        let slot = self.scratch.get(sys::cpu() as usize).ok_or(ENOMEM)?;
        let budget = &self.budget;
        let kept = slot.replace(None).filter(|kept| kept.frames.len() >= depth as usize);
        let mut scratch = kept.map_or_else(|| Scratch::new(budget, depth as usize), Ok)?;
        let Scratch { frames, regions, frame_cache, .. } = &mut *scratch;
        let frames = frames.get_mut(..depth as usize).ok_or(ENOMEM)?;

        let is_finished =
            |outcome: &Outcome| matches!(outcome.end, End::Outermost | End::DepthLimit);
        let (outcome, limit) = {
            let (memory, objects) = (&UserMemory::new(space), &self.objects);
            if registers.compat {
                trampolines::leave(&mut registers, thread, memory);
                (top_frame_only(&registers, objects, memory, frames), None)
            } else {
                regions.revalidate(space, objects);
                memory.stack.set(regions.stack);
                memory.reads_left.set(limits::WALK_READS);
                let mut code = CodeMap {
                    cache: regions,
                    objects,
                    budget,
                    is_short_of_memory: false,
                    memory,
                    thread,
                };
                let mut may_be_in_trampoline = true;
                let outcome = loop {
                    let outcome =
                        walk::<Native, _, _>(&registers, memory, &mut code, frame_cache, frames);
                    // No rule leads out of the kernel's trampolines, so only then is it worth a look.
                    if outcome.depth != 1
                        || !core::mem::take(&mut may_be_in_trampoline)
                        || !trampolines::leave(&mut registers, thread, memory)
                    {
                        break outcome;
                    }
                };
                let limit = if is_finished(&outcome) { None } else { code.limit_behind(&outcome) };
                regions.stack = memory.stack.get();
                (outcome, limit)
            }
        };
        let counters = &self.counters;
        counters.walks.add(1);
        counters.complete.add((outcome.end == End::Outermost).into());
        counters.frames.add(outcome.depth as u64);
        counters.cache_misses.add(outcome.cache_misses.into());

        let frames = frames.get(..outcome.depth).unwrap_or_default();
        let (end, can_go_on) = (
            limit.map_or(outcome.end as u32, |limit| limit as u32),
            limit.is_none() && !is_finished(&outcome),
        );
        let registers = &registers;
        let result = consume(&Walk { frames, outcome, end, can_go_on, registers, thread, space });
        slot.replace(Some(scratch));
        Ok(result)
    }
}

/// SFrame has no ABI for 32-bit code, so all but the first frame is left to the hand-off.
fn top_frame_only(
    registers: &UserRegisters,
    objects: &Objects,
    memory: &UserMemory<'_>,
    frames: &mut [FrameWords],
) -> Outcome {
    let last = Cursor::top::<Native>(registers);
    let region = code_map::resolve(last.pc, objects, memory);
    let (object, base) =
        region.map_or((Frame::NO_OBJECT, 0), |region| (region.object, region.object_base.0));
    let offset = last.pc.0.wrapping_sub(base);
    let top = Frame { offset, object, method: Method::Registers, interrupted: true };
    if let Some(first) = frames.first_mut() {
        *first = top.into();
    }
    Outcome { depth: frames.len().min(1), end: End::NoUnwindData, last, cache_misses: 0 }
}
