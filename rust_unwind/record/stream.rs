// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The buffers of a recorder, which are made when first needed, and the traces that go into them.

use core::ops::ControlFlow::{self, Break, Continue};

use kernel::prelude::*;
use kernel::sync::Arc;

use super::handoff::{Handoff, StackLimit};
use super::interpreted::InterpretedFrames;
use super::last_trace::LastTraces;
use super::pending::PendingWalks;
use super::ring::{OpenTrace, RecordRing};
use super::{Cookies, Recorder};
use crate::runwind_core::trace::End;
use crate::runwind_core::walk::DEFAULT_DEPTH;
use crate::sys::counter::Counter;
use crate::sys::mm::AddressSpace;
use crate::sys::task::Thread;
use crate::unwinder::budget::{Budget, Charge};
use crate::unwinder::interpreter::Entries;
use crate::unwinder::spaces::KnownSpace;
use crate::unwinder::walker::{Round, Walk};
use crate::unwinder::{end_of_failure, Unwinder};
use crate::{limits, uapi};

#[derive(Clone, Copy)]
pub(crate) struct Config {
    pub(crate) depth: u32,
    pub(crate) ring_size: u32,
    pub(crate) stack_copy_size: u32,
    pub(crate) handoff: bool,
    pub(crate) shares_frames: bool,
    pub(crate) has_cgroup_paths: bool,
}

impl Config {
    pub(super) const DEFAULT: Self = Self {
        depth: DEFAULT_DEPTH,
        ring_size: limits::DEFAULT_RING_SIZE,
        stack_copy_size: limits::DEFAULT_STACK_COPY_SIZE,
        handoff: true,
        shares_frames: false,
        has_cgroup_paths: false,
    };
}

pub(crate) struct Stream {
    pub(crate) ring: Pin<KBox<RecordRing>>,
    pub(crate) pending: PendingWalks<Recorder>,
    config: Config,
    last_traces: Option<LastTraces>,
    cookies: Cookies,
    pub(crate) handoffs: Counter,
    pub(crate) handoffs_lost: Counter,
    pub(crate) traces_lost: Counter,
    _charge: Charge,
}

impl Stream {
    /// Sleeps.
    pub(super) fn new(config: Config, budget: &Arc<Budget>) -> Result<Self> {
        let size = PendingWalks::<Recorder>::SIZE.saturating_add(config.ring_size as usize);
        let for_sharing = if config.shares_frames { LastTraces::size() } else { 0 };
        let _charge = Charge::for_request(budget, size.saturating_add(for_sharing))?;
        let last_traces = config.shares_frames.then(LastTraces::new).transpose()?;
        let (ring, pending) = (RecordRing::new(config.ring_size)?, PendingWalks::new()?);
        let (cookies, (handoffs, handoffs_lost, traces_lost)) =
            (Cookies::new()?, Default::default());
        Ok(Self {
            ring,
            pending,
            config,
            last_traces,
            cookies,
            handoffs,
            handoffs_lost,
            traces_lost,
            _charge,
        })
    }

    /// Any context.
    #[inline(always)]
    pub(crate) fn new_cookie(&self) -> u64 {
        self.cookies.next()
    }

    /// The most frames in a trace.
    pub(crate) fn depth(&self) -> u32 {
        self.config.depth
    }

    #[inline(always)]
    pub(super) fn has_cgroup_paths(&self) -> bool {
        self.config.has_cgroup_paths
    }

