// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Joins samples to the trace that has their cookie, whichever comes first.

use std::collections::HashMap;

use runwind_client::{uapi, Hit, Sample, Values, Weighted};
use runwind_profile::{End, RawSample};

use crate::finish::UserStack;

/// The id of a probe, and the values of its hit.
pub(crate) type Probed<'a> = Option<(u32, Values<'a>)>;

pub(crate) trait Deliver: FnMut(u64, RawSample, Probed) {}
impl<F: FnMut(u64, RawSample, Probed)> Deliver for F {}

struct Held {
    fields: uapi::rust_unwind_sample,
    kernel: Vec<u64>,
    hit: Option<(u32, Vec<u8>)>,
    weight: u64,
    off_cpu: bool,
}

impl Held {
    fn new(sample: &Sample, hit: Option<(u32, Vec<u8>)>) -> Self {
        Self {
            fields: sample.fields,
            kernel: sample.kernel().collect(),
            hit,
            weight: 1,
            off_cpu: false,
        }
    }

    fn deliver(&self, user: &UserStack, deliver: &mut impl Deliver) {
        let uapi::rust_unwind_sample { cookie, time, pid, tid, cpu, ref comm, .. } = self.fields;
        let UserStack { frames, end, handed_off } = user;
        let (kernel, end, handed_off) = (&self.kernel, *end, *handed_off);
        let sample = RawSample {
            time,
            pid,
            tid,
            cpu,
            process: comm,
            kernel,
            user: frames,
            end,
            handed_off,
            weight: self.weight,
            off_cpu: self.off_cpu,
            is_hit: self.hit.is_some(),
        };
        deliver(
            cookie,
            sample,
            self.hit.as_ref().map(|(probe, values)| (*probe, Values::new(values))),
        );
    }
}

#[derive(Default)]
pub(crate) struct Join {
    pub(crate) keeps_weights: bool,
    /// Samples whose trace has not come.
    samples: HashMap<u64, Vec<Held>>,
    /// Traces, and how many of their samples have not come.
    traces: HashMap<u64, (UserStack, u64)>,
    /// Requests whose trace stands in for that of another cookie. Their own sample is not wanted.
    stand_ins: HashMap<u64, Option<u64>>,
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
            let end = if not_reached { End::NotReached } else { End::NoUserStack };
            held.deliver(&UserStack::empty(end), deliver);
        } else if let Some((user, missing)) = self.traces.get_mut(&cookie) {
            held.deliver(user, deliver);
            *missing -= 1;
            if *missing == 0 {
                self.traces.remove(&cookie);
            }
        } else if !self.stand_ins.contains_key(&cookie) {
            self.samples.entry(cookie).or_default().push(held);
        }
    }

    pub(crate) fn add_trace(
        &mut self,
        trace: &uapi::rust_unwind_trace,
        user: UserStack,
        deliver: &mut impl Deliver,
    ) {
        // Had the thread gone back to user mode, its own trace would have come before this one.
        let original = self.stand_ins.get_mut(&trace.cookie).and_then(Option::take);
        let samples = self.samples.remove(&original.unwrap_or(trace.cookie)).unwrap_or_default();
        samples.iter().for_each(|held| held.deliver(&user, deliver));
        let missing = trace.sample_count.saturating_sub(samples.len() as u64);
        if missing > 0 && original.is_none() {
            self.traces.insert(trace.cookie, (user, missing));
        }
    }

    /// The cookie and thread of each trace that has not come.
    pub(crate) fn waiting(&self) -> Vec<(u64, u32)> {
        let first = self.samples.values().filter_map(|samples| samples.first());
        first.map(|held| (held.fields.cookie, held.fields.tid)).filter(|it| it.1 != 0).collect()
    }

    pub(crate) fn redirect(&mut self, stand_in: u64, original: u64) {
        self.stand_ins.insert(stand_in, Some(original));
    }

    pub(crate) fn awaited_stand_ins(&self) -> usize {
        self.stand_ins.values().flatten().filter(|it| self.samples.contains_key(it)).count()
    }

    /// Delivers the samples that still have no trace.
    pub(crate) fn give_up(&mut self, end: End, deliver: &mut impl Deliver) {
        let user = UserStack::empty(end);
        self.samples.drain().flat_map(|(_, it)| it).for_each(|held| held.deliver(&user, deliver));
    }
}
