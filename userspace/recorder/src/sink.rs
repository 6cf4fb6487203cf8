// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Takes stacks from the collector, names them, and writes them.

use std::time::{Duration, Instant};

use anyhow::Result;
use runwind_collector::{Collector, Namer, Stack};
use runwind_profile::{Description, Format, Losses, Output, Rotation, Sample, Summary, Timestamp};

use crate::outlet::Outlet;
use crate::{signals, Exporter, Hits, LiveView, Observer};

/// How soon the end of the target is noticed.
const POLL_TIME: Duration = Duration::from_millis(20);
/// The most of a recording that a SIGKILL can cost.
const FLUSH_TIME: Duration = Duration::from_millis(250);
/// An exporter's run never ends, so it polls, flushes and looks for new kernel code less often.
const EXPORT_POLL_TIME: Duration = Duration::from_millis(250);
const EXPORT_FLUSH_TIME: Duration = Duration::from_secs(5);
/// How many samples may wait for debug information. Then they are written without it.
const MOST_HELD: usize = 200_000;
/// How long the end of an interval waits for that. Samples pile up in the collector meanwhile.
const INTERVAL_TIMEOUT: Duration = Duration::from_millis(500);
/// How long the end of a run waits for it without saying so. A download can take far longer.
const SILENT_TIME: Duration = Duration::from_secs(1);

/// An output or a live view, and all that a run's stacks pass on their way there.
pub struct Sink {
    hits: Option<Hits>,
    namer: Namer,
    summary: Summary,
    outlet: Outlet,
    failure: Option<anyhow::Error>,
    /// Samples that wait for debug information, for a format that spells out frames.
    held: Vec<Sample>,
    /// How many of those came before debug information was last asked for.
    asked: usize,
}

impl Sink {
    /// The summary speaks in terms of the [description](Output::described) of `output`.
    pub fn new(mut output: Output, rotation: Option<Rotation>, hits: Option<Hits>) -> Self {
        let description = output.metadata().description.clone();
        Self::with_outlet(description, Outlet::File(output, rotation), hits)
    }

    /// The view is dropped as soon as sampling is over, and any command is then ended.
    pub fn live(description: Description, view: Box<dyn LiveView>) -> Self {
        Self::with_outlet(description, Outlet::Live(view), None)
    }

    /// For a run that must cost little. Without `debug_info`, frames have only their symbols.
    pub fn exporting(description: Description, to: Box<dyn Exporter>, debug_info: bool) -> Self {
        let mut sink = Self::with_outlet(description, Outlet::Export(to), None);
        sink.namer.symbolizer.poll_kernel_every(EXPORT_FLUSH_TIME);
        if !debug_info {
            sink.namer.symbolizer.ignore_debug_info();
        }
        sink
    }

    fn with_outlet(description: Description, outlet: Outlet, hits: Option<Hits>) -> Self {
        let mut summary = Summary::default();
        summary.description = description;
        if let Some(hits) = &hits {
            summary.remarks_on_none = hits.remarks_on_none.clone();
        }
        let (namer, failure, held, asked) = Default::default();
        Self { hits, namer, summary, outlet, failure, held, asked }
    }

    pub(crate) fn is_live(&self) -> bool {
        matches!(self.outlet, Outlet::Live(_) | Outlet::Closed)
    }

    /// Does ahead what samples would pile up behind. Only hits are likely to need no kernel symbols.
    pub(crate) fn prepare(&self) {
        if self.hits.is_none() {
            self.namer.symbolizer.read_kernel_symbols();
        }
    }

    #[inline]
    fn add(&mut self, stack: Stack) {
        let mut sample = match self.outlet.format() {
            Some(Format::Text) => self.namer.name(&stack),
            _ => self.namer.name_by_symbols(&stack),
        };
        if let Some(hits) = &mut self.hits {
            if !hits.decode(&stack, self.namer.symbolizer.tables_mut(), &mut sample) {
                return;
            }
        }
        self.summary.add(self.namer.tables(), &sample);
        if !self.holds_samples() {
            return self.write(&mut sample);
        }
        self.held.push(sample);
        if self.held.len() > MOST_HELD {
            self.release(self.held.len());
        }
    }

    /// Text is read as it comes, so it waits only as long as [`Namer::name`] does.
    fn holds_samples(&self) -> bool {
        self.outlet
            .format()
            .is_some_and(|format| format.spells_out_frames() && format != Format::Text)
    }

