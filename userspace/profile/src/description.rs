// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the samples of a profile measure.

use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) const SECOND: u64 = 1_000_000_000;

/// What the [`weight`](crate::Sample::weight) of a sample is given in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    /// Each weight is 1, so outputs count samples. For CPU time at a fixed rate, and for probes.
    #[default]
    Samples,
    /// The time that the sample stands for, on or off the CPU.
    Nanoseconds,
    /// The number of events that the sample stands for.
    Events,
}

/// How often samples were asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rate {
    /// At no fixed rate, or at one that is not known.
    #[default]
    Unknown,
    /// So many times a second.
    Frequency(u64),
    /// Once in so many events, or nanoseconds of a clock.
    Period(u64),
}

/// One moment by two clocks, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// Since 1970, in UTC.
    pub wall: u64,
    /// `CLOCK_MONOTONIC`, as in samples.
    pub monotonic: u64,
}

impl Moment {
    /// Reads both clocks.
    #[allow(unsafe_code)]
    pub fn now() -> Self {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: The pointer is to a `timespec` that outlives the call.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            wall: wall.as_nanos() as u64,
            monotonic: time.tv_sec as u64 * SECOND + time.tv_nsec as u64,
        }
    }
}

/// What a profile measures. Give it to [`Output::described`](crate::Output::described).
///
/// | Profile | `event` | `unit` | A sample's `weight` |
/// | --- | --- | --- | --- |
/// | CPU time | `cpu-clock` | [`Unit::Samples`] | 1 |
/// | Time off the CPU | `off-cpu` | [`Unit::Nanoseconds`] | How long the thread was away |
/// | Both | `wall` | [`Unit::Nanoseconds`] | The same, and on the CPU the sampling period |
/// | Another event | perf's name for it | [`Unit::Events`] | The events since the last sample |
///
/// ```
/// use runwind_profile::{Description, Output, Rate, Unit};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("out.svg");
/// let wall = Description::starting_now("wall", Unit::Nanoseconds, Rate::Frequency(999));
/// let output = Output::create(&path)?.described(wall);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// The name of what was sampled.
    pub event: String,
    /// What weights are given in.
    pub unit: Unit,
    /// How often it was sampled.
    pub rate: Rate,
    /// When sampling began.
    pub start: Option<Moment>,
}

/// All that is known of a recording of version 1.
impl Default for Description {
    fn default() -> Self {
        Self { event: "samples".to_owned(), unit: Unit::Samples, rate: Rate::Unknown, start: None }
    }
}

impl Description {
    /// For sampling that is about to begin.
    pub fn starting_now(event: &str, unit: Unit, rate: Rate) -> Self {
        Self { event: event.to_owned(), unit, rate, start: Some(Moment::now()) }
    }
}
