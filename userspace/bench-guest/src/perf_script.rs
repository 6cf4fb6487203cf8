// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `perf record`, and the stacks that `perf script` prints.

use crate::command::{line, Line};

/// runwind shows no inlined frames, so perf is spared the search for them.
pub const PERF_SCRIPT: &str = "perf script --no-inline";
pub const PERF_DATA: &str = "perf.data";

pub fn perf_record(call_graph: &str, frequency: u64, target: &[String]) -> Line {
    line(&format!("perf record -e cpu-clock -F {frequency} --call-graph {call_graph} --"), target)
}

pub struct Frame<'a> {
    pub offset: u64,
    pub function: &'a str,
    pub object: &'a str,
}

/// The user frames of each sample, innermost first.
pub fn stacks(script: &str) -> impl Iterator<Item = Vec<Frame<'_>>> {
    let samples = script.split("\n\n").filter(|sample| sample.contains(" cpu-clock"));
    samples.map(|sample| {
        let frames = sample.lines().filter(|line| line.starts_with('\t')).filter_map(frame);
        frames.filter(|frame| (frame.offset as i64) >= 0).collect()
    })
}

/// From `OFFSET FUNCTION+0xDISTANCE (OBJECT)`.
fn frame(line: &str) -> Option<Frame<'_>> {
    let (offset, rest) = line.trim_start().split_once(' ')?;
    let (function, object) = rest.strip_suffix(')')?.rsplit_once(" (")?;
    let function = function.split("+0x").next()?;
    Some(Frame { offset: u64::from_str_radix(offset, 16).ok()?, function, object })
}
