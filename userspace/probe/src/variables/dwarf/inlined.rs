// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Inlined calls, from DWARF.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use gimli::constants as dw;
use runwind_symbols::dwarf::{walk, Die};

use super::Dwarf;
use crate::error::{Error, Result};
use crate::names::{self, Pattern};
use crate::variables::types::{InlinedEntry, Instance, Start};

/// The most functions and inlined calls of one program.
const MAX_NODES: usize = 1 << 25;
/// The most calls that one function's marks are shared out among.
const MAX_CANDIDATES: usize = 256;

/// A function that has code, and the calls that are inlined in that.
pub(super) struct Host {
    function: Node,
    calls: Vec<Call>,
}

/// The IDs of an entry, and of the one that it is an instance of.
#[derive(Clone, Copy)]
struct Node {
    id: u64,
    origin: u64,
}

struct Call {
    node: Node,
    /// The call or the function around it.
    parent: Node,
}

/// An address, and one of its views.
type Point = (u64, u64);
/// A file, a line and a column.
type SourcePosition = (u64, u64, u64);

/// The rows of a line table that begin a statement, and whether the next row has that position too.
type Statements = BTreeMap<Point, (SourcePosition, bool)>;

/// Where gcc has marked the start of an inlined call.
fn marked_start(call: &Die) -> Result<Option<Point>> {
    let Some(value) = call.entry.attr_value(dw::DW_AT_entry_pc) else { return Ok(None) };
    let view = call.number(dw::DW_AT_GNU_entry_view).unwrap_or(0);
    Ok(call.unit.attr_address(value)?.map(|address| (address, view)))
}

fn instance(name: &str, call: &Die, host: &Die) -> Result<Instance> {
    let entry = Some(InlinedEntry { call: call.id(), host: host.id() });
    let start =
        marked_start(call)?.map(|(address, view)| Start { address, view: Some(view), entry });
    let host = host.code()?.first().map_or(0, |code| code.start);
    Ok(Instance {
        name: name.into(),
        host,
        code: call.code()?,
        entry,
        starts: Vec::from_iter(start),
    })
}