    /// Unwinds `thread`, and writes as much of the result as there is room for. `after_walk` is the
    /// last chance to sleep before the trace holds up the ring. Sleeps.
    #[inline(always)]
    pub(super) fn trace(
        &self,
        unwinder: &Unwinder,
        cookie: u64,
        thread: Thread<'_>,
        space: &AddressSpace<'_>,
        after_walk: impl Fn(),
    ) -> Option<OpenTrace<'_>> {
        let mut trace = None;
        let walked = unwinder.walk(
            thread,
            space,
            self.config.depth,
            #[inline(always)]
            |walk: &Walk<'_>, known: &mut KnownSpace, entries: &mut Entries| {
                if known.interpreters.count() != 0 || self.hands_off(walk) {
                    match self.open_nested(
                        unwinder,
                        cookie,
                        None,
                        walk,
                        known,
                        entries,
                        &after_walk,
                    ) {
                        Continue(round) => return Some(round),
                        Break(nested) => trace = nested,
                    }
                    return None;
                }
                after_walk();
                trace = self.open_sharing(cookie, walk);
                if trace.is_none() {
                    trace = self.open(cookie, walk.end, walk, None, None);
                }
                None
            },
        );
        if trace.is_some() {
            return trace;
        }
        self.bare_trace(cookie, end_of_failure(walked.err().unwrap_or(ENOMEM)))
    }

    #[inline(always)]
    pub(crate) fn hands_off(&self, walk: &Walk<'_>) -> bool {
        self.config.handoff && walk.can_go_on
    }

    /// A trace with a reason and no frames. Any context.
    pub(crate) fn bare_trace(&self, cookie: u64, end: u32) -> Option<OpenTrace<'_>> {
        let trace = self.ring.open_trace(
            cookie,
            end,
            &[],
            None,
            None::<InterpretedFrames<'_>>,
            None::<Handoff<'_>>,
        );
        if trace.is_none() {
            self.traces_lost.add(1);
        }
        trace
    }

    /// A complete trace without the frames that it shares, if the client wants that and the lane has
    /// room. The trace of another thread may yet be discarded, so nothing can rest on it.
    #[inline(always)]
    fn open_sharing(&self, cookie: u64, walk: &Walk<'_>) -> Option<OpenTrace<'_>> {
        let last_traces = self.last_traces.as_ref()?;
        if walk.outcome.end != End::Outermost || !walk.thread.is_current() {
            return None;
        }
        last_traces.share(
            walk.frames,
            #[inline(always)]
            |inner, sharing| {
                self.ring.open_trace(
                    cookie,
                    walk.end,
                    inner,
                    Some(sharing),
                    None::<InterpretedFrames<'_>>,
                    None::<Handoff<'_>>,
                )
            },
        )
    }

    #[inline(always)]
    fn open(
        &self,
        cookie: u64,
        end: u32,
        walk: &Walk<'_>,
        interpreted: Option<InterpretedFrames<'_>>,
        handoff: Option<Handoff<'_>>,
    ) -> Option<OpenTrace<'_>> {
        let trace = self.ring.open_trace(cookie, end, walk.frames, None, interpreted, handoff);
        if trace.is_none() {
            self.ring.wake_if_ready();
        }
        trace
    }

    /// A trace with the records of interpreters, or of a hand-off. One with a `request` has no
    /// sample to tell of a failure, so it is written only with its hand-off.
    #[inline(never)]
    #[expect(
        clippy::too_many_arguments,
        reason = "they are those of a walk's round, and its trace's"
    )]
    pub(crate) fn open_nested(
        &self,
        unwinder: &Unwinder,
        cookie: u64,
        request: Option<uapi::rust_unwind_request>,
        walk: &Walk<'_>,
        known: &mut KnownSpace,
        entries: &mut Entries,
        after_walk: &dyn Fn(),
    ) -> ControlFlow<Option<OpenTrace<'_>>, Round> {
        let (ring, interpreters) = (&*self.ring, known.interpreters.count());
        let mut interpreted = None;
        if interpreters != 0 {
            let found = InterpretedFrames::find(ring, unwinder, walk, known, entries);
            if walk.generated().is_some() && walk.round != Round::Linked && found.have_links() {
                return Continue(Round::Linked);
            }
            interpreted = Some(found);
        }
        after_walk();
        if !self.hands_off(walk) {
            return Break(self.open(cookie, walk.end, walk, interpreted, None));
        }

        let limit = StackLimit::new(self.config.stack_copy_size, ring.is_backed_up());
        let handoff = Handoff::plan(walk, known, &unwinder.objects, limit, request).ok();
        // The plan looks at the mappings that the walk has not reached.
        if known.interpreters.count() > interpreters && walk.round == Round::First {
            return Continue(Round::Placed);
        }
        if handoff.is_some() {
            if let Some(trace) = self.open(cookie, walk.end, walk, interpreted, handoff) {
                self.handoffs.add(1);
                return Break(Some(trace));
            }
        }
        self.handoffs_lost.add(1);
        if request.is_some() {
            return Break(None);
        }
        // The walk's own reason would blame the program for what the hand-off could have finished.
        Break(self.open(cookie, uapi::RUST_UNWIND_END_NO_ROOM, walk, interpreted, None))
    }
}
