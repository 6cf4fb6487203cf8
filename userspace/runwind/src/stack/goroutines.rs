// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Prints the goroutines of a process.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indexmap::IndexMap;
use runwind_profile::{json, text};
use runwind_recorder::Goroutine;
use serde::Serialize;

/// A heading names at most so many goroutines.
const NUMBERS_SHOWN: usize = 16;
/// Why a goroutine has no stack.
const KEPT_MOVING: &str = "goroutine kept moving";

/// The goroutines with the same stack and creator, in the order of each group's first.
fn group(goroutines: &[Goroutine]) -> impl Iterator<Item = Vec<&Goroutine>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for goroutine in goroutines {
        let [trace, creator] = [&goroutine.trace, &goroutine.creator]
            .map(|trace| trace.as_ref().map(|trace| (&trace.lines, trace.end)));
        groups.entry((trace, creator)).or_default().push(goroutine);
    }
    groups.into_values()
}

fn heading(alike: &[&Goroutine]) -> String {
    let numbers = alike.iter().take(NUMBERS_SHOWN).map(|goroutine| goroutine.id.to_string());
    let numbers = Vec::from_iter(numbers).join(" ");
    let Goroutine { state, thread, is_locked, .. } = alike[0];
    let mut line = match alike.len() {
        1 => format!("goroutine {numbers}: {state}"),
        count @ ..=NUMBERS_SHOWN => format!("{count} goroutines {numbers}: {state}"),
        count => format!("{count} goroutines {numbers} ...: {state}"),
    };
    line.extend(is_locked.then_some(", locked to thread"));
    line.extend(thread.filter(|_| alike.len() == 1).map(|tid| format!(", on thread {tid}")));
    line
}

pub fn text(goroutines: &[Goroutine], out: &mut impl Write) -> io::Result<()> {
    for group in group(goroutines) {
        writeln!(out)?;
        let mut by_state: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &goroutine in &group {
            by_state.entry((&goroutine.state, goroutine.is_locked)).or_default().push(goroutine);
        }
        by_state.values().try_for_each(|alike| writeln!(out, "{}", heading(alike)))?;
        let marker = match &group[0].trace {
            Some(trace) => {
                out.write_all(trace.lines.as_bytes())?;
                text::incomplete_marker(trace.end)
            }
            None => Some(format!("[incomplete: {KEPT_MOVING}]")),
        };
        marker.iter().try_for_each(|marker| writeln!(out, "    {marker}"))?;
        if let Some(creator) = &group[0].creator {
            write!(out, "  created by\n{}", creator.lines)?;
        }
    }
    Ok(())
}

#[derive(Serialize)]
pub struct JsonStack<'a> {
    goroutines: Vec<JsonGoroutine<'a>>,
    complete: Option<bool>,
    end: &'static str,
    frames: &'a [json::Frame],
    created_by: Option<&'a json::Frame>,
}

#[derive(Serialize)]
struct JsonGoroutine<'a> {
    id: u64,
    state: &'a str,
    locked: bool,
    tid: Option<u32>,
}

pub fn json(goroutines: &[Goroutine]) -> Vec<JsonStack<'_>> {
    let stacks = group(goroutines).map(|group| {
        let Goroutine { trace, creator, .. } = group[0];
        let members = group.iter().map(|Goroutine { id, state, is_locked, thread, .. }| {
            JsonGoroutine { id: *id, state, locked: *is_locked, tid: *thread }
        });
        let (complete, end, frames) = match trace {
            Some(trace) => (trace.end.completeness(), trace.end.text(), &trace.frames[..]),
            None => (Some(false), KEPT_MOVING, &[][..]),
        };
        let created_by = creator.as_ref().and_then(|creator| creator.frames.first());
        JsonStack { goroutines: members.collect(), complete, end, frames, created_by }
    });
    stacks.collect()
}
