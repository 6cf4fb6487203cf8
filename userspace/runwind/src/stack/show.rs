// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Prints the stacks of a process.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::io::{self, Write};

use indexmap::IndexMap;
use runwind_profile::{json, text, StackEnd};
use runwind_recorder::{Goroutine, Mutexes, Thread, Trace};
use serde::Serialize;

use super::{goroutines, mutexes};

/// The threads of which the same is `shown`, in the order of each group's first thread.
fn group<'a, T: Eq + Hash>(
    threads: &'a BTreeMap<u32, Thread>,
    shown: impl Fn(&'a Trace) -> T,
) -> IndexMap<T, Vec<(u32, &'a Thread)>> {
    let mut groups = IndexMap::<T, Vec<_>>::new();
    for (&tid, thread) in threads {
        groups.entry(shown(&thread.trace)).or_default().push((tid, thread));
    }
    groups
}

pub fn text(threads: &BTreeMap<u32, Thread>, out: &mut impl Write) -> io::Result<()> {
    let groups = group(threads, |trace| (&trace.lines, trace.end));
    for (index, (&(lines, end), threads)) in groups.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (tid, thread) in threads {
            alike.entry((&thread.name, &thread.state)).or_default().push(tid.to_string());
        }
        for ((name, state), tids) in alike {
            let count =
                if tids.len() == 1 { "thread".into() } else { format!("{} threads", tids.len()) };
            let name = text::printable(name);
            writeln!(out, "{count} {}: {name}, {state}", tids.join(" "))?;
        }
        out.write_all(lines.as_bytes())?;
        match text::incomplete_marker(end) {
            Some(marker) => writeln!(out, "    {marker}")?,
            None if end == StackEnd::NoUserStack => writeln!(out, "    [{end}]")?,
            None => {}
        }
    }
    Ok(())
}

#[derive(Serialize)]
struct JsonProcess<'a> {
    pid: u32,
    stacks: Vec<JsonStack<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mutexes: Vec<mutexes::JsonMutex<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    deadlocks: &'a [Vec<u32>],
    #[serde(skip_serializing_if = "Option::is_none")]
    goroutine_stacks: Option<Vec<goroutines::JsonStack<'a>>>,
}

#[derive(Serialize)]
struct JsonStack<'a> {
    threads: Vec<JsonThread<'a>>,
    complete: Option<bool>,
    end: &'static str,
    frames: &'a [json::Frame],
}

#[derive(Serialize)]
struct JsonThread<'a> {
    tid: u32,
    name: Cow<'a, str>,
    state: &'a str,
}

pub fn json(
    pid: u32,
    threads: &BTreeMap<u32, Thread>,
    mutexes: &Mutexes,
    goroutines: Option<&[Goroutine]>,
    out: &mut impl Write,
) -> io::Result<()> {
    let groups = group(threads, |trace| (&trace.frames, trace.end));
    let stacks = groups.iter().map(|(&(frames, end), threads)| {
        let threads = threads.iter().map(|&(tid, Thread { name, state, .. })| JsonThread {
            tid,
            name: String::from_utf8_lossy(name),
            state,
        });
        let (complete, end) = (end.completeness(), end.text());
        JsonStack { threads: threads.collect(), complete, end, frames }
    });
    let goroutine_stacks = goroutines.map(goroutines::json);
    let (mutexes, deadlocks) = (mutexes::json(mutexes), &mutexes.deadlocks);
    json::write_line(
        &JsonProcess { pid, stacks: stacks.collect(), mutexes, deadlocks, goroutine_stacks },
        out,
    )
}
