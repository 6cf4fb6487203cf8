// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the records of a recording mean. `None` stands for a damaged record.

use std::io;

use runwind_elf::Segment;

use super::archive::Archive;
use super::defined::{Defined, Entry};
use super::varint::{self, apply};
use super::{flag, interpreted, unit, value, MOST_NAMED_BYTES};
use crate::description::{LATENCY, PROBE};
use crate::ids::Id;
use crate::{
    Attribute, CodeAddress, Description, EventId, Frame, FrameId, Layout, Metadata, NameId,
    ObjectKey, Place, PlaceId, Quantity, Rate, Sample, Site, SiteKind, StackEnd, StackId, Tables,
    Timestamp, Value, Wait, Waker,
};

/// Stands for a name that was lost, where there must be one.
const LOST_NAME: &[u8] = b"[damaged]";

/// What the records so far have defined. The lists go from the file's numbers to the tables' ids.
#[derive(Default)]
pub(super) struct Content {
    version: u32,
    pub(super) metadata: Metadata,
    pub(super) tables: Tables,
    names: Defined<NameId>,
    places: Defined<PlaceId>,
    frames: Defined<FrameId>,
    stacks: Defined<StackId>,
    /// With this, stacks are dropped from the tables. `stacks` then has them as lost.
    pub(super) archive: Option<Archive>,
    /// Why the archive failed. The record that needed it only seems damaged.
    pub(super) failure: Option<io::Error>,
    /// The frame that stands for lost ones, once there are any.
    gap: Option<FrameId>,
    /// In a second reading: the frames of the first, which have had all their revisions.
    final_frames: Option<Defined<FrameId>>,
    time: u64,
    /// With those that were dropped.
    samples: u64,
    /// Outputs take the description at the first sample, so it must not change after that.
    pub(super) has_samples: bool,
    /// What tells the blocks of this recording from those of another.
    identity: Option<u64>,
    next_block: u64,
    /// The present block repeats the description of an earlier one.
    pub(super) is_described: bool,
}

/// Where a block belongs.
pub(super) enum Placement {
    Here,
    /// It has strayed in, as old data on a disk can after a crash.
    OtherRecording,
    /// It is the first of a recording that follows this one.
    NewRecording,
}

/// The numbers in a record. Any that are left over belong to a later version.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        varint::read(&mut self.0)
    }

    fn entry<T: Id>(&mut self, defined: &Defined<T>) -> Option<Entry<T>> {
        defined.get(self.number()?)
    }

    /// An entry that a record can do without, and so is left out if it was lost.
    fn optional<T: Id>(&mut self, defined: &Defined<T>) -> Option<Option<T>> {
        Some(self.entry(defined)?.known())
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.number()?).ok()?;
        self.0.split_off(..length)
    }

    fn text(&mut self) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    fn value(&mut self, value_type: u64) -> Option<Value> {
        Some(match value_type {
            value::UNSIGNED => Value::Unsigned(self.number()?),
            value::SIGNED => Value::Signed(apply(0, self.number()?) as i64),
            value::HEXADECIMAL => Value::Hexadecimal(self.number()?),
            value::FLOAT => Value::Float(f64::from_bits(self.number()?)),
            value::FAULT => {
                self.number()?;
                Value::Fault
            }
            value::STRING => Value::String(self.bytes()?.into()),
            value::CUT => Value::Cut(self.bytes()?.into()),
            value::UNAVAILABLE => Value::Unavailable(self.text()?.into()),
            unknown => {
                if unknown % 2 == 0 {
                    self.number()?;
                } else {
                    self.bytes()?;
                }
                Value::Unavailable("needs a newer runwind".into())
            }
        })
    }
}

impl Content {
    pub(super) fn of_version(version: u32) -> Self {
        Self { version, ..Self::default() }
    }

    /// Goes back to the start, and keeps the tables.
    pub(super) fn rewind(&mut self) {
        let Self { version, tables, frames, archive, .. } = std::mem::take(self);
        let archive = archive.map(|archive| Archive::new(&archive.scratch));
        *self = Self { version, tables, archive, final_frames: Some(frames), ..Self::default() };
    }

    /// Drops the stacks in the tables once they take much memory, if the archive has them too.
    pub(super) fn limit_stacks(&mut self) {
        let Some(archive) = &mut self.archive else { return };
        let size = self.tables.stacks.size() + self.stacks.size() + archive.restored_size();
        if size > archive.scratch.memory() {
            self.tables.keep_stacks_of(&mut []);
            self.stacks.forget();
            archive.restored.clear();
        }
    }

