// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where stacks go.

mod options;
mod patience;

use std::time::{Duration, Instant};

use anyhow::Result;
use runwind_collector::{Collector, Namer, Stack};
use runwind_profile::{Format, Losses, Moment, Output, OutputError, Sample, Summary, Tables};

use crate::walk_options::print_warnings;
pub use options::{DetailOptions, OutputOptions};

/// How soon the end of the target is noticed.
const POLL_TIME: Duration = Duration::from_millis(20);
/// The most of a recording that a SIGKILL can cost.
const FLUSH_TIME: Duration = Duration::from_millis(250);
/// How many samples may wait for debug information. Then they are written without it.
const MOST_HELD: usize = 200_000;
/// How long the end of an interval waits for it. Samples pile up in the collector meanwhile.
const ROTATION_PATIENCE: Duration = Duration::from_millis(500);

/// Adds to a sample what the values of its hit say, and says whether it is to be kept.
pub type DecodeHit = Box<dyn FnMut(&Stack, &mut Tables, &mut Sample) -> bool>;

pub struct Sink {
    decode_hit: Option<DecodeHit>,
    namer: Namer,
    summary: Summary,
    output: Output,
    failure: Option<OutputError>,
    /// Samples that wait for debug information, for a format that spells out frames.
    held: Vec<Sample>,
    /// How many of those came before debug information was last asked for.
    asked: usize,
}

impl Sink {
    /// The summary speaks in terms of the [description](Output::described) of `output`.
    pub fn new(output: Output, decode_hit: Option<DecodeHit>) -> Self {
        let mut summary = Summary::default();
        summary.description = output.description().clone();
        Self {
            decode_hit,
            namer: Namer::default(),
            summary,
            output,
            failure: None,
            held: Vec::new(),
            asked: 0,
        }
    }

    /// See [`Summary::remarks_on_none`].
    pub fn with_remarks_on_none(mut self, remarks: Vec<&'static str>) -> Self {
        self.summary.remarks_on_none = remarks;
        self
    }

    fn add(&mut self, stack: Stack) {
        let mut sample = match self.output.format() {
            Format::Text => self.namer.name(&stack),
            _ => self.namer.name_by_symbols(&stack),
        };
        if let Some(decode_hit) = &mut self.decode_hit {
            if !decode_hit(&stack, self.namer.symbolizer().tables_mut(), &mut sample) {
                return;
            }
        }
        self.summary.add(self.namer.tables(), &sample);
        self.held.push(sample);
        if !self.holds_samples() || self.held.len() > MOST_HELD {
            self.release(self.held.len());
        }
    }

    /// Text is read as it comes, so it waits only as long as [`Namer::name`] does.
    fn holds_samples(&self) -> bool {
        let format = self.output.format();
        format.spells_out_frames() && format != Format::Text
    }

    fn release(&mut self, count: usize) {
        self.asked = self.asked.saturating_sub(count);
        for sample in self.held.drain(..count) {
            if self.failure.is_none() {
                self.failure = self.output.write(self.namer.tables(), &sample).err();
            }
        }
    }

    /// Other outputs leave debug information until sampling is over, where it disturbs nothing.
    fn follow_debug_info(&mut self) {
        if !self.holds_samples() && !self.output.rotates() {
            return;
        }
        // Mostly there is nothing new to ask, and the second round releases all.
        for _ in 0..2 {
            if self.namer.symbolizer().await_debug_info(Duration::ZERO) {
                self.release(self.asked);
                self.namer.symbolizer().ask_for_debug_info();
                self.asked = self.held.len();
            }
        }
    }

    fn rotate_if_due(&mut self, collector: &Collector) -> Result<()> {
        let now = Moment::now();
        if self.output.is_due(now) {
            self.namer.symbolizer().read_late_names();
            self.namer.symbolizer().read_debug_info(ROTATION_PATIENCE);
            self.flush(collector)?;
            self.output.rotate(self.namer.tables(), now)?;
            self.namer.symbolizer().start_afresh();
            self.summary.forget_tables();
        }
        Ok(())
    }

    fn flush(&mut self, collector: &Collector) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        let counters = collector.session().counters()?;
        self.summary.losses = Losses {
            samples: counters.samples_lost,
            wait_time: counters.wait_time_lost,
            missed_periods: counters.periods_missed,
            throttles: counters.throttles,
            unsampled_programs: counters.programs_unsampled,
        };
        self.output.set_losses(self.summary.losses);
        Ok(self.output.flush()?)
    }

    pub fn record(
        &mut self,
        collector: &mut Collector,
        mut is_over: impl FnMut() -> bool,
    ) -> Result<()> {
        self.flush(collector)?;
        let mut flushed = Instant::now();
        while !is_over() {
            collector.poll(POLL_TIME, &mut |stack| self.add(stack))?;
            self.namer.release_unmapped(collector)?;
            self.follow_debug_info();
            self.rotate_if_due(collector)?;
            if flushed.elapsed() >= FLUSH_TIME {
                self.flush(collector)?;
                flushed = Instant::now();
            }
        }
        self.summary.end = Some(Moment::now().monotonic);
        self.output.set_end(self.summary.end);
        Ok(collector.stop(&mut |stack| self.add(stack))?)
    }

    /// Completes the output, and returns the summary.
    pub fn finish(mut self, collector: &Collector) -> Result<String> {
        self.flush(collector)?;
        let is_whole = patience::read_debug_info(self.namer.symbolizer());
        self.namer.symbolizer().read_late_names();
        self.release(self.held.len());
        self.flush(collector)?;
        self.output.finish(self.namer.tables())?;
        print_warnings(&self.namer.symbolizer().warnings());
        if !is_whole {
            print_warnings(&["some debug information was not read".to_owned()]);
        }
        Ok(self.summary.to_string())
    }
}
