// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Writing a recording.

use std::io::{self, Write};

use super::varint::{self, difference};
use super::{
    kind, FRAME_INTERRUPTED, MAGIC, SAMPLE_HANDED_OFF, SAMPLE_OFF_CPU, SAMPLE_WEIGHTED, UNITS,
    VERSION,
};
use crate::{Description, NameId, PlaceId, Rate, Sample, Tables};

/// Writes each entry of the tables once, ahead of the first sample that could refer to it.
#[derive(Default)]
pub(crate) struct Writer {
    /// Whole records that are yet to be handed on.
    pending: Vec<u8>,
    body: Vec<u8>,
    names_written: usize,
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

    pub(crate) fn describe(&mut self, Description { event, unit, rate, start }: &Description) {
        let unit = UNITS.iter().position(|known| known == unit).unwrap_or(0) as u64;
        let (frequency, period) = match *rate {
            Rate::Unknown => (0, 0),
            Rate::Frequency(frequency) => (frequency, 0),
            Rate::Period(period) => (0, period),
        };
        let (wall, monotonic) = start.map_or((0, 0), |start| (start.wall, start.monotonic));
        varint::push(&mut self.body, event.len() as u64);
        self.body.extend_from_slice(event.as_bytes());
        self.record(kind::DESCRIPTION, [unit, frequency, period, wall, monotonic]);
    }

    pub(crate) fn sample(
        &mut self,
        tables: &Tables,
        sample: &Sample,
        out: &mut impl Write,
    ) -> io::Result<()> {
        self.new_entries(tables);
        let weight = Some(sample.weight).filter(|&weight| weight != 1);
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
                | flag(weight.is_some(), SAMPLE_WEIGHTED),
        ];
        self.time = sample.time;
        self.record(kind::SAMPLE, fields.into_iter().chain(weight));
        self.hand_on(out)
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

    /// Makes a record of `self.body` followed by `fields`.
    fn record(&mut self, kind: u64, fields: impl IntoIterator<Item = u64>) {
        for field in fields {
            varint::push(&mut self.body, field);
        }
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
