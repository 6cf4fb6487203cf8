// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a run did not sample, and what its recording has lost since.

use crate::text::{counted, seconds};

/// What is wrong with the file of a recording. A copy of the recording keeps it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flaws {
    /// The file stops before its end record.
    pub is_cut: bool,
    /// Parts of the file were skipped.
    pub is_damaged: bool,
    /// The samples in those parts. Any after the last intact block are not counted.
    pub dropped_samples: u64,
}

/// What is missing from a profile, and in none of its other figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// Samples that were taken while the ring was full.
    pub samples: u64,
    /// The nanoseconds that the lost samples of waits stood for.
    pub wait_time: u64,
    /// Periods of the clock that passed with interrupts off, or with the CPU taken away.
    pub missed_periods: u64,
    /// How often the kernel throttled the event.
    pub throttles: u64,
    /// Setuid, setgid and execute-only programs, from which the kernel removed the event.
    pub unsampled_programs: u64,
    /// Samples that were left out as walks took too long. Later ones have their weight.
    pub merged_samples: u64,
    /// Calls whose return was not seen.
    pub untimed_calls: u64,
}

impl Losses {
    /// What was lost after the totals were `earlier`.
    pub(crate) fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    /// What two runs have lost together.
    pub(crate) fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            samples: operation(self.samples, other.samples),
            wait_time: operation(self.wait_time, other.wait_time),
            missed_periods: operation(self.missed_periods, other.missed_periods),
            throttles: operation(self.throttles, other.throttles),
            unsampled_programs: operation(self.unsampled_programs, other.unsampled_programs),
            merged_samples: operation(self.merged_samples, other.merged_samples),
            untimed_calls: operation(self.untimed_calls, other.untimed_calls),
        }
    }

    /// A line for each figure that is not zero, with its remedy. `noun` is what a sample is called.
    pub(crate) fn lines(&self, noun: &str) -> Vec<String> {
        let Self {
            samples,
            wait_time,
            missed_periods,
            throttles,
            unsampled_programs,
            merged_samples,
            untimed_calls,
        } = *self;
        let (full, missed, throttled, unsampled, merged) = (
            "lost to a full ring; raise --ring",
            "missed, with interrupts off or the CPU taken away",
            "throttled; sample less often, or raise kernel.perf_event_max_sample_rate",
            "not sampled, being setuid, setgid or execute-only; use -a",
            "merged into later ones, as walks took over a quarter of the time; sample less often",
        );
        let rows = [
            (samples, counted(samples, noun), full),
            (wait_time, seconds(wait_time) + " of waits", full),
            (missed_periods, counted(missed_periods, "period"), missed),
            (throttles, counted(throttles, "time"), throttled),
            (unsampled_programs, counted(unsampled_programs, "program"), unsampled),
            (merged_samples, counted(merged_samples, noun), merged),
            (untimed_calls, counted(untimed_calls, "call"), "not timed, as no return was seen"),
        ];
        let lost = rows.into_iter().filter(|&(figure, ..)| figure > 0);
        lost.map(|(_, amount, fate)| format!("{amount} {fate}")).collect()
    }
}
