// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names the frames of collected stacks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use runwind_client::{uapi, Record, Records, Result, Session};
use runwind_profile::{Sample, Symbolizer, Tables};
use runwind_symbols::{clock, PerfMaps, TimedPoll};

use crate::{Collector, Stack};

/// The longest that stacks wait for debug information at a stretch.
const PATIENCE: Duration = Duration::from_secs(1);
/// In the long run, they wait for one part in this many of the time.
const WAITING_SHARE: u32 = 10;

/// A [`Symbolizer`] that is told of each object when a frame first refers to it.
#[derive(Default)]
pub struct Namer {
    symbolizer: Symbolizer,
    has_perf_maps: bool,
    /// How much patience was used up, and when.
    waited: Option<(Duration, Instant)>,
}

impl Namer {
    /// Names the frames of `stack`, with what debug information can be had in a short time.
    pub fn name(&mut self, stack: &Stack) -> Sample {
        let sample = self.name_by_symbols(stack);
        let start = Instant::now();
        let used = self.waited.map_or(Duration::ZERO, |(used, then)| {
            used.saturating_sub((start - then) / WAITING_SHARE)
        });
        self.symbolizer.read_debug_info(PATIENCE.saturating_sub(used));
        let end = Instant::now();
        self.waited = Some((PATIENCE.min(used + (end - start)), end));
        sample
    }

    /// Names the frames of `stack`, and leaves debug information to the [`symbolizer`](Self::symbolizer).
    pub fn name_by_symbols(&mut self, stack: &Stack) -> Sample {
        if !self.has_perf_maps {
            self.symbolizer.use_perf_maps(stack.objects.perf_maps.clone());
            self.has_perf_maps = true;
        }
        for frames in stack.sample.user.chunk_by(|inner, outer| inner.object == outer.object) {
            let id = frames[0].object;
            // Generated code has number 0.
            if id != 0 && !self.symbolizer.has_object(id) {
                self.tell_of_object(stack, id);
            }
        }
        self.symbolizer.symbolize(&stack.sample)
    }

    /// [`Collector::release_unmapped`], for a collector whose stacks are all named here.
    pub fn release_unmapped(&mut self, collector: &mut Collector) -> Result<()> {
        collector.release_unmapped(|ids| self.symbolizer.remove_objects(ids))
    }

    fn tell_of_object(&mut self, stack: &Stack, id: u32) {
        let object = stack.objects.get(id);
        let mut elf = object.elf.clone();
        // A file is opened some time after its first sample, and may have become another by then.
        let written = elf.as_ref().and_then(|elf| clock::at_stamp(elf.modified()?));
        if written.is_some_and(|written| written > stack.sample.time) {
            stack.objects.warn(&object.path, "it was overwritten before its symbols were read");
            elf = None;
        }
        self.symbolizer.add_object(id, object.path.clone(), elf);
    }

    /// To read debug information with.
    pub fn symbolizer(&mut self) -> &mut Symbolizer {
        &mut self.symbolizer
    }

    /// What the samples refer to.
    pub fn tables(&self) -> &Tables {
        self.symbolizer.tables()
    }
}

/// Has the perf map followed of each process that a batch of records shows in generated code. That
/// cannot wait until the batch is named, as a line that is seen late has no time.
pub(crate) fn follow_generated_code(batch: &[u8], perf_maps: &PerfMaps) {
    let records = || Records::new(batch).flatten();
    let cookies: BTreeSet<_> = records()
        .filter_map(|record| match record {
            Record::Trace(trace) if trace.frames().any(|frame| frame.object == 0) => {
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

/// Has the module time the writes to perf maps, if it can.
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
