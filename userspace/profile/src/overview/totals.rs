// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The sums of one interval of a live view. They hold their own names, so they outlast the tables.

use std::io;

use rustc_hash::FxHashMap;

use super::{paths, Overview};
use crate::call_paths::process_name;
use crate::grouper::GENERATED;
use crate::sums::{sum_by_label, Sum};
use crate::tables::{intern, Interner};
use crate::{Context, NameId, Sample, Scratch, Tables};

/// A function, an object or a thread. Its texts are safe to print.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    /// As the terminal report shows it.
    pub name: String,
    /// That of a function. It is empty for the others.
    pub object: String,
}

/// The sums of a [`Subject`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weights {
    /// Of the samples that end in it.
    pub own: u64,
    /// Of the samples that pass through it, however often.
    pub total: u64,
}

/// Gathers the samples of an interval.
pub struct Interval {
    stacks: Overview,
    /// By TID: the latest name, and the weight.
    threads: FxHashMap<u32, (NameId, u64)>,
}

/// What an [`Interval`] comes to.
pub struct Totals {
    /// Of all its samples.
    pub weight: u64,
    /// The functions that were on a stack.
    pub functions: Vec<(Subject, Weights)>,
    /// The programs, libraries and languages of those.
    pub objects: Vec<(Subject, Weights)>,
    /// The threads that were sampled.
    pub threads: Vec<(Subject, Weights)>,
    /// By the indices of a function and of its caller. A recursion counts for its innermost call.
    calls: FxHashMap<(usize, usize), u64>,
}

impl Interval {
    /// It keeps the stacks in `scratch`.
    pub fn new(scratch: &Scratch) -> Self {
        Self { stacks: Overview::new(scratch), threads: FxHashMap::default() }
    }

    /// Counts a sample.
    pub fn add(&mut self, tables: &Tables, sample: &Sample) -> io::Result<()> {
        let thread = self.threads.entry(sample.tid).or_insert((sample.process, 0));
        *thread = (sample.process, thread.1.saturating_add(sample.weight));
        self.stacks.add(tables, sample)
    }

    /// Names the frames, and adds them up.
    pub fn totals(&self, context: Context) -> io::Result<Totals> {
        let paths = paths(context, &self.stacks.counts);
        let (mut functions, mut objects) = (Vec::new(), Interner::default());
        // By label: the indices of its function and of its object. A marker has neither.
        let mut indices = Vec::new();
        for (label, sum) in paths.labels.iter().zip(sum_by_label(&paths)?) {
            indices.push(label.object.as_deref().filter(|_| sum.is_row(label)).map(|object| {
                let object = if object.is_empty() { GENERATED } else { object };
                let function = Subject { name: label.name.clone(), object: object.to_owned() };
                functions.push((function, weights(sum)));
                (functions.len() - 1, intern(&mut objects, object))
            }));
        }

        let (mut by_object, mut calls) =
            (vec![Sum::default(); objects.len()], FxHashMap::default());
        let mut last_paths = vec![None; functions.len()];
        for (number, path) in paths.iter().enumerate() {
            let (path, weight) = path?;
            let mut frames = path.iter().rev().filter_map(|&label| indices[label]).peekable();
            if let Some(&(_, object)) = frames.peek() {
                by_object[object].own += weight;
            }
            while let Some((function, object)) = frames.next() {
                by_object[object].visit(number, weight);
                let is_innermost = last_paths[function].replace(number) != Some(number);
                if let Some(&(caller, _)) = frames.peek().filter(|_| is_innermost) {
                    *calls.entry((function, caller)).or_default() += weight;
                }
            }
        }

        let named = |name| Subject { name, object: String::new() };
        let objects =
            objects.iter().zip(by_object).map(|(&name, sum)| (named(name.into()), weights(sum)));
        let threads = self.threads.iter().map(|(tid, &(name, weight))| {
            let name = format!("{} ({tid})", process_name(context.tables, name));
            (named(name), Weights { own: weight, total: weight })
        });
        let (objects, threads) = (objects.collect(), threads.collect());
        Ok(Totals { weight: self.stacks.counts.total, functions, objects, threads, calls })
    }
}

impl Totals {
    /// The functions that called `function`, each with the weight of the samples under that call.
    pub fn callers<'a>(&'a self, function: &Subject) -> impl Iterator<Item = (&'a Subject, u64)> {
        let wanted = self.functions.iter().position(|(known, _)| known == function);
        let calls = self.calls.iter().filter(move |((callee, _), _)| Some(*callee) == wanted);
        calls.map(|(&(_, caller), &weight)| (&self.functions[caller].0, weight))
    }
}

fn weights(Sum { own, total, .. }: Sum) -> Weights {
    Weights { own, total }
}