    /// Starts a block. All that it says came before it, and that was not met, is lost.
    pub(super) fn position(&mut self, mut fields: Fields<'_>) -> Option<Placement> {
        let (identity, block) = (fields.number()?, fields.number()?);
        self.is_described = self.identity.is_some();
        if block == 0 && self.is_described {
            return Some(Placement::NewRecording);
        }
        if *self.identity.get_or_insert(identity) != identity {
            return Some(Placement::OtherRecording);
        }
        self.metadata.flaws.is_damaged |= block.checked_sub(self.next_block)? > 0;
        self.next_block = block.checked_add(1)?;
        let samples = fields.number()?;
        self.drop_samples(samples.checked_sub(self.samples)?);
        (self.samples, self.time) = (samples, 0);
        self.names.skip_to(fields.number()?)?;
        self.places.skip_to(fields.number()?)?;
        self.frames.skip_to(fields.number()?)?;
        self.stacks.skip_to(fields.number()?)?;
        Some(Placement::Here)
    }

    fn drop_samples(&mut self, count: u64) {
        let dropped = &mut self.metadata.flaws.dropped_samples;
        *dropped = dropped.saturating_add(count);
    }

    pub(super) fn earlier_flaws(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let flags = fields.number()?;
        self.metadata.flaws.is_cut |= flags & flag::FLAW_CUT != 0;
        self.metadata.flaws.is_damaged |= flags & flag::FLAW_DAMAGED != 0;
        self.drop_samples(fields.number()?);
        Some(())
    }

    pub(super) fn name(&mut self, bytes: &[u8]) {
        self.names.push(self.tables.add_name(bytes));
    }

    /// A name whose absence would mean something else than its loss.
    fn name_or_marker(&mut self, fields: &mut Fields<'_>) -> Option<Option<NameId>> {
        Some(match fields.entry(&self.names)? {
            Entry::Lost => Some(self.tables.add_name(LOST_NAME)),
            entry => entry.known(),
        })
    }

    fn gap(&mut self) -> FrameId {
        *self.gap.insert(self.tables.add_frame(Frame::gap()))
    }

    /// `frame` on top of `callers`. One marker stands for all lost frames in a row.
    fn extend(&mut self, callers: StackId, frame: FrameId) -> StackId {
        if self.gap == Some(frame) && self.tables.stacks.frames(callers).next() == Some(frame) {
            return callers;
        }
        self.tables.add_stack(callers, frame)
    }

    fn lacks_frames(&self, stack: StackId) -> bool {
        self.gap.is_some_and(|gap| self.tables.stacks.frames(stack).any(|frame| frame == gap))
    }

    fn stack(&mut self, number: u64) -> Option<StackId> {
        match self.stacks.get(number)? {
            Entry::Nothing => Some(StackId::EMPTY),
            Entry::Known(stack) => Some(stack),
            Entry::Lost => self.restore(number).map_err(|error| self.failure = Some(error)).ok(),
        }
    }

    /// As much as is known of a stack that was dropped, or lost to damage.
    fn restore(&mut self, number: u64) -> io::Result<StackId> {
        let (mut frames, lacks_callers) = match &self.archive {
            Some(archive) => match archive.restored.get(&number) {
                Some(&stack) => return Ok(stack),
                None => archive.frames(number)?,
            },
            None => (Vec::new(), true),
        };
        if lacks_callers {
            frames.push(self.gap());
        }
        let stack = frames.into_iter().rfold(StackId::EMPTY, |on, frame| self.extend(on, frame));
        if let Some(archive) = &mut self.archive {
            archive.restored.insert(number, stack);
        }
        Ok(stack)
    }

    pub(super) fn description(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let name = fields.text()?;
        let quantity = quantity(&name, fields.number()?)?;
        let rate = match (fields.number()?, fields.number()?) {
            (0, 0) => None,
            (0, period) => Some(Rate::Period(period)),
            (frequency, _) => u32::try_from(frequency).ok().map(Rate::Frequency),
        };
        let start = Timestamp { wall: fields.number()?, monotonic: fields.number()? };
        let start = Some(start).filter(|start| start.wall != 0);
        let (events, target) = (Vec::new(), fields.text().unwrap_or_default());
        let query = fields.text().unwrap_or_default();
        self.metadata.description =
            Description { name, quantity, rate, start, events, target, query };
        Some(())
    }

    pub(super) fn event(&mut self, mut fields: Fields<'_>) -> Option<()> {
        self.metadata.description.events.push(fields.text()?);
        Some(())
    }

    pub(super) fn end(&mut self, mut fields: Fields<'_>) {
        self.metadata.end = fields.number().filter(|&time| time != 0 && self.version > 1);
    }

