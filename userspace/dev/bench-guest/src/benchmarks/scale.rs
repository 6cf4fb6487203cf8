// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whether a sample costs more among ten times the threads, libraries or samples.

use anyhow::Result;
use serde_json::{json, Value};

use super::{Benchmark, Clock};
use crate::chain::{Build, Chain};

pub const BENCHMARK: Benchmark =
    Benchmark { name: "scale", clock: Clock::Instructions, portable: true, measure };

const BASE: Chain =
    Chain { frames: 64, frequency: 10_000, samples: 10_000, threads: 0, libraries: 0 };

fn measure() -> Result<Value> {
    Ok(json!({
        "threads": tenfold(100, |threads| Chain { threads, ..BASE })?,
        "libraries": tenfold(50, |libraries| Chain { libraries, ..BASE })?,
        "samples": tenfold(10_000, |samples| Chain { samples: samples as u64, ..BASE })?,
    }))
}

fn tenfold(few: usize, chain: impl Fn(usize) -> Chain) -> Result<Value> {
    let (mut figures, mut in_target) = (json!({}), Vec::new());
    for count in [few, 10 * few] {
        let cost = chain(count).under_runwind(Build::Table)?;
        in_target.push(cost.in_target);
        figures[count.to_string()] = json!({
            "instructions_per_sample_in_target": cost.in_target,
            "instructions_per_sample_in_machine_with_start_up": cost.in_machine,
            "perf_event_fp_instructions_per_sample_in_target": chain(count).under_perf_event()?,
            "runwind_peak_mib": cost.peak_mib,
        });
    }
    figures["growth_of_cost_in_target"] = (in_target[1] / in_target[0]).into();
    Ok(figures)
}
