// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The tables of one thread.

use std::fmt::Display;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::libraries::Libraries;
use super::table::Table;
use super::{quoted, timeline};
use crate::call_tree::OFF_CPU_MARKER;
use crate::output::numbering::Numbering;
use crate::text::{self, incomplete_marker, printable};
use crate::{Description, End, EventId, Frame, FrameId, Method, Sample, Site, StackId, Tables};

const LIBRARY_RESOURCE: u8 = 1;
const INSTANT_PHASE: &str = "0";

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

/// What is the same for all threads.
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
    line: u32,
    inline_depth: usize,
    symbol: Option<usize>,
}

pub(super) struct Thread<'a, 'b> {
    shared: &'b mut Shared<'a>,
    strings: Numbering<String>,
    /// The libraries.
    resources: Numbering<usize>,
    symbols: Numbering<Symbol>,
    functions: Numbering<Function>,
    frames: Numbering<Row>,
    /// The callers and the frame.
    stacks: Numbering<(Option<usize>, usize)>,
    known_stacks: FxHashMap<(EventId, End, StackId, StackId, bool), usize>,
    known_rows: FxHashMap<FrameId, Vec<usize>>,
}

impl<'a, 'b> Thread<'a, 'b> {
    pub(super) fn new(shared: &'b mut Shared<'a>) -> Self {
        let (strings, resources, symbols, functions, frames, stacks, known_stacks, known_rows) =
            Default::default();
        Self {
            shared,
            strings,
            resources,
            symbols,
            functions,
            frames,
            stacks,
            known_stacks,
            known_rows,
        }
    }

    /// Writes the remaining members of the thread's object. `samples` are in the order of time.
    pub(super) fn write(mut self, samples: &[Sample], out: &mut impl Write) -> io::Result<()> {
        self.write_samples(samples, out)?;
        self.write_markers(samples, out)?;
        self.write_tables(out)
    }

