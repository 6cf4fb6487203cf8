// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Pyroscope's default limits.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{ensure, Result};

use crate::Profile;

/// Its burst, which is lower than the 4 MiB that it allows a profile.
const MOST_BYTES: usize = 2 << 20;
const MOST_SAMPLES: usize = 16_000;
const MOST_FRAMES: usize = 1000;
const MOST_LABELS: usize = 30;
/// What its converter for OTLP adds: the profile's name, `service_name`, `__delta__` and `__otel__`.
const OWN_LABELS: usize = 4;
const LONGEST_VALUE: usize = 2048;
const OLDEST: Duration = Duration::from_secs(3600);
const NEWEST: Duration = Duration::from_secs(600);

pub(crate) fn check(bytes: usize, profiles: &[Profile]) -> Result<()> {
    ensure!(bytes <= MOST_BYTES && !profiles.is_empty(), "a request has {bytes} bytes");
    let now = SystemTime::now().duration_since(UNIX_EPOCH)?;
    for Profile { attributes, samples, time, duration, .. } in profiles {
        ensure!((1..=MOST_SAMPLES).contains(&samples.len()), "{} samples", samples.len());
        let time = Duration::from_nanos(*time);
        ensure!((now - OLDEST..now + NEWEST).contains(&time), "a profile is of {time:?}");
        ensure!(*duration > 0, "a profile has no duration");
        let service = attributes.get("service.name").or(attributes.get("service_name"));
        ensure!(service.is_some_and(|name| !name.is_empty()), "no service in {attributes:?}");
        ensure!(attributes.values().all(|value| value.len() <= LONGEST_VALUE), "a long label");
        for sample in samples {
            ensure!(sample.frames.len() <= MOST_FRAMES, "{} frames", sample.frames.len());
            let labels = OWN_LABELS + attributes.len() + sample.labels.len();
            ensure!(labels <= MOST_LABELS, "a series has {labels} labels");
        }
    }
    Ok(())
}
