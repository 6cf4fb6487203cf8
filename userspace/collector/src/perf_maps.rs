// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Follows the perf maps of processes that run generated code.

use std::sync::Arc;

use runwind_client::{uapi, Record, Records, Result, Session};
use runwind_symbols::{PerfMaps, TimedPoll};
use rustc_hash::FxHashSet;

/// Follows the perf map of each process that has a sample with one of these cookies in the batch.
pub(crate) fn follow_generated_code(batch: &[u8], cookies: &FxHashSet<u64>, perf_maps: &PerfMaps) {
    let samples = Records::new(batch).flatten().filter_map(|record| match record {
        Record::Sample(sample) => Some(sample.fields),
        Record::Hit(hit) => Some(hit.sample.fields),
        Record::Weighted(weighted) => Some(weighted.sample.fields),
        _ => None,
    });
    let pids: FxHashSet<_> = samples
        .filter(|sample| cookies.contains(&sample.cookie))
        .map(|sample| sample.pid)
        .collect();
    pids.into_iter().for_each(|pid| perf_maps.follow(pid));
}

/// A poll by which the module times the writes to perf maps, if it can.
pub(crate) fn timed_poll(session: &Arc<Session>) -> Result<Option<TimedPoll>> {
    if !session.has_feature(uapi::RUST_UNWIND_FEATURE_POLL)? {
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
