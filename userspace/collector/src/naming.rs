// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names the frames of collected stacks.

use std::time::{Duration, Instant};

use runwind_client::Result;
use runwind_profile::{ObjectId, Sample, Symbolizer, Tables};
use runwind_symbols::clock;

use crate::archives::Archives;
use crate::{Collector, Stack};

/// The longest that stacks wait for debug information at a stretch.
const TIMEOUT: Duration = Duration::from_secs(1);
/// In the long run, they wait for one part in this many of the time.
const WAITING_SHARE: u32 = 10;

/// A [`Symbolizer`] that is told of each object when a frame first refers to it.
#[derive(Default)]
pub struct Namer {
    /// It reads debug information.
    pub symbolizer: Symbolizer,
    archives: Archives,
    has_perf_maps: bool,
    /// How much of [`TIMEOUT`] was used up, and when.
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
        self.symbolizer.read_debug_info(TIMEOUT.saturating_sub(used));
        let end = Instant::now();
        self.waited = Some((TIMEOUT.min(used + (end - start)), end));
        sample
    }

    /// Names the frames of `stack`, and leaves debug information to the [`symbolizer`](Self::symbolizer).
    #[inline]
    pub fn name_by_symbols(&mut self, stack: &Stack) -> Sample {
        if !self.has_perf_maps {
            self.symbolizer.use_perf_maps(stack.objects.perf_maps.clone());
            self.has_perf_maps = true;
        }
        self.symbolizer.symbolize_with(&stack.sample, &mut |symbolizer, frame| {
            let frame = self.archives.place_frame(frame, stack.objects);
            if let Some(id) = ObjectId::new(frame.0.object).filter(|&id| !symbolizer.has_object(id))
            {
                add_object(symbolizer, stack, id);
            }
            frame
        })
    }

    /// [`Collector::release_unmapped`], for a collector whose stacks are all named here.
    pub fn release_unmapped(&mut self, collector: &mut Collector) -> Result<()> {
        collector.release_unmapped(|ids| {
            self.archives.forget(ids);
            self.symbolizer.remove_objects(ids);
        })
    }

    /// What the samples refer to.
    #[inline]
    pub fn tables(&self) -> &Tables {
        self.symbolizer.tables()
    }
}

fn add_object(symbolizer: &mut Symbolizer, stack: &Stack, id: ObjectId) {
    let object = stack.objects.get(id);
    let mut elf = object.elf.clone();
    // A file is opened some time after its first sample, and may have become another by then.
    let written = elf.as_ref().and_then(|elf| clock::at_stamp(elf.modified()?));
    if written.is_some_and(|written| written > stack.sample.time) {
        stack.objects.warn(&object.path, "it was overwritten before its symbols were read");
        elf = None;
    }
    symbolizer.add_object(id, object.path.clone(), elf);
    if let Some(interpreter) = &object.interpreter {
        symbolizer.add_interpreter(id, interpreter.clone());
    }
}
