// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the profiles of one request share. An entry is added only as it is referred to, since a
//! dictionary must have no others.

use rustc_hash::FxHashMap;

use super::messages::{self as otlp, field, AnyValue};
use super::table::{begin_field, Table};
use crate::encode::pprof::details::LabelValue;
use crate::encode::pprof::mappings::Mappings;
use crate::text::{self, incomplete_marker, printable};
use crate::{Frame, FrameId, FrameKind, Language, NameId, Place, StackEnd, Tables};

const BUILD_ID: &str = "process.executable.build_id.gnu";

/// All that a function's entry depends on: its name or else where it starts, its file and its first line.
type FunctionKey = (Result<NameId, (FrameKind, Option<NameId>, u64)>, Option<NameId>, u32);

pub(super) struct Dictionary<'a> {
    tables: &'a Tables,
    mappings: Mappings,
    locations: Table,
    functions: Table,
    strings: Table,
    attributes: Table,
    stacks: Table,
    /// These three spare encoding an entry again.
    of_frames: FxHashMap<FrameId, i32>,
    of_functions: FxHashMap<FunctionKey, i32>,
    of_kinds: FxHashMap<FrameKind, Option<i32>>,
    /// These two keep their memory from one entry to the next.
    location: otlp::Location,
    stack: otlp::Stack,
}

impl<'a> Dictionary<'a> {
    pub(super) fn new(tables: &'a Tables) -> Self {
        let (mappings, of_frames, of_functions, of_kinds, location, stack) = Default::default();
        Self {
            tables,
            mappings,
            locations: Table::new(field::LOCATIONS),
            functions: Table::new(field::FUNCTIONS),
            strings: Table::new(field::STRINGS),
            attributes: Table::new(field::ATTRIBUTES),
            stacks: Table::new(field::STACKS),
            of_frames,
            of_functions,
            of_kinds,
            location,
            stack,
        }
    }

    /// Its bytes so far, but for the few of the mappings.
    pub(super) fn size(&self) -> usize {
        self.lists().iter().map(|table| table.bytes().len()).sum()
    }

    fn lists(&self) -> [&Table; 5] {
        [&self.locations, &self.functions, &self.strings, &self.attributes, &self.stacks]
    }

    pub(super) fn string(&mut self, text: &str) -> i32 {
        self.strings.text(text)
    }

    fn name(&mut self, name: Option<NameId>) -> i32 {
        name.map_or(0, |name| self.strings.text(&printable(self.tables.name(name))))
    }

    pub(super) fn attribute(&mut self, name: &str, value: LabelValue) -> i32 {
        let value = match value {
            LabelValue::Text(text) => AnyValue { text: Some(text), number: None },
            LabelValue::Number(number) => AnyValue { text: None, number: Some(number) },
        };
        self.attributes
            .message(&otlp::Attribute { key: self.strings.text(name), value: Some(value) })
    }

    /// `frames` are innermost first.
    pub(super) fn stack(&mut self, frames: &[FrameId], end: StackEnd) -> i32 {
        self.stack.locations.clear();
        for &frame in frames {
            let known = self.of_frames.get(&frame).copied();
            let location = known.unwrap_or_else(|| self.add_location(frame));
            self.stack.locations.push(location);
        }
        if let Some(marker) = incomplete_marker(end) {
            let lines =
                vec![otlp::Line { function: self.function(&marker, Place::default()), line: 0 }];
            let location = self.locations.message(&otlp::Location { lines, ..Default::default() });
            self.stack.locations.push(location);
        }
        self.stacks.message(&self.stack)
    }

    fn add_location(&mut self, id: FrameId) -> i32 {
        let (tables, frame) = (self.tables, self.tables.frame(id));
        let (mapping, address) = self.mappings.locate(tables, frame);
        (self.location.mapping, self.location.address) = (mapping as i32, address);
        self.location.lines.clear();
        for place in tables.places(frame) {
            let function = self.function_at(frame, place);
            self.location.lines.push(otlp::Line { function, line: place.line.into() });
        }
        let kind = self.of_kinds.get(&frame.kind).copied().unwrap_or_else(|| {
            let name = frame_type(frame.kind).map(|name| LabelValue::Text(name.into()));
            let attribute = name.map(|name| self.attribute("profile.frame.type", name));
            *self.of_kinds.entry(frame.kind).or_insert(attribute)
        });
        self.location.attributes.clear();
        self.location.attributes.extend(kind);
        *self.of_frames.entry(id).or_insert(self.locations.message(&self.location))
    }

    fn function_at(&mut self, frame: &Frame, place: Place) -> i32 {
        let is_mark = matches!(frame.kind, FrameKind::Gap | FrameKind::Omission(..));
        let name = match place.is_inlined() {
            // Without a name, it is called as generated code is.
            true => place.function.ok_or((FrameKind::Generated, None, 0)),
            false => {
                let start = (frame.kind, frame.object, frame.function_start);
                frame.function.filter(|_| !is_mark).ok_or(start)
            }
        };
        let key = (name, place.file, place.first_line);
        self.of_functions.get(&key).copied().unwrap_or_else(|| {
            let function = self.function(&text::place_name(self.tables, frame, &place), place);
            *self.of_functions.entry(key).or_insert(function)
        })
    }

    fn function(&mut self, name: &str, place: Place) -> i32 {
        let (name, filename) = (self.strings.text(name), self.name(place.file));
        self.functions.message(&otlp::Function {
            name,
            filename,
            start_line: place.first_line.into(),
        })
    }

    /// Adds it to an encoded `request`.
    pub(super) fn finish(mut self, request: &mut Vec<u8>) {
        // pprof's ids count from 1, so they are the indices.
        let mut mappings = Vec::new();
        begin_field(field::LINKS, 0, &mut mappings);
        begin_field(field::MAPPINGS, 0, &mut mappings);
        for (object, mapping) in std::mem::take(&mut self.mappings).into_list() {
            let digits = object.build_id.map(|id| text::hexadecimal(self.tables.name(id)));
            let build_id = digits.map(|digits| self.attribute(BUILD_ID, LabelValue::Text(digits)));
            let entry = otlp::Mapping {
                memory_start: mapping.memory_start,
                memory_limit: mapping.memory_limit,
                file_offset: mapping.file_offset,
                filename: self.name(Some(object.path)),
                attributes: build_id.into_iter().collect(),
            };
            prost::encoding::message::encode(field::MAPPINGS, &entry, &mut mappings);
        }
        let size = mappings.len() + self.size();
        begin_field(field::DICTIONARY, size, request);
        request.reserve_exact(size);
        request.extend(mappings);
        self.lists().iter().for_each(|table| request.extend_from_slice(table.bytes()));
    }
}

fn frame_type(kind: FrameKind) -> Option<&'static str> {
    match kind {
        FrameKind::Native | FrameKind::Generated => Some("native"),
        FrameKind::Kernel => Some("kernel"),
        FrameKind::Interpreted(language) => language.map(|language| match language {
            Language::Python => "cpython",
            Language::Ruby => "ruby",
            Language::Php => "php",
            Language::JavaScript => "v8js",
            Language::Java => "jvm",
        }),
        FrameKind::Gap | FrameKind::Omission(..) => None,
    }
}
