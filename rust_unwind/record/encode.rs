// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A sample, and the types of record that the ABI has for one. Any context.

use super::stream::Stream;
use crate::sys::cgroup;
use crate::sys::task::{Names, Thread};
use crate::{limits, sys, uapi};

/// A moment in a thread, as any source reports it.
#[derive(Clone, Copy)]
pub(crate) struct Sample<'a> {
    pub(crate) thread: Thread<'a>,
    /// When it was taken, or when its wait began.
    pub(crate) time: u64,
    /// The kernel stack, innermost first.
    pub(crate) kernel: &'a [u64],
    pub(crate) kind: Kind<'a>,
    /// Its source lowers its rate if walks take too long.
    pub(crate) is_paced: bool,
}

impl<'a> Sample<'a> {
    /// A sample that is not paced.
    #[inline(always)]
    pub(crate) fn new(thread: Thread<'a>, time: u64, kernel: &'a [u64], kind: Kind<'a>) -> Self {
        Self { thread, time, kernel, kind, is_paced: false }
    }
}

/// What a sample stands for.
#[derive(Clone, Copy)]
pub(crate) enum Kind<'a> {
    /// A period of START's clock, or the answer to a request.
    Plain,
    /// So many nanoseconds of START's clock: several periods, as its rate was lowered.
    Periods {
        length: u64,
    },
    /// So many events, or nanoseconds of a clock, of the source that was started with this id.
    Events {
        id: u32,
        count: u64,
    },
    /// So many nanoseconds off the CPU.
    Wait {
        length: u64,
        runnable_from: u64,
        is_io: bool,
        is_woken: bool,
    },
    /// The end of another thread's sleep.
    Waker {
        woken_tid: u32,
        is_interrupt: bool,
    },
    Hit {
        probe: u32,
        value_count: u32,
        values: &'a [u64],
    },
}

/// What a sample's record says of its user stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UserStack {
    /// The trace with this cookie has it.
    Trace(u64),
    /// The thread has none.
    None,
    NotReached,
}

/// [`write`], with the path of the thread's cgroup. Other sessions should not pay for its buffer.
#[inline(never)]
pub(super) fn write_with_cgroup(
    stream: &Stream,
    sample: &Sample<'_>,
    names: Names,
    user: UserStack,
) -> bool {
    let mut buffer = [0; limits::CGROUP_PATH_BYTES / 8];
    write(stream, sample, names, user, cgroup::path_of(sample.thread, &mut buffer))
}

/// Writes the record of `sample`. Returns whether there was room.
#[inline(always)]
pub(super) fn write(
    stream: &Stream,
    sample: &Sample<'_>,
    names: Names,
    user: UserStack,
    cgroup: &[u64],
) -> bool {
    let Sample { thread, time, kernel, kind, .. } = *sample;
    let Names { pid, tid, comm } = names;
    let is_unreached = user == UserStack::NotReached;
    let cookie = match (user, kind) {
        (UserStack::Trace(cookie), _) => cookie,
        // A plain record has no flags, so a trace of its own says it.
        (UserStack::NotReached, Kind::Plain | Kind::Periods { .. }) => stream.new_cookie(),
        _ => 0,
    };
    let (record, cpu, kernel_depth) = (Default::default(), thread.cpu(), kernel.len() as u32);
    let sample =
        uapi::rust_unwind_sample { record, cookie, time, pid, tid, cpu, kernel_depth, comm };
    let flag = |is_set, flag| if is_set { flag } else { 0 };
    let ring = &stream.ring;
    let weighted = |weight, flags, event| {
        let flags = flags | flag(is_unreached, uapi::RUST_UNWIND_WEIGHTED_NOT_REACHED);
        uapi::rust_unwind_weighted { sample, weight, flags, event }
    };
    let is_written = match kind {
        Kind::Plain => {
            ring.write_sample(time, uapi::RUST_UNWIND_RECORD_SAMPLE, &sample, kernel, cgroup)
        }
        Kind::Periods { length } => {
            let longer = uapi::rust_unwind_weighted { sample, weight: length, flags: 0, event: 0 };
            ring.write_sample(time, uapi::RUST_UNWIND_RECORD_SAMPLE, &longer, kernel, cgroup)
        }
        Kind::Events { id, count } => {
            let events = weighted(count, 0, id);
            ring.write_sample(time, uapi::RUST_UNWIND_RECORD_WEIGHTED, &events, kernel, cgroup)
        }
        Kind::Wait { length, runnable_from, is_io, is_woken } => {
            let flags = uapi::RUST_UNWIND_WEIGHTED_WAIT
                | flag(is_io, uapi::RUST_UNWIND_WEIGHTED_IO)
                | flag(is_woken, uapi::RUST_UNWIND_WEIGHTED_WOKEN);
            let wait =
                uapi::rust_unwind_wait { weighted: weighted(length, flags, 0), runnable_from };
            ring.write_sample(sys::now(), uapi::RUST_UNWIND_RECORD_WEIGHTED, &wait, kernel, cgroup)
        }
        Kind::Waker { woken_tid, is_interrupt } => {
            let flags = flag(is_unreached, uapi::RUST_UNWIND_WAKER_NOT_REACHED)
                | flag(is_interrupt, uapi::RUST_UNWIND_WAKER_INTERRUPT);
            let waker = uapi::rust_unwind_waker { sample, woken_tid, flags };
            ring.write_sample(sys::now(), uapi::RUST_UNWIND_RECORD_WAKER, &waker, kernel, &[])
        }
        Kind::Hit { probe, value_count, values } => {
            let flags = flag(is_unreached, uapi::RUST_UNWIND_HIT_NOT_REACHED);
            let hit = uapi::rust_unwind_hit { sample, probe, flags, value_count, reserved: 0 };
            ring.write_sample(time, uapi::RUST_UNWIND_RECORD_HIT, &hit, kernel, values)
        }
    };
    if is_written && is_unreached && cookie != 0 {
        write_not_reached(stream, cookie);
    }
    is_written
}

#[cold]
fn write_not_reached(stream: &Stream, cookie: u64) {
    if let Some(trace) = stream.bare_trace(cookie, uapi::RUST_UNWIND_END_NOT_REACHED) {
        trace.commit_quietly(1, false);
    }
}
