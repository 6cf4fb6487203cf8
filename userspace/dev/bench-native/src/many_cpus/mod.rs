// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whether one core keeps up with many CPUs: runwind's own reader, join, hand-offs, naming and
//! writer, on a replay of g++'s stacks. Each run starts without tables, their cache or symbols.

mod device;
mod records;
mod ring;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{ensure, Result};
use runwind_client::{uapi, Config, Session};
use runwind_collector::Collector;
use runwind_core::walk::DEFAULT_DEPTH;
use runwind_elf::TableCache;
use runwind_profile::recording::Reader;
use runwind_profile::{Format, Output, StackEnd, Timestamp};
use runwind_recorder::{Observer, Sink};
use serde_json::{json, Value};
use tempfile::TempDir;

use crate::statistics::rounded;
use device::Replayer;
use records::Workload;
use ring::{Ring, Run, FREQUENCY};

const CPUS: [u64; 4] = [32, 64, 128, 256];
const SECONDS: u64 = 4;

struct Warnings;

impl Observer for Warnings {
    fn warn(&mut self, warning: &str) {
        eprintln!("  {warning}");
    }

    fn warn_of_objects(&mut self, warnings: &[String]) {
        warnings.iter().for_each(|warning| self.warn(warning));
    }

    fn sampling(&mut self, _: &Session) {}
    fn sampling_ended(&mut self) {}
    fn awaiting_debug_info(&mut self) {}
}

/// Returns the stand-in's counters, and the nanoseconds of CPU time that all threads took.
fn record(run: &Run, start: u64, path: &Path) -> Result<(uapi::rust_unwind_counters, u64)> {
    let (cache, device) = (TempDir::new()?, Replayer::start(Ring::new(run.clone(), start))?);
    let config = Config { depth: DEFAULT_DEPTH, ring_size: ring::SIZE as u32, ..Config::default() };
    let session = Session::with_device(device.clone())?;
    let mut collector =
        Collector::new(session, config, Some(TableCache::at(cache.path().join("tables"))))?;
    let mut sink = Sink::new(Output::with_format(path, Format::Recording)?, None, None);
    sink.record(&mut collector, || {
        let ring = &device.state().ring;
        ring.has_ended() && ring.is_empty()
    })?;
    sink.finish(&collector, &mut Warnings)?;
    let state = device.state();
    Ok((state.ring.counters, state.cpu_time()))
}

/// Each sample must have its own frames and their symbols, unless the ring had no room for it.
fn check(run: &Run, start: u64, path: &Path, counters: &uapi::rust_unwind_counters) -> Result<()> {
    let (mut reader, mut whole, mut named) = (Reader::new(File::open(path)?)?, 0, 0);
    while let Some(sample) = reader.next_sample()? {
        let number = ((sample.time - start) * run.cpus * FREQUENCY).div_ceil(1_000_000_000);
        let frames = || reader.tables().frames_of(&sample);
        if sample.end != StackEnd::NoRoom {
            let expected = run.stack(number).frames.iter().map(|frame| frame.offset);
            ensure!(
                frames().map(|frame| frame.address.value()).eq(expected),
                "sample {number} has other frames: {}",
                sample.end
            );
            whole += u64::from(sample.end == StackEnd::COMPLETE);
            named += u64::from(frames().any(|frame| frame.function.is_some()));
        }
    }
    let expected = run.samples - counters.samples_lost - counters.handoffs_lost;
    ensure!(whole == expected, "{whole} samples are complete, of {expected}");
    ensure!(named * 100 >= whole * 99, "only {named} samples have a symbol, of {whole}");
    Ok(())
}

pub fn measure() -> Result<Value> {
    let (workload, folder) = (Arc::new(Workload::of_gxx()?), TempDir::new()?);
    let frames: usize = workload.stacks.iter().map(|stack| stack.frames.len()).sum();
    let mut figures = json!({ "stacks": workload.stacks.len(), "frames": frames, "lossless_samples_per_second": 0 });
    for cpus in CPUS {
        let run = Run { workload: workload.clone(), cpus, samples: cpus * FREQUENCY * SECONDS };
        let (start, path) = (Timestamp::now().monotonic, folder.path().join(cpus.to_string()));
        let (counters, cpu_time) = record(&run, start, &path)?;
        check(&run, start, &path, &counters)?;
        let uapi::rust_unwind_counters { samples, samples_lost, handoffs, handoffs_lost, .. } =
            counters;
        let microseconds = cpu_time as f64 / 1e3 / (samples - samples_lost) as f64;
        println!(
            "  {cpus:3} CPUs: {microseconds:.2} us a sample; of {samples}, {handoffs} handed off, \
             {handoffs_lost} without room for that, {samples_lost} lost"
        );
        figures[format!("{cpus}_cpus")] = json!({
            "microseconds_per_sample": rounded(microseconds),
            "samples": samples,
            "samples_lost": samples_lost,
            "handoffs": handoffs,
            "handoffs_lost": handoffs_lost,
        });
        // The backlog could hide for a few seconds that runwind is too slow.
        if samples_lost + handoffs_lost == 0 && cpu_time <= run.time(samples) {
            figures["lossless_samples_per_second"] = (cpus * FREQUENCY).into();
        }
    }
    Ok(figures)
}
