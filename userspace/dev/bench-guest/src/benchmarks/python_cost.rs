// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What 30 Python frames add to a sample, and what py-spy takes for them.

use std::fs;
use std::path::Path;

use anyhow::{ensure, Context, Result};
use serde_json::{json, Value};

use super::{Benchmark, Clock};
use crate::command::{self, line};
use crate::instructions;
use crate::sampler::Sampler;

pub const BENCHMARK: Benchmark =
    Benchmark { name: "python_cost", clock: Clock::Instructions, portable: false, measure };

const TARGET: &str = "python3 nested.py";
const FRAMES: usize = 30;
const PERIOD: u64 = 250_000;
/// What is paid once drops out of the slope between these.
const RATES: [u64; 2] = [100, 1000];
/// scripts/bench puts it there, if it can be had.
const PY_SPY: &str = "./py-spy";

fn measure() -> Result<Value> {
    let target = line(TARGET, &[]);
    // This fills the caches of files and tables.
    Sampler::Runwind.record("", 1_000_000, &target)?;
    let bare = || command::run(&target)?.cpu_time();
    let (one, other) = (bare()?, bare()?);
    ensure!((one - other).abs() < one / 5000.0, "the work takes {one} instructions, or {other}");
    let in_target = |options, is_right: &dyn Fn(&[String]) -> bool| {
        Sampler::Runwind.cost_in_target((options, PERIOD), &target, is_right)
    };
    let with_python = in_target("", &|stack| has_all_frames(stack.iter().map(String::as_str)))?;
    let native = in_target("--no-interpreters", &|stack| {
        stack.iter().any(|name| name == "_PyEval_EvalFrameDefault")
    })?;
    // Ten times the rates, or what varies from start to start would outweigh the samples.
    let ours = slope(|rate| {
        let run = Sampler::Runwind.record("", 100_000_000 / rate, &target)?;
        Ok((run.in_machine, Sampler::Runwind.samples()?))
    })?;
    let peer = |options| {
        Path::new(PY_SPY).exists().then(|| slope(|rate| py_spy(options, rate))).transpose()
    };
    let (spy, native_spy) = (peer("")?, peer("--native")?);
    Ok(json!({
        "python_sample_vs_native": with_python / native,
        "instructions_in_target": { "with_python_frames": with_python, "native": native },
        "instructions_in_machine": { "runwind": ours, "py_spy": spy, "py_spy_native": native_spy },
        "whole_cost_vs_py_spy": spy.map(|spy| ours / spy),
    }))
}

fn has_all_frames<'a>(names: impl Iterator<Item = &'a str>) -> bool {
    let is_own =
        |name: &&str| ["spin", "level", "<module>"].iter().any(|own| name.starts_with(own));
    // `main` is left out, as C has one too.
    names.filter(is_own).count() == FRAMES - 1
}

/// The whole machine's instructions for one more sample. `run` gives those and its samples, at a rate.
fn slope(run: impl Fn(u64) -> Result<(f64, f64)>) -> Result<f64> {
    let (few, many) = (run(RATES[0])?, run(RATES[1])?);
    Ok((many.0 - few.0) / (many.1 - few.1))
}

fn py_spy(options: &str, rate: u64) -> Result<(f64, f64)> {
    // It pauses its target, so it would never finish at a rate that it cannot keep up with.
    let rate = if options.is_empty() { rate } else { rate / 10 };
    // It may fail to reap a child that it has traced, so a shell starts both.
    let script = format!(
        "{TARGET} & sleep 0.1; {PY_SPY} record {options} -r {rate} -f raw -o spy.txt -p $!; wait"
    );
    let (_, in_machine) = instructions::count(|| command::run(&line("sh -c", &[script])))?;
    let (mut all, mut right) = (0.0, 0.0);
    for stack in fs::read_to_string("spy.txt")?.lines() {
        let (names, count) = stack.rsplit_once(' ').context("py-spy's output has no counts")?;
        all += count.parse::<f64>()?;
        right += if has_all_frames(names.split(';')) { count.parse()? } else { 0.0 };
    }
    // The others are of the start and the end.
    ensure!(right >= 0.75 * all, "py-spy has {right} right stacks of {all}");
    Ok((in_machine, all))
}
