// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Joins samples to the trace that has their cookie, whichever comes first.
//!
//! A trace comes when its thread returns to user mode, which may be never. Until then the thread
//! keeps its user stack, so the answer to a request for that can stand in for the trace.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use runwind_client::{uapi, Hit, Sample, Values, Weighted};
use runwind_profile::{RawSample, StackEnd};

use crate::finish::UserStack;

/// Each stand-in may bring a whole stack copy, and all must fit the ring.
const STAND_INS_IN_FLIGHT: usize = 16;
/// A stand-in that takes longer is stuck, and no longer holds up others.
const STAND_IN_TIMEOUT: Duration = Duration::from_secs(2);

/// Takes a cookie, its sample, and for a hit the id of the probe and its values.
pub(crate) trait Deliver: FnMut(u64, RawSample, Option<(u32, Values)>) {}
impl<F: FnMut(u64, RawSample, Option<(u32, Values)>)> Deliver for F {}

/// A sample that has been copied out of its batch.
struct Held {
    fields: uapi::rust_unwind_sample,
    kernel: Vec<u64>,
    hit: Option<(u32, Vec<u8>)>,
    weight: u64,
    off_cpu: bool,
}

impl Held {
    fn new(sample: &Sample, hit: Option<(u32, Vec<u8>)>) -> Self {
        let (fields, kernel) = (sample.fields, sample.kernel().collect());
        Self { fields, kernel, hit, weight: 1, off_cpu: false }
    }

    fn deliver(&self, user: &UserStack, deliver: &mut impl Deliver) {
        let uapi::rust_unwind_sample { cookie, time, pid, tid, cpu, ref comm, .. } = self.fields;
        let sample = RawSample {
            time,
            pid,
            tid,
            cpu,
            process: comm,
            kernel: &self.kernel,
            user: &user.frames,
            end: user.end,
            handed_off: user.handed_off,
            weight: self.weight,
            off_cpu: self.off_cpu,
            is_hit: self.hit.is_some(),
        };
        let hit = self.hit.as_ref().map(|(probe, values)| (*probe, Values::new(values)));
        deliver(cookie, sample, hit);
    }
}

/// The samples of one cookie, whose trace has not come.
struct Waiting {
    samples: Vec<Held>,
    /// When the first came, or a stand-in last failed.
    since: Instant,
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
    pub(crate) keeps_weights: bool,
    waiting: HashMap<u64, Waiting>,
    /// Traces, and how many of their samples have not come.
    traces: HashMap<u64, (UserStack, u64)>,
    /// The stacks that stand in for traces which have not come, and how many samples each has served.
    borrowed: HashMap<u64, (UserStack, u64)>,
    stand_ins: HashMap<u64, StandIn>,
    /// How many traces the module has lost, and a time by which it had.
    lost_traces: (u64, u64),
}

impl Join {
    pub(crate) fn add_sample(&mut self, sample: &Sample, deliver: &mut impl Deliver) {
        self.add(Held::new(sample, None), false, deliver);
    }

    pub(crate) fn add_hit(&mut self, hit: &Hit, deliver: &mut impl Deliver) {
        let held = Held::new(&hit.sample, Some((hit.probe, hit.values.as_bytes().to_vec())));
        self.add(held, hit.not_reached, deliver);
    }

    pub(crate) fn add_weighted(&mut self, taken: &Weighted, deliver: &mut impl Deliver) {
        let weight = if self.keeps_weights { taken.weight } else { 1 };
        let held = Held { weight, off_cpu: taken.is_wait, ..Held::new(&taken.sample, None) };
        self.add(held, taken.not_reached, deliver);
    }

    fn add(&mut self, held: Held, not_reached: bool, deliver: &mut impl Deliver) {
        let cookie = held.fields.cookie;
        if cookie == 0 {
            let end = if not_reached { StackEnd::NotReached } else { StackEnd::NoUserStack };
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
            let new =
                || Waiting { samples: Vec::new(), since: Instant::now(), has_stand_in: false };
            self.waiting.entry(cookie).or_insert_with(new).samples.push(held);
        }
    }

    pub(crate) fn add_trace(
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
        let served = match self.waiting.remove(&trace.cookie) {
            Some(waiting) => waiting.deliver(&user, deliver),
            None => self.borrowed.remove(&trace.cookie).map_or(0, |(_, served)| served),
        };
        if trace.sample_count > served {
            self.traces.insert(trace.cookie, (user, trace.sample_count - served));
        }
    }

    /// Had the thread gone back to user mode, the trace of `cookie` would have come before `user`,
    /// unless it was lost.
    fn borrow(&mut self, cookie: u64, user: UserStack, deliver: &mut impl Deliver) {
        let Some(waiting) = self.waiting.get_mut(&cookie) else { return };
        if matches!(user.end, StackEnd::NotReached | StackEnd::NoRoom) {
            (waiting.since, waiting.has_stand_in) = (Instant::now(), false);
            return;
        }
        if waiting.samples[0].fields.time <= self.lost_traces.1 {
            waiting.deliver(&UserStack::empty(StackEnd::NoRoom), deliver);
            self.waiting.remove(&cookie);
            return;
        }
        let served = waiting.deliver(&user, deliver);
        self.waiting.remove(&cookie);
        self.borrowed.insert(cookie, (user, served));
    }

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
            let tid = waiting.samples[0].fields.tid;
            // A thread outside our PID namespace has no number to ask by.
            if waiting.has_stand_in || now - waiting.since < delay || tid == 0 {
                continue;
            }
            if left < STAND_INS_IN_FLIGHT {
                let Some(answer) = request(tid) else {
                    waiting.since = now;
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
        let user = UserStack::empty(end);
        for (_, waiting) in self.waiting.drain() {
            waiting.deliver(&user, deliver);
        }
    }
}

impl Waiting {
    /// Returns how many samples there are.
    fn deliver(&self, user: &UserStack, deliver: &mut impl Deliver) -> u64 {
        self.samples.iter().for_each(|held| held.deliver(user, deliver));
        self.samples.len() as u64
    }
}
