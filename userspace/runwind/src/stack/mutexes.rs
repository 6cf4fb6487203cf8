// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Prints the mutexes that threads wait for.

use std::collections::BTreeMap;
use std::io::{self, Write};

use runwind_profile::text::printable;
use runwind_recorder::{Mutexes, Owner, Thread};
use serde::Serialize;

pub fn text(
    mutexes: &Mutexes,
    threads: &BTreeMap<u32, Thread>,
    out: &mut impl Write,
) -> io::Result<()> {
    let named = |tid: &u32| format!("{tid} ({})", printable(&threads[tid].name));
    if !mutexes.contended.is_empty() {
        writeln!(out)?;
    }
    for ((address, owner), waiters) in &mutexes.contended {
        let held = match owner {
            Owner::Thread(tid) => format!("held by thread {}", named(tid)),
            Owner::Foreign(tid) => format!("held by thread {tid} of another process"),
            Owner::Gone(tid) => {
                format!("held by thread {tid}, which is not in the process any more")
            }
            Owner::Unrecorded => "held by a thread that it does not record".to_owned(),
        };
        let waiters = Vec::from_iter(waiters.iter().map(u32::to_string)).join(" ");
        writeln!(out, "mutex {address:#x}: {held}; waiting: {waiters}")?;
    }
    for cycle in &mutexes.deadlocks {
        let others = Vec::from_iter(cycle[1..].iter().chain(&cycle[..1]).map(named));
        writeln!(
            out,
            "deadlock: thread {} waits for {}",
            named(&cycle[0]),
            others.join(", which waits for ")
        )?;
    }
    Ok(())
}

#[derive(Serialize)]
pub struct JsonMutex<'a> {
    address: String,
    owner: Option<u32>,
    waiters: &'a [u32],
}

pub fn json(mutexes: &Mutexes) -> Vec<JsonMutex<'_>> {
    let objects = mutexes.contended.iter().map(|(&(address, owner), waiters)| {
        let owner = match owner {
            Owner::Thread(tid) | Owner::Foreign(tid) | Owner::Gone(tid) => Some(tid),
            Owner::Unrecorded => None,
        };
        JsonMutex { address: format!("{address:#x}"), owner, waiters }
    });
    objects.collect()
}
