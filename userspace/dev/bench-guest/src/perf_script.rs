// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `perf record`, and the stacks that `perf script` prints.

use crate::command::{line, Line};

/// runwind shows no inlined frames, so perf is spared the search for them.
pub const PERF_SCRIPT: &str = "perf script --no-inline";
pub const PERF_DATA: &str = "perf.data";

pub fn perf_record(options: &str, frequency: u64, target: &[String]) -> Line {
    line(&format!("perf record -e cpu-clock -F {frequency} {options} --"), target)
}

pub struct Frame<'a> {
    /// Virtual, or in the file: that depends on the mode and the version of perf.
    pub address: u64,
    pub function: &'a str,
    pub object: &'a str,
}

/// The user frames of each sample, innermost first.
pub fn stacks(script: &str) -> impl Iterator<Item = Vec<Frame<'_>>> {
    let samples = script.split("\n\n").filter(|sample| sample.contains(" cpu-clock"));
    samples.map(|sample| {
        let frames = sample.lines().filter(|line| line.starts_with('\t')).filter_map(frame);
        frames.filter(|frame| (frame.address as i64) >= 0).collect()
    })
}

/// From `ADDRESS FUNCTION+0xDISTANCE (OBJECT)`.
fn frame(line: &str) -> Option<Frame<'_>> {
    let (address, rest) = line.trim_start().split_once(' ')?;
    let (function, object) = rest.strip_suffix(')')?.rsplit_once(" (")?;
    let function = function.split("+0x").next()?;
    Some(Frame { address: u64::from_str_radix(address, 16).ok()?, function, object })
}
