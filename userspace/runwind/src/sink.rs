// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where stacks go.

use std::time::{Duration, Instant};

use anyhow::Result;
use runwind_collector::{Collector, Namer, Stack};
use runwind_profile::{
    Description, Moment, Output, OutputError, Rate, Sample, Summary, Tables, Unit,
};

/// How soon the end of the target is noticed.
const POLL_TIME: Duration = Duration::from_millis(20);
/// The most of a recording that a SIGKILL can cost.
const FLUSH_TIME: Duration = Duration::from_millis(250);

/// What a command has to say beyond the stacks.
pub trait Notes {
    /// Whether the samples are hits of probes.
    const ARE_HITS: bool = false;

    /// See [`Output::write_noted`].
    fn of_sample(&mut self, _stack: &Stack, _tables: &Tables, _sample: &Sample) -> String {
        String::new()
    }

    /// Lines to follow the summary, each after a newline.
    fn at_end(&self) -> String {
        String::new()
    }
}

impl Notes for () {}

pub struct Sink<N> {
    notes: N,
    namer: Namer,
    summary: Summary,
    output: Output,
    failure: Option<OutputError>,
}

impl<N: Notes> Sink<N> {
    /// The summary speaks in terms of the [description](Output::described) of `output`.
    pub fn new(mut output: Output, notes: N) -> Self {
        if N::ARE_HITS {
            output = output.described(Description::starting_now(
                "probe",
                Unit::Samples,
                Rate::Period(1),
            ));
        }
        let mut summary = Summary::default();
        summary.description = output.description().clone();
        summary.counts_hits = N::ARE_HITS;
        Self { notes, namer: Namer::default(), summary, output, failure: None }
    }

    fn add(&mut self, stack: Stack) {
        let sample = self.namer.name(&stack);
        self.summary.add(self.namer.tables(), &sample);
        if self.failure.is_none() {
            let note = self.notes.of_sample(&stack, self.namer.tables(), &sample);
            self.failure = self.output.write_noted(self.namer.tables(), &sample, &note).err();
        }
    }

    fn flush(&mut self, collector: &Collector) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        self.summary.lost = collector.session().counters()?.samples_lost;
        self.output.set_lost(self.summary.lost);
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
            if flushed.elapsed() >= FLUSH_TIME {
                self.flush(collector)?;
                flushed = Instant::now();
            }
        }
        self.output.set_end(Some(Moment::now().monotonic));
        Ok(collector.stop(&mut |stack| self.add(stack))?)
    }

    /// Completes the output, and returns the summary.
    pub fn finish(mut self, collector: &Collector) -> Result<String> {
        self.flush(collector)?;
        self.output.finish(self.namer.tables())?;
        Ok(format!("{}{}", self.summary, self.notes.at_end()))
    }
}
