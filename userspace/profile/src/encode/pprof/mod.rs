// SPDX-License-Identifier: GPL-2.0 OR MIT

//! pprof's `profile.proto`, compressed with gzip.

mod mappings;
mod proto;

use std::io::{self, BufWriter, Write};

use flate2::write::GzEncoder;
use flate2::Compression;
use prost::Message;

use crate::tables::{intern, Interner, OrderedMap};
use crate::text::{self, incomplete_marker, printable};
use crate::{
    Context, Description, Encoder, EventId, FrameId, Losses, NameId, Place, Quantity, Rate, Sample,
    StackEnd, StackId, Tables, Value,
};
use mappings::Mappings;
use proto::{Label, Line, Profile, ValueType};

#[derive(PartialEq, Eq, Hash)]
struct Key {
    pid: u32,
    tid: u32,
    process: NameId,
    kernel: StackId,
    user: StackId,
    end: StackEnd,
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
pub(crate) struct Pprof {
    /// The count and the weight of each distinct sample.
    sums: OrderedMap<Key, (u64, u64)>,
    latest: u64,
}

impl Encoder for Pprof {
    fn add(&mut self, _: Context, sample: &Sample, _: &mut dyn Write) -> io::Result<()> {
        let Sample { pid, tid, process, kernel, user, end, off_cpu, event, .. } = *sample;
        self.latest = self.latest.max(sample.time);
        let attributes = sample.attributes.iter();
        let attributes =
            attributes.map(|attribute| (attribute.name, (&attribute.value).into())).collect();
        let key = Key { pid, tid, process, kernel, user, end, off_cpu, event, attributes };
        let (count, weight) = self.sums.entry(key).or_default();
        *count += 1;
        *weight = weight.saturating_add(sample.weight);
        Ok(())
    }

    fn finish(&mut self, context: Context, out: &mut dyn Write) -> io::Result<()> {
        let Context { tables, metadata } = context;
        let description = &metadata.description;
        let mut builder = Builder::new(tables, description);
        let event = printable(description.name.as_bytes());
        let period = match description.rate {
            Some(Rate::Period(period)) => Some(period),
            Some(Rate::Frequency(_)) | None => description.clock_period(),
        };
        // The second value of each sample: its type, and what a weight is multiplied by.
        let measure = match description.quantity {
            Quantity::Samples | Quantity::Hits => None,
            Quantity::CpuTime => period.map(|period| ("cpu", "nanoseconds", period)),
            Quantity::OffCpuTime | Quantity::WallTime => Some((&*event, "nanoseconds", 1)),
            Quantity::Events => Some((&*event, "count", 1)),
        };
        let mut profile = Profile { period: signed(period.unwrap_or(0)), ..Profile::default() };
        profile.sample_type.push(builder.value_type("samples", "count"));
        let (kind, unit, _) = measure.unwrap_or((&event, "count", 1));
        if measure.is_some() {
            profile.sample_type.push(builder.value_type(kind, unit));
        }
        profile.period_type = Some(builder.value_type(kind, unit));

        let stacks = self.sums.iter().map(|(key, &(_, weight))| (key.process, key.user, weight));
        builder.mappings = Mappings::with_program(tables, stacks);
        // A reader merges messages that follow each other, so each sample is encoded at once.
        let mut gzip = BufWriter::new(GzEncoder::new(out, Compression::new(3)));
        for (key, &(count, weight)) in &self.sums {
            let measured = measure.map(|(.., factor)| weight.saturating_mul(factor));
            let value = std::iter::once(count).chain(measured).map(signed).collect();
            let sample = vec![builder.sample(key, description.quantity, value)];
            gzip.write_all(&Profile { sample, ..Profile::default() }.encode_to_vec())?;
        }

        let losses = metadata.losses;
        profile.comment.push(builder.string(format!("{} samples lost", losses.samples)));
        for line in (Losses { samples: 0, ..losses }).lines(description.quantity.noun()) {
            profile.comment.push(builder.string(line));
        }
        if let Some(start) = description.start {
            let duration = metadata.end.unwrap_or(self.latest).saturating_sub(start.monotonic);
            (profile.time_nanos, profile.duration_nanos) = (signed(start.wall), signed(duration));
        }
        builder.add_tables(&mut profile);
        gzip.write_all(&profile.encode_to_vec())?;
        gzip.into_inner()?.try_finish()
    }
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Location {
    Frame(FrameId),
    Incomplete(StackEnd),
}

struct Builder<'a> {
    tables: &'a Tables,
    event_labels: Vec<String>,
    strings: Interner<String>,
    mappings: Mappings,
    locations: Interner<Location>,
    /// The strings of the name and the file, and the first line.
    functions: Interner<(i64, i64, i64)>,
}

impl<'a> Builder<'a> {
    fn new(tables: &'a Tables, description: &Description) -> Self {
        let event_labels = description.event_labels();
        let (strings, mappings, locations, functions) = Default::default();
        let mut builder = Self { tables, event_labels, strings, mappings, locations, functions };
        builder.string("");
        builder
    }

