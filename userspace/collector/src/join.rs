// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Joins samples to the trace that has their cookie, whichever comes first.
//!
//! A trace comes when its thread returns to user mode, which may be never. Until then the thread
//! keeps its user stack, so the answer to a request for that can stand in for the trace. Records
//! come in the order in which they were begun, so the trace of a thread that had left the kernel
//! comes before the answer, unless it was lost.

use std::collections::hash_map::Entry;
use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use runwind_client::{uapi, Hit, Sample, Values, Waker, Weighted};
use runwind_profile::{RawSample, StackEnd};
use rustc_hash::FxHashMap;

use crate::finish::UserStack;
use crate::Cause;

/// Where and when a sample was taken.
#[derive(Clone, Copy, Default)]
pub(crate) struct Taken {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) time: u64,
}

/// Each stand-in may bring a whole stack copy, and all must fit the ring.
const STAND_INS_IN_FLIGHT: usize = 16;
/// A stand-in that takes longer is stuck, and no longer holds up others.
const STAND_IN_TIMEOUT: Duration = Duration::from_secs(2);

/// How many emptied buffers are kept for later kernel stacks.
const MOST_SPARE: usize = 1024;

/// Takes a cookie, its sample, and what took that.
pub(crate) trait Deliver: FnMut(u64, RawSample, Cause) {}
impl<F: FnMut(u64, RawSample, Cause)> Deliver for F {}

/// A sample that has been copied out of its batch.
#[derive(Default)]
struct Held {
    fields: uapi::rust_unwind_sample,
    kernel: Vec<u64>,
    cgroup: Vec<u8>,
    /// A hit has its values in `values`.
    cause: Cause<'static>,
    values: Vec<u8>,
    weight: u64,
    off_cpu: bool,
    not_reached: bool,
}

impl Held {
    #[inline]
    fn deliver(&self, user: &UserStack, deliver: &mut impl Deliver) {
        let uapi::rust_unwind_sample { cookie, time, pid, tid, cpu, ref comm, .. } = self.fields;
        let sample = RawSample {
            time,
            pid,
            tid,
            cpu,
            process: comm,
            cgroup: &self.cgroup,
            kernel: &self.kernel,
            user: &user.frames,
            lineage: user.lineage,
            end: user.end,
            handed_off: user.handed_off,
            weight: self.weight,
            off_cpu: self.off_cpu,
            is_hit: matches!(self.cause, Cause::Hit(..)),
        };
        let cause = match self.cause {
            Cause::Hit(probe, _) => Cause::Hit(probe, Values::new(&self.values)),
            ref other => other.clone(),
        };
        deliver(cookie, sample, cause);
    }
}

/// The samples of one cookie, whose trace has not come. Most have only one.
struct Waiting {
    first: Held,
    others: Vec<Held>,
    /// When it was first found waiting, or a stand-in last failed.
    since: Option<Instant>,
    has_stand_in: bool,
}

/// A request whose own sample is not wanted.
struct StandIn {
    /// The cookie that it stands in for, until its trace has come.
    original: Option<u64>,
    asked_at: Instant,
    has_sample: bool,
}

