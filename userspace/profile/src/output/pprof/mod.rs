// SPDX-License-Identifier: GPL-2.0 OR MIT

//! pprof's `profile.proto`, compressed with gzip.

mod mappings;
mod protobuf;

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::numbering::Numbering;
use crate::text::{self, incomplete_marker, printable};
use crate::{
    Description, End, EventId, Frame, FrameId, Losses, NameId, Quantity, Rate, Sample, StackId,
    Tables, Value,
};
use mappings::{Mapping, Mappings};
use protobuf::Message;

/// The numbers of the fields, by message.
mod field {
    pub(super) const SAMPLE_TYPE: u64 = 1;
    pub(super) const SAMPLE: u64 = 2;
    pub(super) const MAPPING: u64 = 3;
    pub(super) const LOCATION: u64 = 4;
    pub(super) const FUNCTION: u64 = 5;
    pub(super) const STRING: u64 = 6;
    pub(super) const TIME: u64 = 9;
    pub(super) const DURATION: u64 = 10;
    pub(super) const PERIOD_TYPE: u64 = 11;
    pub(super) const PERIOD: u64 = 12;
    pub(super) const COMMENT: u64 = 13;
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    pid: u32,
    tid: u32,
    process: NameId,
    kernel: StackId,
    user: StackId,
    end: End,
    off_cpu: bool,
    event: EventId,
    attributes: Vec<(NameId, LabelValue)>,
}

/// The labels that do not come from attributes.
const OWN_LABELS: [&str; 5] = ["thread", "pid", "tid", "state", "probe"];

#[derive(Clone, PartialEq, Eq, Hash)]
enum LabelValue {
    Number(i64),
    Text(String),
}

impl From<&Value> for LabelValue {
    fn from(value: &Value) -> Self {
        match *value {
            Value::Signed(number) => Self::Number(number),
            Value::Unsigned(number) if number <= i64::MAX as u64 => Self::Number(number as i64),
            // pprof drops a label whose text is empty, so that one keeps its quotes.
            Value::String(ref bytes) if !bytes.is_empty() => Self::Text(printable(bytes)),
            _ => Self::Text(value.to_string()),
        }
    }
}

#[derive(Default)]
pub(super) struct Pprof {
    /// For each distinct sample: its place in the order of arrival, its count and its weight.
    sums: FxHashMap<Key, (usize, u64, u64)>,
    latest: u64,
}

impl Pprof {
    pub(super) fn add(&mut self, sample: &Sample) {
        let Sample { pid, tid, process, kernel, user, end, off_cpu, event, .. } = *sample;
        self.latest = self.latest.max(sample.time);
        let next = self.sums.len();
        let attributes = sample.attributes.iter();
        let attributes =
            attributes.map(|attribute| (attribute.name, (&attribute.value).into())).collect();
        let key = Key { pid, tid, process, kernel, user, end, off_cpu, event, attributes };
        let (_, count, weight) = self.sums.entry(key).or_insert((next, 0, 0));
        *count += 1;
        *weight = weight.saturating_add(sample.weight);
    }

    pub(super) fn write(
        &self,
        tables: &Tables,
        description: &Description,
        losses: Losses,
        end: Option<u64>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let mut builder = Builder::new(tables, description);
        let event = printable(description.name.as_bytes());
        let period = match description.rate {
            Rate::Period(period) => Some(period),
            Rate::Frequency(_) | Rate::Unknown => description.clock_period(),
        };
        // The second value of each sample: its type, and what a weight is multiplied by.
        let measure = match description.quantity {
            Quantity::Samples | Quantity::Hits => None,
            Quantity::CpuTime => period.map(|period| ("cpu", "nanoseconds", period)),
            Quantity::OffCpuTime | Quantity::WallTime => Some((&*event, "nanoseconds", 1)),
            Quantity::Events => Some((&*event, "count", 1)),
        };
        builder.value_type(field::SAMPLE_TYPE, "samples", "count");
        let (kind, unit, _) = measure.unwrap_or((&event, "count", 1));
        if measure.is_some() {
            builder.value_type(field::SAMPLE_TYPE, kind, unit);
        }
        builder.value_type(field::PERIOD_TYPE, kind, unit);

        let mut sums = Vec::from_iter(&self.sums);
        sums.sort_unstable_by_key(|(_, &(position, ..))| position);
        let stacks = sums.iter().map(|&(key, &(.., weight))| (key.process, key.user, weight));
        builder.mappings = Mappings::with_program(tables, stacks);
        for (key, &(_, count, weight)) in sums {
            let measured = measure.map(|(.., factor)| signed(weight.saturating_mul(factor)));
            builder.sample(key, description.quantity, std::iter::once(count).chain(measured));
        }

        let mut comments = vec![builder.string(format!("{} samples lost", losses.samples))];
        for line in (Losses { samples: 0, ..losses }).lines(description.quantity.noun()) {
            comments.push(builder.string(line));
        }
        let mut profile = builder.finish();
        profile.number(field::PERIOD, signed(period.unwrap_or(0)));
        for comment in comments {
            profile.number(field::COMMENT, comment);
        }
        if let Some(start) = description.start {
            let duration = end.unwrap_or(self.latest).saturating_sub(start.monotonic);
            profile
                .number(field::TIME, signed(start.wall))
                .number(field::DURATION, signed(duration));
        }
        gzip(profile.as_bytes(), out)
    }
}

fn signed(number: u64) -> u64 {
    number.min(i64::MAX as u64)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Location {
    Frame(FrameId),
    Incomplete(End),
}

/// Ids count from 1, and the indices of strings from 0.
struct Builder<'a> {
    tables: &'a Tables,
    event_labels: Vec<String>,
    profile: Message,
    strings: Numbering<String>,
    mappings: Mappings,
    locations: Numbering<Location>,
    /// The strings of the name and the file.
    functions: Numbering<(u64, u64)>,
}

