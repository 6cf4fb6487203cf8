// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From samples to the bytes of a format.

pub(crate) mod firefox;
pub(crate) mod flame_graph;
pub(crate) mod folded;
pub(crate) mod json_lines;
pub(crate) mod listing;
pub(crate) mod otlp;
pub(crate) mod perf_data;
pub(crate) mod perf_script;
pub(crate) mod plain_text;
pub(crate) mod pprof;
pub(crate) mod split;

use std::io::{self, Write};

use crate::{Arrangement, Description, Detail, Flaws, Losses, Sample, Tables};

/// What a profile holds besides its samples.
#[derive(Clone, Debug, Default)]
pub struct Metadata {
    /// What the samples measure. It must not change once the encoder is made.
    pub description: Description,
    /// How much to show. It must not change after the first sample.
    pub detail: Detail,
    /// How sums are ordered and grouped.
    pub arrangement: Arrangement,
    /// What has not been sampled so far.
    pub losses: Losses,
    /// What was wrong with the recording that the samples come from.
    pub flaws: Flaws,
    /// When sampling ended, by `CLOCK_MONOTONIC`.
    pub end: Option<u64>,
}

/// What an encoder needs to make sense of samples.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// What the samples refer to.
    pub tables: &'a Tables,
    /// What is known of the run so far.
    pub metadata: &'a Metadata,
}

/// Writes one profile. Every call must be given the same [`Tables`] and the same `out`.
pub trait Encoder {
    /// Writes a sample, or notes it for [`finish`](Self::finish). The tables may drop its
    /// stacks after that, but must keep its frames.
    fn add(&mut self, context: Context, sample: &Sample, out: &mut dyn Write) -> io::Result<()>;

    /// Writes what it holds back, if the format can be appended to. Returns whether it can.
    fn flush(&mut self, _metadata: &Metadata, _out: &mut dyn Write) -> io::Result<bool> {
        Ok(false)
    }

    /// Writes the rest. No call may follow.
    fn finish(&mut self, context: Context, out: &mut dyn Write) -> io::Result<()>;
}
