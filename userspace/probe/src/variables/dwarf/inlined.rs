// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Inlined calls, from DWARF.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use gimli::constants as dw;
use runwind_symbols::dwarf::walk;

use super::{Die, Dwarf};
use crate::error::{Error, Result};
use crate::names::{self, Pattern};
use crate::variables::types::{InlinedEntry, Instance, Start};

/// The most functions and inlined calls of one program.
const MAX_NODES: usize = 1 << 25;
/// The most calls that one function's marks are shared out among.
const MAX_CANDIDATES: usize = 256;

/// The entry of a function's code, or of an inlined call in that.
pub(super) struct Node {
    position: u64,
    /// The indices of the node around it, and of the function's. A function is both to itself.
    parent: usize,
    host: usize,
    /// The position of the entry that it is an instance of.
    origin: u64,
}

/// An address, and one of its views.
type Point = (u64, u64);
/// A file, a line and a column.
type SourcePosition = (u64, u64, u64);

/// The rows of a line table that begin a statement, and whether the next row has that position too.
type Statements = BTreeMap<Point, (SourcePosition, bool)>;

impl Die<'_> {
    /// Where gcc has marked the start of an inlined call.
    fn marked_start(&self) -> Result<Option<Point>> {
        let Some(value) = self.entry.attr_value(dw::DW_AT_entry_pc) else { return Ok(None) };
        let view = self.number(dw::DW_AT_GNU_entry_view).unwrap_or(0);
        Ok(self.unit.attr_address(value)?.map(|address| (address, view)))
    }

    fn statements(&self) -> Result<Statements> {
        let mut statements = Statements::new();
        let Some(program) = self.unit.line_program.clone() else { return Ok(statements) };
        let (mut rows, mut last) = (program.rows(), None::<Point>);
        while let Some((_, row)) = rows.next_row()? {
            let same = last.filter(|&(address, _)| address == row.address());
            let point = (row.address(), same.map_or(0, |(_, view)| view + 1));
            let position = match (row.line(), row.column()) {
                _ if row.end_sequence() => None,
                (Some(line), gimli::ColumnType::Column(column)) => {
                    Some((row.file_index(), line.get(), column.get()))
                }
                _ => None,
            };
            if let Some((before, is_repeated)) = last.and_then(|last| statements.get_mut(&last)) {
                *is_repeated = position == Some(*before);
            }
            if let Some(position) = position.filter(|_| row.is_stmt()) {
                statements.insert(point, (position, false));
            }
            last = Some(point).filter(|_| !row.end_sequence());
        }
        Ok(statements)
    }
}

