// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Prints the stacks of a process.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use runwind_profile::{json, text, End};

use super::ask::{Thread, Trace};

/// Threads with the same stacks.
pub struct Group<'a> {
    trace: &'a Trace,
    threads: Vec<(u32, &'a Thread)>,
}

/// In the order of each group's first thread.
pub fn group(threads: &BTreeMap<u32, Thread>) -> Vec<Group<'_>> {
    let mut groups = Vec::new();
    let mut index_of = HashMap::new();
    for (&tid, thread) in threads {
        let index = *index_of.entry(&thread.trace).or_insert_with(|| {
            groups.push(Group { trace: &thread.trace, threads: Vec::new() });
            groups.len() - 1
        });
        groups[index].threads.push((tid, thread));
    }
    groups
}

pub fn text(groups: &[Group], out: &mut impl Write) -> io::Result<()> {
    for (index, Group { trace, threads }) in groups.iter().enumerate() {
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
        for frame in &trace.frames {
            writeln!(out, "  {} {}", if frame.kernel { "k" } else { " " }, frame.text)?;
        }
        match text::incomplete_marker(trace.end) {
            Some(marker) => writeln!(out, "    {marker}")?,
            None if trace.end == End::NoUserStack => writeln!(out, "    [{}]", trace.end)?,
            None => {}
        }
    }
    Ok(())
}

pub fn json(pid: u32, groups: &[Group], out: &mut impl Write) -> io::Result<()> {
    let stacks = groups.iter().map(|Group { trace, threads }| {
        let threads = threads.iter().map(|(tid, thread)| {
            let [name, state] = [&thread.name, thread.state.as_bytes()].map(json::string);
            format!(r#"{{"tid":{tid},"name":{name},"state":{state}}}"#)
        });
        let threads = threads.collect::<Vec<_>>().join(",");
        let frames = trace.frames.iter().map(|it| it.json.as_str()).collect::<Vec<_>>().join(",");
        let (end, complete) = (trace.end, json::complete(trace.end));
        format!(
            r#"{{"threads":[{threads}],"complete":{complete},"end":"{end}","frames":[{frames}]}}"#
        )
    });
    writeln!(out, r#"{{"pid":{pid},"stacks":[{}]}}"#, stacks.collect::<Vec<_>>().join(","))
}
