// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Takes stacks from the collector, names them, and writes them.

use std::time::{Duration, Instant};

use anyhow::Result;
use runwind_collector::{Cause, Collector, Namer, Stack};
use runwind_profile::{Attribute, EventId, Value, Wait};
use runwind_profile::{Description, Format, Losses, Output, Rotation, Sample, Summary, Timestamp};

use crate::outlet::Outlet;
use crate::wakers::Wakers;
use crate::{signals, Exporter, Hits, LiveView, Observer};

/// The attribute of a sample whose cgroup the module has given, as a line of `/proc/PID/cgroup`.
pub const CGROUP_ATTRIBUTE: &str = "process.linux.cgroup";

/// How soon the end of the target is noticed.
const POLL_TIME: Duration = Duration::from_millis(20);
/// The most of a recording that a SIGKILL can cost.
const FLUSH_TIME: Duration = Duration::from_millis(250);
/// An exporter's run never ends, so it flushes and looks for new kernel code less often.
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
    wakers: Option<Wakers>,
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
    pub fn live(description: Description, view: Box<dyn LiveView>, hits: Option<Hits>) -> Self {
        Self::with_outlet(description, Outlet::Live(view), hits)
    }

    /// For a run that must cost little. Without `debug_info`, frames have only their symbols.
    /// Samples may gather for `batch_time`.
    pub fn exporting(
        description: Description,
        to: Box<dyn Exporter>,
        batch_time: Duration,
        debug_info: bool,
    ) -> Self {
        let mut sink = Self::with_outlet(description, Outlet::Export(to, batch_time), None);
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
        Self { hits, wakers: None, namer, summary, outlet, failure, held, asked }
    }

    /// Has each wait that was ended by a waking wait for its waker, if those `are_sampled`.
    pub fn with_wakers(self, are_sampled: bool) -> Self {
        Self { wakers: are_sampled.then(Wakers::default), ..self }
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
        let is_text = self.outlet.format() == Some(Format::Text);
        let name = |namer: &mut Namer| {
            if is_text {
                namer.name(&stack)
            } else {
                namer.name_by_symbols(&stack)
            }
        };
        let name_with_cgroup = |namer: &mut Namer| {
            let mut sample = name(namer);
            if !stack.sample.cgroup.is_empty() {
                add_cgroup(&mut sample, stack.sample.cgroup, namer);
            }
            sample
        };
        let sample = match (&stack.cause, &mut self.hits, &mut self.wakers) {
            (&Cause::Event(event), ..) => {
                let mut sample = name_with_cgroup(&mut self.namer);
                sample.event = EventId(event);
                return self.pass_on(sample);
            }
            (Cause::Hit(id, values), Some(hits), _) => {
                hits.add(&stack, *id, values.clone(), &mut self.namer, name)
            }
            (&Cause::Wait(runwind_client::Wait { runnable_from, is_io, is_woken }), _, wakers) => {
                let sample = Sample {
                    wait: Some(Wait { runnable_from, is_io, waker: None }),
                    ..name_with_cgroup(&mut self.namer)
                };
                match wakers.as_mut().filter(|_| is_woken) {
                    Some(wakers) => wakers.add_wait(sample, runnable_from),
                    None => Some(sample),
                }
            }
            (&Cause::Waking { woken_tid, is_interrupt }, _, Some(wakers)) => {
                wakers.add_waker(name(&mut self.namer), woken_tid, is_interrupt)
            }
            (Cause::Hit(..) | Cause::Waking { .. }, ..) => None,
        };
        if let Some(sample) = sample {
            self.pass_on(sample);
        }
    }

    /// Passes on the samples that wait for another record.
    fn give_up_waiting(&mut self) {
        let waits = self.wakers.as_mut().map(Wakers::give_up).unwrap_or_default();
        let live = self.hits.as_mut().map(Hits::give_up).unwrap_or_default();
        waits.into_iter().chain(live).for_each(|sample| self.pass_on(sample));
    }

    #[inline]
    fn pass_on(&mut self, mut sample: Sample) {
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
            self.give_up_waiting();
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
            untimed_calls: self.hits.as_ref().map_or(0, Hits::untimed_calls),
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
        let (poll_time, flush_time) = match self.outlet {
            Outlet::Export(_, batch_time) => {
                collector.wake_every(batch_time)?;
                // Then it is mostly a batch that ends the wait.
                (batch_time + batch_time / 4, EXPORT_FLUSH_TIME)
            }
            _ => (POLL_TIME, FLUSH_TIME),
        };
        while !is_over() && self.outlet.respond()? {
            collector.poll(poll_time, &mut |stack| self.add(stack))?;
            self.namer.release_unmapped(collector)?;
            self.follow_debug_info();
            let waiting = self
                .wakers
                .iter_mut()
                .flat_map(Wakers::held)
                .chain(self.hits.iter_mut().flat_map(Hits::held));
            self.namer.symbolizer.limit_stacks(self.held.iter_mut().chain(waiting));
            self.end_interval_if_due(collector)?;
            if flushed.elapsed() >= flush_time {
                self.flush(collector)?;
                flushed = Instant::now();
            }
        }
        self.summary.end = Some(Timestamp::now().monotonic);
        self.outlet.stop(self.summary.end);
        self.hits.iter_mut().for_each(Hits::before_stop);
        collector.stop(&mut |stack| self.add(stack))?;
        self.give_up_waiting();
        Ok(())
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
        for warning in self.hits.iter().flat_map(|hits| hits.warnings(self.summary.losses.samples))
        {
            observer.warn(&warning);
        }
        if !is_whole {
            observer.warn("some debug information was not read");
        }
        Ok(self.summary)
    }
}

#[inline(never)]
fn add_cgroup(sample: &mut Sample, path: &[u8], namer: &mut Namer) {
    let name = namer.symbolizer.tables_mut().add_name(CGROUP_ATTRIBUTE.as_bytes());
    let line = [b"0::", path].concat();
    sample.attributes.push(Attribute { name, value: Value::String(line) });
}
