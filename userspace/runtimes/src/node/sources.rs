// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The scripts and functions that the steps have defined, and the lines of the code that refers to them.

use std::collections::hash_map::Entry;

use runwind_symbols::SourceFunction;
use rustc_hash::FxHashMap;

use super::definition::{kind, TEXT_LENGTH};
use super::layout::V8;
use super::positions::{self, Place, UNKNOWN};
use super::strings;
use super::translations::{BytecodeFrame, Translations};
use crate::code::{Definition, InlinedCall, Line, Lines};
use crate::definitions::is_before;
use crate::runtime::Copied;

/// Past this many lines in all, new text gets none.
const MOST_LINES: usize = 32 << 20;
/// No compiler inlines deeper.
const MOST_DEPTH: usize = 64;
/// Nor does any put more lines of other functions into one.
const MOST_INLINED_LINES: usize = 4096;

struct Script {
    file: Vec<u8>,
    /// The number of its first line, from 0. It may be negative.
    line_offset: i32,
    /// The offset of each line after the first, as far as the text is known.
    line_starts: Vec<u32>,
    known_length: u32,
}

impl Script {
    /// Adds the `text` at `start`, and returns how many lines end in it.
    fn add_text(&mut self, start: u64, text: &[u16]) -> usize {
        if start != u64::from(self.known_length) {
            return 0;
        }
        let (before, length) = (self.line_starts.len(), text.len().min(TEXT_LENGTH as usize));
        for (index, unit) in text[..length].iter().enumerate() {
            self.known_length += 1;
            let is_lone_return = *unit == 0x0d && text.get(index + 1) != Some(&0x0a);
            if is_lone_return || matches!(unit, 0x0a | 0x2028 | 0x2029) {
                self.line_starts.push(self.known_length);
            }
        }
        self.line_starts.len() - before
    }

    /// From 1, or 0 if it is not known.
    fn line(&self, offset: Option<u32>) -> u32 {
        let Some(offset) = offset.filter(|&offset| offset <= self.known_length) else { return 0 };
        let line = self.line_starts.partition_point(|&start| start <= offset) as u32 + 1;
        line.saturating_add_signed(self.line_offset)
    }
}

struct Function {
    name: Vec<u8>,
    script: u32,
    start: u32,
}

/// Both are by the numbers of their definitions.
#[derive(Default)]
pub(super) struct Sources {
    scripts: FxHashMap<u32, Script>,
    functions: FxHashMap<u32, Function>,
    oldest: u32,
    line_count: usize,
}

impl Sources {
    /// Only code gives a definition. The rest is kept.
    pub(super) fn decode(
        &mut self,
        v8: &V8,
        key: u64,
        mut values: Copied<'_>,
    ) -> Option<Definition> {
        if is_before(self.oldest, values.oldest) {
            self.forget_before(values.oldest);
        }
        match key & kind::MASK {
            kind::SCRIPT => {
                let (line_offset, file) =
                    (values.number()? as i32, strings::decode_name(&mut values)?);
                let script = Script { file, line_offset, line_starts: Vec::new(), known_length: 0 };
                self.scripts.insert(values.number, script);
            }
            kind::TEXT if self.line_count < MOST_LINES => {
                let script = self.scripts.get_mut(&(values.number()? as u32))?;
                self.line_count +=
                    script.add_text(key >> kind::BITS, &strings::decode(&mut values)?);
            }
            kind::TEXT => {}
            kind::FUNCTION => {
                let (script, start) = (values.number()? as u32, values.number()? as u32);
                let (kind, initialisers) = (values.number()?, &v8.initialiser_kinds);
                // From Node 22 on, these have the name of their class.
                let name = match kind {
                    _ if initialisers.contains(&kind) => b"<instance_members_initializer>".into(),
                    _ if (initialisers.end..2 * initialisers.end - initialisers.start)
                        .contains(&kind) =>
                    {
                        b"<static_initializer>".into()
                    }
                    _ => strings::decode_name(&mut values)?,
                };
                self.functions.insert(values.number, Function { name, script, start });
            }
            kind::BUILTIN => {
                let name = String::from_iter(values.bytes()?.iter().map(|&byte| char::from(byte)));
                let function = SourceFunction { name: name.into_bytes(), ..Default::default() };
                return Some(Definition::new(function, Lines::BuiltIn { hides_callees: false }, 0));
            }
            kind => return self.decode_code(v8, kind, values),
        }
        None
    }

    fn forget_before(&mut self, oldest: u32) {
        self.scripts.retain(|&number, _| !is_before(number, oldest));
        self.functions.retain(|&number, _| !is_before(number, oldest));
        self.line_count = self.scripts.values().map(|script| script.line_starts.len()).sum();
        self.oldest = oldest;
    }

    fn function(&self, number: u64) -> Option<(SourceFunction, &Script)> {
        let Function { name, script, start } = self.functions.get(&(number as u32))?;
        let script = self.scripts.get(script)?;
        let (file, first_line) = (script.file.clone(), script.line(Some(*start)));
        Some((SourceFunction { name: name.clone(), file, first_line }, script))
    }

