// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Writing a recording.

use std::io::{self, Write};

use super::varint::{self, difference};
use super::{
    kind, unit, value, FRAME_INTERRUPTED, LAYOUT_PROGRAM, MAGIC, SAMPLE_HANDED_OFF,
    SAMPLE_HAS_ATTRIBUTES, SAMPLE_HAS_EVENT, SAMPLE_HAS_SITE, SAMPLE_OFF_CPU, SAMPLE_WEIGHTED,
    SEGMENT_EXECUTABLE, VERSION,
};
use crate::{
    Attribute, Description, EventId, NameId, PlaceId, Quantity, Rate, Sample, Tables, Value,
};

/// Writes each entry of the tables once, ahead of the first sample that could refer to it.
#[derive(Default)]
pub(crate) struct Writer {
    /// Whole records that are yet to be handed on.
    pending: Vec<u8>,
    body: Vec<u8>,
    names_written: usize,
    layouts_written: usize,
    places_written: usize,
    frames_written: usize,
    revisions_written: usize,
    stacks_written: usize,
    time: u64,
    lost: u64,
}

impl Writer {
    pub(crate) fn new() -> Self {
        Self { pending: [&MAGIC[..], &VERSION.to_le_bytes()].concat(), ..Self::default() }
    }

    pub(crate) fn describe(&mut self, description: &Description) {
        let Description { name, quantity, rate, start, events } = description;
        let unit = match quantity {
            Quantity::Samples | Quantity::CpuTime | Quantity::Hits => unit::SAMPLES,
            Quantity::OffCpuTime | Quantity::WallTime => unit::NANOSECONDS,
            Quantity::Events => unit::EVENTS,
        };
        let (frequency, period) = match *rate {
            Rate::Unknown => (0, 0),
            Rate::Frequency(frequency) => (frequency, 0),
            Rate::Period(period) => (0, period),
        };
        let (wall, monotonic) = start.map_or((0, 0), |start| (start.wall, start.monotonic));
        self.push_bytes(name.as_bytes());
        self.record(kind::DESCRIPTION, [unit, frequency, period, wall, monotonic]);
        for event in events {
            self.push_bytes(event.as_bytes());
            self.record(kind::EVENT, []);
        }
    }

    pub(crate) fn sample(
        &mut self,
        tables: &Tables,
        sample: &Sample,
        out: &mut impl Write,
    ) -> io::Result<()> {
        self.new_entries(tables);
        let weight = Some(sample.weight).filter(|&weight| weight != 1);
        let event = Some(sample.event).filter(|&event| event != EventId::default());
        let fields = [
            difference(self.time, sample.time),
            sample.pid.into(),
            difference(sample.pid.into(), sample.tid.into()),
            sample.cpu.into(),
            name_number(Some(sample.process)),
            sample.kernel.0.into(),
            sample.user.0.into(),
            sample.end as u64,
            flag(sample.handed_off, SAMPLE_HANDED_OFF)
                | flag(sample.off_cpu, SAMPLE_OFF_CPU)
                | flag(weight.is_some(), SAMPLE_WEIGHTED)
                | flag(event.is_some(), SAMPLE_HAS_EVENT)
                | flag(sample.site.is_some(), SAMPLE_HAS_SITE)
                | flag(!sample.attributes.is_empty(), SAMPLE_HAS_ATTRIBUTES),
        ];
        self.time = sample.time;
        self.push(fields.into_iter().chain(weight).chain(event.map(|event| event.0.into())));
        if let Some(site) = sample.site {
            let offset = difference(0, site.offset as u64);
            self.push([name_number(Some(site.function)), offset, site.kind as u64]);
        }
        if !sample.attributes.is_empty() {
            self.push([sample.attributes.len() as u64]);
            sample.attributes.iter().for_each(|attribute| self.push_attribute(attribute));
        }
        self.record(kind::SAMPLE, []);
        self.hand_on(out)
    }

    fn push_attribute(&mut self, attribute: &Attribute) {
        self.push([name_number(Some(attribute.name))]);
        let (value_type, bytes) = match &attribute.value {
            Value::Unsigned(number) => return self.push([value::UNSIGNED, *number]),
            Value::Signed(number) => {
                return self.push([value::SIGNED, difference(0, *number as u64)])
            }
            Value::Hexadecimal(number) => return self.push([value::HEXADECIMAL, *number]),
            Value::Float(number) => return self.push([value::FLOAT, number.to_bits()]),
            Value::Fault => return self.push([value::FAULT, 0]),
            Value::String(bytes) => (value::STRING, &bytes[..]),
            Value::Cut(bytes) => (value::CUT, &bytes[..]),
            Value::Unavailable(reason) => (value::UNAVAILABLE, reason.as_bytes()),
        };
        self.push([value_type]);
        self.push_bytes(bytes);
    }

