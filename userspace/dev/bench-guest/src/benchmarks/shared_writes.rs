// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How many of a sample's stores go to a cache line that another CPU has written, as QEMU counts them.

use std::hint::black_box;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{ensure, Context, Result};
use nix::libc;
use runwind_client::{Config, Target};
use runwind_collector::Collector;
use runwind_elf::TableCache;
use serde_json::{json, Value};

use super::{Benchmark, Clock};

pub const BENCHMARK: Benchmark =
    Benchmark { name: "shared_writes", clock: Clock::Writes, portable: false, measure };

/// Each of these CPUs has a thread that is sampled. The one after them has the reader.
pub const SAMPLED_CPUS: usize = 2;
const FREQUENCY: u32 = 250;
const DEPTH: u32 = 30;
const POLL_TIME: Duration = Duration::from_millis(50);

fn measure() -> Result<Value> {
    pin_to(SAMPLED_CPUS)?;
    let (warm, handed_off) = (count(Some(TableCache::for_user()))?, count(None)?);
    ensure!(handed_off.1 >= 1.0, "the plugin misses the writes to the common part of the ring");
    let figures =
        |(stores, shared)| json!({ "stores": stores, "to_a_line_of_another_cpu": shared });
    Ok(json!({ "warm_sample": figures(warm), "handoff": figures(handed_off) }))
}

/// The stores for each sample, and the shared ones among them. Without tables, all are handed off.
fn count(tables: Option<TableCache>) -> Result<(f64, f64)> {
    let is_warm = tables.is_some();
    let mut collector = Collector::open(Config::default(), tables)?;
    let (session, is_done) = (collector.session().clone(), AtomicBool::new(false));
    let mut sample_until = |walks: u64| {
        while session.counters()?.walks < walks {
            collector.poll(POLL_TIME, &mut |_| {})?;
        }
        session.counters()
    };
    let (before, after) = thread::scope(|scope| -> Result<_> {
        for cpu in 0..SAMPLED_CPUS {
            let (session, is_done) = (&session, &is_done);
            scope.spawn(move || {
                pin_to(cpu).expect("the guest has this CPU");
                let own = Target::Thread { tid: 0, inherit: false, on_exec: false };
                session.start(own, FREQUENCY).expect("a thread can sample itself");
                spin_beneath(DEPTH, is_done);
            });
        }
        let before = sample_until(if is_warm { 5000 } else { 100 });
        tell_plugin::<b'1'>();
        let after = before.as_ref().map(|before| sample_until(before.walks + 1000)).ok();
        tell_plugin::<b'0'>();
        is_done.store(true, Relaxed);
        Ok((before?, after.context("no counters")??))
    })?;
    let walks = after.walks - before.walks;
    let complete = after.walks_complete - before.walks_complete;
    ensure!(
        complete == if is_warm { walks } else { 0 },
        "{complete} of {walks} walks are complete"
    );

    let path = Path::new(&std::env::var(crate::SHARED_FOLDER)?).join("writes");
    let counts: Vec<f64> =
        fs::read_to_string(&path)?.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    fs::remove_file(path)?;
    let total = |column| counts[..2 * SAMPLED_CPUS].iter().skip(column).step_by(2).sum::<f64>();
    Ok((total(0) / walks as f64, total(1) / walks as f64))
}

#[inline(never)]
fn spin_beneath(depth: u32, is_done: &AtomicBool) {
    if depth > 0 {
        spin_beneath(black_box(depth - 1), is_done);
    }
    while !is_done.load(Relaxed) {}
}

fn pin_to(cpu: usize) -> Result<()> {
    let mask: u64 = 1 << cpu;
    // SAFETY: The mask has the given size.
    let status =
        unsafe { libc::syscall(libc::SYS_sched_setaffinity, 0, size_of_val(&mask), &mask) };
    ensure!(status == 0, "cannot move to CPU {cpu}");
    Ok(())
}

/// Runs one of the two instructions that write-counter looks for.
fn tell_plugin<const LAST_BYTE: u8>() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: It is a no-op.
    unsafe {
        std::arch::asm!(".byte 0x0f, 0x1f, 0x80, 'r', 'u', ':', {}", const LAST_BYTE);
    }
}
