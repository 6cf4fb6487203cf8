// SPDX-License-Identifier: GPL-2.0 OR MIT

//! When a thread ran.
//!
//! The profiler paints the whole time between two samples, as high as the CPU time of the second
//! is a share of it. Each half has the colour of the nearer sample.

use std::io;

use crate::description::SECOND;
use crate::spill::{Record, Sorter, Spool};
use crate::{Description, Quantity, Rate, Scratch};

const DEFAULT_INTERVAL: u64 = SECOND / 1000;

/// What is kept of a sample.
pub(super) struct Moment {
    pub(super) time: u64,
    /// How many samples came before it. That decides between equal times.
    pub(super) arrival: u64,
    pub(super) weight: u64,
    pub(super) off_cpu: bool,
}

impl Moment {
    pub(super) fn fields(&self) -> [u64; 4] {
        [self.time, self.arrival, self.weight, self.off_cpu.into()]
    }

    pub(super) fn read(record: &mut Record) -> Self {
        let [time, arrival, weight, off_cpu] = record.numbers();
        Self { time, arrival, weight, off_cpu: off_cpu != 0 }
    }

    fn end_of_wait(&self) -> u64 {
        self.time.saturating_add(self.weight)
    }
}

/// A row of a thread's samples. Times are in nanoseconds.
pub(super) struct Point {
    /// A row of the stack table.
    pub(super) stack: u64,
    pub(super) time: u64,
    pub(super) weight: u64,
    /// Since the previous point.
    pub(super) cpu_time: u64,
}

impl Point {
    pub(super) fn read(mut record: Record) -> Self {
        let [stack, time, weight, cpu_time] = record.numbers();
        Self { stack, time, weight, cpu_time }
    }
}

/// The nanoseconds that a sample stands for.
pub(super) fn interval(description: &Description) -> u64 {
    let interval = match description.rate {
        Some(Rate::Frequency(frequency)) => SECOND.checked_div(frequency.into()),
        Some(Rate::Period(_)) | None => description.clock_period(),
    };
    interval.filter(|&interval| interval > 0).unwrap_or(DEFAULT_INTERVAL)
}

/// A record of a [`Point`] for each of a thread's samples, and of one without weight at the end of
/// each wait; and how many those are. The samples come in any order, each with its stack.
pub(super) fn points(
    samples: impl Iterator<Item = io::Result<(Moment, u64)>>,
    description: &Description,
    scratch: &Scratch,
) -> io::Result<(Spool, usize)> {
    let mut by_time = Sorter::new(scratch);
    for sample in samples {
        let (sample, stack) = sample?;
        let point = |time, is_end: bool| {
            Record::of([time]).with(sample.fields()).with([is_end.into(), stack])
        };
        by_time.push(point(sample.time, false))?;
        if sample.off_cpu {
            by_time.push(point(sample.end_of_wait(), true))?;
        }
    }

    let (interval, mut points, mut count) = (interval(description), Spool::new(scratch), 0);
    // The time of the previous point, and when the latest wait ends.
    let (mut previous, mut back) = (None, None);
    for record in by_time.sorted()?.records() {
        let mut record = record?;
        let (time, sample) = (record.number(), Moment::read(&mut record));
        let [is_end, stack] = record.numbers();
        let weight = if is_end == 0 { sample.weight } else { 0 };
        let borders_on_wait = sample.off_cpu || back.is_some() && back >= previous;
        let could_run = previous.max(back).map_or(0, |since| time.saturating_sub(since));
        let cpu_time = match description.quantity {
            Quantity::OffCpuTime => 0,
            Quantity::CpuTime => interval.saturating_mul(sample.weight),
            Quantity::WallTime if !borders_on_wait => weight,
            // A thread that had run for longer would have another sample in between.
            Quantity::WallTime => could_run.min(interval),
            // No clock says how long the thread ran, so only the time just before is painted.
            _ => could_run.min(interval),
        };
        points.push(Record::of([stack, time, weight, cpu_time]))?;
        (previous, count) = (Some(time), count + 1);
        if sample.off_cpu {
            back = back.max(Some(sample.end_of_wait()));
        }
    }
    Ok((points, count))
}
