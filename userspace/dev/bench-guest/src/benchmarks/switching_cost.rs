// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The instructions that a sample adds to processes that take turns and change their mappings.

use anyhow::Result;
use serde_json::{json, Value};

use super::{Benchmark, Clock};
use crate::command::line;
use crate::sampler::Sampler;

pub const BENCHMARK: Benchmark =
    Benchmark { name: "switching_cost", clock: Clock::Instructions, portable: false, measure };

/// At this rate there are three switches for each sample, and they count with it.
const PERIOD: u64 = 1_001_001;

fn measure() -> Result<Value> {
    let cost = |sampler: Sampler| {
        let target = line(&format!("{} 50 100", sampler.program("turns")), &[]);
        sampler.cost_in_target(("-a", PERIOD), &target, is_right)
    };
    let (ours, perf) = (cost(Sampler::Runwind)?, cost(Sampler::Perf)?);
    Ok(json!({ "switching_sample_vs_perf_fp": ours / perf, "runwind": ours, "perf_fp": perf }))
}

/// Whether `stack` is `spin`, steps with falling numbers, `take_turns` and `main`.
fn is_right(stack: &[String]) -> bool {
    let steps = stack.iter().skip(1).map_while(|name| name.strip_prefix("step_")?.parse().ok());
    let steps: Vec<usize> = steps.collect();
    stack.first().is_some_and(|top| top == "spin")
        && steps.windows(2).all(|pair| pair[0] == pair[1] + 1)
        && stack
            .get(steps.len() + 1..steps.len() + 3)
            .is_some_and(|rest| rest == ["take_turns", "main"])
}
