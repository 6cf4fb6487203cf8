// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs the core's walk on a thread, with buffers that each CPU keeps. Sleeping contexts only.

use core::iter::zip;
use core::mem::MaybeUninit;

use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::types::ScopeGuard;

use super::budget::{Budget, Charge, GrownBuffer};
use super::code_map::CodeMap;
use super::interpreter::Entries;
use super::spaces::{KnownSpace, Spaces};
use super::{trampolines, Unwinder};
use crate::arch::Native;
use crate::limits;
use crate::runwind_core::frame_cache::{CachedFrame, FrameCache, FRAME_CACHE_LENGTH};
use crate::runwind_core::interpreter::Links;
use crate::runwind_core::step::Cursor;
use crate::runwind_core::trace::{End, Frame, FrameWords, Method, PlacedFrame};
use crate::runwind_core::walk::{walk, walk_linked, Outcome};
use crate::sys::filled;
use crate::sys::mm::AddressSpace;
use crate::sys::task::{Thread, UserRegisters};
use crate::sys::user_memory::UserMemory;

pub(super) struct Scratch {
    frames: KVVec<FrameWords>,
    spaces: Spaces,
    frame_cache: FrameCache<KVVec<CachedFrame>>,
    /// These two are for processes that have an interpreter.
    placed: Placed,
    entries: Entries,
    _charge: Charge,
}

impl Scratch {
    #[cold]
    fn new(budget: &Arc<Budget>, depth: usize) -> Result<KBox<Self>> {
        const FIXED_SIZE: usize = FRAME_CACHE_LENGTH * size_of::<CachedFrame>();
        let mut _charge = Charge::nothing(budget);
        _charge.add_for_walk(
            depth.saturating_mul(size_of::<FrameWords>()).saturating_add(FIXED_SIZE),
        )?;
        budget.opener.pay(|flags| {
            let frames = filled(depth, flags, Default::default)?;
            let frame_cache =
                FrameCache::new(filled(FRAME_CACHE_LENGTH, flags, CachedFrame::default)?);
            let (spaces, (placed, entries)) = (Spaces::new(budget), Default::default());
            Ok(KBox::new(Self { frames, spaces, frame_cache, placed, entries, _charge }, flags)?)
        })
    }
}

/// Why a thread is walked. Each round can only ask for a later one, so there are at most three.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Round {
    First,
    /// The process has turned out to have another interpreter.
    Placed,
    /// The interpreters' entries are of this stack, and have links.
    Linked,
}

/// A finished walk, and what a hand-off would need.
pub(crate) struct Walk<'a> {
    pub(crate) frames: &'a [FrameWords],
    /// It is there if the process was known to have an interpreter.
    placed: Option<&'a Placed>,
    pub(crate) round: Round,
    /// The most frames that were asked for.
    pub(crate) depth: usize,
    pub(crate) outcome: &'a Outcome,
    /// The number of the [`Limit`](super::code_map::Limit) that ended the walk, or else of its `End`.
    pub(crate) end: u32,
    /// Userspace might get further.
    pub(crate) can_go_on: bool,
    pub(crate) registers: &'a UserRegisters,
    pub(crate) thread: Thread<'a>,
    pub(crate) space: &'a AddressSpace<'a>,
}

impl<'a> Walk<'a> {
    /// Those of the frames, in a process with an interpreter.
    pub(crate) fn stack_pointers(&self) -> &'a [u64] {
        let all = self.placed.map(|placed| placed.stack_pointers.as_slice());
        all.and_then(|all| all.get(..self.frames.len())).unwrap_or_default()
    }

    /// The first frame of generated code, in such a process.
    pub(crate) fn generated(&self) -> Option<&'a Cursor> {
        self.placed?.generated.as_ref()
    }
}

impl Unwinder {
    /// Frees what each CPU still holds of things that are gone. On an idle one the next walk, which
    /// would do so, may never come. A CPU that is walking is skipped.
    pub(crate) fn release_stale_regions(&self) {
        for walker in self.walkers.iter() {
            if let Some(mut scratch) = walker.scratch.replace(None) {
                scratch.spaces.prune(&self.objects);
                walker.scratch.replace(Some(scratch));
            }
        }
    }

