// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Firefox Profiler's processed format. Each thread has tables of its own, stored by column.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::numbering::Numbering;
use crate::call_tree::{process_name, OFF_CPU_MARKER};
use crate::text::{self, incomplete_marker, printable};
use crate::{
    json, Description, End, Frame, Method, NameId, Quantity, Rate, Sample, StackId, Tables,
};

/// The profiler upgrades any earlier version as it loads it.
const VERSIONS: &str = r#""version":27,"preprocessedProfileVersion":47"#;
const LIBRARY_RESOURCE: u8 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Category {
    Other,
    User,
    Kernel,
    OffCpu,
}

/// In the order above, with their colours.
const CATEGORIES: [(&str, &str); 4] =
    [("Other", "grey"), ("User", "yellow"), ("Kernel", "orange"), ("Off CPU", "transparent")];

#[derive(Default)]
pub(super) struct Firefox {
    threads: BTreeMap<(u32, u32), Vec<Sample>>,
}

/// A path and a build ID.
type Libraries = Numbering<(NameId, Option<NameId>)>;

impl Firefox {
    pub(super) fn add(&mut self, sample: &Sample) {
        self.threads.entry((sample.pid, sample.tid)).or_default().push(sample.clone());
    }

    pub(super) fn write(
        &mut self,
        tables: &Tables,
        description: &Description,
        out: &mut impl Write,
    ) -> io::Result<()> {
        self.threads.values_mut().for_each(|samples| samples.sort_by_key(|sample| sample.time));
        let first = self.threads.values().map(|samples| samples[0].time).min().unwrap_or(0);
        let (zero, wall) = description.start.map_or((first, 0), |it| (it.monotonic, it.wall));
        let interval = match (description.rate, description.quantity) {
            (Rate::Frequency(frequency @ 1..), _) => 1000.0 / frequency as f64,
            _ => 1.0,
        };
        let categories = CATEGORIES.map(|(name, colour)| {
            format!(r#"{{"name":"{name}","color":"{colour}","subcategories":["Other"]}}"#)
        });
        write!(
            out,
            r#"{{"meta":{{{VERSIONS},"product":{},"startTime":{},"interval":{interval},"categories":[{}],"processType":0,"stackwalk":1,"symbolicated":true,"usesOnlyOneStackType":true,"sourceCodeIsNotOnSearchfox":true,"markerSchema":[]}},"pages":[],"threads":["#,
            quoted(&format!("runwind {}", printable(description.name.as_bytes()))),
            milliseconds(wall),
            categories.join(","),
        )?;

        let mut libraries = Libraries::default();
        let name_of = |samples: &[Sample]| process_name(tables, samples[samples.len() - 1].process);
        for (position, (&(pid, tid), samples)) in self.threads.iter().enumerate() {
            let any = || self.threads.range((pid, 0)..).next().map(|(_, samples)| samples);
            let main = self.threads.get(&(pid, pid)).or_else(any).unwrap_or(samples);
            write!(
                out,
                r#"{}{{"name":{},"processName":{},"pid":"{pid}","tid":{tid},"isMainThread":{},"processType":"default","processStartupTime":0,"processShutdownTime":null,"registerTime":0,"unregisterTime":null,"pausedRanges":[]"#,
                if position > 0 { ",\n" } else { "\n" },
                quoted(&name_of(samples)),
                quoted(&name_of(main)),
                pid == tid,
            )?;
            let mut thread = Thread::default();
            thread.write_samples(
                tables,
                samples,
                description.quantity,
                zero,
                &mut libraries,
                out,
            )?;
            thread.write_tables(tables, &libraries, out)?;
        }
        let libraries: Vec<_> =
            libraries.items.iter().map(|&(path, id)| library(tables, path, id)).collect();
        writeln!(out, r#"],"libs":[{}]}}"#, libraries.join(","))
    }
}

fn library(tables: &Tables, path: NameId, build_id: Option<NameId>) -> String {
    let (name, path) =
        (quoted(&text::file_name(tables, path)), quoted(&printable(tables.name(path))));
    let build_id = build_id.map_or(&[][..], |id| tables.name(id));
    // Breakpad reads the first 16 bytes as a little-endian GUID, and adds an age.
    let mut guid = build_id.to_vec();
    guid.resize(16, 0);
    [0..4, 4..6, 6..8].into_iter().for_each(|part| guid[part].reverse());
    let (code, breakpad) = (text::hexadecimal(build_id), text::hexadecimal(&guid).to_uppercase());
    format!(
        r#"{{"name":{name},"debugName":{name},"path":{path},"debugPath":{path},"arch":"","codeId":"{code}","breakpadId":"{breakpad}0"}}"#
    )
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Function {
    name: usize,
    file: Option<usize>,
    resource: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Row {
    function: usize,
    category: Category,
    line: u32,
    inline_depth: usize,
    symbol: Option<usize>,
}

#[derive(Default)]
struct Thread {
    strings: Numbering<String>,
    /// The libraries.
    resources: Numbering<usize>,
    /// The library and the name of each function that others were inlined into.
    symbols: Numbering<(usize, usize)>,
    functions: Numbering<Function>,
    frames: Numbering<Row>,
    /// The callers and the frame.
    stacks: Numbering<(Option<usize>, usize)>,
}

impl Thread {
    fn write_samples(
        &mut self,
        tables: &Tables,
        samples: &[Sample],
        quantity: Quantity,
        zero: u64,
        libraries: &mut Libraries,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let mut known = FxHashMap::<(End, StackId, StackId, bool), usize>::default();
        let mut rows = FxHashMap::default();
        let mut stack_of = |sample: &Sample| {
            *known.entry((sample.end, sample.user, sample.kernel, sample.off_cpu)).or_insert_with(
                || {
                    let root = incomplete_marker(sample.end);
                    let mut stack = root.map(|name| self.mark(None, name, Category::Other));
                    let frames =
                        tables.frame_ids(sample.kernel).chain(tables.frame_ids(sample.user));
                    for frame in frames.collect::<Vec<_>>().into_iter().rev() {
                        let rows = rows
                            .entry(frame)
                            .or_insert_with(|| self.rows(tables, tables.frame(frame), libraries));
                        stack = rows
                            .iter()
                            .fold(stack, |callers, &row| Some(self.stacks.index((callers, row))));
                    }
                    if sample.off_cpu {
                        return self.mark(stack, OFF_CPU_MARKER.to_owned(), Category::OffCpu);
                    }
                    stack.unwrap_or_else(|| {
                        self.mark(None, "[no frames]".to_owned(), Category::Other)
                    })
                },
            )
        };
        let is_time = quantity.is_nanoseconds();
        Table::begin(out, "samples", samples)?
            .column("stack", &mut stack_of)?
            .column("time", |it| it.time.wrapping_sub(zero) as i64 as f64 / 1e6)?
            .column(
                "weight",
                |it| if is_time { milliseconds(it.weight) } else { it.weight as f64 },
            )?
            .end_with(if is_time {
                r#","weightType":"tracing-ms""#
            } else {
                r#","weightType":"samples""#
            })
    }

    fn mark(&mut self, callers: Option<usize>, name: String, category: Category) -> usize {
        let name = self.strings.index(name);
        let function = self.functions.index(Function { name, file: None, resource: None });
        let row = Row { function, category, line: 0, inline_depth: 0, symbol: None };
        self.stacks.index((callers, self.frames.index(row)))
    }

    /// The frame's own function first, and then those inlined into it.
    fn rows(&mut self, tables: &Tables, frame: &Frame, libraries: &mut Libraries) -> Vec<usize> {
        let library = frame.object.map(|path| libraries.index((path, frame.build_id)));
        let resource = library.map(|library| self.resources.index(library));
        let category =
            if frame.method == Method::Kernel { Category::Kernel } else { Category::User };
        let own_name = self.strings.index(text::frame_name(tables, frame));
        let symbol = library.map(|library| self.symbols.index((library, own_name)));
        let places = tables.places(frame).collect::<Vec<_>>().into_iter().rev();
        let row = |(inline_depth, place)| {
            let name = self.strings.index(text::place_name(tables, frame, &place));
            let file = place.file.map(|file| self.strings.index(printable(tables.name(file))));
            let function = self.functions.index(Function { name, file, resource });
            self.frames.index(Row { function, category, line: place.line, inline_depth, symbol })
        };
        places.enumerate().map(row).collect()
    }

    fn write_tables(
        mut self,
        tables: &Tables,
        libraries: &Libraries,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let frames = &self.frames.items;
        Table::begin(out, "stackTable", &self.stacks.items)?
            .column("prefix", |it| or_null(it.0))?
            .column("frame", |it| it.1)?
            .column("category", |it| frames[it.1].category as u8)?
            .constant(&["subcategory"], "0")?
            .end()?;
        Table::begin(out, "frameTable", frames)?
            .column("func", |it| it.function)?
            .column("category", |it| it.category as u8)?
            .column("line", |it| or_null(Some(it.line).filter(|&line| line != 0)))?
            .column("inlineDepth", |it| it.inline_depth)?
            .column("nativeSymbol", |it| or_null(it.symbol))?
            .constant(&["address"], "-1")?
            .constant(&["subcategory", "innerWindowID"], "0")?
            .constant(&["implementation", "column"], "null")?
            .end()?;
        Table::begin(out, "funcTable", &self.functions.items)?
            .column("name", |it| it.name)?
            .column("fileName", |it| or_null(it.file))?
            .column("resource", |it| it.resource.map_or(-1, |index| index as i64))?
            .constant(&["isJS", "relevantForJS"], "false")?
            .constant(&["lineNumber", "columnNumber"], "null")?
            .end()?;
        Table::begin(out, "resourceTable", &self.resources.items)?
            .column("lib", |&it| it)?
            .column("name", |&it| {
                self.strings.index(text::file_name(tables, libraries.items[it].0))
            })?
            .column("type", |_| LIBRARY_RESOURCE)?
            .constant(&["host"], "null")?
            .end()?;
        Table::begin(out, "nativeSymbols", &self.symbols.items)?
            .column("libIndex", |it| it.0)?
            .column("name", |it| it.1)?
            // The profiler tells the symbols of a library apart by this.
            .column("address", |it| it.1)?
            .constant(&["functionSize"], "null")?
            .end()?;
        Table::begin(out, "markers", &[(); 0])?
            .constant(&["name", "category", "data", "phase", "startTime", "endTime"], "")?
            .end()?;
        let strings: Vec<_> = self.strings.items.iter().map(|text| quoted(text)).collect();
        write!(out, r#","stringArray":[{}]}}"#, strings.join(","))
    }
}

/// A member of a thread, being written.
struct Table<'a, T, W> {
    rows: &'a [T],
    out: &'a mut W,
}

impl<'a, T, W: Write> Table<'a, T, W> {
    fn begin(out: &'a mut W, name: &str, rows: &'a [T]) -> io::Result<Self> {
        write!(out, r#","{name}":{{"length":{}"#, rows.len())?;
        Ok(Self { rows, out })
    }

    fn column<V: Display>(self, name: &str, mut value: impl FnMut(&T) -> V) -> io::Result<Self> {
        write!(self.out, r#","{name}":["#)?;
        for (position, row) in self.rows.iter().enumerate() {
            write!(self.out, "{}{}", if position > 0 { "," } else { "" }, value(row))?;
        }
        self.out.write_all(b"]")?;
        Ok(self)
    }

    fn constant(self, names: &[&str], value: &str) -> io::Result<Self> {
        names.iter().try_fold(self, |table, name| table.column(name, |_| value))
    }

    fn end(self) -> io::Result<()> {
        self.end_with("")
    }

    fn end_with(self, members: &str) -> io::Result<()> {
        write!(self.out, "{members}}}")
    }
}

fn or_null(number: Option<impl Display>) -> String {
    number.map_or("null".to_owned(), |number| number.to_string())
}

fn quoted(text: &str) -> String {
    json::string(text.as_bytes())
}

fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}
