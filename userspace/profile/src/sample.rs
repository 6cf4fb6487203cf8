// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A sample, before and after its frames are named.

use runwind_client::Lineage;
use runwind_symbols::{SiteKind, Value};

use crate::{EventId, Frame, NameId, PackedFrame, StackEnd, StackId, Tables, Wait, Waker};

/// Where a probe fired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// The probed function, which need not have a frame of its own.
    pub function: NameId,
    /// From the function's start. A cold part may lie before that.
    pub offset: i64,
    /// What the instruction is to the function.
    pub kind: SiteKind,
}

/// A named value that came with a sample, such as an argument of a probe.
#[derive(Clone, Debug, PartialEq)]
pub struct Attribute {
    /// What the user calls it.
    pub name: NameId,
    /// What it was when the sample was taken.
    pub value: Value,
}

/// A sample whose frames have no names yet.
#[derive(Clone, Copy, Debug)]
pub struct RawSample<'a> {
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub time: u64,
    /// The process, in the profiler's PID namespace.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// Where the thread ran.
    pub cpu: u32,
    /// The thread's `comm`. A NUL ends it.
    pub process: &'a [u8],
    /// The path of the thread's cgroup in the version 2 hierarchy, or nothing.
    pub cgroup: &'a [u8],
    /// Kernel addresses, innermost first. All but the first are return addresses.
    pub kernel: &'a [u64],
    /// User frames, innermost first.
    pub user: &'a [PackedFrame],
    /// That of the trace whose frames `user` is, unchanged.
    pub lineage: Lineage,
    /// Why `user` ends.
    pub end: StackEnd,
    /// Userspace finished the walk.
    pub handed_off: bool,
    /// How much it counts, in the profile's [`Quantity`](crate::Quantity).
    pub weight: u64,
    /// The thread left the CPU with these stacks at `time`, and stayed away for `weight`.
    pub off_cpu: bool,
    /// A probe took the sample.
    pub is_hit: bool,
}

impl RawSample<'_> {
    /// A complete sample of weight 1 that has nothing else, to take the remaining fields from.
    pub const BLANK: Self = Self {
        time: 0,
        pid: 0,
        tid: 0,
        cpu: 0,
        process: &[],
        cgroup: &[],
        kernel: &[],
        user: &[],
        lineage: Lineage::NONE,
        end: StackEnd::COMPLETE,
        handed_off: false,
        weight: 1,
        off_cpu: false,
        is_hit: false,
    };
}

/// A sample whose names and stacks are in [`Tables`].
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub time: u64,
    /// The process, in the profiler's PID namespace.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// Where the thread ran.
    pub cpu: u32,
    /// The thread's `comm`.
    pub process: NameId,
    /// Empty if the thread was in user mode.
    pub kernel: StackId,
    /// As far as it could be walked.
    pub user: StackId,
    /// Why `user` ends.
    pub end: StackEnd,
    /// Userspace finished the walk.
    pub handed_off: bool,
    /// How much it counts, in the profile's [`Quantity`](crate::Quantity).
    pub weight: u64,
    /// The thread left the CPU with these stacks at `time`, and stayed away for `weight`.
    pub off_cpu: bool,
    /// Why it stayed away, if that is known.
    pub wait: Option<Wait>,
    /// What took the sample.
    pub event: EventId,
    /// Where the probe fired, if the sample is a hit.
    pub site: Option<Site>,
    /// The arguments of a hit, in the order in which they were asked for.
    pub attributes: Vec<Attribute>,
}

impl Sample {
    /// `raw` with its names and stacks. Its event is the first, and it has no attributes yet.
    #[inline]
    pub fn new(raw: &RawSample<'_>, process: NameId, kernel: StackId, user: StackId) -> Self {
        Self {
            time: raw.time,
            pid: raw.pid,
            tid: raw.tid,
            cpu: raw.cpu,
            process,
            kernel,
            user,
            end: raw.end,
            handed_off: raw.handed_off,
            weight: raw.weight,
            off_cpu: raw.off_cpu,
            wait: None,
            event: EventId::default(),
            site: None,
            attributes: Vec::new(),
        }
    }

    /// Whoever ended its sleep, if that was recorded.
    #[inline]
    pub fn waker(&self) -> Option<&Waker> {
        self.wait.as_ref().filter(|wait| wait.runnable_from > self.time)?.waker.as_ref()
    }

    /// Its own stacks, and those of its waker.
    pub(crate) fn stacks_mut(&mut self) -> impl Iterator<Item = &mut StackId> {
        let waker = self.wait.as_mut().and_then(|wait| wait.waker.as_mut());
        let of_waker = waker.into_iter().flat_map(|waker| [&mut waker.kernel, &mut waker.user]);
        [&mut self.kernel, &mut self.user].into_iter().chain(of_waker)
    }
}

impl Tables {
    /// The kernel frames of a sample and then its user frames, innermost first.
    pub fn frames_of(&self, sample: &Sample) -> impl Iterator<Item = &Frame> {
        self.stack(sample.kernel).chain(self.stack(sample.user))
    }
}