    /// Unwinds `thread`, and shows `consume` the result, which may ask for another round. ESRCH means
    /// that it is in exec or exit.
    #[inline(always)]
    pub(crate) fn walk(
        &self,
        thread: Thread<'_>,
        space: &AddressSpace<'_>,
        depth: u32,
        mut consume: impl FnMut(&Walk<'_>, &mut KnownSpace, &mut Entries) -> Option<Round>,
    ) -> Result {
        let mut place = MaybeUninit::uninit();
        let registers = thread.user_registers(space, &mut place);
        let registers = registers.filter(|_| space.has_program()).ok_or(ESRCH)?;
        let walker = self.walkers.here().ok_or(ENOMEM)?;
        let kept = walker.scratch.replace(None).filter(|kept| kept.frames.len() >= depth as usize);
        let scratch = kept.map_or_else(|| Scratch::new(&self.budget, depth as usize), Ok)?;
        let mut scratch =
            ScopeGuard::new_with_data(scratch, |used| drop(walker.scratch.replace(Some(used))));
        let Scratch { frames, spaces, frame_cache, placed, entries, .. } = &mut **scratch;
        let frames = frames.get_mut(..depth as usize).ok_or(ENOMEM)?;
        let (known, is_unchanged) = spaces.open(space, &self.objects)?;
        if !is_unchanged {
            frame_cache.forget();
        }

        let (mut round, mut has_left_trampoline) = (Round::First, false);
        // Only `consume` removes an interpreter, so a round meets the first one at most once.
        loop {
            let (outcome, is_placed, limit);
            {
                let memory = &UserMemory::with_windows(space, &known.windows);
                memory.reads_left.set(limits::WALK_READS);
                let code = &mut CodeMap::new(known, &self.objects, memory, thread);
                is_placed = !registers.compat && code.has_interpreters();
                if is_placed {
                    let links = (round == Round::Linked).then(|| entries.links()).flatten();
                    placed.make_room(&self.budget, frames.len())?;
                    outcome = placed.walk(registers, memory, code, frame_cache, frames, links);
                } else if registers.compat {
                    outcome = top_frame_only(registers, code, frames);
                } else {
                    outcome = walk::<Native, _, _>(registers, memory, code, frame_cache, frames);
                    if code.has_interpreters() {
                        continue;
                    }
                }
                // No rule leads out of the kernel's trampolines, so only then is it worth a look.
                if outcome.depth == 1
                    && !has_left_trampoline
                    && trampolines::leave(registers, thread, memory)
                {
                    has_left_trampoline = true;
                    continue;
                }
                limit = if is_finished(&outcome) { None } else { code.limit_behind(&outcome) };
                if let Some(windows) = memory.moved_windows() {
                    known.windows = windows;
                }
            }

            let walk = Walk {
                frames: frames.get(..outcome.depth).unwrap_or_default(),
                placed: is_placed.then_some(placed),
                round,
                depth: depth as usize,
                outcome: &outcome,
                end: limit.map_or(outcome.end as u32, |limit| limit as u32),
                can_go_on: limit.is_none() && !is_finished(&outcome),
                registers,
                thread,
                space,
            };
            let Some(next) = consume(&walk, known, entries) else {
                walker.walks.add(1);
                walker.complete.add((outcome.end == End::Outermost).into());
                walker.frames.add(outcome.depth as u64);
                walker.cache_misses.add(outcome.cache_misses.into());
                return Ok(());
            };
            round = Some(next).filter(|&next| next > round).ok_or(EINVAL)?;
        }
    }
}

#[inline(always)]
fn is_finished(outcome: &Outcome) -> bool {
    matches!(outcome.end, End::Outermost | End::DepthLimit)
}

/// What a walk keeps besides in a process with an interpreter. No other should pay for that.
#[derive(Default)]
struct Placed {
    frames: GrownBuffer<PlacedFrame>,
    stack_pointers: GrownBuffer<u64>,
    generated: Option<Cursor>,
}

impl Placed {
    #[inline(always)]
    fn make_room(&mut self, budget: &Arc<Budget>, depth: usize) -> Result {
        self.frames.make_room(budget, depth).and(self.stack_pointers.make_room(budget, depth))
    }

    #[inline(never)]
    fn walk<'a>(
        &mut self,
        registers: &UserRegisters,
        memory: &UserMemory<'a>,
        code: &mut CodeMap<'a>,
        frame_cache: &mut FrameCache<KVVec<CachedFrame>>,
        frames: &mut [FrameWords],
        mut links: Option<Links<'_>>,
    ) -> Outcome {
        self.generated = None;
        let link = |frame: &Cursor| {
            self.generated.get_or_insert(*frame);
            links.as_mut()?.record_for(frame.sp.0)
        };
        let placed = self.frames.first(frames.len());
        let outcome =
            walk_linked::<Native, _, _>(registers, memory, code, frame_cache, placed, link);
        split(placed, frames, self.stack_pointers.first(outcome.depth));
        outcome
    }
}

/// As arguments, the three are known not to overlap.
#[inline(never)]
fn split(placed: &[PlacedFrame], frames: &mut [FrameWords], stack_pointers: &mut [u64]) {
    for (&[offset, fields, sp], (frame, stack_pointer)) in zip(placed, zip(frames, stack_pointers))
    {
        (*frame, *stack_pointer) = ([offset, fields], sp);
    }
}

/// SFrame has no ABI for 32-bit code, so all but the first frame is left to the hand-off.
#[cold]
fn top_frame_only(
    registers: &UserRegisters,
    code: &mut CodeMap<'_>,
    frames: &mut [FrameWords],
) -> Outcome {
    let last = Cursor::top::<Native>(registers);
    let region = code.find(last.pc);
    let (object, base) =
        region.map_or((Frame::NO_OBJECT, 0), |region| (region.object, region.object_base.0));
    let offset = last.pc.0.wrapping_sub(base);
    let top = Frame { offset, object, method: Method::Registers, interrupted: true };
    if let Some(first) = frames.first_mut() {
        *first = top.into();
    }
    Outcome { depth: frames.len().min(1), end: End::NoUnwindData, last, cache_misses: 0 }
}
