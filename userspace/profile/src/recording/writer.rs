// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Writing a recording.

use std::io::{self, Write};

use super::buffer::RecordBuffer;
use super::varint::difference;
use super::{block, flag, interpreted, kind, unit, value, MAGIC, MOST_NAMED_BYTES, VERSION};
use crate::{
    Attribute, Context, Description, Encoder, EventId, Flaws, Losses, Metadata, NameId, PlaceId,
    Quantity, Rate, Sample, StackId, Tables, Value, Wait, Waker,
};

/// A block ends with the record that takes it to this size. Damage costs whole blocks.
const BLOCK_SIZE: usize = 2048;

/// How many of each thing have been written.
#[derive(Clone, Copy, Default)]
struct Counts {
    blocks: usize,
    samples: usize,
    names: usize,
    places: usize,
    frames: usize,
    stacks: usize,
}

/// Writes each entry of the tables once, ahead of the first sample that could refer to it.
#[derive(Default)]
pub(crate) struct Writer {
    /// The Description and Event records, which every block repeats.
    description: Vec<u8>,
    /// The other records of the block that is being filled.
    buffer: RecordBuffer,
    written: Counts,
    before_block: Counts,
    /// The generation of the tables' stacks, and how many stacks the file has of earlier ones.
    generation: u64,
    earlier_stacks: usize,
    layouts_written: usize,
    revisions_written: usize,
    time: u64,
    losses: Losses,
}

impl Writer {
    pub(crate) fn new(description: &Description) -> Self {
        let Description { name, quantity, rate, start, events, target, query } = description;
        let unit = match quantity {
            Quantity::Samples | Quantity::CpuTime | Quantity::Hits => unit::SAMPLES,
            Quantity::OffCpuTime | Quantity::WallTime | Quantity::Latency => unit::NANOSECONDS,
            Quantity::Bytes => unit::BYTES,
            Quantity::Argument => unit::ARGUMENT,
            Quantity::Events => unit::EVENTS,
        };
        let (frequency, period) = match *rate {
            None => (0, 0),
            Some(Rate::Frequency(frequency)) => (frequency.into(), 0),
            Some(Rate::Period(period)) => (0, period),
        };
        let (wall, monotonic) = start.map_or((0, 0), |start| (start.wall, start.monotonic));
        let mut writer = Self::default();
        writer.buffer.push_string(name.as_bytes());
        writer.buffer.push([unit, frequency, period, wall, monotonic]);
        if !target.is_empty() || !query.is_empty() {
            writer.buffer.push_string(target.as_bytes());
        }
        if !query.is_empty() {
            writer.buffer.push_string(query.as_bytes());
        }
        writer.record(kind::DESCRIPTION, []);
        for event in events {
            writer.buffer.push_string(event.as_bytes());
            writer.record(kind::EVENT, []);
        }
        writer.description = writer.buffer.records().to_vec();
        writer.buffer.clear();
        writer
    }
}

impl Encoder for Writer {
    fn add(&mut self, context: Context, sample: &Sample, out: &mut dyn Write) -> io::Result<()> {
        self.new_entries(context.tables, out)?;
        let weight = Some(sample.weight).filter(|&weight| weight != 1);
        let event = Some(sample.event).filter(|&event| event != EventId::default());
        let fields = [
            difference(self.time, sample.time),
            sample.pid.into(),
            difference(sample.pid.into(), sample.tid.into()),
            sample.cpu.into(),
            name_number(Some(sample.process)),
            self.stack_number(sample.kernel),
            self.stack_number(sample.user),
            sample.end.code(),
            flag(sample.handed_off, flag::SAMPLE_HANDED_OFF)
                | flag(sample.off_cpu, flag::SAMPLE_OFF_CPU)
                | flag(weight.is_some(), flag::SAMPLE_WEIGHTED)
                | flag(event.is_some(), flag::SAMPLE_HAS_EVENT)
                | flag(sample.site.is_some(), flag::SAMPLE_HAS_SITE)
                | flag(!sample.attributes.is_empty(), flag::SAMPLE_HAS_ATTRIBUTES)
                | flag(sample.wait.is_some(), flag::SAMPLE_HAS_WAIT),
        ];
        self.time = sample.time;
        self.buffer.push(fields);
        if let Some(weight) = weight {
            self.buffer.push([weight]);
        }
        if let Some(event) = event {
            self.buffer.push([event.0.into()]);
        }
        if let Some(site) = sample.site {
            let offset = difference(0, site.offset as u64);
            self.buffer.push([name_number(Some(site.function)), offset, site.kind as u64]);
        }
        if !sample.attributes.is_empty() {
            self.buffer.push([sample.attributes.len() as u64]);
            let mut room = MOST_NAMED_BYTES;
            for attribute in &sample.attributes {
                self.push_attribute(attribute, context.tables, &mut room);
            }
        }
        if let Some(wait) = &sample.wait {
            self.push_wait(wait, sample.time);
        }
        self.buffer.end_record(kind::SAMPLE);
        self.written.samples += 1;
        self.end_full_block(out)
    }