    pub(super) fn layout(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let object = match (fields.entry(&self.names)?, fields.entry(&self.names)?) {
            (Entry::Lost, _) | (_, Entry::Lost) => return Some(()),
            (path, build_id) => ObjectKey { path: path.known()?, build_id: build_id.known() },
        };
        let is_program = fields.number()? & flag::LAYOUT_PROGRAM != 0;
        let mut segments = Vec::new();
        for _ in 0..fields.number().filter(|&count| count <= Layout::MOST_SEGMENTS as u64)? {
            segments.push(Segment {
                file_offset: fields.number()?,
                file_size: fields.number()?,
                address: fields.number()?,
                alignment: fields.number()?,
                executable: fields.number()? & flag::SEGMENT_EXECUTABLE != 0,
            });
        }
        self.tables.add_layout(object, || Layout { is_program, segments });
        Some(())
    }

    pub(super) fn place(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let (function, file) = (fields.optional(&self.names)?, fields.optional(&self.names)?);
        let line = fields.number()?.try_into().ok()?;
        let inlined_at = match fields.entry(&self.places)? {
            // Without its call, the line would pass for one of the frame's own function.
            Entry::Lost => return self.places.push_lost(),
            entry => entry.known(),
        };
        if self.tables.places_from(inlined_at).count() >= Place::MOST {
            return None;
        }
        let first_line = fields.number().and_then(|line| line.try_into().ok()).unwrap_or(0);
        self.places.push(self.tables.add_place(Place {
            function,
            file,
            line,
            first_line,
            inlined_at,
        }));
        Some(())
    }

    pub(super) fn frame(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let function = fields.optional(&self.names)?;
        let object = self.name_or_marker(&mut fields)?;
        let (offset, distance, code) = (fields.number()?, fields.number()?, fields.number()?);
        let flags = fields.number()?;
        let address = CodeAddress::new(offset, flags & flag::FRAME_INTERRUPTED != 0);
        let mut frame = Frame {
            is_interpreter: flags & flag::FRAME_INTERPRETER != 0,
            function,
            object,
            function_start: offset.wrapping_sub(distance),
            build_id: if self.version > 1 { fields.optional(&self.names)? } else { None },
            place: if self.version > 1 { fields.optional(&self.places)? } else { None },
            ..Frame::from_code(code, address, object.is_some())
        };
        frame.kind = interpreted::with_fields(frame.kind, || fields.number().unwrap_or(0));
        self.frames.push(match &self.final_frames {
            Some(frames) => frames.get(self.frames.count + 1)?.known()?,
            None => self.tables.add_distinct_frame(frame),
        });
        Some(())
    }

    pub(super) fn revision(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let id = match fields.entry(&self.frames)? {
            Entry::Lost => return Some(()),
            entry => entry.known()?,
        };
        let function = fields.optional(&self.names)?;
        let function_start = self.tables.frame(id).address.value().wrapping_sub(fields.number()?);
        let place = fields.optional(&self.places)?;
        if self.final_frames.is_none() {
            self.tables.revise_frame(id, function, function_start, place);
        }
        Some(())
    }

    pub(super) fn stacks(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let mut callers = fields.number()?;
        let mut stack = self.stack(callers)?;
        for _ in 0..fields.number()? {
            let frame = match fields.entry(&self.frames)? {
                Entry::Lost => self.gap(),
                entry => entry.known()?,
            };
            stack = self.extend(stack, frame);
            self.stacks.push(stack);
            if let Some(archive) = &mut self.archive {
                let added = archive.add(self.stacks.count, callers, frame);
                added.map_err(|error| self.failure = Some(error)).ok()?;
            }
            callers = self.stacks.count;
        }
        Some(())
    }

    /// Versions 1 and 2 have only the first field.
    pub(super) fn losses(&mut self, mut fields: Fields<'_>) -> Option<()> {
        self.metadata.losses.samples = fields.number()?;
        if self.version > 2 {
            self.metadata.losses.wait_time = fields.number()?;
            self.metadata.losses.missed_periods = fields.number()?;
            self.metadata.losses.throttles = fields.number()?;
            self.metadata.losses.unsampled_programs = fields.number()?;
            self.metadata.losses.merged_samples = fields.number().unwrap_or(0);
            self.metadata.losses.untimed_calls = fields.number().unwrap_or(0);
        }
        Some(())
    }

    /// A kernel stack, a user stack, and why that ends.
    #[inline(always)]
    fn stacks_and_end(&mut self, fields: &mut Fields<'_>) -> Option<(StackId, StackId, StackEnd)> {
        let (kernel, user) = (self.stack(fields.number()?)?, self.stack(fields.number()?)?);
        let end = StackEnd::from_code(fields.number()?);
        let is_damaged =
            (self.lacks_frames(kernel) || self.lacks_frames(user)) && end != StackEnd::NoUserStack;
        Some((kernel, user, if is_damaged { StackEnd::Damaged } else { end }))
    }

