// SPDX-License-Identifier: GPL-2.0 OR MIT

//! pprof's `profile.proto`, compressed with gzip.

pub(super) mod details;
pub(super) mod mappings;
mod pieces;
mod proto;

use std::io::{self, BufWriter, Write};

use flate2::write::GzEncoder;
use flate2::Compression;
use prost::Message;

use crate::tables::{intern, Interner};
use crate::tally::{Entry, Tally};
use crate::text::{self, incomplete_marker, printable};
use crate::{
    Context, Description, Encoder, FrameId, Losses, NameId, Place, Quantity, Rate, Sample, Scratch,
    StackEnd, Tables,
};
use details::{Details, LabelValue};
use mappings::Mappings;
use proto::{Label, Line, Profile, ValueType};

/// What a string takes besides its text, in a table that is half full.
const STRING_BYTES: usize = 96;

pub(crate) struct Pprof {
    tally: Tally,
    most_string_bytes: usize,
    latest: u64,
}

impl Pprof {
    pub(crate) fn new(scratch: &Scratch) -> Self {
        Self { tally: Tally::new(scratch), most_string_bytes: scratch.batch_size(), latest: 0 }
    }

    fn samples(&self) -> impl Iterator<Item = io::Result<(Details, Entry)>> + '_ {
        let with_details = |mut entry: Entry| (Details::read(&mut entry.details), entry);
        self.tally.entries().map(move |entry| entry.map(with_details))
    }
}

impl Encoder for Pprof {
    fn add(&mut self, context: Context, sample: &Sample, _: &mut dyn Write) -> io::Result<()> {
        self.latest = self.latest.max(sample.time);
        for (details, weight) in Details::records(sample) {
            self.tally.add(context.tables, sample, details, weight)?;
        }
        Ok(())
    }

    fn finish(&mut self, context: Context, out: &mut dyn Write) -> io::Result<()> {
        let Context { tables, metadata } = context;
        let description = &metadata.description;
        let mut builder = Builder::new(tables, description);
        let event = type_name(&description.name);
        let period = match description.rate {
            Some(Rate::Period(period)) => Some(period),
            Some(Rate::Frequency(_)) | None => description.clock_period(),
        };
        let measures = measures(description, period);
        let mut profile = Profile { period: signed(period.unwrap_or(0)), ..Profile::default() };
        profile.sample_type.push(builder.value_type("samples", "count"));
        profile
            .sample_type
            .extend(measures.iter().map(|(kind, unit, _)| builder.value_type(kind, unit)));
        let (kind, unit) =
            measures.first().map_or((&event, "count"), |(kind, unit, _)| (kind, unit));
        profile.period_type = Some(builder.value_type(kind, unit));
        if description.has_separate_events() {
            profile.default_sample_type = builder.string(kind);
        }

        self.tally.merge()?;
        let with_process = |(details, entry): (Details, _)| (details.process, entry);
        let samples = self.samples().map(|sample| sample.map(with_process));
        builder.mappings = Mappings::with_program(tables, samples)?;
        // A reader merges messages that follow each other, so each sample is encoded at once.
        let mut gzip = BufWriter::new(GzEncoder::new(out, Compression::new(3)));
        for sample in self.samples() {
            let (details, Entry { frames, count, weight, .. }) = sample?;
            let own = if description.has_separate_events() { details.event.0 as usize } else { 0 };
            let measured = measures.iter().enumerate().map(|(index, &(.., factor))| {
                weight.saturating_mul(if index == own { factor } else { 0 })
            });
            let count = if details.is_counted { count } else { 0 };
            let value = std::iter::once(count).chain(measured).map(signed).collect();
            let sample = vec![builder.sample(&frames, &details, description.quantity, value)];
            let mut part = Profile { sample, ..Profile::default() };
            // The values of arguments can be new in every sample.
            if builder.string_bytes > self.most_string_bytes {
                part.string_table = builder.take_strings();
            }
            gzip.write_all(&part.encode_to_vec())?;
        }

        let losses = metadata.losses;
        profile.comment.push(builder.string(format!("{} samples lost", losses.samples)));
        for line in (Losses { samples: 0, ..losses }).lines(description.quantity.noun()) {
            profile.comment.push(builder.string(line));
        }
        profile.comment.extend(description.query_note().map(|note| builder.string(note)));
        if let Some(start) = description.start {
            let duration = metadata.end.unwrap_or(self.latest).saturating_sub(start.monotonic);
            (profile.time_nanos, profile.duration_nanos) = (signed(start.wall), signed(duration));
        }
        builder.add_tables(&mut profile);
        gzip.write_all(&profile.encode_to_vec())?;
        gzip.into_inner()?.try_finish()
    }
}

