// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Follows the perf maps of processes that run generated code.

use std::collections::BTreeSet;
use std::sync::Arc;

use runwind_client::{uapi, Record, Records, Result, Session};
use runwind_handoff::Frame;
use runwind_symbols::{PerfMaps, TimedPoll};

/// Follows the perf map of each process that a batch of records shows in generated code. That
/// cannot wait until the batch is named, as a line that is seen late has no time.
pub(crate) fn follow_generated_code(batch: &[u8], perf_maps: &PerfMaps) {
    let records = || Records::new(batch).flatten();
    let cookies: BTreeSet<_> = records()
        .filter_map(|record| match record {
            Record::Trace(trace)
                if trace.frames().any(|frame| frame.object == Frame::NO_OBJECT) =>
            {
                Some(trace.fields.cookie)
            }
            _ => None,
        })
        .collect();
    if cookies.is_empty() {
        return;
    }
    let samples = records().filter_map(|record| match record {
        Record::Sample(sample) => Some(sample.fields),
        Record::Hit(hit) => Some(hit.sample.fields),
        Record::Weighted(weighted) => Some(weighted.sample.fields),
        _ => None,
    });
    let pids: BTreeSet<_> = samples
        .filter(|sample| cookies.contains(&sample.cookie))
        .map(|sample| sample.pid)
        .collect();
    pids.into_iter().for_each(|pid| perf_maps.follow(pid));
}

/// A poll by which the module times the writes to perf maps, if it can.
pub(crate) fn timed_poll(session: &Arc<Session>) -> Result<Option<TimedPoll>> {
    if session.info()?.features & u64::from(uapi::RUST_UNWIND_FEATURE_POLL) == 0 {
        return Ok(None);
    }
    // Names may be needed for longer than the session is.
    let session = Arc::downgrade(session);
    Ok(Some(Box::new(move |file, timeout| {
        match session.upgrade().map(|session| session.poll(file, timeout)) {
            Some(Ok(time)) => time,
            _ => {
                std::thread::sleep(timeout);
                None
            }
        }
    })))
}