    fn write_samples(&mut self, samples: &[Sample], out: &mut impl Write) -> io::Result<()> {
        let Shared { description, zero, .. } = *self.shared;
        let (weight_type, weight_unit) = if description.quantity.is_nanoseconds() {
            ("tracing-ms", 1e6)
        } else {
            ("samples", 1.0)
        };
        Table::begin(out, "samples", &timeline::points(samples, description))?
            .column("stack", |point| self.stack(point.sample))?
            .column("time", |point| since(zero, point.time))?
            .column("weight", |point| point.weight as f64 / weight_unit)?
            .column("threadCPUDelta", |point| point.cpu_time as f64 / 1e3)?
            .end_with(&format!(r#","weightType":"{weight_type}""#))
    }

    fn write_markers(&mut self, samples: &[Sample], out: &mut impl Write) -> io::Result<()> {
        let Shared { tables, zero, ref event_labels, .. } = *self.shared;
        let hits = samples.iter().filter_map(|sample| {
            Some((sample, sample.site?, event_labels.get(sample.event.0 as usize)?))
        });
        Table::begin(out, "markers", &Vec::from_iter(hits))?
            .column("name", |&(.., label)| self.strings.index(label.clone()))?
            .column("startTime", |(sample, ..)| since(zero, sample.time))?
            .column("data", |&(sample, site, _)| hit_data(tables, sample, site))?
            .column("category", |_| Category::Other as u8)?
            .constant(&["phase"], INSTANT_PHASE)?
            .constant(&["endTime"], "null")?
            .end()
    }

    fn stack(&mut self, sample: &Sample) -> usize {
        let key = (sample.event, sample.end, sample.user, sample.kernel, sample.off_cpu);
        if let Some(&known) = self.known_stacks.get(&key) {
            return known;
        }
        let tables = self.shared.tables;
        let event = self.shared.event_markers.get(sample.event.0 as usize).cloned();
        let mut stack = None;
        for name in event.into_iter().chain(incomplete_marker(sample.end)) {
            stack = Some(self.mark(stack, name, Category::Other));
        }
        let frames = tables.frame_ids(sample.kernel).chain(tables.frame_ids(sample.user));
        for frame in Vec::from_iter(frames).into_iter().rev() {
            if !self.known_rows.contains_key(&frame) {
                let rows = self.rows(tables.frame(frame));
                self.known_rows.insert(frame, rows);
            }
            for &row in &self.known_rows[&frame] {
                stack = Some(self.stacks.index((stack, row)));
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
        let name = self.strings.index(name);
        let function = self.functions.index(Function { name, file: None, resource: None });
        let row = Row { function, category, line: 0, inline_depth: 0, symbol: None };
        self.stacks.index((callers, self.frames.index(row)))
    }

    /// The frame's own function first, and then those inlined into it.
    fn rows(&mut self, frame: &Frame) -> Vec<usize> {
        let (tables, libraries) = (self.shared.tables, &mut self.shared.libraries);
        let library = frame.object_key().map(|object| libraries.objects.index(object));
        let resource = library.map(|library| self.resources.index(library));
        let category =
            if frame.method == Method::Kernel { Category::Kernel } else { Category::User };
        let symbol = library.map(|library| {
            let address = libraries.symbol_address(tables, library, frame);
            let name = self.strings.index(text::frame_name(tables, frame));
            self.symbols.index(Symbol { library, address, name })
        });
        let places = tables.places(frame).collect::<Vec<_>>().into_iter().rev();
        let row = |(inline_depth, place)| {
            let name = self.strings.index(text::place_name(tables, frame, &place));
            let file = place.file.map(|file| self.strings.index(printable(tables.name(file))));
            let function = self.functions.index(Function { name, file, resource });
            self.frames.index(Row { function, category, line: place.line, inline_depth, symbol })
        };
        places.enumerate().map(row).collect()
    }

    fn write_tables(mut self, out: &mut impl Write) -> io::Result<()> {
        let (tables, objects) = (self.shared.tables, &self.shared.libraries.objects.items);
        let frames = &self.frames.items;
        Table::begin(out, "stackTable", &self.stacks.items)?
            .column("prefix", |&(callers, _)| or_null(callers))?
            .column("frame", |&(_, frame)| frame)?
            .column("category", |&(_, frame)| frames[frame].category as u8)?
            .constant(&["subcategory"], "0")?
            .end()?;
        Table::begin(out, "frameTable", frames)?
            .column("func", |row| row.function)?
            .column("category", |row| row.category as u8)?
            .column("line", |row| or_null(Some(row.line).filter(|&line| line != 0)))?
            .column("inlineDepth", |row| row.inline_depth)?
            .column("nativeSymbol", |row| or_null(row.symbol))?
            .constant(&["address"], "-1")?
            .constant(&["subcategory", "innerWindowID"], "0")?
            .constant(&["implementation", "column"], "null")?
            .end()?;
        Table::begin(out, "funcTable", &self.functions.items)?
            .column("name", |function| function.name)?
            .column("fileName", |function| or_null(function.file))?
            .column("resource", |function| function.resource.map_or(-1, |index| index as i64))?
            .constant(&["isJS", "relevantForJS"], "false")?
            .constant(&["lineNumber", "columnNumber"], "null")?
            .end()?;
        Table::begin(out, "resourceTable", &self.resources.items)?
            .column("lib", |&library| library)?
            .column("name", |&library| {
                self.strings.index(text::file_name(tables, objects[library].path))
            })?
            .column("type", |_| LIBRARY_RESOURCE)?
            .constant(&["host"], "null")?
            .end()?;
        Table::begin(out, "nativeSymbols", &self.symbols.items)?
            .column("libIndex", |symbol| symbol.library)?
            .column("name", |symbol| symbol.name)?
            .column("address", |symbol| symbol.address)?
            .constant(&["functionSize"], "null")?
            .end()?;
        let strings: Vec<_> = self.strings.items.iter().map(|text| quoted(text)).collect();
        write!(out, r#","stringArray":[{}]}}"#, strings.join(","))
    }
}

fn hit_data(tables: &Tables, sample: &Sample, Site { function, offset, kind }: Site) -> String {
    let (function, offset) = (printable(tables.name(function)), text::offset_text(offset));
    let arguments = sample.attributes.iter().map(|attribute| text::attribute(tables, attribute));
    let site = quoted(&format!("{function}{offset}, {kind}"));
    format!(
        r#"{{"type":"hit","site":{site},"args":{}}}"#,
        quoted(&Vec::from_iter(arguments).join(" "))
    )
}

/// In milliseconds. A sample can precede `zero`.
fn since(zero: u64, time: u64) -> f64 {
    time.wrapping_sub(zero) as i64 as f64 / 1e6
}

fn or_null(number: Option<impl Display>) -> String {
    number.map_or("null".to_owned(), |number| number.to_string())
}