    fn release(&mut self, count: usize) {
        self.asked = self.asked.saturating_sub(count);
        let mut held = std::mem::take(&mut self.held);
        held.drain(..count).for_each(|mut sample| self.write(&mut sample));
        self.held = held;
    }

    #[inline]
    fn write(&mut self, sample: &mut Sample) {
        if self.failure.is_none() {
            if let Err(error) = self.outlet.write(self.namer.symbolizer.tables_mut(), sample) {
                self.failure = Some(error);
            }
        }
    }

    /// Other outputs leave debug information until sampling is over, where it disturbs nothing.
    fn follow_debug_info(&mut self) {
        if !self.holds_samples() && !self.outlet.has_intervals() {
            return;
        }
        // Mostly there is nothing new to ask, and the second round releases all.
        for _ in 0..2 {
            if self.namer.symbolizer.await_debug_info(Duration::ZERO) {
                self.release(self.asked);
                self.namer.symbolizer.ask_for_debug_info();
                self.asked = self.held.len();
            }
        }
    }

    fn end_interval_if_due(&mut self, collector: &Collector) -> Result<()> {
        let now = Timestamp::now();
        if self.outlet.is_due(now) {
            self.namer.symbolizer.read_late_names();
            self.namer.symbolizer.read_debug_info(INTERVAL_TIMEOUT);
            self.flush(collector)?;
            self.outlet.end_interval(self.namer.tables(), &self.summary, now)?;
            self.namer.symbolizer.end_interval();
            self.summary.forget_tables();
        }
        Ok(())
    }

    fn flush(&mut self, collector: &Collector) -> Result<()> {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        let counters = collector.session().counters()?;
        self.summary.losses = Losses {
            samples: counters.samples_lost,
            wait_time: counters.wait_time_lost,
            missed_periods: counters.periods_missed,
            throttles: counters.throttles,
            unsampled_programs: counters.programs_unsampled,
            merged_samples: counters.samples_merged,
        };
        self.outlet.flush(self.summary.losses)
    }

    /// Takes in stacks until the run `is_over`, and then stops the collector.
    pub fn record(
        &mut self,
        collector: &mut Collector,
        mut is_over: impl FnMut() -> bool,
    ) -> Result<()> {
        self.flush(collector)?;
        let mut flushed = Instant::now();
        let (poll_time, flush_time) = if matches!(self.outlet, Outlet::Export(_)) {
            collector.poll_perf_maps_every(EXPORT_POLL_TIME);
            (EXPORT_POLL_TIME, EXPORT_FLUSH_TIME)
        } else {
            (POLL_TIME, FLUSH_TIME)
        };
        while !is_over() && self.outlet.respond()? {
            collector.poll(poll_time, &mut |stack| self.add(stack))?;
            self.namer.release_unmapped(collector)?;
            self.follow_debug_info();
            self.namer.symbolizer.limit_stacks(&mut self.held);
            self.end_interval_if_due(collector)?;
            if flushed.elapsed() >= flush_time {
                self.flush(collector)?;
                flushed = Instant::now();
            }
        }
        self.summary.end = Some(Timestamp::now().monotonic);
        self.outlet.stop(self.summary.end);
        Ok(collector.stop(&mut |stack| self.add(stack))?)
    }

    /// Returns false if a signal cut the wait short. The one that ended the run does not count.
    fn await_debug_info(&mut self, observer: &mut dyn Observer) -> bool {
        let earlier_signals = signals::count();
        let mut is_done = self.namer.symbolizer.read_debug_info(SILENT_TIME);
        if !is_done {
            observer.awaiting_debug_info();
        }
        while !is_done && signals::count() == earlier_signals {
            is_done = self.namer.symbolizer.read_debug_info(POLL_TIME);
        }
        is_done
    }

    /// Completes the output, and returns the summary.
    pub fn finish(mut self, collector: &Collector, observer: &mut dyn Observer) -> Result<Summary> {
        self.flush(collector)?;
        let is_whole = self.is_live() || self.await_debug_info(observer);
        self.namer.symbolizer.read_late_names();
        self.release(self.held.len());
        self.flush(collector)?;
        self.outlet.finish(self.namer.tables())?;
        observer.warn_of_objects(&self.namer.symbolizer.warnings());
        if !is_whole {
            observer.warn("some debug information was not read");
        }
        Ok(self.summary)
    }
}