impl Dwarf<'_> {
    fn read_nodes(&self) -> Result<Vec<Node>> {
        let mut nodes = Vec::<Node>::new();
        for index in BTreeSet::from_iter(self.code.iter().map(|&(_, index)| index)) {
            let (unit, mut open) = (self.unit(index), Vec::<(isize, usize)>::new());
            for step in walk(unit, None)? {
                let (offset, depth, abbreviation) = step?;
                let tag = abbreviation.tag();
                while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
                let (parent, host) = match (tag, open.last()) {
                    (dw::DW_TAG_subprogram, _) => (nodes.len(), nodes.len()),
                    (dw::DW_TAG_inlined_subroutine, Some(&(_, parent))) => {
                        (parent, nodes[parent].host)
                    }
                    _ => continue,
                };
                let die = Die::at(unit, offset)?;
                if tag == dw::DW_TAG_subprogram && self.code_of(&die)?.is_empty() {
                    continue;
                }
                if nodes.len() == MAX_NODES {
                    return Err(Error::TooManyDwarfCalls);
                }
                open.push((depth, nodes.len()));
                let [position, origin] = [&die, &self.origin(&die)?].map(|die| self.id(die).number);
                nodes.push(Node { position, parent, host, origin });
            }
        }
        Ok(nodes)
    }

    /// The symbol of a function if that is mangled, or else its name with its scopes.
    fn function_name(&self, origin: u64) -> Result<Vec<u8>> {
        let die = self.die(origin)?;
        for attribute in [dw::DW_AT_linkage_name, dw::DW_AT_MIPS_linkage_name] {
            let symbol = self.text(&die, attribute)?.unwrap_or_default();
            if symbol.starts_with("_Z") || symbol.starts_with("_R") {
                return Ok(symbol.into_bytes());
            }
        }
        let mut names = self.scopes(&die)?;
        names.extend(self.name(&die)?);
        Ok(names.join("::").into_bytes())
    }

    /// The inlined calls to the functions that `pattern` matches, or whose code is at `starts`.
    pub fn instances(&self, pattern: &Pattern, starts: &HashSet<u64>) -> Result<Vec<Instance>> {
        let nodes = self.cache.nodes.get_or_try_init(|| self.read_nodes())?;
        // A function may be known by a name that only its symbol has: an alias, or its parameters.
        let (mut origins, mut symbols) = (HashSet::new(), HashSet::new());
        for (_, node) in nodes.iter().enumerate().filter(|(index, node)| node.host == *index) {
            let code = self.code_of(&self.die(node.position)?)?;
            if code.iter().any(|code| starts.contains(&code.start)) {
                origins.insert(node.origin);
                if self.holder(&self.die(node.origin)?, dw::DW_AT_external)?.is_some() {
                    symbols.insert(self.function_name(node.origin)?);
                }
            }
        }
        let (mut matches, mut instances) = (HashMap::new(), Vec::new());
        let mut statements = (None, Statements::new());
        let mut calls =
            Vec::from_iter((0..nodes.len()).filter(|&index| nodes[index].host != index));
        calls.sort_by_key(|&index| nodes[index].host);
        for calls in calls.chunk_by(|&left, &right| nodes[left].host == nodes[right].host) {
            let host = self.die(nodes[nodes[calls[0]].host].position)?;
            let mut found = BTreeMap::new();
            for &index in calls {
                let origin = nodes[index].origin;
                if let std::collections::hash_map::Entry::Vacant(new) = matches.entry(origin) {
                    let name = self.function_name(origin)?;
                    let is_match = origins.contains(&origin)
                        || symbols.contains(&name)
                        || pattern.matches_name(&name)
                        || name.starts_with(b"_") && pattern.matches(&name);
                    new.insert(is_match.then(|| names::shown(&name)));
                }
                if let Some(name) = &matches[&origin] {
                    if !self.continues_parent(nodes, &nodes[index])? {
                        found.insert(index, self.instance(name, &nodes[index], &host)?);
                    }
                }
            }
            if found.values().any(|instance| !instance.starts.is_empty()) {
                let unit = Some(self.index_of_unit(self.id(&host).number)?);
                if statements.0 != unit {
                    statements = (unit, host.statements()?);
                }
                self.add_copied_starts(nodes, calls, &statements.1, &mut found)?;
            }
            instances.extend(found.into_values());
        }
        Ok(instances)
    }

    fn instance<'s>(&'s self, name: &str, node: &Node, host: &Die<'s>) -> Result<Instance> {
        let die = self.die(node.position)?;
        let entry = Some(InlinedEntry { call: node.position, host: self.id(host).number });
        let start =
            die.marked_start()?.map(|(address, view)| Start { address, view: Some(view), entry });
        let host = self.code_of(host)?.first().map_or(0, |code| code.start);
        let (code, starts) = (self.code_of(&die)?, Vec::from_iter(start));
        Ok(Instance { name: name.into(), host, code, entry, starts })
    }

    /// Whether `node` is no call of the source's, but the rest of the one around it.
    fn continues_parent(&self, nodes: &[Node], node: &Node) -> Result<bool> {
        let outer = nodes[node.parent].origin;
        let (call, origin) = (self.die(node.position)?, self.die(node.origin)?);
        if outer == node.origin && self.name(&origin)?.is_some_and(|name| name.starts_with('~')) {
            // gcc has one origin for all variants of a destructor. Only a symbol tells them apart.
            let parent = nodes[node.parent].position;
            return Ok(node.parent != node.host || self.function_name(parent)?.ends_with(b"D0Ev"));
        }
        if outer == node.origin {
            // gcc gives the call to a remainder the position of the function's own name.
            let declared = |name| -> Result<_> {
                Ok(self.holder(&origin, name)?.and_then(|holder| holder.number(name)))
            };
            let called = (call.number(dw::DW_AT_call_line), call.number(dw::DW_AT_call_column));
            let declared = (declared(dw::DW_AT_decl_line)?, declared(dw::DW_AT_decl_column)?);
            return Ok(called == declared && declared.1.is_some() || called.0.is_none());
        }
        // To clang, the variants of a constructor or a destructor have only their declaration in common.
        let [declaration, outer_declaration] =
            [self.declaration(&origin)?, self.declaration(&self.die(outer)?)?];
        Ok(self.id(&declaration) == self.id(&outer_declaration)
            && !names::is_outer_variant(
                &self.function_name(node.origin)?,
                &self.function_name(outer)?,
            ))
    }

    /// When gcc unrolls a loop or copies a block, the entry of a call in it has only one of its
    /// starts. The line table has a row for each, all with the position of the callee's name.
    fn add_copied_starts(
        &self,
        nodes: &[Node],
        calls: &[usize],
        statements: &Statements,
        found: &mut BTreeMap<usize, Instance>,
    ) -> Result<()> {
        let host = &nodes[nodes[calls[0]].host];
        let mut marked = HashSet::new();
        let mut candidates = HashMap::<SourcePosition, Vec<(usize, Vec<Range<u64>>)>>::new();
        let mut unsure = HashSet::new();
        for &index in calls {
            let die = self.die(nodes[index].position)?;
            let Some(point) = die.marked_start()? else { continue };
            marked.insert(point);
            let Some((position, is_repeated)) = statements.get(&point) else { continue };
            candidates.entry(*position).or_default().push((index, self.code_of(&die)?));
            // In a function that a macro defines, each statement has that position too.
            if *is_repeated {
                unsure.insert(*position);
            }
        }
        candidates.retain(|position, candidates| {
            !unsure.contains(position) && candidates.len() <= MAX_CANDIDATES
        });
        for code in self.code_of(&self.die(host.position)?)? {
            let rows = statements.range((code.start, 1)..(code.end, 0));
            for (&(address, view), (position, _)) in rows.filter(|(at, _)| !marked.contains(at)) {
                let Some(candidates) = candidates.get(position) else { continue };
                let distance = |code: &[Range<u64>]| {
                    let gaps = code.iter().map(|code| {
                        code.start.saturating_sub(address).max(address.saturating_sub(code.end))
                    });
                    gaps.min().unwrap_or(u64::MAX)
                };
                let nearest = candidates.iter().min_by_key(|(_, code)| distance(code));
                let Some((index, _)) = nearest else { continue };
                let Some(instance) = found.get_mut(index) else { continue };
                // Where it may be another call's, only the names of the variables are sure.
                let node = &nodes[*index];
                let call = if candidates.len() == 1 { node.position } else { node.origin };
                let entry = Some(InlinedEntry { call, host: host.position });
                instance.starts.push(Start { address, view: Some(view), entry });
            }
        }
        Ok(())
    }
}
