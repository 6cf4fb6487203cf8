// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where inlined calls begin.
//!
//! gcc marks that. Of any other compiler's call only the instructions are known, and it begins at
//! each of them that control can reach before the others.

use runwind_instructions::Instruction;

use super::graph::ControlFlowGraph;
use crate::error::{Error, Result};
use crate::program::{Function, Program};
use crate::variables::{Instance, Start};

/// The most instructions that are visited for the calls of one spec.
const MAX_VISITS: usize = 1 << 28;

/// The place where an inlined call begins.
pub struct InlinedCall {
    /// The function that is called, demangled and safe to print.
    pub name: String,
    /// The function that holds the code.
    pub host: Function,
    pub(crate) start: Start,
    /// The instructions that lead here again within one call.
    pub(crate) repeats: Vec<Instruction>,
}

impl InlinedCall {
    /// The link-time address of its first instruction.
    pub fn address(&self) -> u64 {
        self.start.address
    }
}

impl Program {
    pub(crate) fn inlined_calls(&self, mut instances: Vec<Instance>) -> Result<Vec<InlinedCall>> {
        instances.sort_by_key(|instance| instance.host);
        let (mut calls, mut visits) = (Vec::new(), 0usize);
        for instances in instances.chunk_by(|left, right| left.host == right.host) {
            let start = instances[0].host;
            let host = self.function_at(start).ok_or(Error::UnnamedHost(start))?;
            let sites = self.sites(&host)?;
            let graph = ControlFlowGraph::new(&sites);
            for Instance { name, code, entry, starts, .. } in instances {
                visits = visits.saturating_add(graph.instructions.len() * (1 + code.len() / 64));
                if visits > MAX_VISITS {
                    return Err(Error::TooManyInlinedCalls);
                }
                let is_member = graph.members(code);
                let with_index = |start: &Start| Some((graph.index(start.address)?, *start));
                let mut starts: Vec<_> = starts.iter().filter_map(with_index).collect();
                let is_marked = !starts.is_empty();
                if !is_marked {
                    starts.extend(graph.first_members(&is_member).into_iter().map(|index| {
                        let address = graph.instructions[index].address;
                        (index, Start { address, view: None, entry: *entry })
                    }));
                }
                calls.extend(starts.into_iter().map(|(index, start)| InlinedCall {
                    name: name.clone(),
                    host: host.clone(),
                    start,
                    repeats: graph.repeats(index, &is_member, is_marked),
                }));
            }
        }
        calls.sort_by_key(|call| (call.start.address, call.start.view));
        Ok(calls)
    }
}
