// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Samples all CPUs for a second, and prints the samples of each thread. Run it as root.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use runwind_client::{Config, Record, Records, Session, Target};

fn main() -> runwind_client::Result<()> {
    let session = Session::open()?;
    // Nothing here would finish the stacks.
    session.configure(Config { no_handoff: true, ..Config::default() })?;
    session.start(Target::AllCpus, 99)?;
    let (start, mut buffer, mut counts) = (Instant::now(), Vec::new(), BTreeMap::new());
    while start.elapsed() < Duration::from_secs(1) {
        for record in Records::new(session.read(&mut buffer, Duration::from_millis(100))?) {
            if let Record::Sample(sample) = record? {
                *counts.entry(sample.fields.tid).or_insert(0) += 1;
            }
        }
    }
    for (tid, count) in counts {
        println!("thread {tid}: {count} samples");
    }
    Ok(())
}