    fn string(&mut self, text: impl Into<String>) -> i64 {
        intern(&mut self.strings, text.into()) as i64
    }

    fn name(&mut self, name: Option<NameId>) -> i64 {
        name.map_or(0, |name| self.string(printable(self.tables.name(name))))
    }

    fn value_type(&mut self, kind: &str, unit: &str) -> ValueType {
        ValueType { kind: self.string(kind), unit: self.string(unit) }
    }

    fn sample(&mut self, key: &Key, quantity: Quantity, value: Vec<i64>) -> proto::Sample {
        let frames =
            self.tables.stacks.frames(key.kernel).chain(self.tables.stacks.frames(key.user));
        let marker = key.end.is_incomplete().then_some(Location::Incomplete(key.end));
        let locations = frames.map(Location::Frame).chain(marker);
        let ids = locations.map(|location| intern(&mut self.locations, location) as u64 + 1);
        proto::Sample { location_id: ids.collect(), value, label: self.labels(key, quantity) }
    }

    fn labels(&mut self, key: &Key, quantity: Quantity) -> Vec<Label> {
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
                label.num_unit = self.string("count");
            }
            labels.push(label);
        }
        labels
    }

    fn label(&mut self, name: &str, value: LabelValue) -> Label {
        let (str, num) = match value {
            LabelValue::Text(text) => (self.string(text), 0),
            LabelValue::Number(number) => (0, number),
        };
        Label { key: self.string(name), str, num, num_unit: 0 }
    }

    fn line(&mut self, function: String, Place { file, line, first_line, .. }: Place) -> Line {
        let function = (self.string(function), self.name(file), first_line.into());
        Line { function_id: intern(&mut self.functions, function) as u64 + 1, line: line.into() }
    }

    fn location(&mut self, id: u64, location: Location) -> proto::Location {
        let (tables, mut message) = (self.tables, proto::Location { id, ..Default::default() });
        match location {
            Location::Frame(frame) => {
                let frame = tables.frame(frame);
                (message.mapping_id, message.address) = self.mappings.locate(tables, frame);
                for place in tables.places(frame) {
                    let name = text::place_name(tables, frame, &place);
                    message.line.push(self.line(name, place));
                }
            }
            Location::Incomplete(end) => {
                message
                    .line
                    .push(self.line(incomplete_marker(end).unwrap_or_default(), Place::default()));
            }
        }
        message
    }

    /// Adds all that the samples refer to.
    fn add_tables(mut self, profile: &mut Profile) {
        for (id, location) in (1..).zip(std::mem::take(&mut self.locations)) {
            profile.location.push(self.location(id, location));
        }
        for (object, mut mapping) in std::mem::take(&mut self.mappings).into_list() {
            mapping.filename = self.name(Some(object.path));
            let build_id = object.build_id.map(|id| text::hexadecimal(self.tables.name(id)));
            mapping.build_id = self.string(build_id.unwrap_or_default());
            profile.mapping.push(mapping);
        }
        for (id, (name, filename, start_line)) in (1..).zip(self.functions) {
            profile.function.push(proto::Function { id, name, filename, start_line });
        }
        profile.string_table.extend(self.strings);
    }
}
