// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which instruction of a function can follow which, and where control enters a part of them.

use std::collections::BTreeSet;
use std::ops::Range;

use runwind_instructions::Instruction;

use super::{is_jump, jump_target, Sites};

/// How far back a basic block is read.
const MAX_BLOCK: usize = 256;

/// Each instruction is known by its index.
pub(super) struct ControlFlowGraph<'a> {
    pub instructions: Vec<&'a Instruction>,
    successors: Vec<Vec<usize>>,
    predecessors: Vec<Vec<usize>>,
    entry: usize,
    /// The edges that close a loop.
    back_edges: BTreeSet<(usize, usize)>,
}

impl<'a> ControlFlowGraph<'a> {
    pub fn new(sites: &'a Sites) -> Self {
        let instructions: Vec<_> = sites.instructions().collect();
        let none = vec![Vec::new(); instructions.len()];
        let (successors, predecessors, back_edges) = (none.clone(), none, BTreeSet::new());
        let mut graph = Self { instructions, successors, predecessors, entry: 0, back_edges };
        graph.entry = graph.index(sites.start).unwrap_or(0);
        let mut switch = None;
        for (index, instruction) in graph.instructions.clone().into_iter().enumerate() {
            let is_reached = index == graph.entry
                || !graph.predecessors[index].is_empty()
                || sites.body.targets.contains(&instruction.address);
            if !is_reached && (instruction.is_nop || instruction.traps) {
                continue;
            }
            // What nothing else leads to is taken for a case of the nearest switch.
            if let Some(switch) = switch.filter(|_| !is_reached) {
                graph.connect(switch, index);
            }
            let next = instruction.falls_through().then(|| instruction.end());
            for target in next.into_iter().chain(jump_target(instruction)) {
                if let Some(target) = graph.index(target) {
                    graph.connect(index, target);
                }
            }
            if is_jump(instruction) && instruction.is_indirect() {
                switch = Some(index);
            }
        }
        graph.find_back_edges();
        graph
    }

    pub fn index(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
    }

    fn connect(&mut self, from: usize, to: usize) {
        if self.successors[from].last() != Some(&to) {
            self.successors[from].push(to);
            self.predecessors[to].push(from);
        }
    }

    fn find_back_edges(&mut self) {
        let count = self.instructions.len();
        let (mut is_seen, mut is_open) = (vec![false; count], vec![false; count]);
        let mut path = Vec::from_iter((count > 0).then_some((self.entry, 0)));
        while let Some((from, taken)) = path.pop() {
            let next = self.successors[from].get(taken).copied();
            (is_seen[from], is_open[from]) = (true, next.is_some());
            let Some(to) = next else { continue };
            path.push((from, taken + 1));
            if is_open[to] {
                self.back_edges.insert((from, to));
            } else if !is_seen[to] {
                path.push((to, 0));
            }
        }
    }

    /// Whether each instruction lies in `code`.
    pub fn members(&self, code: &[Range<u64>]) -> Vec<bool> {
        let mut is_member = vec![false; self.instructions.len()];
        let index = |address| self.instructions.partition_point(|known| known.address < address);
        for range in code.iter().filter(|range| !range.is_empty()) {
            is_member[index(range.start)..index(range.end)].fill(true);
        }
        is_member
    }

    /// The members that come first, in the function or in a turn of one of the caller's loops.
    pub fn first_members(&self, is_member: &[bool]) -> Vec<usize> {
        let loops = self.back_edges.iter().filter(|(from, _)| !is_member[*from]);
        let mut pending: Vec<_> = loops.map(|&(_, to)| to).chain([self.entry]).collect();
        let (mut is_seen, mut first) = (vec![false; is_member.len()], Vec::new());
        while let Some(index) = pending.pop().filter(|_| !is_member.is_empty()) {
            if std::mem::replace(&mut is_seen[index], true) {
                continue;
            }
            if is_member[index] {
                first.push(index);
            } else {
                pending.extend(&self.successors[index]);
            }
        }
        if first.is_empty() {
            // Only an exception leads there.
            first.extend(is_member.iter().position(|&is_member| is_member));
        }
        first.sort_unstable();
        first
    }

    /// The instructions that lead to `start` when the call has begun already. A start that the
    /// compiler has marked is passed once, unless a loop of the callee's begins there.
    pub fn repeats(&self, start: usize, is_member: &[bool], is_marked: bool) -> Vec<Instruction> {
        let only_predecessor = |&index: &usize| match self.predecessors[index][..] {
            [only] if index != start && !self.back_edges.contains(&(only, index)) => Some(only),
            _ => None,
        };
        let is_under_way = |&&from: &&usize| {
            if self.back_edges.contains(&(from, start)) {
                return is_member[from];
            }
            let mut block = std::iter::successors(Some(from), only_predecessor).take(MAX_BLOCK);
            !is_marked && block.any(|index| is_member[index])
        };
        let from = self.predecessors[start].iter().filter(is_under_way);
        from.map(|&index| self.instructions[index].clone()).collect()
    }
}
