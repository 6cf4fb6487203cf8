// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The tables of one thread.

use rustc_hash::FxHashMap;
use serde_json::{json, Value};

use super::libraries::Libraries;
use super::{number, timeline, MILLISECOND};
use crate::call_tree::OFF_CPU_MARKER;
use crate::tables::{intern, Interner};
use crate::text::{self, incomplete_marker, printable};
use crate::{
    Description, EventId, Frame, FrameId, FrameKind, Place, Sample, Site, StackEnd, StackId, Tables,
};

const LIBRARY_RESOURCE: u8 = 1;
const INSTANT_PHASE: u8 = 0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Category {
    Other,
    User,
    Kernel,
    OffCpu,
}

/// In the order above, with their colours.
pub(super) const CATEGORIES: [(&str, &str); 4] =
    [("Other", "grey"), ("User", "yellow"), ("Kernel", "orange"), ("Off CPU", "transparent")];

/// What all threads share.
pub(super) struct Shared<'a> {
    pub(super) tables: &'a Tables,
    pub(super) description: &'a Description,
    /// When the profile starts, by `CLOCK_MONOTONIC`.
    pub(super) zero: u64,
    pub(super) event_labels: Vec<String>,
    pub(super) event_markers: Vec<String>,
    pub(super) libraries: Libraries,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Function {
    name: usize,
    file: Option<usize>,
    resource: Option<usize>,
}

/// A function that has code of its own, and that others may be inlined into.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Symbol {
    library: usize,
    address: u64,
    name: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Row {
    function: usize,
    category: Category,
    line: Option<u32>,
    inline_depth: usize,
    symbol: Option<usize>,
}

#[derive(Default)]
pub(super) struct Thread {
    strings: Interner<String>,
    /// The libraries.
    resources: Interner<usize>,
    symbols: Interner<Symbol>,
    functions: Interner<Function>,
    frames: Interner<Row>,
    /// The callers and the frame.
    stacks: Interner<(Option<usize>, usize)>,
    known_stacks: FxHashMap<(EventId, StackEnd, StackId, StackId, bool), usize>,
    known_rows: FxHashMap<FrameId, Vec<usize>>,
}

impl Thread {
    /// Adds the tables to the thread's object. `samples` are in the order of time.
    pub(super) fn add_tables(
        mut self,
        shared: &mut Shared,
        samples: &[Sample],
        thread: &mut Value,
    ) {
        thread["samples"] = self.samples(shared, samples);
        thread["markers"] = self.markers(shared, samples);
        let Self { mut strings, resources, symbols, functions, frames, stacks, .. } = self;
        let length = stacks.len();
        thread["stackTable"] = json!({
            "length": length,
            "prefix": column(&stacks, |&(callers, _)| callers),
            "frame": column(&stacks, |&(_, frame)| frame),
            "category": column(&stacks, |&(_, frame)| frames[frame].category as u8),
            "subcategory": vec![0; length],
        });
        let length = frames.len();
        thread["frameTable"] = json!({
            "length": length,
            "func": column(&frames, |row| row.function),
            "category": column(&frames, |row| row.category as u8),
            "line": column(&frames, |row| row.line),
            "inlineDepth": column(&frames, |row| row.inline_depth),
            "nativeSymbol": column(&frames, |row| row.symbol),
            "address": vec![-1; length],
            "subcategory": vec![0; length], "innerWindowID": vec![0; length],
            "implementation": nulls(length), "column": nulls(length),
        });
        let length = functions.len();
        thread["funcTable"] = json!({
            "length": length,
            "name": column(&functions, |row| row.name),
            "fileName": column(&functions, |row| row.file),
            "resource": column(&functions, |row| row.resource.map_or(-1, |index| index as i64)),
            "isJS": vec![false; length], "relevantForJS": vec![false; length],
            "lineNumber": nulls(length), "columnNumber": nulls(length),
        });
        let name =
            |library: usize| text::file_name(shared.tables, shared.libraries.objects[library].path);
        thread["resourceTable"] = json!({
            "length": resources.len(),
            "lib": column(&resources, |&library| library),
            "name": column(&resources, |&library| intern(&mut strings, name(library))),
            "type": vec![LIBRARY_RESOURCE; resources.len()],
            "host": nulls(resources.len()),
        });
        thread["nativeSymbols"] = json!({
            "length": symbols.len(),
            "libIndex": column(&symbols, |symbol| symbol.library),
            "name": column(&symbols, |symbol| symbol.name),
            "address": column(&symbols, |symbol| symbol.address),
            "functionSize": nulls(symbols.len()),
        });
        thread["stringArray"] = strings.into_iter().collect();
    }

    fn samples(&mut self, shared: &mut Shared, samples: &[Sample]) -> Value {
        let Shared { description, zero, .. } = *shared;
        let (weight_type, weight_unit) = if description.quantity.is_nanoseconds() {
            ("tracing-ms", MILLISECOND)
        } else {
            ("samples", 1.0)
        };
        let points = timeline::points(samples, description);
        json!({
            "length": points.len(),
            "stack": column(&points, |point| self.stack(shared, point.sample)),
            "time": column(&points, |point| since(zero, point.time)),
            "weight": column(&points, |point| number(point.weight as f64 / weight_unit)),
            "threadCPUDelta": column(&points, |point| number(point.cpu_time as f64 / 1e3)),
            "weightType": weight_type,
        })
    }

