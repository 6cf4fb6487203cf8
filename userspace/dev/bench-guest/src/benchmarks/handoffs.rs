// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How often the module finds a rule in its cache, and how often it needs userspace.
//!
//! A session is warm once it has seen the command run. A new `runwind record` of a command is not, even
//! with every table on disk: it hands off until it has uploaded them. Both are reported.

use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{ensure, Result};
use runwind_client::uapi::rust_unwind_counters as Counters;
use runwind_client::{Config, Target};
use runwind_collector::Collector;
use runwind_elf::TableCache;
use serde_json::{json, Value};

use super::{Benchmark, Clock};
use crate::command::line;
use crate::recording::{runwind_record, Recording};
use crate::{command, stock};

pub const BENCHMARK: Benchmark =
    Benchmark { name: "handoffs", clock: Clock::Real, portable: false, measure };

const FREQUENCY: u32 = 999;
/// Fewer would be too few to tell 1% by.
const LEAST_WALKS: u64 = 1000;
const POLL_TIME: Duration = Duration::from_millis(200);

fn measure() -> Result<Value> {
    Ok(json!({
        "python3": rates(&stock::python()?)?,
        "g++": rates(&stock::cpp_compiler()?)?,
        "openssl": rates(&stock::openssl())?,
        "attached_with_cached_tables": attached()?,
        "go": rates(&line("./goroutine tree 400", &[]))?,
        "generated_code": rates(&line("./generated-table framed 30 50 changing 2000000000", &[]))?,
    }))
}

fn rates(program: &[String]) -> Result<Value> {
    let mut collector = Collector::open(Config::default(), Some(TableCache::for_user()))?;
    let first = sample(&mut collector, program)?;
    let mut all = first;
    while all.walks - first.walks < LEAST_WALKS {
        let before = all.walks;
        all = sample(&mut collector, program)?;
        ensure!(all.walks > before, "nothing was sampled");
    }
    drop(collector);
    let warm = |counter: fn(&Counters) -> u64| counter(&all) - counter(&first);
    let walks = warm(|it| it.walks);

    command::run(&runwind_record(FREQUENCY.into(), program))?;
    let summary = Recording::read()?.summary;
    Ok(json!({
        "warm_walks": walks,
        "warm_handoff_percent": percent(warm(|it| it.handoffs + it.handoffs_lost), walks),
        "warm_rule_cache_hit_percent":
            100.0 - percent(warm(|it| it.cache_misses), warm(|it| it.frames)),
        "first_run_rule_cache_hit_percent": 100.0 - percent(first.cache_misses, first.frames),
        "new_session_handoff_percent": percent(summary.handed_off, summary.samples),
    }))
}

/// A short recording of a process that runs already, in libraries that an earlier one has met.
fn attached() -> Result<Value> {
    let work = "import decimal, hashlib, json, time, zlib\nwhile True: time.time(); \
        zlib.compress(hashlib.sha256(json.dumps(str(decimal.Decimal(2).sqrt())).encode()).digest())";
    let mut python = Command::new("/usr/bin/python3").args(["-c", work]).spawn()?;
    let record = |seconds| {
        command::run(&line(&format!("runwind record --duration {seconds} -p {}", python.id()), &[]))
    };
    let recorded = record(20).and_then(|_| record(1));
    python.kill()?;
    python.wait()?;
    let summary = recorded.and_then(|_| Recording::read())?.summary;
    Ok(json!({
        "samples": summary.samples,
        "warm_handoff_percent": percent(summary.handed_off, summary.samples),
    }))
}

/// Samples one run of `program`, and returns the session's totals.
fn sample(collector: &mut Collector, program: &[String]) -> Result<Counters> {
    let session = collector.session().clone();
    thread::scope(|scope| {
        let runner = scope.spawn(|| {
            session.start(Target::Thread { tid: 0, inherit: true, on_exec: true }, FREQUENCY)?;
            command::run(program)
        });
        while collector.poll(POLL_TIME, &mut |_| {})? || !runner.is_finished() {}
        runner.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    Ok(session.counters()?)
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole as f64
}
