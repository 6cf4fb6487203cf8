// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The frames, functions, symbols and strings of one thread.

use std::io::{self, Write};
use std::iter::repeat_n;

use rustc_hash::FxHashMap;

use super::{write_table, Shared};
use crate::json::Object;
use crate::tables::{intern, Interner};
use crate::text::{self, printable};
use crate::{Frame, FrameId, FrameKind, Place};

const LIBRARY_RESOURCE: u8 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Category {
    Other,
    User,
    Kernel,
    OffCpu,
    Interpreted,
}

/// In the order above, with their colours.
pub(super) const CATEGORIES: [(&str, &str); 5] = [
    ("Other", "grey"),
    ("User", "yellow"),
    ("Kernel", "orange"),
    ("Off CPU", "transparent"),
    ("Interpreted", "purple"),
];

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Function {
    name: usize,
    file: Option<usize>,
    resource: Option<usize>,
    first_line: Option<u32>,
    /// The profiler's filter for scripts, which it calls JavaScript, keeps these two.
    is_interpreted: bool,
    is_omission: bool,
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
pub(super) struct Code {
    pub(super) strings: Interner<String>,
    /// The libraries.
    resources: Interner<usize>,
    symbols: Interner<Symbol>,
    functions: Interner<Function>,
    frames: Interner<Row>,
    known_rows: FxHashMap<FrameId, Vec<usize>>,
}

impl Code {
    /// The rows of the frame's own function, and then of those inlined into it.
    pub(super) fn rows(
        &mut self,
        shared: &mut Shared,
        frame: FrameId,
        each: impl FnOnce(&[usize]),
    ) {
        if let Some(rows) = self.known_rows.get(&frame) {
            return each(rows);
        }
        let rows = self.add_rows(shared, shared.tables.frame(frame));
        each(self.known_rows.entry(frame).or_insert(rows));
    }

    /// The row of a frame that stands for no code.
    pub(super) fn marker(&mut self, name: String, category: Category) -> usize {
        let name = intern(&mut self.strings, name);
        let function = intern(&mut self.functions, Function { name, ..Function::default() });
        intern(
            &mut self.frames,
            Row { function, category, line: None, inline_depth: 0, symbol: None },
        )
    }

    pub(super) fn category(&self, row: usize) -> usize {
        self.frames[row].category as usize
    }

    fn add_rows(&mut self, shared: &mut Shared, frame: &Frame) -> Vec<usize> {
        let (tables, libraries) = (shared.tables, &mut shared.libraries);
        let library = frame.object_key().map(|object| intern(&mut libraries.objects, object));
        let resource = library.map(|library| intern(&mut self.resources, library));
        let category = match frame.kind {
            FrameKind::Kernel => Category::Kernel,
            FrameKind::Interpreted(_) => Category::Interpreted,
            FrameKind::Omission(..) => Category::Other,
            FrameKind::Native | FrameKind::Generated | FrameKind::Gap => Category::User,
        };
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
            let function = Function {
                name,
                file,
                resource,
                first_line: place.known_first_line(),
                is_interpreted: matches!(frame.kind, FrameKind::Interpreted(_)),
                is_omission: matches!(frame.kind, FrameKind::Omission(..)),
            };
            let function = intern(&mut self.functions, function);
            let line = place.known_line();
            intern(&mut self.frames, Row { function, category, line, inline_depth, symbol })
        };
        places.enumerate().map(row).collect()
    }

    pub(super) fn write_tables(
        self,
        shared: &Shared,
        thread: &mut Object<impl Write>,
    ) -> io::Result<()> {
        let Self { mut strings, resources, symbols, functions, frames, .. } = self;
        let length = frames.len();
        write_table(thread, "frameTable", length, |table| {
            table.array("func", frames.iter().map(|row| row.function))?;
            table.array("category", frames.iter().map(|row| row.category as u8))?;
            table.array("line", frames.iter().map(|row| row.line))?;
            table.array("inlineDepth", frames.iter().map(|row| row.inline_depth))?;
            table.array("nativeSymbol", frames.iter().map(|row| row.symbol))?;
            table.array("address", repeat_n(-1, length))?;
            table.array("subcategory", repeat_n(0, length))?;
            table.array("innerWindowID", repeat_n(0, length))?;
            table.array("implementation", repeat_n((), length))?;
            table.array("column", repeat_n((), length))
        })?;
        let length = functions.len();
        write_table(thread, "funcTable", length, |table| {
            let resource = |row: &Function| row.resource.map_or(-1, |index| index as i64);
            table.array("name", functions.iter().map(|row| row.name))?;
            table.array("fileName", functions.iter().map(|row| row.file))?;
            table.array("resource", functions.iter().map(resource))?;
            table.array("isJS", functions.iter().map(|row| row.is_interpreted))?;
            table.array("relevantForJS", functions.iter().map(|row| row.is_omission))?;
            table.array("lineNumber", functions.iter().map(|row| row.first_line))?;
            table.array("columnNumber", repeat_n((), length))
        })?;
        write_table(thread, "resourceTable", resources.len(), |table| {
            let name = |library: usize| {
                text::file_name(shared.tables, shared.libraries.objects[library].path)
            };
            table.array("lib", &resources)?;
            table.array(
                "name",
                resources.iter().map(|&library| intern(&mut strings, name(library))),
            )?;
            table.array("type", repeat_n(LIBRARY_RESOURCE, resources.len()))?;
            table.array("host", repeat_n((), resources.len()))
        })?;
        write_table(thread, "nativeSymbols", symbols.len(), |table| {
            table.array("libIndex", symbols.iter().map(|symbol| symbol.library))?;
            table.array("name", symbols.iter().map(|symbol| symbol.name))?;
            table.array("address", symbols.iter().map(|symbol| symbol.address))?;
            table.array("functionSize", repeat_n((), symbols.len()))
        })?;
        thread.array("stringArray", strings)
    }
}