    fn wait(&mut self, fields: &mut Fields<'_>) -> Option<Wait> {
        let (runnable_from, flags) = (apply(self.time, fields.number()?), fields.number()?);
        let mut wait = Wait { runnable_from, is_io: flags & flag::WAIT_IO != 0, waker: None };
        if flags & flag::WAIT_HAS_WAKER != 0 {
            let pid = u32::try_from(fields.number()?).ok()?;
            let tid = apply(pid.into(), fields.number()?).try_into().ok()?;
            let (process, (kernel, user, end)) =
                (self.name_or_marker(fields)??, self.stacks_and_end(fields)?);
            let is_interrupt = flags & flag::WAIT_WOKEN_BY_INTERRUPT != 0;
            wait.waker = Some(Waker { pid, tid, process, kernel, user, end, is_interrupt });
        }
        Some(wait)
    }

    pub(super) fn sample(&mut self, mut fields: Fields<'_>) -> Option<Sample> {
        self.time = apply(self.time, fields.number()?);
        let pid = fields.number()?;
        let tid = apply(pid, fields.number()?).try_into().ok()?;
        let cpu = fields.number()?.try_into().ok()?;
        let process = self.name_or_marker(&mut fields)??;
        let ((kernel, user, end), flags) = (self.stacks_and_end(&mut fields)?, fields.number()?);
        let has = |flag: u64| flags & flag != 0;
        self.has_samples = true;
        let sample = Sample {
            time: self.time,
            pid: pid.try_into().ok()?,
            tid,
            cpu,
            process,
            kernel,
            user,
            end,
            handed_off: has(flag::SAMPLE_HANDED_OFF),
            weight: if has(flag::SAMPLE_WEIGHTED) { fields.number()? } else { 1 },
            off_cpu: has(flag::SAMPLE_OFF_CPU),
            event: if has(flag::SAMPLE_HAS_EVENT) {
                self.event_id(&mut fields)?
            } else {
                EventId::default()
            },
            site: if has(flag::SAMPLE_HAS_SITE) { Some(self.site(&mut fields)?) } else { None },
            attributes: if has(flag::SAMPLE_HAS_ATTRIBUTES) {
                self.attributes(&mut fields)?
            } else {
                Vec::new()
            },
            wait: if has(flag::SAMPLE_HAS_WAIT) { Some(self.wait(&mut fields)?) } else { None },
        };
        self.samples = self.samples.saturating_add(1);
        Some(sample)
    }

    fn event_id(&self, fields: &mut Fields<'_>) -> Option<EventId> {
        let index = u32::try_from(fields.number()?).ok()?;
        self.metadata.description.events.get(index as usize).map(|_| EventId(index))
    }

    fn site(&mut self, fields: &mut Fields<'_>) -> Option<Site> {
        Some(Site {
            function: self.name_or_marker(fields)??,
            offset: apply(0, fields.number()?) as i64,
            kind: SiteKind::from_code(fields.number()?),
        })
    }

    fn attributes(&mut self, fields: &mut Fields<'_>) -> Option<Vec<Attribute>> {
        // The list grows with the bytes that are there, whatever the count claims.
        let (mut attributes, mut room) = (Vec::new(), MOST_NAMED_BYTES);
        for _ in 0..fields.number()? {
            let name = self.name_or_marker(fields)??;
            let value = match fields.number()? {
                value::NAME => {
                    let id = self.name_or_marker(fields)??;
                    let bytes = self.tables.name(id);
                    room = room.checked_sub(bytes.len())?;
                    Value::String(bytes.into())
                }
                other => fields.value(other)?,
            };
            attributes.push(Attribute { name, value });
        }
        Some(attributes)
    }
}

/// The file has the unit, and the name tells apart the quantities that share one.
fn quantity(name: &str, unit: u64) -> Option<Quantity> {
    let without_modifiers = name.split(':').next().unwrap_or_default();
    Some(match (unit, without_modifiers) {
        (unit::SAMPLES, "cpu-clock" | "task-clock") => Quantity::CpuTime,
        (unit::SAMPLES, PROBE) => Quantity::Hits,
        (unit::SAMPLES, _) => Quantity::Samples,
        (unit::NANOSECONDS, "off-cpu") => Quantity::OffCpuTime,
        (unit::NANOSECONDS, LATENCY) => Quantity::Latency,
        (unit::NANOSECONDS, _) => Quantity::WallTime,
        (unit::EVENTS, _) => Quantity::Events,
        (unit::BYTES, _) => Quantity::Bytes,
        (unit::ARGUMENT, _) => Quantity::Argument,
        _ => return None,
    })
}