    fn decode_code(&self, v8: &V8, kind: u64, mut values: Copied<'_>) -> Option<Definition> {
        let number = values.number()?;
        let (function, script) = self.function(number)?;
        if kind == kind::WITHOUT_LINES {
            return Some(Definition::new(function, Lines::table([(0, Line::Number(0))]), 0));
        }
        let (table, is_cut) = values.maybe_cut()?;
        let places = positions::places(v8, table);
        let last = places.last().map(|last| last.0);
        let mut code = Code {
            sources: self,
            script,
            inlinings: Vec::new(),
            calls: Vec::new(),
            known: FxHashMap::default(),
        };
        let mut calls = None;
        if kind == kind::OPTIMISED {
            match &v8.operand_counts {
                Some(counts) if values.number()? != 0 => {
                    calls = Some(Calls::decode(v8, counts, &mut values)?)
                }
                _ => {}
            }
            let inlining = || {
                Some(Inlining {
                    site: Place(values.number()?),
                    literal: values.number()?,
                    function: values.number()?,
                })
            };
            code.inlinings.extend(std::iter::from_fn(inlining));
            code.inlinings.reverse();
        }
        // Where it is not known, so is what has been inlined there.
        let unknown = if code.inlinings.is_empty() { Line::Number(0) } else { Line::Outside };
        // Without places, the code between two calls counts as the function's own.
        let unplaced = if calls.is_some() { Line::Number(0) } else { unknown };
        let entry = last.map_or(unplaced, |_| Line::Number(function.first_line));
        let rows = places.into_iter().map(|(position, place)| (position, code.line(place, 0)));
        let end = last.filter(|_| is_cut).unwrap_or(UNKNOWN as u32);
        let mut lines = Lines::table([(0, entry)].into_iter().chain(rows).chain([(end, unknown)]));
        if let Some(calls) = calls {
            lines = lines.with_exceptions(code.lines_at(&calls, number));
        }
        if kind == kind::BASELINE {
            let mut starts =
                positions::baseline_starts(v8, values.maybe_cut()?.0, values.maybe_cut()?.0);
            let end = starts.pop().map(|(position, _)| (position, unknown));
            let rows = starts.into_iter().map(|(position, own)| (position, lines.at(own.into())));
            lines = Lines::table([(0, entry)].into_iter().chain(rows).chain(end));
        }
        Some(Definition { inlined: code.calls, ..Definition::new(function, lines, 0) })
    }
}

/// An inlined call.
#[derive(Clone, Copy)]
struct Inlining {
    site: Place,
    /// The index of its function among the literals, and the number of that.
    literal: u64,
    function: u64,
}

/// The calls of code that has no places.
struct Calls {
    frames: Vec<(u32, Vec<BytecodeFrame>)>,
    /// Those of each bytecode that the frames run.
    places: Vec<Vec<(u32, Place)>>,
}

impl Calls {
    fn decode(v8: &V8, operand_counts: &[u32], values: &mut Copied<'_>) -> Option<Self> {
        let (safepoints, exits, bytes) = (values.bytes()?, values.bytes()?, values.bytes()?);
        let frames = Translations { operand_counts, safepoints, exits, bytes }.calls();
        let places = (0..values.number()?).map(|_| Some(positions::places(v8, values.bytes()?)));
        Some(Self { frames, places: places.collect::<Option<_>>()? })
    }

    fn offset_in_source(&self, frame: &BytecodeFrame) -> Option<u32> {
        let places = self.places.get(frame.bytecode)?;
        places[..places.partition_point(|row| row.0 <= frame.offset.saturating_add(1))]
            .last()?
            .1
            .offset()
    }
}

/// Code whose places are being turned into lines.
struct Code<'a> {
    sources: &'a Sources,
    script: &'a Script,
    inlinings: Vec<Inlining>,
    calls: Vec<InlinedCall>,
    /// By inlined call and line.
    known: FxHashMap<(usize, u32), Line>,
}

impl Code<'_> {
    /// The line at each of its `calls`. Its own function has the number `own`.
    fn lines_at(&mut self, calls: &Calls, own: u64) -> Vec<(u32, Line)> {
        let functions =
            FxHashMap::from_iter(self.inlinings.iter().map(|call| (call.literal, call.function)));
        let (mut rows, mut known) = (Vec::new(), FxHashMap::default());
        for (position, frames) in &calls.frames {
            let [outermost, inlined @ ..] = &frames[..] else { continue };
            if inlined.len() > MOST_DEPTH {
                continue;
            }
            let first = Line::Number(self.script.line(calls.offset_in_source(outermost)));
            let line = inlined.iter().try_fold(first, |caller, frame| {
                let is_own = frame.function == outermost.function;
                let number = if is_own { own } else { *functions.get(&frame.function)? };
                let script = self.sources.functions.get(&(number as u32))?.script;
                let line = self.sources.scripts.get(&script)?.line(calls.offset_in_source(frame));
                Some(*match known.entry((caller, number, line)) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(self.add_call(number, line, caller)?),
                })
            });
            rows.push((*position, line.unwrap_or(Line::Outside)));
        }
        rows
    }

    fn add_call(&mut self, function: u64, line: u32, caller: Line) -> Option<Line> {
        let index = Some(self.calls.len()).filter(|&index| index < MOST_INLINED_LINES)?;
        self.calls.push(InlinedCall { function: self.sources.function(function)?.0, line, caller });
        Some(Line::Inlined(index as u32))
    }

    fn line(&mut self, place: Place, depth: usize) -> Line {
        match place.inlining() {
            None => Line::Number(self.script.line(place.offset())),
            Some(index) => self.inlined_line(index, place, depth).unwrap_or(Line::Outside),
        }
    }

    fn inlined_line(&mut self, index: usize, place: Place, depth: usize) -> Option<Line> {
        let &Inlining { site, function: number, .. } =
            self.inlinings.get(index).filter(|_| depth < MOST_DEPTH)?;
        let script = self.sources.functions.get(&(number as u32))?.script;
        let line = self.sources.scripts.get(&script)?.line(place.offset());
        if let Some(&known) = self.known.get(&(index, line)) {
            return Some(known);
        }
        let caller = self.line(site, depth + 1);
        let inlined = self.add_call(number, line, caller)?;
        self.known.insert((index, line), inlined);
        Some(inlined)
    }
}
