// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where the named samples of a run go: to files, a live view or an exporter.

use std::io;
use std::time::Duration;

use anyhow::Result;
use runwind_profile::{Format, Losses, Output, Rotation, Sample, Summary, Tables, Timestamp};

/// Shows samples while they are taken, an interval at a time.
///
/// No call comes before the signals that would kill the process are caught.
pub trait LiveView {
    /// Counts a sample. Its stacks may be dropped after that.
    fn add(&mut self, tables: &Tables, sample: &Sample) -> io::Result<()>;
    /// Whether the interval is over.
    fn is_due(&self) -> bool;
    /// Shows the interval, and begins the next. That may be given other [`Tables`].
    fn end_interval(&mut self, tables: &Tables, summary: &Summary) -> io::Result<()>;
    /// Attends to the user, and returns whether the run is to go on. This comes many times a second.
    fn respond(&mut self) -> io::Result<bool>;
}

/// Passes on every sample of a run that may never end, an interval at a time.
pub trait Exporter {
    /// Takes a sample. Its stacks may be dropped after that.
    fn add(&mut self, tables: &mut Tables, sample: &mut Sample) -> Result<()>;
    /// Whether the interval is over.
    fn is_due(&self, now: Timestamp) -> bool;
    /// Passes the interval on, and begins the next. That may be given other [`Tables`].
    fn end_interval(&mut self, tables: &Tables, now: Timestamp) -> Result<()>;
    /// Notes what has not been sampled since the start. This comes every few seconds.
    fn flush(&mut self, losses: Losses) -> Result<()>;
    /// Sampling was over at `end`, by `CLOCK_MONOTONIC`. Samples from before that may still come.
    fn stop(&mut self, end: Option<u64>);
    /// Passes on the last interval.
    fn finish(self: Box<Self>, tables: &Tables) -> Result<()>;
}

#[expect(clippy::large_enum_variant, reason = "a run has one, and each sample goes through it")]
pub(crate) enum Outlet {
    File(Output, Option<Rotation>),
    Live(Box<dyn LiveView>),
    /// With the time for which samples may gather.
    Export(Box<dyn Exporter>, Duration),
    /// A live view that has been dropped, and so has given the terminal back.
    Closed,
}

impl Outlet {
    #[inline]
    pub(crate) fn format(&self) -> Option<Format> {
        match self {
            Self::File(output, _) => Some(output.format()),
            Self::Live(_) | Self::Export(..) | Self::Closed => None,
        }
    }

    #[inline]
    pub(crate) fn write(&mut self, tables: &mut Tables, sample: &mut Sample) -> Result<()> {
        match self {
            Self::File(output, _) => output.write(tables, sample)?,
            Self::Live(view) => view.add(tables, sample)?,
            Self::Export(exporter, _) => exporter.add(tables, sample)?,
            Self::Closed => {}
        }
        Ok(())
    }

    pub(crate) fn has_intervals(&self) -> bool {
        matches!(self, Self::File(_, Some(_)) | Self::Live(_) | Self::Export(..))
    }

    pub(crate) fn is_due(&self, now: Timestamp) -> bool {
        match self {
            Self::File(_, Some(rotation)) => rotation.is_due(now),
            Self::Live(view) => view.is_due(),
            Self::Export(exporter, _) => exporter.is_due(now),
            Self::File(_, None) | Self::Closed => false,
        }
    }

    pub(crate) fn end_interval(
        &mut self,
        tables: &Tables,
        summary: &Summary,
        now: Timestamp,
    ) -> Result<()> {
        match self {
            Self::File(output, Some(rotation)) => rotation.rotate(output, tables, now)?,
            Self::Live(view) => view.end_interval(tables, summary)?,
            Self::Export(exporter, _) => exporter.end_interval(tables, now)?,
            Self::File(_, None) | Self::Closed => {}
        }
        Ok(())
    }

    pub(crate) fn flush(&mut self, losses: Losses) -> Result<()> {
        if let Self::File(output, _) = self {
            output.set_losses(losses);
            output.flush()?;
        } else if let Self::Export(exporter, _) = self {
            exporter.flush(losses)?;
        }
        Ok(())
    }

    /// Returns whether it wants more samples.
    pub(crate) fn respond(&mut self) -> Result<bool> {
        match self {
            Self::File(..) | Self::Export(..) => Ok(true),
            Self::Live(view) => Ok(view.respond()?),
            Self::Closed => Ok(false),
        }
    }

    /// Sampling was over at `end`, by `CLOCK_MONOTONIC`.
    pub(crate) fn stop(&mut self, end: Option<u64>) {
        match self {
            Self::File(output, _) => output.metadata().end = end,
            Self::Export(exporter, _) => exporter.stop(end),
            Self::Live(_) | Self::Closed => *self = Self::Closed,
        }
    }

    pub(crate) fn finish(self, tables: &Tables) -> Result<()> {
        if let Self::File(output, _) = self {
            output.finish(tables)?;
        } else if let Self::Export(exporter, _) = self {
            exporter.finish(tables)?;
        }
        Ok(())
    }
}
