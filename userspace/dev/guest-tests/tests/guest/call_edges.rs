// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The timer's own path: no stack has a caller that, by objdump's reading, cannot call its callee.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};

use runwind_elf::Elf;

use crate::support::*;

/// The calls and tail calls of one program. A target of `None` is computed, and may be anything.
struct CallGraph {
    path: String,
    elf: Elf,
    functions: BTreeSet<u64>,
    /// By return address.
    calls: HashMap<u64, Option<u64>>,
    /// By the function that makes them.
    jumps: HashMap<u64, Vec<Option<u64>>>,
}

impl CallGraph {
    fn of(name: &str) -> Self {
        let (path, elf) =
            (format!("/{name}"), Elf::open(File::open(program(name)).unwrap()).unwrap());
        let (functions, calls, jumps) = Default::default();
        let mut graph = Self { path, elf, functions, calls, jumps };
        let target = |text| (text != "*").then(|| hex(text));
        for line in fs::read_to_string(program(&format!("{name}.edges"))).unwrap().lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["function", start] => _ = graph.functions.insert(hex(start)),
                ["call", from, to] => _ = graph.calls.insert(hex(from), target(to)),
                ["jump", from, to] => {
                    graph.jumps.entry(graph.function(hex(from))).or_default().push(target(to))
                }
                _ => panic!("{line}"),
            }
        }
        graph
    }

    fn function(&self, address: u64) -> u64 {
        *self.functions.range(..=address).next_back().unwrap()
    }

    /// The link-time address of `frame`, if it is in the program.
    fn address(&self, frame: &Frame) -> Option<u64> {
        frame.object.ends_with(&self.path).then(|| self.elf.address_of(frame.offset).unwrap())
    }

    /// Whether `caller` can have called `callee`, if that can be told.
    fn allows(&self, caller: &Frame, callee: &Frame) -> Option<bool> {
        // A signal's frames, and the root of a goroutine, are no calls.
        let is_planted = ["runtime.goexit", "runtime.sigreturn"]
            .iter()
            .any(|it| caller.function.starts_with(it));
        let return_address = self.address(caller).filter(|_| !caller.interrupted && !is_planted)?;
        let Some(&target) = self.calls.get(&return_address) else { return Some(false) };
        let wanted =
            self.address(callee).map(|at| self.function(at - u64::from(!callee.interrupted)));
        let (mut pending, mut seen) = (vec![target], BTreeSet::new());
        let mut may_be_anything = false;
        while let Some(target) = pending.pop() {
            match target.map(|address| self.function(address)) {
                None => may_be_anything = true,
                reached if reached == wanted => return Some(true),
                Some(function) if seen.insert(function) => {
                    pending.extend(self.jumps.get(&function).into_iter().flatten())
                }
                Some(_) => {}
            }
        }
        (!may_be_anything).then_some(false)
    }
}

fn assert_possible(name: &str, kind: &str, count: usize) {
    let graph = CallGraph::of(name);
    // On a slow kernel, many samples are of the dynamic linker, about which the graph says nothing.
    let is_deep = |sample: &Sample| {
        let own = sample.user.iter().filter(|frame| graph.address(frame).is_some());
        sample.user.len() > 3 && own.count() > 1
    };
    let profile = Recording::of(program(name), kind).until(count, is_deep).finish();
    let (mut confirmed, mut skips_caught, mut skips) = (0, 0, 0);
    for sample in &profile.samples {
        for pair in sample.user.windows(2) {
            let verdict = graph.allows(&pair[0], &pair[1]);
            assert_ne!(
                verdict,
                Some(false),
                "{} cannot call {}: {sample}",
                pair[0].function,
                pair[1].function
            );
            confirmed += usize::from(verdict.is_some());
        }
        // The check is worth something only if it would notice a missing frame.
        for three in sample.user.windows(3).filter(|three| three[1].function != three[2].function) {
            let verdict = graph.allows(&three[0], &three[2]);
            skips += usize::from(verdict.is_some());
            skips_caught += usize::from(verdict == Some(false));
        }
    }
    assert!(
        confirmed > count && skips > count / 2 && skips_caught * 10 > skips * 9,
        "{confirmed}, {skips_caught} of {skips}"
    );
    let with_stack = profile.select(|sample| sample.complete.is_some());
    let incomplete: Vec<_> = with_stack
        .iter()
        .filter(|it| it.complete == Some(false))
        .map(|it| it.to_string())
        .collect();
    assert!(incomplete.len() * 50 < with_stack.len(), "{incomplete:#?}");
}

#[test]
fn go_that_allocates_collects_and_grows_stacks() {
    assert_possible("frames/go-chain", "mixed", by_arch(16, 4, 4) * ENOUGH);
}

#[test]
fn c_that_calls_through_its_plt() {
    assert_possible("frames/calls", "plt", 6 * ENOUGH);
}
