// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds what a selection names and no recording has.

use rustc_hash::FxHashSet;

use super::{event_names, function_names, is_same_function, is_same_name, quoted};
use super::{Criterion, Pattern, Survey, TimeRange};
use crate::call_paths::process_name;
use crate::labels::Labeller;
use crate::text::nearest;
use crate::text::{incomplete_marker, seconds};
use crate::{Context, Detail};

/// A value that selects nothing, and so is probably a mistake. It is safe to print.
#[derive(Debug, thiserror::Error)]
#[error("{option} {value}: {problem}")]
pub struct Unknown {
    option: &'static str,
    value: String,
    problem: String,
    /// The output is still what was asked for: there is only nothing to ignore.
    pub is_harmless: bool,
}

/// A value, and what is wrong with it.
type Finding = (String, String);

struct Recordings<'a>(&'a [(&'a Survey, Context<'a>)]);

/// The values of `criteria` that none of the `recordings` has. `detail` says which functions show.
pub fn unknown_names(
    criteria: &[Criterion],
    recordings: &[(&Survey, Context)],
    detail: Detail,
) -> Vec<Unknown> {
    let recordings = Recordings(recordings);
    let of_criterion = |criterion: &Criterion| {
        let (option, is_harmless) = (criterion.option(), matches!(criterion, Criterion::Ignore(_)));
        let findings = recordings.check(criterion, detail).into_iter();
        findings.map(move |(value, problem)| Unknown { option, value, problem, is_harmless })
    };
    criteria.iter().flat_map(of_criterion).collect()
}

impl Recordings<'_> {
    fn check(&self, criterion: &Criterion, detail: Detail) -> Vec<Finding> {
        match criterion {
            Criterion::Pid(pids) => self.check_ids(pids, "process", |pid, _| pid),
            Criterion::Tid(tids) => self.check_ids(tids, "thread", |_, tid| tid),
            Criterion::Comm(wanted) => {
                let known = self.0.iter().flat_map(|(survey, context)| {
                    survey.threads.iter().map(|&(.., name)| process_name(context.tables, name))
                });
                check_names(wanted, &known.collect(), "no sampled thread has that name")
            }
            Criterion::Event(wanted) => {
                let described = self.0.iter().map(|(_, context)| &context.metadata.description);
                let known = described.flat_map(event_names).map(|(_, name)| name);
                check_names(wanted, &known.collect(), "no such event was recorded")
            }
            Criterion::State(_) => Vec::new(),
            Criterion::Time(range) => Vec::from_iter(self.check_time(*range)),
            Criterion::Focus(patterns) | Criterion::Ignore(patterns) => {
                let mut shown = self.functions(detail);
                let ends = self.0.iter().flat_map(|(survey, _)| &survey.ends);
                shown.extend(ends.filter_map(|&end| incomplete_marker(end)));
                let check = |pattern: &Pattern| {
                    let matches = |name: &str| pattern.matches(name);
                    self.check_function(pattern.as_str(), &matches, &shown, detail)
                };
                patterns.iter().filter_map(check).collect()
            }
            Criterion::Callers(wanted) => {
                let matches = |name: &str| is_same_function(wanted, name);
                Vec::from_iter(self.check_function(
                    wanted,
                    &matches,
                    &self.functions(detail),
                    detail,
                ))
            }
        }
    }

    fn check_ids(&self, wanted: &[u32], noun: &str, id_of: fn(u32, u32) -> u32) -> Vec<Finding> {
        let threads = self.0.iter().flat_map(|(survey, _)| &survey.threads);
        let known = FxHashSet::from_iter(threads.map(|&(pid, tid, _)| id_of(pid, tid)));
        let finding = |id: &u32| {
            let nearest = known.iter().min_by_key(|other| (other.abs_diff(*id), **other));
            let problem = format!("no such {noun} was sampled");
            (id.to_string(), with_suggestion(&problem, nearest.map(u32::to_string)))
        };
        wanted.iter().filter(|id| !known.contains(id)).map(finding).collect()
    }

    /// A comparison needs some time of each recording, so one that has none is enough.
    fn check_time(&self, range: TimeRange) -> Option<Finding> {
        let missed = self.0.iter().find_map(|(survey, Context { metadata, .. })| {
            let recorded = survey.time(metadata);
            let wanted = range.on_clock(recorded.start, metadata.description.start);
            (wanted.is_empty() || wanted.start > recorded.end || wanted.end <= recorded.start)
                .then_some(recorded)
        })?;
        let [start, end] = [missed.start, missed.end].map(|time| time as f64 / 1e9);
        let length = seconds(missed.end - missed.start);
        let problem = format!("none of that was recorded, only {length}: @{start:.3}..@{end:.3}");
        Some((range.to_string(), problem))
    }

    fn check_function(
        &self,
        wanted: &str,
        matches: &dyn Fn(&str) -> bool,
        shown: &FxHashSet<String>,
        detail: Detail,
    ) -> Option<Finding> {
        let has_match = |names: &FxHashSet<String>| names.iter().any(|name| matches(name));
        if has_match(shown) {
            return None;
        }
        let with_more = [
            ("--inline", Detail { inlined: Some(true), ..detail }),
            ("--native", Detail { native: true, ..detail }),
            ("--lines", Detail { lines: true, ..detail }),
        ];
        let problem = match with_more.iter().find(|(_, more)| has_match(&self.functions(*more))) {
            Some((option, _)) => format!("this output shows such a function only with {option}"),
            None => {
                let nearest = nearest(wanted.trim_matches(['^', '$']), shown).next();
                with_suggestion("no such function was sampled", nearest.map(quoted))
            }
        };
        Some((quoted(wanted), problem))
    }

    fn functions(&self, detail: Detail) -> FxHashSet<String> {
        let mut all = FxHashSet::default();
        for (_, Context { tables, .. }) in self.0 {
            let labeller = Labeller::new(tables, detail);
            for frame in &tables.frames {
                all.extend(function_names(&labeller, tables, frame).flat_map(|(_, names)| names));
            }
        }
        all
    }
}

fn check_names(wanted: &[String], known: &FxHashSet<String>, problem: &str) -> Vec<Finding> {
    let unknown = wanted.iter().filter(|name| !known.iter().any(|known| is_same_name(name, known)));
    let finding = |name: &String| {
        (quoted(name), with_suggestion(problem, nearest(name, known).next().map(quoted)))
    };
    unknown.map(finding).collect()
}

fn with_suggestion(problem: &str, nearest: Option<String>) -> String {
    match nearest {
        Some(nearest) => format!("{problem}; the nearest is {nearest}"),
        None => problem.to_owned(),
    }
}
