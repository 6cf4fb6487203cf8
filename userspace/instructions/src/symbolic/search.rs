// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The order in which the paths through a function are followed.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Machine, Value};

/// Most searches see fewer instructions than this, and so never grow their table.
const USUAL_SIZE: usize = 400;

/// One way through the code.
#[derive(Clone)]
pub struct Path<N = ()> {
    /// The instruction that runs next.
    pub address: u64,
    /// What the instructions on the way have done.
    pub machine: Machine,
    /// How likely it is to have left its function, past a call that never returns.
    pub doubt: u32,
    /// Whatever else the caller keeps of the way.
    pub notes: N,
}

/// Yields the first path that reaches each instruction. The caller runs the instruction, and
/// hands back the paths that go on from it.
pub struct Search<N = ()> {
    urgent: Vec<Path<N>>,
    /// By doubt, then in the order of arrival.
    deferred: BTreeMap<(u32, u64), Path<N>>,
    arrivals: u64,
    /// SP and the doubt at each instruction that has run.
    seen: FxHashMap<u64, (Value, u32)>,
    /// Set if the search watches SP.
    start: Option<Path<N>>,
    /// The instructions that are reached with more than one SP.
    unsteady: Vec<u64>,
    must_restart: bool,
    fuel: u32,
}

impl<N: Clone> Search<N> {
    /// A search that yields `start`, and at most `limit` paths in all.
    pub fn new(start: Path<N>, limit: u32) -> Self {
        let seen = FxHashMap::with_capacity_and_hasher(USUAL_SIZE, Default::default());
        let (deferred, arrivals, unsteady, must_restart) = Default::default();
        let (urgent, fuel) = (vec![start], limit);
        Self { urgent, deferred, arrivals, seen, start: None, unsteady, must_restart, fuel }
    }

    /// Like [`new`](Self::new), for code whose loops may move SP, as to probe the stack. On finding
    /// such a loop it yields `start` again, and from then on SP is a new symbol in the loop.
    pub fn watching_sp(start: Path<N>, limit: u32) -> Self {
        Self { start: Some(start.clone()), ..Self::new(start, limit) }
    }

    /// Has `path` come next.
    pub fn follow(&mut self, path: Path<N>) {
        self.urgent.push(path);
    }

    /// Has `path` come after all others that are no more doubtful.
    pub fn defer(&mut self, path: Path<N>) {
        if self.is_first(&path) {
            self.arrivals += 1;
            self.deferred.insert((path.doubt, self.arrivals), path);
        }
    }

    fn is_first(&mut self, path: &Path<N>) -> bool {
        let Some((sp, doubt)) = self.seen.get(&path.address) else { return true };
        let has_moved = path.machine.sp().above(sp).is_some_and(|distance| distance != 0);
        let is_watching = self.start.is_some() && !self.must_restart;
        let is_loop = has_moved && *doubt == path.doubt;
        if is_watching && is_loop && !self.unsteady.contains(&path.address) {
            self.unsteady.push(path.address);
            self.must_restart = true;
        }
        false
    }
}

impl<N: Clone> Iterator for Search<N> {
    type Item = Path<N>;

    #[inline]
    fn next(&mut self) -> Option<Path<N>> {
        loop {
            if std::mem::take(&mut self.must_restart) {
                // The caller learns of the restart by `start`, so there must be fuel for that.
                (self.urgent, self.fuel) = (Vec::from_iter(self.start.clone()), self.fuel.max(1));
                self.deferred.clear();
                self.seen.clear();
            }
            let mut path = self.urgent.pop().or_else(|| Some(self.deferred.pop_first()?.1))?;
            if self.is_first(&path) {
                self.fuel = self.fuel.checked_sub(1)?;
                if self.unsteady.contains(&path.address) {
                    path.machine.set(path.machine.convention.sp, Value::Computed(!path.address, 0));
                }
                self.seen.insert(path.address, (path.machine.sp().clone(), path.doubt));
                return Some(path);
            }
        }
    }
}