impl<'a> Builder<'a> {
    fn new(tables: &'a Tables, description: &Description) -> Self {
        let event_labels = description.event_labels();
        let (profile, strings, mappings, locations, functions) = Default::default();
        let mut builder =
            Self { tables, event_labels, profile, strings, mappings, locations, functions };
        builder.string("");
        builder
    }

    fn string(&mut self, text: impl Into<String>) -> u64 {
        self.strings.index(text.into()) as u64
    }

    fn name(&mut self, name: Option<NameId>) -> u64 {
        name.map_or(0, |name| self.string(printable(self.tables.name(name))))
    }

    fn value_type(&mut self, field: u64, kind: &str, unit: &str) {
        let value_type = Message::of([(1, self.string(kind)), (2, self.string(unit))]);
        self.profile.message(field, &value_type);
    }

    fn sample(&mut self, key: &Key, quantity: Quantity, values: impl Iterator<Item = u64>) {
        let tables = self.tables;
        let frames = tables.frame_ids(key.kernel).chain(tables.frame_ids(key.user));
        let marker = key.end.is_incomplete().then_some(Location::Incomplete(key.end));
        let locations = frames.map(Location::Frame).chain(marker);
        let mut sample = Message::default();
        sample.packed(1, locations.map(|it| self.locations.index(it) as u64 + 1)).packed(2, values);

        for label in self.labels(key, quantity) {
            sample.message(3, &label);
        }
        self.profile.message(field::SAMPLE, &sample);
    }

    fn labels(&mut self, key: &Key, quantity: Quantity) -> Vec<Message> {
        let [thread, pid, tid, state, probe] = OWN_LABELS;
        let mut labels = vec![
            self.label(thread, LabelValue::Text(printable(self.tables.name(key.process)))),
            self.label(pid, LabelValue::Number(key.pid.into())),
            self.label(tid, LabelValue::Number(key.tid.into())),
        ];
        if quantity.is_nanoseconds() {
            let text = if key.off_cpu { "off-cpu" } else { "on-cpu" };
            labels.push(self.label(state, LabelValue::Text(text.to_owned())));
        }
        if let Some(event) = self.event_labels.get(key.event.0 as usize) {
            labels.push(self.label(probe, LabelValue::Text(event.clone())));
        }
        for (name, value) in &key.attributes {
            let mut name = printable(self.tables.name(*name));
            if OWN_LABELS.contains(&&*name) {
                name.insert_str(0, "args.");
            }
            let mut label = self.label(&name, value.clone());
            // Without a unit, pprof drops a 0, and takes the name for one: `s` would be seconds.
            if let LabelValue::Number(_) = value {
                label.number(4, self.string("count"));
            }
            labels.push(label);
        }
        labels
    }

    fn label(&mut self, name: &str, value: LabelValue) -> Message {
        let value = match value {
            LabelValue::Text(text) => (2, self.string(text)),
            LabelValue::Number(number) => (3, number as u64),
        };
        Message::of([(1, self.string(name)), value])
    }

    fn line(&mut self, function: String, file: Option<NameId>, number: u32) -> Message {
        let function = (self.string(function), self.name(file));
        Message::of([(1, self.functions.index(function) as u64 + 1), (2, number.into())])
    }

    fn frame(&mut self, frame: &Frame, location: &mut Message) {
        let (mapping, address) = self.mappings.locate(self.tables, frame);
        location.number(2, mapping).number(3, address);
        for place in self.tables.places(frame) {
            let name = text::place_name(self.tables, frame, &place);
            location.message(4, &self.line(name, place.file, place.line));
        }
    }

    fn finish(mut self) -> Message {
        for (id, location) in (1..).zip(std::mem::take(&mut self.locations).items) {
            let mut message = Message::of([(1, id)]);
            match location {
                Location::Frame(frame) => self.frame(self.tables.frame(frame), &mut message),
                Location::Incomplete(end) => {
                    let marker = incomplete_marker(end).unwrap_or_default();
                    message.message(4, &self.line(marker, None, 0));
                }
            }
            self.profile.message(field::LOCATION, &message);
        }
        for (id, mapping) in (1..).zip(std::mem::take(&mut self.mappings).list) {
            let Mapping { object, start, limit, file_offset, has_functions, has_lines } = mapping;
            let path = self.name(Some(object.path));
            let build_id = object.build_id.map(|id| text::hexadecimal(self.tables.name(id)));
            let build_id = self.string(build_id.unwrap_or_default());
            let place =
                [(1, id), (2, start), (3, limit), (4, file_offset), (5, path), (6, build_id)];
            // The last three say that it has files, lines and inlined frames.
            let flags = [has_functions, has_lines, has_lines, has_lines].map(u64::from);
            self.profile
                .message(field::MAPPING, &Message::of(place.into_iter().chain((7..).zip(flags))));
        }
        for (id, &(name, file)) in (1..).zip(&self.functions.items) {
            self.profile.message(field::FUNCTION, &Message::of([(1, id), (2, name), (4, file)]));
        }
        for string in &self.strings.items {
            self.profile.bytes(field::STRING, string.as_bytes());
        }
        self.profile
    }
}

fn gzip(bytes: &[u8], out: &mut impl Write) -> io::Result<()> {
    // Deflate, with no name or time, from Unix.
    out.write_all(&[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3])?;
    out.write_all(&miniz_oxide::deflate::compress_to_vec(bytes, 3))?;
    out.write_all(&crc32fast::hash(bytes).to_le_bytes())?;
    out.write_all(&(bytes.len() as u32).to_le_bytes())
}