    pub(crate) fn lost(&mut self, total: u64, out: &mut impl Write) -> io::Result<()> {
        if std::mem::replace(&mut self.lost, total) != total {
            self.record(kind::LOST, [total]);
        }
        self.hand_on(out)
    }

    pub(crate) fn finish(
        &mut self,
        tables: &Tables,
        lost: u64,
        end: Option<u64>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        self.new_entries(tables);
        self.lost(lost, out)?;
        self.record(kind::END, [end.unwrap_or(0)]);
        self.hand_on(out)
    }

    fn new_entries(&mut self, tables: &Tables) {
        for name in &tables.names[self.names_written..] {
            self.body.extend_from_slice(name);
            self.record(kind::NAME, []);
        }
        self.names_written = tables.names.len();

        for (object, layout) in &tables.layouts[self.layouts_written..] {
            self.push([name_number(Some(object.path)), name_number(object.build_id)]);
            self.push([flag(layout.is_program, LAYOUT_PROGRAM), layout.segments.len() as u64]);
            for segment in &layout.segments {
                self.push([segment.file_offset, segment.file_size, segment.address]);
                self.push([segment.alignment, flag(segment.executable, SEGMENT_EXECUTABLE)]);
            }
            self.record(kind::LAYOUT, []);
        }
        self.layouts_written = tables.layouts.len();

        for place in &tables.places[self.places_written..] {
            let (function, file) = (name_number(place.function), name_number(place.file));
            self.record(
                kind::PLACE,
                [function, file, place.line.into(), place_number(place.inlined_at)],
            );
        }
        self.places_written = tables.places.len();

        for &id in &tables.revised[self.revisions_written..] {
            if (id.0 as usize) < self.frames_written {
                let frame = tables.frame(id);
                let distance = frame.offset.wrapping_sub(frame.function_start);
                let (function, place) = (name_number(frame.function), place_number(frame.place));
                self.record(kind::REVISION, [u64::from(id.0) + 1, function, distance, place]);
            }
        }
        self.revisions_written = tables.revised.len();

        for frame in &tables.frames[self.frames_written..] {
            let fields = [
                name_number(frame.function),
                name_number(frame.object),
                frame.offset,
                frame.offset.wrapping_sub(frame.function_start),
                frame.method as u64,
                flag(frame.interrupted, FRAME_INTERRUPTED),
                name_number(frame.build_id),
                place_number(frame.place),
            ];
            self.record(kind::FRAME, fields);
        }
        self.frames_written = tables.frames.len();

        while let new @ [first, rest @ ..] = &tables.nodes[self.stacks_written..] {
            // One record takes all the stacks that each extend the one before.
            let previous = self.stacks_written + 1..;
            let extending = rest.iter().zip(previous);
            let count =
                1 + extending.take_while(|(node, id)| node.callers.0 as usize == *id).count();
            let frames = new[..count].iter().map(|node| u64::from(node.frame.0) + 1);
            self.record(
                kind::STACKS,
                [first.callers.0.into(), count as u64].into_iter().chain(frames),
            );
            self.stacks_written += count;
        }
    }

    fn push(&mut self, fields: impl IntoIterator<Item = u64>) {
        for field in fields {
            varint::push(&mut self.body, field);
        }
    }

    fn push_bytes(&mut self, bytes: &[u8]) {
        self.push([bytes.len() as u64]);
        self.body.extend_from_slice(bytes);
    }

    /// Makes a record of `self.body` followed by `fields`.
    fn record(&mut self, kind: u64, fields: impl IntoIterator<Item = u64>) {
        self.push(fields);
        varint::push(&mut self.pending, kind);
        varint::push(&mut self.pending, self.body.len() as u64);
        self.pending.append(&mut self.body);
    }

    fn hand_on(&mut self, out: &mut impl Write) -> io::Result<()> {
        let result = out.write_all(&self.pending);
        self.pending.clear();
        result
    }
}

fn flag(is_set: bool, bit: u64) -> u64 {
    u64::from(is_set) * bit
}

fn place_number(place: Option<PlaceId>) -> u64 {
    place.map_or(0, |place| u64::from(place.0) + 1)
}

fn name_number(name: Option<NameId>) -> u64 {
    name.map_or(0, |name| u64::from(name.0) + 1)
}
