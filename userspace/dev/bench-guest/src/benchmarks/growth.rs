// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whether a hand-off costs more among many mappings, and a thread's stack among many threads.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{ensure, Context, Result};
use serde_json::{json, Value};

use super::{Benchmark, Clock};
use crate::command::{self, line};
use crate::instructions;
use crate::recording::Recording;
use crate::sampler::Sampler;

pub const BENCHMARK: Benchmark =
    Benchmark { name: "growth", clock: Clock::Instructions, portable: false, measure };

const PERIODS: [u64; 2] = [2_000_000, 500_000];
const GENERATED_FRAMES: usize = 1;

fn measure() -> Result<Value> {
    let (mut figures, mut worst) = (json!({}), 0f64);
    for mappings in ["steady", "changing"] {
        let (few, many) = (handoff_cost(50, mappings)?, handoff_cost(20_000, mappings)?);
        figures[format!("instructions_per_handoff_{mappings}")] =
            json!({ "50": few, "20000": many });
        worst = worst.max(many / few);
    }
    figures["handoff_growth"] = worst.into();

    // The first run converts the tables.
    stack_cost(1)?;
    let (few, many) = (stack_cost(400)?, stack_cost(4000)?);
    figures["instructions_of_runwind_stack"] = json!({ "400": few, "4000": many });
    figures["stack_growth"] = (many / few).into();
    Ok(figures)
}

/// What one more hand-off costs the whole machine.
fn handoff_cost(count: usize, mappings: &str) -> Result<f64> {
    let target =
        format!("./generated-table patched {GENERATED_FRAMES} {count} {mappings} 200000000");
    let run = |period| {
        let in_machine = Sampler::Runwind.record("", period, &line(&target, &[]))?.in_machine;
        let recording = Recording::read()?;
        let handed_off = recording.samples.iter().filter(|sample| sample.handed_off);
        let is_right = |names: &Vec<String>| {
            names
                .get(GENERATED_FRAMES..GENERATED_FRAMES + 2)
                .is_some_and(|rest| rest == ["work", "main"])
        };
        let right = handed_off.map(|sample| recording.names(sample)).filter(is_right).count();
        ensure!(right as u64 * period >= 250_000_000, "only {right} hand-offs are right");
        Ok((in_machine, right as f64))
    };
    // The first run converts the tables.
    let (_, few, many) = (run(PERIODS[0])?, run(PERIODS[0])?, run(PERIODS[1])?);
    Ok((many.0 - few.0) / (many.1 - few.1))
}

/// What `runwind stack` costs the whole machine.
fn stack_cost(threads: usize) -> Result<f64> {
    let mut sleepers = Command::new("./sleepers");
    let mut sleepers =
        sleepers.arg(threads.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    BufReader::new(sleepers.stdout.take().context("no pipe")?).read_line(&mut String::new())?;
    let command = line(&format!("runwind stack --json {}", sleepers.id()), &[]);
    let (finished, cost) = instructions::count(|| command::run(&command))?;
    let process: Value = serde_json::from_str(&finished.output()?)?;
    let is_sleeper = |stack: &&Value| {
        stack["complete"] == true && stack["frames"].to_string().contains("\"sleeper\"")
    };
    let stacks =
        process["stacks"].as_array().context("there are no stacks")?.iter().filter(is_sleeper);
    let shown: usize = stacks.filter_map(|stack| Some(stack["threads"].as_array()?.len())).sum();
    ensure!(shown == threads, "{shown} of {threads} threads have their stack");
    ensure!(sleepers.wait()?.success(), "sleepers has failed");
    Ok(cost)
}
