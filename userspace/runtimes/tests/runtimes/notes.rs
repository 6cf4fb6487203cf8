// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The stacks that a program has noted of itself, by its language's own means.
//!
//! It prints a line for each: a key, and then the name, file and line of each frame, innermost first,
//! with tabs between all. On the same line of its source, it calls `access` on `/noted/KEY`.
//! If it prints the line `without built-in functions`, frames that have no file do not count.

use std::collections::{BTreeMap, HashSet};

pub const NOTED: &str = "/noted/";

/// An interpreted frame. A mark has only a name, in brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub name: String,
    pub file: String,
    pub line: u32,
}

impl Call {
    fn is_mark(&self) -> bool {
        self.name.starts_with('[') && !self.name.starts_with("[Symbol.")
    }
}

pub struct Notes {
    stacks: BTreeMap<String, Vec<Call>>,
    has_built_ins: bool,
}

impl Notes {
    pub fn parse(output: &str) -> Self {
        let note = |line: &str| {
            let fields = Vec::from_iter(line.split('\t'));
            let call = |[name, file, line]: &[&str; 3]| Call {
                name: name.to_string(),
                file: file.to_string(),
                line: line.parse().unwrap(),
            };
            (fields[0].to_owned(), fields[1..].as_chunks().0.iter().map(call).collect())
        };
        let stacks = output.lines().filter(|line| line.contains('\t')).map(note).collect();
        Self {
            stacks,
            has_built_ins: output.lines().all(|line| line != "without built-in functions"),
        }
    }

    /// The `calls` that the program would note, and the marks.
    fn counted(&self, calls: &[Call]) -> Vec<Call> {
        let counts = |call: &&Call| self.has_built_ins || !call.file.is_empty() || call.is_mark();
        calls.iter().filter(counts).cloned().collect()
    }

    /// Asserts that the stacks which were `seen` at each key are the noted ones. Returns how many.
    pub fn assert_seen(&self, seen: &BTreeMap<String, Vec<Call>>) -> usize {
        assert_eq!(Vec::from_iter(seen.keys()), Vec::from_iter(self.stacks.keys()));
        for (key, noted) in &self.stacks {
            let seen = with_places_of_callers(&self.counted(&seen[key]), noted);
            for depth in 0..noted.len().max(seen.len()) {
                assert_eq!(seen.get(depth), noted.get(depth), "{key}, at depth {depth}");
            }
        }
        self.stacks.len()
    }

    /// Sorts `stacks`, of a program that has noted every stack that it can have.
    pub fn judge<'a>(&self, stacks: impl IntoIterator<Item = &'a [Call]>) -> Verdicts {
        let chain =
            |calls: &[Call]| Vec::from_iter(calls.iter().rev().map(|call| &*call.name)).join(";");
        let callers = self
            .stacks
            .values()
            .flat_map(|calls| (0..calls.len()).map(|depth| chain(&calls[depth..])));
        let possible: HashSet<String> = callers.collect();
        let mut verdicts = Verdicts::default();
        for stack in stacks {
            let stack = &self.counted(stack);
            if possible.contains(&chain(stack)) {
                verdicts.whole += 1;
            } else if stack.iter().any(Call::is_mark) {
                *verdicts.marked.entry(chain(stack)).or_default() += 1;
            } else {
                *verdicts.impossible.entry(chain(stack)).or_default() += 1;
            }
        }
        verdicts
    }
}

/// A built-in function has no file. Ruby notes it with the file and the line of its caller.
fn with_places_of_callers(seen: &[Call], noted: &[Call]) -> Vec<Call> {
    let mut seen = seen.to_vec();
    for depth in (1..seen.len().min(noted.len())).rev() {
        if seen[depth - 1].file.is_empty() && !noted[depth - 1].file.is_empty() {
            (seen[depth - 1].file, seen[depth - 1].line) =
                (seen[depth].file.clone(), seen[depth].line);
        }
    }
    seen
}

#[derive(Debug, Default)]
pub struct Verdicts {
    pub whole: usize,
    pub marked: BTreeMap<String, usize>,
    pub impossible: BTreeMap<String, usize>,
}

impl Verdicts {
    /// Asserts that none is impossible, and that of at least `count` at most one in `rarity` is marked.
    pub fn assert_whole(&self, count: usize, rarity: usize) {
        let marked: usize = self.marked.values().sum();
        assert!(
            self.impossible.is_empty() && self.whole >= count && marked * rarity <= self.whole,
            "{self:#?}"
        );
    }
}