#[derive(Default)]
pub(crate) struct Join {
    pub(crate) unit: Option<NonZeroU64>,
    /// A trace mostly follows its only sample, which then needs no place in a table. Its
    /// cookie is 0 while there is none.
    latest: Held,
    waiting: FxHashMap<u64, Waiting>,
    /// Traces, and how many of their samples have not come.
    traces: FxHashMap<u64, (UserStack<'static>, u64)>,
    /// The stacks that stand in for traces which have not come, and how many samples each has served.
    borrowed: FxHashMap<u64, (UserStack<'static>, u64)>,
    stand_ins: FxHashMap<u64, StandIn>,
    spare: Vec<Vec<u64>>,
    /// How many traces the module has lost, and a time by which it had.
    lost_traces: (u64, u64),
}

impl Join {
    /// `describe` adds what only some kinds of sample have.
    #[inline(always)]
    fn hold(
        &mut self,
        sample: &Sample,
        deliver: &mut impl Deliver,
        describe: impl FnOnce(&mut Held),
    ) {
        self.file_latest(deliver);
        let held = &mut self.latest;
        (held.fields, held.cause, held.weight) = (sample.fields, Cause::default(), 1);
        (held.off_cpu, held.not_reached) = (false, false);
        held.kernel.clear();
        held.kernel.extend(sample.kernel());
        if !(held.cgroup.is_empty() && sample.cgroup().is_empty()) {
            sample.cgroup().clone_into(&mut held.cgroup);
        }
        describe(held);
        if sample.fields.cookie == 0 {
            self.file(deliver);
        }
    }

    #[inline]
    pub(crate) fn add_sample(&mut self, sample: &Sample, deliver: &mut impl Deliver) {
        let weight = sample.length.zip(self.unit).map_or(1, |(length, unit)| length / unit);
        self.hold(sample, deliver, |held| held.weight = weight);
    }

    pub(crate) fn add_hit(&mut self, hit: &Hit, deliver: &mut impl Deliver) {
        self.hold(&hit.sample, deliver, |held| {
            held.cause = Cause::Hit(hit.probe, Values::new(&[]));
            hit.values.as_bytes().clone_into(&mut held.values);
            held.not_reached = hit.not_reached;
        });
    }

    #[inline]
    pub(crate) fn add_weighted(&mut self, taken: &Weighted, deliver: &mut impl Deliver) {
        let weight = self.unit.map_or(1, |unit| taken.weight / unit);
        self.hold(&taken.sample, deliver, |held| {
            (held.weight, held.off_cpu, held.not_reached) =
                (weight, taken.is_wait, taken.not_reached);
            held.cause = taken.wait.map_or(Cause::Event(taken.event), Cause::Wait);
        });
    }

    pub(crate) fn add_waker(&mut self, waker: &Waker, deliver: &mut impl Deliver) {
        let Waker { ref sample, woken_tid, is_interrupt, not_reached } = *waker;
        self.hold(sample, deliver, |held| {
            (held.cause, held.not_reached) =
                (Cause::Waking { woken_tid, is_interrupt }, not_reached);
        });
    }

    /// Delivers the latest sample or makes it wait, as its trace is not next. Each batch ends so.
    #[inline]
    pub(crate) fn file_latest(&mut self, deliver: &mut impl Deliver) {
        if self.latest.fields.cookie != 0 {
            self.file(deliver);
        }
    }

    #[inline(never)]
    fn file(&mut self, deliver: &mut impl Deliver) {
        let blank = Held { kernel: self.spare.pop().unwrap_or_default(), ..Held::default() };
        let held = std::mem::replace(&mut self.latest, blank);
        let cookie = held.fields.cookie;
        if cookie == 0 {
            let end = if held.not_reached { StackEnd::NotReached } else { StackEnd::NoUserStack };
            held.deliver(&UserStack::empty(end), deliver);
        } else if let Some((user, missing)) = self.traces.get_mut(&cookie) {
            held.deliver(user, deliver);
            *missing -= 1;
            if *missing == 0 {
                self.traces.remove(&cookie);
            }
        } else if let Some((user, served)) = self.borrowed.get_mut(&cookie) {
            held.deliver(user, deliver);
            *served += 1;
        } else if let Some(stand_in) = self.stand_ins.get_mut(&cookie) {
            stand_in.has_sample = true;
            if stand_in.original.is_none() {
                self.stand_ins.remove(&cookie);
            }
        } else {
            return match self.waiting.entry(cookie) {
                Entry::Occupied(waiting) => waiting.into_mut().others.push(held),
                Entry::Vacant(new) => {
                    new.insert(Waiting {
                        first: held,
                        others: Vec::new(),
                        since: None,
                        has_stand_in: false,
                    });
                }
            };
        }
        self.recycle(held.kernel);
    }

    #[inline]
    fn recycle(&mut self, kernel: Vec<u64>) {
        if kernel.capacity() > 0 && self.spare.len() < MOST_SPARE {
            self.spare.push(kernel);
        }
    }

    /// Delivers the samples that wait for `cookie`, and returns how many those are.
    #[inline]
    fn serve(&mut self, cookie: u64, user: &UserStack, deliver: &mut impl Deliver) -> Option<u64> {
        let Waiting { first, others, .. } = self.waiting.remove(&cookie)?;
        first.deliver(user, deliver);
        others.iter().for_each(|held| held.deliver(user, deliver));
        self.recycle(first.kernel);
        Some(1 + others.len() as u64)
    }

    #[inline]
    pub(crate) fn add_trace(
        &mut self,
        trace: &uapi::rust_unwind_trace,
        user: UserStack,
        deliver: &mut impl Deliver,
    ) {
        let is_stand_in = self.awaits_stand_ins() && self.stand_ins.contains_key(&trace.cookie);
        if self.latest.fields.cookie == trace.cookie && trace.sample_count == 1 && !is_stand_in {
            self.latest.deliver(&user, deliver);
            self.latest.fields.cookie = 0;
        } else {
            self.file_latest(deliver);
            self.file_trace(trace, user, deliver);
        }
    }

    #[inline(never)]
    fn file_trace(
        &mut self,
        trace: &uapi::rust_unwind_trace,
        user: UserStack,
        deliver: &mut impl Deliver,
    ) {
        if let Some(stand_in) = self.stand_ins.get_mut(&trace.cookie) {
            let original = stand_in.original.take();
            if stand_in.has_sample || trace.sample_count == 0 {
                self.stand_ins.remove(&trace.cookie);
            }
            if let Some(original) = original {
                self.borrow(original, user, deliver);
            }
            return;
        }
        let served = match self.serve(trace.cookie, &user, deliver) {
            Some(served) => served,
            None => self.borrowed.remove(&trace.cookie).map_or(0, |(_, served)| served),
        };
        if trace.sample_count > served {
            self.traces.insert(trace.cookie, (user.into_owned(), trace.sample_count - served));
        }
    }

    /// Lends a stand-in's stack to the samples of `cookie`, unless their own trace has come.
    fn borrow(&mut self, cookie: u64, user: UserStack, deliver: &mut impl Deliver) {
        let Some(waiting) = self.waiting.get_mut(&cookie) else { return };
        let earliest = waiting
            .others
            .iter()
            .fold(waiting.first.fields.time, |time, held| time.min(held.fields.time));
        if matches!(user.end, StackEnd::NotReached | StackEnd::NoRoom) {
            (waiting.since, waiting.has_stand_in) = (None, false);
        } else if earliest <= self.lost_traces.1 {
            self.serve(cookie, &UserStack::empty(StackEnd::NoRoom), deliver);
        } else if let Some(served) = self.serve(cookie, &user, deliver) {
            self.borrowed.insert(cookie, (user.into_owned(), served));
        }
    }

    /// A sample that waits for the trace with `cookie`.
    pub(crate) fn taken(&self, cookie: u64) -> Option<Taken> {
        let cookie =
            self.stand_ins.get(&cookie).and_then(|stand_in| stand_in.original).unwrap_or(cookie);
        let latest = Some(&self.latest).filter(|latest| latest.fields.cookie == cookie);
        let held = latest.or_else(|| Some(&self.waiting.get(&cookie)?.first))?;
        Some(Taken { pid: held.fields.pid, tid: held.fields.tid, time: held.fields.time })
    }

    #[inline]
    pub(crate) fn awaits_stand_ins(&self) -> bool {
        !self.stand_ins.is_empty()
    }

    /// Says how many traces the module has lost by `now`, before any stand-in that it had written.
    pub(crate) fn note_lost_traces(&mut self, total: u64, now: u64) {
        if total != self.lost_traces.0 {
            self.lost_traces = (total, now);
        }
    }

    /// Asks for the stacks of some threads whose samples have waited for `delay`. `request`
    /// takes a thread, and gives the cookie of the answer. Returns how many threads are left to
    /// ask, or have yet to answer.
    pub(crate) fn ask_for_stand_ins(
        &mut self,
        delay: Duration,
        mut request: impl FnMut(u32) -> Option<u64>,
    ) -> usize {
        let now = Instant::now();
        let is_awaited = |stand_in: &&StandIn| {
            stand_in.original.is_some() && now - stand_in.asked_at < STAND_IN_TIMEOUT
        };
        let mut left = self.stand_ins.values().filter(is_awaited).count();
        for (&cookie, waiting) in &mut self.waiting {
            let tid = waiting.first.fields.tid;
            let since = *waiting.since.get_or_insert(now);
            // A thread outside our PID namespace has no number to ask by.
            if waiting.has_stand_in || now - since < delay || tid == 0 {
                continue;
            }
            if left < STAND_INS_IN_FLIGHT {
                let Some(answer) = request(tid) else {
                    waiting.since = Some(now);
                    continue;
                };
                let stand_in = StandIn { original: Some(cookie), asked_at: now, has_sample: false };
                self.stand_ins.insert(answer, stand_in);
                waiting.has_stand_in = true;
            }
            left += 1;
        }
        left
    }

    /// Delivers the samples that still have no trace.
    pub(crate) fn give_up(&mut self, end: StackEnd, deliver: &mut impl Deliver) {
        for cookie in Vec::from_iter(self.waiting.keys().copied()) {
            self.serve(cookie, &UserStack::empty(end), deliver);
        }
    }
}
