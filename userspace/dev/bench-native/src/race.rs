// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Times unwinders in turns, so that whatever else the machine does slows them alike.

use std::hint::black_box;
use std::ops::Range;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde_json::{json, Value};

use crate::statistics::{first_percentile, median, round_time, rounded};
use crate::unwinders::Unwinder;

/// Walks, in batches that are too short to be preempted often.
pub trait Workload: Sync {
    fn batch_count(&self) -> usize;

    fn run(&self, batch: usize, unwinder: &mut dyn Unwinder) -> Result<Timing>;
}

pub struct Timing {
    pub elapsed: Duration,
    pub frames: usize,
}

/// When the unwinders' caches are emptied.
#[derive(Clone, Copy, PartialEq)]
pub enum Forget {
    Never,
    EachRound,
    EachBatch,
}

/// An unwinder, and what it walks.
pub type Entry<'a> = (&'a mut dyn Unwinder, &'a dyn Workload);

/// What one entry did in all rounds.
#[derive(Default)]
struct Tally {
    /// By batch, then by round.
    nanoseconds: Vec<Vec<f64>>,
    frames: usize,
    misses: Option<u64>,
}

impl Tally {
    fn run_batch(&mut self, (unwinder, workload): &mut Entry, batch: usize) -> Result<()> {
        let Timing { elapsed, frames } = workload.run(batch, *unwinder)?;
        self.nanoseconds.resize(workload.batch_count(), Vec::new());
        self.nanoseconds[batch].push(elapsed.as_nanos() as f64);
        self.frames += frames;
        self.misses = unwinder.take_misses().map(|misses| misses + self.misses.unwrap_or(0));
        Ok(())
    }

    fn run_round(&mut self, entry: &mut Entry, forget: Forget) -> Result<()> {
        let mut batches = 0..entry.1.batch_count();
        let mut from_empty = |mut batches: Range<usize>| {
            in_new_thread(|| {
                entry.0.forget();
                batches.try_for_each(|batch| self.run_batch(entry, batch))
            })
        };
        match forget {
            Forget::EachRound => from_empty(batches),
            Forget::EachBatch => batches.try_for_each(|batch| from_empty(batch..batch + 1)),
            Forget::Never => batches.try_for_each(|batch| self.run_batch(entry, batch)),
        }
    }

    fn per_frame(&self, statistic: fn(&[f64]) -> f64) -> f64 {
        let rounds = self.nanoseconds[0].len();
        round_time(&self.nanoseconds, statistic) / (self.frames / rounds) as f64
    }
}

/// Prints and returns the figures of `entries`: the core, its two peers, then any references.
pub fn race(title: &str, entries: &mut [Entry], forget: Forget, rounds: usize) -> Result<Value> {
    for entry in entries.iter_mut().filter(|_| forget == Forget::Never) {
        Tally::default().run_round(entry, forget)?;
    }
    let mut tallies: Vec<_> = entries.iter().map(|_| Tally::default()).collect();
    for round in 0..rounds {
        for turn in 0..entries.len() {
            let index = (round + turn) % entries.len();
            tallies[index].run_round(&mut entries[index], forget)?;
        }
    }

    println!("  {title:<28}{:>12}{:>12}{:>12}", "ns/frame", "median", "cache hits");
    let mut figures = json!({ "rounds": rounds });
    for ((unwinder, _), tally) in entries.iter().zip(&tallies) {
        let (name, time, typical) =
            (unwinder.name(), tally.per_frame(first_percentile), tally.per_frame(median));
        figures[name] =
            json!({ "ns_per_frame": rounded(time), "median_ns_per_frame": rounded(typical) });
        print!("    {name:<26}{time:>12.2}{typical:>12.2}");
        if let Some(misses) = tally.misses {
            let hit_rate = 1.0 - misses as f64 / tally.frames as f64;
            figures[name]["cache_hit_rate"] = rounded(hit_rate).into();
            print!("{:>11.2}%", hit_rate * 100.0);
        }
        println!();
    }
    let [ratio, of_medians] = [first_percentile, median].map(|statistic| {
        let [core, first, second] = [0, 1, 2].map(|index| tallies[index].per_frame(statistic));
        core / first.min(second)
    });
    println!("    {:<26}{ratio:>12.3}{of_medians:>12.3}", "core / best peer");
    figures["ratio"] = rounded(ratio).into();
    figures["ratio_of_medians"] = rounded(of_medians).into();
    Ok(figures)
}

/// Runs `job` where libunwind remembers no frame, and where using the stack faults in no page.
pub fn in_new_thread<T: Send>(job: impl FnOnce() -> T + Send) -> T {
    #[inline(never)]
    fn touch_stack() {
        black_box(&mut [0u8; 64 << 10]);
    }
    let result = thread::scope(|scope| {
        let thread = scope.spawn(|| {
            touch_stack();
            job()
        });
        thread.join()
    });
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
