// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What one more sample of a changing stack costs the whole machine, and the target alone.

use anyhow::{ensure, Result};
use serde_json::{json, Value};

use super::{Benchmark, Clock};
use crate::command::line;
use crate::sampler::Sampler;

pub const BENCHMARK: Benchmark =
    Benchmark { name: "changing_cost", clock: Clock::Instructions, portable: false, measure };

const CALLS: u64 = 3_000_000;
/// Both meet the kernel and every function, so what is paid once drops out of the slope.
const PERIODS: [u64; 2] = [150_000, 50_000];
/// From one run to the next, either sampler's slope moves by some 200 instructions.
const RUNS: u32 = 8;

struct Cost {
    in_machine: f64,
    in_target: f64,
    bytes: f64,
    /// How many of the program's own functions a stack has, on average.
    calls: f64,
}

fn measure() -> Result<Value> {
    let (ours, perf) = (cost(Sampler::Runwind)?, cost(Sampler::Perf)?);
    // Frame pointers miss a caller in a prologue or an epilogue.
    ensure!((ours.calls - perf.calls).abs() < 1.0, "{} calls against {}", ours.calls, perf.calls);
    Sampler::Perf.record("-z", PERIODS[1], &target(Sampler::Perf, CALLS))?;
    let compressed = Sampler::Perf.bytes()? / Sampler::Perf.samples()?;
    let figures = |cost: &Cost| {
        json!({
            "instructions_in_machine": cost.in_machine,
            "instructions_in_target": cost.in_target,
            "bytes": cost.bytes,
            "calls": cost.calls,
        })
    };
    Ok(json!({
        "whole_cost_vs_perf_fp": ours.in_machine / perf.in_machine,
        "changing_sample_vs_perf_fp": ours.in_target / perf.in_target,
        "runwind": figures(&ours),
        "perf_fp": figures(&perf),
        "perf_fp_compressed_bytes": compressed,
    }))
}

fn target(sampler: Sampler, calls: u64) -> Vec<String> {
    line(&format!("{} {calls}", sampler.program("wander")), &[])
}

fn cost(sampler: Sampler) -> Result<Cost> {
    // This fills the caches of files and tables.
    sampler.record("", 1_000_000, &target(sampler, CALLS / 30))?;
    sampler.record("", PERIODS[0], &target(sampler, CALLS))?;
    let stacks = sampler.stacks()?;
    let calls: Vec<_> = stacks.iter().filter_map(|stack| calls_beneath_main(stack)).collect();
    ensure!(calls.len() * 100 >= stacks.len() * 98, "{sampler:?} has {} right stacks", calls.len());

    let (few, many) = (mean(sampler, PERIODS[0])?, mean(sampler, PERIODS[1])?);
    let samples = many.samples - few.samples;
    Ok(Cost {
        in_machine: (many.in_machine - few.in_machine) / samples,
        in_target: (many.in_target - few.in_target) / samples,
        bytes: sampler.bytes()? / sampler.samples()?,
        calls: calls.iter().sum::<usize>() as f64 / calls.len() as f64,
    })
}

/// The samples of a run, and its instructions.
#[derive(Default)]
struct MeanRun {
    samples: f64,
    in_machine: f64,
    in_target: f64,
}

fn mean(sampler: Sampler, period: u64) -> Result<MeanRun> {
    let (mut mean, runs) = (MeanRun::default(), f64::from(RUNS));
    for _ in 0..RUNS {
        let run = sampler.record("", period, &target(sampler, CALLS))?;
        mean.samples += sampler.samples()? / runs;
        mean.in_machine += run.in_machine / runs;
        mean.in_target += run.in_target / runs;
    }
    Ok(mean)
}

/// `None` unless every frame before `main` is one of the program's functions.
fn calls_beneath_main(stack: &[String]) -> Option<usize> {
    let is_own = |name: &&String| name.strip_prefix('f').is_some_and(|n| n.parse::<u16>().is_ok());
    let calls = stack.iter().take_while(is_own).count();
    (stack.get(calls)? == "main").then_some(calls)
}