    fn flush(&mut self, metadata: &Metadata, out: &mut dyn Write) -> io::Result<bool> {
        if metadata.losses != self.losses {
            self.record_losses(metadata.losses);
        }
        if !self.buffer.records().is_empty() || self.written.blocks == 0 {
            self.end_block(out)?;
        }
        Ok(true)
    }

    fn finish(&mut self, context: Context, out: &mut dyn Write) -> io::Result<()> {
        let Context { tables, metadata } = context;
        let Metadata { losses, flaws, end, .. } = *metadata;
        self.new_entries(tables, out)?;
        // With a block to itself, the end costs no samples if it is cut off.
        self.flush(metadata, out)?;
        self.record_losses(losses);
        if flaws != Flaws::default() {
            let flags =
                flag(flaws.is_cut, flag::FLAW_CUT) | flag(flaws.is_damaged, flag::FLAW_DAMAGED);
            self.record(kind::FLAWS, [flags, flaws.dropped_samples]);
        }
        self.record(kind::END, [end.unwrap_or(0)]);
        self.end_block(out)
    }
}

impl Writer {
    /// `room` is what is left of [`MOST_NAMED_BYTES`].
    fn push_attribute(&mut self, attribute: &Attribute, tables: &Tables, room: &mut usize) {
        self.buffer.push([name_number(Some(attribute.name))]);
        let (value_type, bytes) = match &attribute.value {
            Value::Unsigned(number) => return self.buffer.push([value::UNSIGNED, *number]),
            Value::Signed(number) => {
                return self.buffer.push([value::SIGNED, difference(0, *number as u64)])
            }
            Value::Hexadecimal(number) => return self.buffer.push([value::HEXADECIMAL, *number]),
            Value::Float(number) => return self.buffer.push([value::FLOAT, number.to_bits()]),
            Value::Fault => return self.buffer.push([value::FAULT, 0]),
            Value::String(bytes) => {
                match tables.find_name(bytes).filter(|_| bytes.len() <= *room) {
                    Some(name) => {
                        *room -= bytes.len();
                        return self.buffer.push([value::NAME, name_number(Some(name))]);
                    }
                    None => (value::STRING, &bytes[..]),
                }
            }
            Value::Cut(bytes) => (value::CUT, &bytes[..]),
            Value::Unavailable(reason) => (value::UNAVAILABLE, reason.as_bytes()),
        };
        self.buffer.push([value_type]);
        self.buffer.push_string(bytes);
    }

    fn push_wait(&mut self, &Wait { runnable_from, is_io, waker }: &Wait, start: u64) {
        let flags = flag(is_io, flag::WAIT_IO)
            | flag(waker.is_some(), flag::WAIT_HAS_WAKER)
            | flag(waker.is_some_and(|waker| waker.is_interrupt), flag::WAIT_WOKEN_BY_INTERRUPT);
        self.buffer.push([difference(start, runnable_from), flags]);
        if let Some(Waker { pid, tid, process, kernel, user, end, .. }) = waker {
            let [kernel, user] = [kernel, user].map(|stack| self.stack_number(stack));
            let tid = difference(pid.into(), tid.into());
            self.buffer.push([
                pid.into(),
                tid,
                name_number(Some(process)),
                kernel,
                user,
                end.code(),
            ]);
        }
    }

    fn record_losses(&mut self, losses: Losses) {
        let Losses { samples, wait_time, missed_periods, throttles, unsampled_programs, .. } =
            losses;
        let later = [losses.merged_samples, losses.untimed_calls];
        let later_count = later.iter().rposition(|&figure| figure != 0).map_or(0, |last| last + 1);
        let fields = [samples, wait_time, missed_periods, throttles, unsampled_programs];
        self.record(kind::LOST, [&fields, &later[..later_count]].concat());
        self.losses = losses;
    }

    #[inline(always)]
    fn new_entries(&mut self, tables: &Tables, out: &mut dyn Write) -> io::Result<()> {
        if self.written.names < tables.names.len()
            || self.layouts_written < tables.layouts.len()
            || self.written.places < tables.places.len()
            || self.revisions_written < tables.revised.len()
        {
            self.new_rare_entries(tables, out)?;
        }
        self.new_frames_and_stacks(tables, out)
    }

