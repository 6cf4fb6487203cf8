// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The instructions that a sample, and each further frame of it, adds to the target.

use anyhow::{ensure, Result};
use serde_json::{json, Map, Value};

use super::{Benchmark, Clock};
use crate::chain::{Build, Chain};

pub const BENCHMARK: Benchmark =
    Benchmark { name: "sample_cost", clock: Clock::Instructions, portable: true, measure };

/// At runwind's default frequency.
const USUAL: Chain = Chain { frames: 64, frequency: 999, samples: 500, threads: 0, libraries: 0 };
/// perf stops at 127 frames.
const DEEP: Chain = Chain { frames: 112, ..USUAL };
const SHALLOW: Chain = Chain { frames: 16, ..USUAL };
/// How far perf's event alone may be from the real perf, which it stands in for elsewhere.
const AGREEMENT: f64 = 0.05;

struct Costs {
    usual_sample: f64,
    further_frame: f64,
}

impl Costs {
    fn of(sample: impl Fn(&Chain) -> Result<f64>) -> Result<Self> {
        let further_frame =
            (sample(&DEEP)? - sample(&SHALLOW)?) / (DEEP.frames - SHALLOW.frames) as f64;
        Ok(Self { usual_sample: sample(&USUAL)?, further_frame })
    }
}

fn measure() -> Result<Value> {
    let (mut per_sample, mut per_frame) = (Map::new(), Map::new());
    let mut note = |name: &str, costs: &Costs| {
        per_sample.insert(name.into(), costs.usual_sample.into());
        per_frame.insert(name.into(), costs.further_frame.into());
    };

    let (mut worst_sample, mut worst_frame) = (0f64, 0f64);
    for (name, build) in [("uploaded_table", Build::Table), ("in_place", Build::InPlace)] {
        if build.exists() {
            let costs = Costs::of(|chain| Ok(chain.under_runwind(build)?.in_target))?;
            note(name, &costs);
            worst_sample = worst_sample.max(costs.usual_sample);
            worst_frame = worst_frame.max(costs.further_frame);
        }
    }

    let event = Costs::of(Chain::under_perf_event)?;
    note("perf_event_fp", &event);
    let mut peer = event.usual_sample;
    if cfg!(target_arch = "x86_64") {
        let perf = USUAL.under_perf()?;
        ensure!((peer / perf - 1.0).abs() < AGREEMENT, "perf takes {perf}, and its event {peer}");
        per_sample.insert("perf_record_fp".into(), perf.into());
        peer = perf;
    }
    Ok(json!({
        "kernel_instructions_per_frame": worst_frame,
        "sample_cost_vs_perf_fp": worst_sample / peer,
        "instructions_per_64_frame_sample": per_sample,
        "instructions_per_further_frame": per_frame,
    }))
}
