// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The benchmarks that run in a guest.

mod agent_cost;
mod changing_cost;
mod growth;
mod handoffs;
mod heap_cost;
mod memory;
mod probe_cost;
mod python_cost;
mod runtime_cost;
mod sample_cost;
mod scale;
pub mod shared_writes;
mod switching_cost;
mod total_cost;

use anyhow::{Context, Result};
use serde_json::Value;

/// What a guest's time measures.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    Instructions,
    /// For figures that are no times. This guest is quicker, and has two CPUs.
    Real,
    /// Real time too, while a plugin of QEMU counts the stores of three CPUs.
    Writes,
}

pub struct Benchmark {
    pub name: &'static str,
    pub clock: Clock,
    /// It needs nothing that only an x86-64 guest has.
    pub portable: bool,
    pub measure: fn() -> Result<Value>,
}

pub const ALL: &[Benchmark] = &[
    sample_cost::BENCHMARK,
    changing_cost::BENCHMARK,
    runtime_cost::BENCHMARK,
    python_cost::BENCHMARK,
    switching_cost::BENCHMARK,
    growth::BENCHMARK,
    probe_cost::BENCHMARK,
    heap_cost::BENCHMARK,
    scale::BENCHMARK,
    total_cost::BENCHMARK,
    memory::BENCHMARK,
    handoffs::BENCHMARK,
    shared_writes::BENCHMARK,
    agent_cost::COST,
    agent_cost::MEMORY,
];

pub fn named(name: &str) -> Result<&'static Benchmark> {
    let found = ALL.iter().find(|benchmark| benchmark.name == name);
    found.with_context(|| format!("there is no benchmark {name}: see scripts/bench --help"))
}
