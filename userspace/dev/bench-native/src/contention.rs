// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ring and the rule cache under native threads: whether a second CPU slows the first.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Instant;

use anyhow::{ensure, Context, Result};
use runwind_core::address::Address;
use runwind_core::arch::X86_64;
use runwind_core::merge::{Front, Merge};
use runwind_core::packed::PackedRule;
use runwind_core::ring::Ring;
use runwind_core::rule_cache::{Bucket, RuleCache};
use runwind_core::step::{Context as Kind, Cursor};
use runwind_core::trace::Method;
use serde_json::{json, Value};

use crate::statistics::{median, rounded};

const FRAMES: usize = 46;
/// A sample's record, and then its trace.
const RECORD_WORDS: [usize; 2] = [7, 4 + 2 * FRAMES];
const SAMPLES: usize = 4000;
const ROUNDS: usize = 200;

type Lane = Ring<Vec<AtomicU64>>;

pub fn measure() -> Result<Value> {
    let threads = thread::available_parallelism()?.get();
    ensure!(threads > 1, "this needs two CPUs");
    let buckets = Vec::from_iter((0..64).map(|_| Bucket::default()));
    let cache = RuleCache::new(&buckets, Address(0), Address(1 << 20));
    let rule =
        PackedRule::new::<X86_64>(&X86_64::FRAME_POINTER_RULE, Method::Table).context("no rule")?;
    for pc in return_addresses() {
        cache.insert(&Cursor { pc, sp: Address(0), fp: None, context: Kind::Called }, rule);
    }
    let (alone, lanes, one_ring) =
        (time(1, 1, cache)?, time(threads, threads, cache)?, time(threads, 1, cache)?);
    println!("  ns a sample: {alone:.0} alone; {threads} threads: {lanes:.0} in lanes, {one_ring:.0} in one ring");
    Ok(json!({
        "threads": threads,
        "nanoseconds_alone": rounded(alone),
        "in_lanes_over_alone": rounded(lanes / alone),
        "in_one_ring_over_alone": rounded(one_ring / alone),
    }))
}

fn return_addresses() -> impl Iterator<Item = Address> {
    (1..=FRAMES as u64).map(|index| Address(index * 97))
}

/// The median nanoseconds of a sample, while `threads` write to so many `rings` at once.
fn time(threads: usize, rings: usize, cache: RuleCache) -> Result<f64> {
    let words = threads / rings * SAMPLES * (RECORD_WORDS.iter().sum::<usize>() + 2);
    let lanes = Vec::from_iter(
        (0..rings).map(|_| Lane::new((0..words).map(|_| AtomicU64::new(0)).collect())),
    );
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let absent = AtomicUsize::new(threads);
        thread::scope(|scope| {
            let (lanes, absent) = (&lanes, &absent);
            let writers = (0..threads)
                .map(|index| scope.spawn(move || write(&lanes[index % rings], cache, absent)));
            times.extend(Vec::from_iter(writers).into_iter().flat_map(|writer| writer.join()));
        });
        let (mut fronts, mut records) = (vec![Front::default(); rings], 0);
        let mut merge = Merge::new(&lanes, &mut fronts, u64::MAX);
        while let Some((_, count)) = merge.peek() {
            merge.pop(count as usize);
            records += 1;
        }
        ensure!(records == threads * SAMPLES * RECORD_WORDS.len(), "only {records} records came");
    }
    Ok(median(&times))
}

fn write(lane: &Lane, cache: RuleCache, absent: &AtomicUsize) -> f64 {
    // A thread that slept at a barrier would wake when the others are done.
    absent.fetch_sub(1, SeqCst);
    while absent.load(SeqCst) > 0 {
        std::hint::spin_loop();
    }
    let start = Instant::now();
    for time in 0..SAMPLES as u64 {
        assert!(return_addresses().all(|pc| black_box(cache).get(pc, false).is_some()));
        for count in RECORD_WORDS {
            let mut record = lane.reserve(count, 0, time).expect("the ring has room");
            record.append(&black_box([0; 4 + 2 * FRAMES])[1..count]);
            record.commit(count as u64);
        }
    }
    start.elapsed().as_nanos() as f64 / SAMPLES as f64
}
