// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind list`.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::{ensure, Result};
use runwind_probe::{Libraries, Tracefs};
use runwind_profile::text::suggestion;
use runwind_recorder::{known_events, open_program, Observer};
use wildmatch::WildMatch;

use crate::console::Console;
use crate::shown;

const NAME_WIDTH: usize = 44;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  runwind list
  runwind list 'sched:*'
  runwind list openat
  runwind list usdt:python3")]
pub struct Args {
    /// A part of a name, or a glob. usdt:OBJECT lists the USDT probes of a program or a library
    pattern: Option<String>,
    /// Find OBJECT among what this process has loaded
    #[arg(short, long)]
    pid: Option<u32>,
}

/// A name as `-e` takes it, and what it stands for or has.
type Row = (String, String);

pub fn run(Args { pattern, pid }: Args) -> Result<ExitCode> {
    let pattern = pattern.unwrap_or_default();
    let rows = match pattern.strip_prefix("usdt:") {
        Some(rest) => usdt_probes(rest, pid)?,
        None => events(&pattern)?,
    };
    let mut out = BufWriter::new(io::stdout().lock());
    for (name, details) in rows {
        writeln!(out, "{}", format!("{:NAME_WIDTH$}  {}", shown(name), shown(details)).trim_end())?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn matcher(pattern: &str) -> WildMatch {
    let is_glob = pattern.contains(['*', '?']);
    WildMatch::new_case_insensitive(&if is_glob {
        pattern.to_owned()
    } else {
        format!("*{pattern}*")
    })
}

fn events(pattern: &str) -> Result<Vec<Row>> {
    let (matcher, mut rows) = (matcher(pattern.trim_start_matches("tracepoint:")), known_events());
    let mut known = Vec::from_iter(rows.iter().map(|(name, _)| name.clone()));
    rows.retain(|(name, _)| matcher.matches(name) && !pattern.starts_with("tracepoint:"));
    match Tracefs::open() {
        Ok(tracefs) => {
            for name in tracefs.names.iter().filter(|name| matcher.matches(name)) {
                let fields =
                    tracefs.tracepoint(name)?.fields.into_iter().filter(|field| field.is_own());
                let fields = Vec::from_iter(fields.map(|field| field.declaration));
                rows.push((format!("tracepoint:{name}"), fields.join(", ")));
            }
            known.extend(tracefs.names);
        }
        Err(error) => Console::default().warn(&error.to_string()),
    }
    ensure!(!rows.is_empty(), "no event matches {pattern}{}", suggestion(pattern, &known));
    Ok(rows)
}

/// `text` is `OBJECT` or `OBJECT:PATTERN`.
fn usdt_probes(text: &str, pid: Option<u32>) -> Result<Vec<Row>> {
    let (object, pattern) = text.split_once(':').unwrap_or((text, ""));
    let (mut libraries, mut all) = (Libraries::default(), BTreeMap::new());
    pid.inspect(|&pid| libraries.add_process(pid));
    for path in libraries.find(object)? {
        for probe in open_program(&path, &mut Console::default())?.0.usdt_probes()? {
            all.entry(probe.name.clone()).or_insert_with(|| probe.argument_types());
        }
    }
    ensure!(!all.is_empty(), "{object} has no USDT probes");
    let (matcher, nearest) = (matcher(pattern), suggestion(pattern, all.keys()));
    all.retain(|name, _| matcher.matches(name));
    ensure!(!all.is_empty(), "no USDT probe of {object} matches {pattern}{nearest}");
    Ok(all
        .into_iter()
        .map(|(name, arguments)| (format!("usdt:{object}:{name}"), arguments))
        .collect())
}
