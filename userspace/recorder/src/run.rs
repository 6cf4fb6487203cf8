// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A run, from the start of its command to the end of its output.

use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use runwind_collector::Collector;
use runwind_profile::Summary;

use crate::workload::Workload;
use crate::{
    grow_tables_in_place, raise_open_file_limit, signals, Observer, Process, Sink, Start, Targets,
};

/// Runs any command, and fills `sink` until the targets end, their time is up or a signal comes.
/// The targets have been [started](Targets::start). Returns the status to exit with, and the summary.
pub fn run(
    targets: &Targets,
    collector: &mut Collector,
    start: impl Start,
    mut sink: Sink,
    observer: &mut dyn Observer,
) -> Result<(ExitCode, Summary)> {
    let Targets { processes, command, duration, .. } = targets;
    let following = targets.is_command().then(|| (collector.session().clone(), start));
    if following.is_some() {
        sink.prepare();
    }
    signals::catch_all()?;
    let mut workload = match command.split_first() {
        Some((name, rest)) => Some(Workload::spawn(name, rest, targets.reserved, following)?),
        None => None,
    };
    signals::catch_even_if_ignored()?;
    raise_open_file_limit();
    grow_tables_in_place();

    let all_gone = || !processes.is_empty() && processes.iter().all(Process::has_exited);
    let (session, began) = (collector.session().clone(), Instant::now());
    let is_time_up = || duration.is_some_and(|duration| began.elapsed() >= duration);
    let recorded = sink.record(collector, || {
        observer.sampling(&session);
        is_time_up()
            || signals::count() > 0
            || all_gone()
            || workload.as_mut().is_some_and(Workload::has_exited)
    });
    observer.sampling_ended();
    let ends_command = is_time_up() || all_gone() || sink.is_live();
    let recorded = recorded.and_then(|()| sink.finish(collector, observer));
    // If the recording failed, the command still runs to its end, unsampled.
    session.stop()?;
    let status = match workload {
        Some(workload) => workload.wait(|| ends_command || is_time_up(), observer)?,
        None => ExitCode::SUCCESS,
    };
    let summary = recorded?;
    observer.warn_of_objects(&collector.warnings());
    Ok((status, summary))
}