impl Dwarf {
    fn statements(&self, unit: usize) -> Result<Statements> {
        let mut statements = Statements::new();
        let Some(program) = self.units.skeleton(unit).line_program.clone() else {
            return Ok(statements);
        };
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

    fn read_hosts(&self) -> Result<Vec<Host>> {
        let (mut hosts, mut count) = (Vec::<Host>::new(), 0);
        for unit in self.units.own() {
            // The depth of each node around an entry, and the index of its host.
            let mut open = Vec::<(isize, Node, usize)>::new();
            for step in walk(self.units.unit(unit), None)? {
                let (offset, depth, abbreviation) = step?;
                while open.pop_if(|(outer, ..)| *outer >= depth).is_some() {}
                let outer = match (abbreviation.tag(), open.last()) {
                    (dw::DW_TAG_subprogram, _) => None,
                    (dw::DW_TAG_inlined_subroutine, Some(&outer)) => Some(outer),
                    _ => continue,
                };
                let die = self.units.die_at(unit, offset)?;
                if outer.is_none() && die.code()?.is_empty() {
                    continue;
                }
                count += 1;
                if count > MAX_NODES {
                    return Err(Error::TooManyDwarfCalls);
                }
                let node = Node { id: die.id(), origin: die.origin()?.id() };
                if let Some((_, parent, host)) = outer {
                    open.push((depth, node, host));
                    hosts[host].calls.push(Call { node, parent });
                } else {
                    open.push((depth, node, hosts.len()));
                    hosts.push(Host { function: node, calls: Vec::new() });
                }
            }
        }
        Ok(hosts)
    }

    /// The symbol of a function if that is mangled, or else its name with its scopes.
    fn function_name(&self, id: u64) -> Result<Vec<u8>> {
        let die = self.units.die(id)?;
        for attribute in [dw::DW_AT_linkage_name, dw::DW_AT_MIPS_linkage_name] {
            let symbol = die.inherited(|die| die.string(attribute))?;
            if let Some(symbol @ [b'_', b'Z' | b'R', ..]) = symbol {
                return Ok(symbol.to_vec());
            }
        }
        let mut names = self.scopes(&die)?;
        names.extend(die.name()?);
        Ok(names.join("::").into_bytes())
    }

    /// The inlined calls to the functions that `pattern` matches, or whose code is at `starts`.
    pub fn instances(&self, pattern: &Pattern, starts: &HashSet<u64>) -> Result<Vec<Instance>> {
        let hosts = self.hosts.get_or_try_init(|| self.read_hosts())?;
        // A function may be known by a name that only its symbol has: an alias, or its parameters.
        let (mut origins, mut symbols) = (HashSet::new(), HashSet::new());
        for &Host { function: Node { id, origin }, .. } in hosts {
            if self.units.die(id)?.code()?.iter().any(|code| starts.contains(&code.start)) {
                origins.insert(origin);
                if self.units.die(origin)?.holder(dw::DW_AT_external)?.is_some() {
                    symbols.insert(self.function_name(origin)?);
                }
            }
        }
        let (mut matches, mut instances) = (HashMap::new(), Vec::new());
        let mut statements = (None, Statements::new());
        for host in hosts.iter().filter(|host| !host.calls.is_empty()) {
            let (function, mut found) = (self.units.die(host.function.id)?, BTreeMap::new());
            for call @ &Call { node: Node { id, origin }, .. } in &host.calls {
                if let Entry::Vacant(new) = matches.entry(origin) {
                    let name = self.function_name(origin)?;
                    let is_match = origins.contains(&origin)
                        || symbols.contains(&name)
                        || pattern.matches_name(&name)
                        || name.starts_with(b"_") && pattern.matches(&name);
                    new.insert(is_match.then(|| names::shown(&name)));
                }
                let Some(name) = &matches[&origin] else { continue };
                if !self.continues_parent(call, host)? {
                    found.insert(id, instance(name, &self.units.die(id)?, &function)?);
                }
            }
            if found.values().any(|instance| !instance.starts.is_empty()) {
                if statements.0 != Some(function.unit_index) {
                    statements = (Some(function.unit_index), self.statements(function.unit_index)?);
                }
                self.add_copied_starts(host, &statements.1, &mut found)?;
            }
            instances.extend(found.into_values());
        }
        Ok(instances)
    }

    /// Whether a call is none of the source's, but the rest of the one around it.
    fn continues_parent(&self, Call { node, parent }: &Call, host: &Host) -> Result<bool> {
        let (call, origin) = (self.units.die(node.id)?, self.units.die(node.origin)?);
        if parent.origin != node.origin {
            // To clang, the variants of a constructor or a destructor have only their declaration in common.
            let outer = self.units.die(parent.origin)?;
            return Ok(origin.declaration()?.id() == outer.declaration()?.id()
                && !names::is_outer_variant(
                    &self.function_name(node.origin)?,
                    &self.function_name(parent.origin)?,
                ));
        }
        if origin.name()?.is_some_and(|name| name.starts_with('~')) {
            // gcc has one origin for all variants of a destructor. Only a symbol tells them apart.
            let is_nested = parent.id != host.function.id;
            return Ok(is_nested || self.function_name(parent.id)?.ends_with(b"D0Ev"));
        }
        // gcc gives the call to a remainder the position of the function's own name.
        let declared = |name| origin.inherited(|die| die.number(name));
        let called = (call.number(dw::DW_AT_call_line), call.number(dw::DW_AT_call_column));
        let declared = (declared(dw::DW_AT_decl_line)?, declared(dw::DW_AT_decl_column)?);
        Ok(called == declared && declared.1.is_some() || called.0.is_none())
    }

    /// When gcc unrolls a loop or copies a block, the entry of a call in it has only one of its
    /// starts. The line table has a row for each, all with the position of the callee's name.
    fn add_copied_starts(
        &self,
        host: &Host,
        statements: &Statements,
        found: &mut BTreeMap<u64, Instance>,
    ) -> Result<()> {
        let mut marked = HashSet::new();
        let mut candidates = HashMap::<SourcePosition, Vec<(Node, Vec<Range<u64>>)>>::new();
        let mut unsure = HashSet::new();
        for &Call { node, .. } in &host.calls {
            let die = self.units.die(node.id)?;
            let Some(point) = marked_start(&die)? else { continue };
            marked.insert(point);
            let Some((position, is_repeated)) = statements.get(&point) else { continue };
            candidates.entry(*position).or_default().push((node, die.code()?));
            // In a function that a macro defines, each statement has that position too.
            if *is_repeated {
                unsure.insert(*position);
            }
        }
        candidates.retain(|position, candidates| {
            !unsure.contains(position) && candidates.len() <= MAX_CANDIDATES
        });
        for code in self.units.die(host.function.id)?.code()? {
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
                let Some((node, _)) = nearest else { continue };
                let Some(instance) = found.get_mut(&node.id) else { continue };
                // Where it may be another call's, only the names of the variables are sure.
                let call = if candidates.len() == 1 { node.id } else { node.origin };
                let entry = Some(InlinedEntry { call, host: host.function.id });
                instance.starts.push(Start { address, view: Some(view), entry });
            }
        }
        Ok(())
    }
}