    #[inline(never)]
    fn new_rare_entries(&mut self, tables: &Tables, out: &mut dyn Write) -> io::Result<()> {
        for name in &tables.names[self.written.names..] {
            self.buffer.push_raw(name);
            self.record(kind::NAME, []);
            self.written.names += 1;
            self.end_full_block(out)?;
        }

        for (object, layout) in &tables.layouts[self.layouts_written..] {
            self.buffer.push([name_number(Some(object.path)), name_number(object.build_id)]);
            self.buffer.push([
                flag(layout.is_program, flag::LAYOUT_PROGRAM),
                layout.segments.len() as u64,
            ]);
            for segment in &layout.segments {
                self.buffer.push([segment.file_offset, segment.file_size, segment.address]);
                self.buffer
                    .push([segment.alignment, flag(segment.executable, flag::SEGMENT_EXECUTABLE)]);
            }
            self.record(kind::LAYOUT, []);
            self.layouts_written += 1;
            self.end_full_block(out)?;
        }

        for place in &tables.places[self.written.places..] {
            let (function, file) = (name_number(place.function), name_number(place.file));
            self.buffer.push([function, file, place.line.into(), place_number(place.inlined_at)]);
            self.record(kind::PLACE, (place.first_line != 0).then_some(place.first_line.into()));
            self.written.places += 1;
            self.end_full_block(out)?;
        }

        for &id in &tables.revised[self.revisions_written..] {
            if (id.0 as usize) < self.written.frames {
                let frame = tables.frame(id);
                let distance = frame.offset_in_function();
                let (function, place) = (name_number(frame.function), place_number(frame.place));
                self.record(kind::REVISION, [u64::from(id.0) + 1, function, distance, place]);
            }
            self.revisions_written += 1;
            self.end_full_block(out)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn new_frames_and_stacks(&mut self, tables: &Tables, out: &mut dyn Write) -> io::Result<()> {
        for frame in &tables.frames[self.written.frames..] {
            let fields = [
                name_number(frame.function),
                name_number(frame.object),
                frame.address.value(),
                frame.offset_in_function(),
                frame.code(),
                flag(frame.address.is_instruction(), flag::FRAME_INTERRUPTED)
                    | flag(frame.is_interpreter, flag::FRAME_INTERPRETER),
                name_number(frame.build_id),
                place_number(frame.place),
            ];
            self.buffer.push(fields);
            if let Some(fields) = interpreted::fields(frame.kind) {
                self.buffer.push(fields);
            }
            self.buffer.end_record(kind::FRAME);
            self.written.frames += 1;
            self.end_full_block(out)?;
        }

        if self.generation != tables.stacks.generation {
            (self.generation, self.earlier_stacks) =
                (tables.stacks.generation, self.written.stacks);
        }
        while let Some((callers, frames)) =
            tables.stacks.run_after(self.written.stacks - self.earlier_stacks)
        {
            self.written.stacks += frames.len();
            self.buffer.push([self.stack_number(callers), frames.len() as u64]);
            self.record(kind::STACKS, frames.map(|frame| u64::from(frame.0) + 1));
            self.end_full_block(out)?;
        }
        Ok(())
    }

    fn stack_number(&self, stack: StackId) -> u64 {
        match stack {
            StackId::EMPTY => 0,
            _ => self.earlier_stacks as u64 + u64::from(stack.0),
        }
    }

    /// Makes a record of what has been pushed, followed by `fields`.
    #[inline(always)]
    fn record(
        &mut self,
        kind: u64,
        fields: impl IntoIterator<Item = u64, IntoIter: ExactSizeIterator>,
    ) {
        self.buffer.push(fields);
        self.buffer.end_record(kind);
    }

    #[inline]
    fn end_full_block(&mut self, out: &mut dyn Write) -> io::Result<()> {
        // A long list of probes must not be most of each block.
        let size = self.buffer.records().len();
        if size < BLOCK_SIZE || size < 8 * self.description.len() {
            return Ok(());
        }
        self.end_block(out)
    }

    fn end_block(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let Counts { blocks, samples, names, places, frames, stacks } = self.before_block;
        if blocks == 0 {
            out.write_all(MAGIC)?;
            out.write_all(&VERSION.to_le_bytes())?;
        }
        let own_size = self.buffer.records().len();
        // The description has the start in nanoseconds, which no other run shares.
        self.buffer.push([crc32fast::hash(&self.description).into()]);
        let position = [blocks, samples, names, places, frames, stacks];
        self.record(kind::POSITION, position.map(|count| count as u64));
        let (own, position) = self.buffer.records().split_at(own_size);
        let result = block::write([position, &self.description, own], out);

        self.buffer.clear();
        self.written.blocks += 1;
        (self.before_block, self.time) = (self.written, 0);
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
