// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The instructions that a sample adds to Go, and to generated code.

use anyhow::Result;
use serde_json::{json, Value};

use super::{Benchmark, Clock};
use crate::command::line;
use crate::recording::Recording;
use crate::sampler::Sampler;

pub const BENCHMARK: Benchmark =
    Benchmark { name: "runtime_cost", clock: Clock::Instructions, portable: false, measure };

const PERIOD: u64 = 250_000;

fn measure() -> Result<Value> {
    let (go, go_figures) = compare(|_| "./goroutine spin 400".into(), is_in_go_loop)?;
    let generated = |frames: usize| {
        let command = |sampler: Sampler| {
            format!("{} framed {frames} 5000 steady 300000000", sampler.program("generated"))
        };
        compare(command, |stack| {
            stack.get(frames..).is_some_and(|rest| starts(rest, &["work", "main"]))
        })
    };
    let ((jit, jit_figures), (_, deep_figures)) = (generated(1)?, generated(30)?);
    let without_frame_pointers = |kind: &str| {
        let target = line(&format!("./generated-table {kind} 30 5000 steady 300000000"), &[]);
        Sampler::Runwind.cost_in_target(("", 4 * PERIOD), &target, |stack| {
            stack.get(30..).is_some_and(|rest| starts(rest, &["work", "main"]))
        })
    };
    Ok(json!({
        "instructions_for_30_frames_without_frame_pointers": {
            "learnt": without_frame_pointers("bare")?,
            "handed_off": without_frame_pointers("patched")?,
        },
        "go_sample_vs_perf_fp": go,
        "jit_sample_vs_perf_fp": jit,
        "go": go_figures,
        "1_generated_frame": jit_figures,
        "30_generated_frames": deep_figures,
    }))
}

fn starts(stack: &[String], names: &[&str]) -> bool {
    stack.get(..names.len()).is_some_and(|start| start == names)
}

/// The loop has no frame, so frame pointers miss its caller.
fn is_in_go_loop(stack: &[String]) -> bool {
    starts(stack, &["main.spin", "main.work", "main.main", "runtime.main"])
        || starts(stack, &["main.spin", "main.main", "runtime.main"])
}

/// The ratio, and the figures behind it.
fn compare(
    command: impl Fn(Sampler) -> String,
    is_right: impl Fn(&[String]) -> bool,
) -> Result<(f64, Value)> {
    let cost = |sampler: Sampler| {
        sampler.cost_in_target(("", PERIOD), &line(&command(sampler), &[]), &is_right)
    };
    let ours = cost(Sampler::Runwind)?;
    let (summary, perf) = (Recording::read()?.summary, cost(Sampler::Perf)?);
    let handed_off = 100.0 * summary.handed_off as f64 / summary.samples as f64;
    let figures = json!({
        "ratio": ours / perf,
        "runwind": ours,
        "perf_fp": perf,
        "new_session_handoff_percent": handed_off,
    });
    Ok((ours / perf, figures))
}