/// Pyroscope refuses a type with a hyphen, and joins the parts of its own names by colons.
fn type_name(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric(), "_")
}

/// The values of a sample after its count: the type of each, its unit, and what a weight is multiplied by.
fn measures(description: &Description, period: Option<u64>) -> Vec<(String, &'static str, u64)> {
    let name = type_name(&description.name);
    match description.quantity {
        Quantity::Samples | Quantity::Hits => Vec::new(),
        Quantity::CpuTime => {
            Vec::from_iter(period.map(|period| ("cpu".into(), "nanoseconds", period)))
        }
        Quantity::OffCpuTime | Quantity::WallTime | Quantity::Latency => {
            vec![(name, "nanoseconds", 1)]
        }
        // Viewers know a heap by these names.
        Quantity::Bytes => {
            ["inuse_space", "alloc_space"].map(|kind| (kind.into(), "bytes", 1)).into()
        }
        Quantity::Events if description.has_separate_events() => description
            .event_labels()
            .into_iter()
            .map(|name| (type_name(&name), "count", 1))
            .collect(),
        Quantity::Events | Quantity::Argument => vec![(name, "count", 1)],
    }
}

pub(super) fn signed(number: u64) -> i64 {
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
    /// Each numeric label is repeated as text, since Pyroscope drops numbers.
    numbers_as_text: bool,
    /// The strings that are yet to be written, their size, and how many came before them.
    strings: Interner<String>,
    string_bytes: usize,
    strings_written: usize,
    mappings: Mappings,
    locations: Interner<Location>,
    /// The strings of the name and the file, and the first line.
    functions: Interner<(i64, i64, i64)>,
}

impl<'a> Builder<'a> {
    fn new(tables: &'a Tables, description: &Description) -> Self {
        let event_labels = description.event_labels();
        let (mappings, locations, functions) = Default::default();
        // The table starts with the empty string.
        let strings = Interner::from_iter([String::new()]);
        Self {
            tables,
            event_labels,
            numbers_as_text: true,
            strings,
            string_bytes: 0,
            strings_written: 0,
            mappings,
            locations,
            functions,
        }
    }

    fn string(&mut self, text: impl Into<String>) -> i64 {
        let text = text.into();
        if text.is_empty() {
            return 0;
        }
        let size = STRING_BYTES + text.len();
        let (index, is_new) = self.strings.insert_full(text);
        if is_new {
            self.string_bytes += size;
        }
        (self.strings_written + index) as i64
    }

    /// The next part of the string table. A string that comes again is in the table twice.
    fn take_strings(&mut self) -> Vec<String> {
        (self.strings_written, self.string_bytes) = (self.strings_written + self.strings.len(), 0);
        self.strings.drain(..).collect()
    }

    fn name(&mut self, name: Option<NameId>) -> i64 {
        name.map_or(0, |name| self.string(printable(self.tables.name(name))))
    }

    fn value_type(&mut self, kind: &str, unit: &str) -> ValueType {
        ValueType { kind: self.string(kind), unit: self.string(unit) }
    }

    fn sample(
        &mut self,
        frames: &[FrameId],
        details: &Details,
        quantity: Quantity,
        value: Vec<i64>,
    ) -> proto::Sample {
        let marker = details.end.is_incomplete().then_some(Location::Incomplete(details.end));
        let locations = frames.iter().copied().map(Location::Frame).chain(marker);
        let ids = locations.map(|location| intern(&mut self.locations, location) as u64 + 1);
        proto::Sample { location_id: ids.collect(), value, label: self.labels(details, quantity) }
    }

    fn labels(&mut self, details: &Details, quantity: Quantity) -> Vec<Label> {
        let labels =
            details.labels(self.tables, quantity, &self.event_labels, self.numbers_as_text);
        let encode = |details::Label { name, value, is_argument }| {
            let (str, num, num_unit) = match value {
                LabelValue::Text(text) => (self.string(text), 0, 0),
                // Without a unit, pprof drops a 0, and takes the name for one: `s` would be seconds.
                LabelValue::Number(number) if is_argument => (0, number, self.string("count")),
                LabelValue::Number(number) => (0, number, 0),
            };
            Label { key: self.string(name), str, num, num_unit }
        };
        labels.into_iter().map(encode).collect()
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
