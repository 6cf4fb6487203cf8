// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Makes the weights of two profiles comparable.

use super::Side;
use crate::text::printable;
use crate::{Description, Quantity};

/// What the first profile is made to have as much of as the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    /// The time recorded, which compares rates.
    Duration,
    /// The sum of the weights, which compares shares.
    Total,
    /// Nothing, which compares two runs of one job.
    None,
}

impl Scale {
    /// Every scale.
    pub const ALL: [Self; 3] = [Self::Duration, Self::Total, Self::None];

    /// The name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Duration => "duration",
            Self::Total => "total",
            Self::None => "none",
        }
    }
}

/// Why two profiles cannot be compared.
#[derive(Debug, thiserror::Error)]
pub enum Incomparable {
    /// Each string names a profile and its event.
    #[error("cannot compare {0} with {1}; record both with the same event")]
    Events(String, String),
    /// The string names the profile.
    #[error("{0} has several events, which do not add up; pick one with --event")]
    SeveralEvents(String),
    /// The string names the profile.
    #[error("{0} does not say how long it was recorded; give --scale total or --scale none")]
    NoDuration(String),
}

pub(super) struct Scaling {
    pub(super) scale: Scale,
    /// What the first profile's amounts are multiplied by.
    pub(super) ratio: f64,
    /// From the first profile's weights to the second's. It also makes up for different rates.
    pub(super) factor: f64,
}

impl Scaling {
    pub(super) fn new(sides: &[Side; 2], scale: Option<Scale>) -> Result<Self, Incomparable> {
        let descriptions = sides.each_ref().map(|side| &side.context.metadata.description);
        let mixes_events = |side: &&Side| {
            side.context.metadata.description.has_separate_events()
                && side.counts.event_totals.len() > 1
        };
        if let Some(side) = sides.iter().find(mixes_events) {
            return Err(Incomparable::SeveralEvents(side.name.clone()));
        }
        if !measure_the_same(descriptions) {
            let [before, after] = [0, 1].map(|index| {
                let event = printable(descriptions[index].name.as_bytes());
                format!("{} ({event})", sides[index].name)
            });
            return Err(Incomparable::Events(before, after));
        }
        let periods = match descriptions.map(nanoseconds_per_weight) {
            [Some(before), Some(after)] => before / after,
            _ => 1.0,
        };
        let untimed = sides.iter().find(|side| side.duration.is_none_or(|time| time == 0));
        let scale = scale.unwrap_or(if untimed.is_none() { Scale::Duration } else { Scale::Total });
        let ratio = match (scale, untimed) {
            (Scale::Duration, Some(side)) => {
                return Err(Incomparable::NoDuration(side.name.clone()))
            }
            (Scale::Duration, None) => {
                let [before, after] =
                    sides.each_ref().map(|side| side.duration.unwrap_or(1) as f64);
                after / before
            }
            (Scale::Total, _) if sides.iter().all(|side| side.counts.total > 0) => {
                sides[1].counts.total as f64 / (sides[0].counts.total as f64 * periods)
            }
            // A factor of 0 would hide all that an empty profile has lost.
            (Scale::Total | Scale::None, _) => 1.0,
        };
        Ok(Self { scale, ratio, factor: ratio * periods })
    }
}

/// `None` if weights are not times.
pub(super) fn nanoseconds_per_weight(description: &Description) -> Option<f64> {
    if description.quantity.is_nanoseconds() {
        return Some(1.0);
    }
    description.clock_period().filter(|&period| period > 0).map(|period| period as f64)
}

fn measure_the_same([before, after]: [&Description; 2]) -> bool {
    match (before.quantity, after.quantity) {
        // A recording of version 1 has samples of a clock, but does not say so.
        (Quantity::Samples | Quantity::CpuTime, Quantity::Samples | Quantity::CpuTime) => true,
        (Quantity::Events, Quantity::Events) | (Quantity::Argument, Quantity::Argument) => {
            before.name == after.name
        }
        (before, after) => before == after,
    }
}