    fn markers(&mut self, shared: &Shared, samples: &[Sample]) -> Value {
        let Shared { tables, zero, ref event_labels, .. } = *shared;
        let hits = Vec::from_iter(samples.iter().filter_map(|sample| {
            Some((sample, sample.site?, event_labels.get(sample.event.0 as usize)?))
        }));
        let mut markers = json!({
            "length": hits.len(),
            "name": column(&hits, |&(.., label)| intern(&mut self.strings, label.clone())),
            "startTime": column(&hits, |(sample, ..)| since(zero, sample.time)),
            "category": vec![Category::Other as u8; hits.len()],
            "phase": vec![INSTANT_PHASE; hits.len()],
            "endTime": nulls(hits.len()),
        });
        // `json!` would copy each of these objects.
        markers["data"] =
            hits.iter().map(|&(sample, site, _)| hit_data(tables, sample, site)).collect();
        markers
    }

    fn stack(&mut self, shared: &mut Shared, sample: &Sample) -> usize {
        let key = (sample.event, sample.end, sample.user, sample.kernel, sample.off_cpu);
        if let Some(&known) = self.known_stacks.get(&key) {
            return known;
        }
        let tables = shared.tables;
        let event = shared.event_markers.get(sample.event.0 as usize).cloned();
        let mut stack = None;
        for name in event.into_iter().chain(incomplete_marker(sample.end)) {
            stack = Some(self.mark(stack, name, Category::Other));
        }
        for frame in Vec::from_iter(tables.frame_ids_of(sample)).into_iter().rev() {
            if !self.known_rows.contains_key(&frame) {
                let rows = self.rows(shared, tables.frame(frame));
                self.known_rows.insert(frame, rows);
            }
            for &row in &self.known_rows[&frame] {
                stack = Some(intern(&mut self.stacks, (stack, row)));
            }
        }
        if sample.off_cpu {
            stack = Some(self.mark(stack, OFF_CPU_MARKER.to_owned(), Category::OffCpu));
        }
        let stack =
            stack.unwrap_or_else(|| self.mark(None, "[no frames]".to_owned(), Category::Other));
        self.known_stacks.insert(key, stack);
        stack
    }

    fn mark(&mut self, callers: Option<usize>, name: String, category: Category) -> usize {
        let name = intern(&mut self.strings, name);
        let function = intern(&mut self.functions, Function { name, file: None, resource: None });
        let row = Row { function, category, line: None, inline_depth: 0, symbol: None };
        intern(&mut self.stacks, (callers, intern(&mut self.frames, row)))
    }

    /// The frame's own function first, and then those inlined into it.
    fn rows(&mut self, shared: &mut Shared, frame: &Frame) -> Vec<usize> {
        let (tables, libraries) = (shared.tables, &mut shared.libraries);
        let library = frame.object_key().map(|object| intern(&mut libraries.objects, object));
        let resource = library.map(|library| intern(&mut self.resources, library));
        let category =
            if frame.kind == FrameKind::Kernel { Category::Kernel } else { Category::User };
        let symbol = library.map(|library| {
            let address = libraries.symbol_address(tables, library, frame);
            let name = intern(&mut self.strings, text::frame_name(tables, frame));
            intern(&mut self.symbols, Symbol { library, address, name })
        });
        let places = tables.places(frame).collect::<Vec<_>>().into_iter().rev();
        let row = |(inline_depth, place): (usize, Place)| {
            let name = intern(&mut self.strings, text::place_name(tables, frame, &place));
            let file =
                place.file.map(|file| intern(&mut self.strings, printable(tables.name(file))));
            let function = intern(&mut self.functions, Function { name, file, resource });
            let line = place.known_line();
            intern(&mut self.frames, Row { function, category, line, inline_depth, symbol })
        };
        places.enumerate().map(row).collect()
    }
}

fn column<T, V>(rows: impl IntoIterator<Item = T>, cell: impl FnMut(T) -> V) -> Vec<V> {
    rows.into_iter().map(cell).collect()
}

fn nulls(length: usize) -> Vec<()> {
    vec![(); length]
}

fn hit_data(tables: &Tables, sample: &Sample, Site { function, offset, kind }: Site) -> Value {
    let (function, offset) = (printable(tables.name(function)), text::offset_text(offset));
    let arguments = sample.attributes.iter().map(|attribute| text::attribute(tables, attribute));
    let site = format!("{function}{offset}, {}", kind.text());
    json!({"type": "hit", "site": site, "args": Vec::from_iter(arguments).join(" ")})
}

/// The milliseconds from `zero` to `time`. A sample can precede `zero`.
fn since(zero: u64, time: u64) -> Value {
    number(time.wrapping_sub(zero) as i64 as f64 / MILLISECOND)
}
