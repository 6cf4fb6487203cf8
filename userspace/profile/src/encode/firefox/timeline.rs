// SPDX-License-Identifier: GPL-2.0 OR MIT

//! When a thread ran.
//!
//! The profiler paints the whole time between two samples, as high as the CPU time of the second
//! is a share of it. Each half has the colour of the nearer sample.

use crate::description::SECOND;
use crate::{Description, Quantity, Rate};

const DEFAULT_INTERVAL: u64 = SECOND / 1000;

/// What is kept of a sample.
pub(super) struct Moment {
    pub(super) time: u64,
    pub(super) weight: u64,
    /// An index into the thread's distinct stacks.
    pub(super) stack: u32,
    pub(super) off_cpu: bool,
}

/// A row of a thread's samples. Times are in nanoseconds.
pub(super) struct Point<'a> {
    pub(super) sample: &'a Moment,
    pub(super) time: u64,
    pub(super) weight: u64,
    /// Since the previous point.
    pub(super) cpu_time: u64,
}

/// The nanoseconds that a sample stands for.
pub(super) fn interval(description: &Description) -> u64 {
    let interval = match description.rate {
        Some(Rate::Frequency(frequency)) => SECOND.checked_div(frequency.into()),
        Some(Rate::Period(_)) | None => description.clock_period(),
    };
    interval.filter(|&interval| interval > 0).unwrap_or(DEFAULT_INTERVAL)
}

/// A point for each of a thread's samples, and one without weight at the end of each wait.
pub(super) fn points<'a>(samples: &'a [Moment], description: &Description) -> Vec<Point<'a>> {
    let end_of_wait = |sample: &Moment| sample.time.saturating_add(sample.weight);
    let mut points = Vec::with_capacity(samples.len());
    for sample in samples {
        points.push(Point { sample, time: sample.time, weight: sample.weight, cpu_time: 0 });
        if sample.off_cpu {
            points.push(Point { sample, time: end_of_wait(sample), weight: 0, cpu_time: 0 });
        }
    }
    points.sort_by_key(|point| point.time);

    let interval = interval(description);
    // The time of the previous point, and when the latest wait ends.
    let (mut previous, mut back) = (None, None);
    for point in &mut points {
        let borders_on_wait = point.sample.off_cpu || back.is_some() && back >= previous;
        let could_run = previous.max(back).map_or(0, |since| point.time.saturating_sub(since));
        point.cpu_time = match description.quantity {
            Quantity::OffCpuTime => 0,
            Quantity::CpuTime => interval.saturating_mul(point.sample.weight),
            Quantity::WallTime if !borders_on_wait => point.weight,
            // A thread that had run for longer would have another sample in between.
            Quantity::WallTime => could_run.min(interval),
            // No clock says how long the thread ran, so only the time just before is painted.
            Quantity::Samples | Quantity::Events | Quantity::Hits => could_run.min(interval),
        };
        previous = Some(point.time);
        if point.sample.off_cpu {
            back = back.max(Some(end_of_wait(point.sample)));
        }
    }
    points
}
