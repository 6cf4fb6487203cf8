// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the records of a recording mean. `None` stands for a damaged record.

use runwind_elf::Segment;

use super::varint::{self, apply};
use super::{
    unit, value, FRAME_INTERRUPTED, LAYOUT_PROGRAM, SAMPLE_HANDED_OFF, SAMPLE_HAS_ATTRIBUTES,
    SAMPLE_HAS_EVENT, SAMPLE_HAS_SITE, SAMPLE_OFF_CPU, SAMPLE_WEIGHTED, SEGMENT_EXECUTABLE,
};
use crate::description::PROBE;
use crate::{
    Attribute, Description, End, EventId, Frame, FrameId, Layout, Method, Moment, NameId,
    ObjectKey, Place, PlaceId, Quantity, Rate, Sample, Site, SiteKind, StackId, Tables, Value,
};

/// What the records so far have defined. The lists go from the file's numbers to the tables' ids.
#[derive(Default)]
pub(super) struct Content {
    version: u32,
    pub(super) description: Description,
    pub(super) end: Option<u64>,
    pub(super) tables: Tables,
    names: Vec<NameId>,
    places: Vec<PlaceId>,
    frames: Vec<FrameId>,
    stacks: Vec<StackId>,
    time: u64,
    pub(super) lost: u64,
    /// Outputs take the description at the first sample, so it must not change after that.
    has_samples: bool,
}

/// The numbers in a record. Any that are left over belong to a later version.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    fn number(&mut self) -> Option<u64> {
        let mut bytes = self.0.iter();
        let number = varint::read(bytes.by_ref().copied());
        self.0 = bytes.as_slice();
        number
    }

    /// The entry that a number counted from 1 refers to; `Some(None)` for 0.
    fn entry<T: Copy>(&mut self, defined: &[T]) -> Option<Option<T>> {
        match usize::try_from(self.number()?).ok()?.checked_sub(1) {
            Some(index) => defined.get(index).copied().map(Some),
            None => Some(None),
        }
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.number()?).ok()?;
        let (bytes, rest) = self.0.split_at_checked(length)?;
        self.0 = rest;
        Some(bytes)
    }

    fn text(&mut self) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    fn value(&mut self) -> Option<Value> {
        Some(match self.number()? {
            value::UNSIGNED => Value::Unsigned(self.number()?),
            value::SIGNED => Value::Signed(apply(0, self.number()?) as i64),
            value::HEXADECIMAL => Value::Hexadecimal(self.number()?),
            value::FLOAT => Value::Float(f64::from_bits(self.number()?)),
            value::FAULT => self.number().map(|_| Value::Fault)?,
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

    fn stack(&mut self, defined: &[StackId]) -> Option<StackId> {
        Some(self.entry(defined)?.unwrap_or(StackId::EMPTY))
    }
}

impl Content {
    pub(super) fn of_version(version: u32) -> Self {
        Self { version, ..Self::default() }
    }

    pub(super) fn name(&mut self, bytes: &[u8]) {
        self.names.push(self.tables.add_name(bytes));
    }

    pub(super) fn description(&mut self, mut fields: Fields<'_>) -> Option<()> {
        if self.has_samples {
            return None;
        }
        let name = fields.text()?;
        let quantity = quantity(&name, fields.number()?)?;
        let rate = match (fields.number()?, fields.number()?) {
            (0, 0) => Rate::Unknown,
            (0, period) => Rate::Period(period),
            (frequency, _) => Rate::Frequency(frequency),
        };
        let start = Moment { wall: fields.number()?, monotonic: fields.number()? };
        let start = Some(start).filter(|start| start.wall != 0);
        self.description = Description { name, quantity, rate, start, events: Vec::new() };
        Some(())
    }

    pub(super) fn event(&mut self, mut fields: Fields<'_>) -> Option<()> {
        if self.has_samples {
            return None;
        }
        self.description.events.push(fields.text()?);
        Some(())
    }

    pub(super) fn end(&mut self, mut fields: Fields<'_>) {
        self.end = fields.number().filter(|&time| time != 0 && self.version > 1);
    }

    pub(super) fn layout(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let path = fields.entry(&self.names)??;
        let object = ObjectKey { path, build_id: fields.entry(&self.names)? };
        let is_program = fields.number()? & LAYOUT_PROGRAM != 0;
        let mut segments = Vec::new();
        for _ in 0..fields.number().filter(|&count| count <= Layout::MOST_SEGMENTS as u64)? {
            segments.push(Segment {
                file_offset: fields.number()?,
                file_size: fields.number()?,
                address: fields.number()?,
                alignment: fields.number()?,
                executable: fields.number()? & SEGMENT_EXECUTABLE != 0,
            });
        }
        self.tables.add_layout(object, || Layout { is_program, segments });
        Some(())
    }

    pub(super) fn place(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let place = Place {
            function: fields.entry(&self.names)?,
            file: fields.entry(&self.names)?,
            line: fields.number()?.try_into().ok()?,
            inlined_at: fields.entry(&self.places)?,
        };
        let fits = self.tables.places_from(place.inlined_at).count() < Place::MOST;
        fits.then(|| self.places.push(self.tables.add_place(place)))
    }

    pub(super) fn frame(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let function = fields.entry(&self.names)?;
        let object = fields.entry(&self.names)?;
        let offset = fields.number()?;
        self.frames.push(self.tables.add_distinct_frame(Frame {
            function,
            object,
            offset,
            function_start: offset.wrapping_sub(fields.number()?),
            method: Method::from_code(fields.number()?),
            interrupted: fields.number()? & FRAME_INTERRUPTED != 0,
            build_id: if self.version > 1 { fields.entry(&self.names)? } else { None },
            place: if self.version > 1 { fields.entry(&self.places)? } else { None },
        }));
        Some(())
    }

    pub(super) fn revision(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let id = fields.entry(&self.frames)??;
        let function = fields.entry(&self.names)?;
        let function_start = self.tables.frame(id).offset.wrapping_sub(fields.number()?);
        self.tables.revise_frame(id, function, function_start, fields.entry(&self.places)?);
        Some(())
    }

    pub(super) fn stacks(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let mut stack = fields.stack(&self.stacks)?;
        for _ in 0..fields.number()? {
            stack = self.tables.add_stack(stack, fields.entry(&self.frames)??);
            self.stacks.push(stack);
        }
        Some(())
    }

    pub(super) fn lost(&mut self, mut fields: Fields<'_>) -> Option<()> {
        self.lost = fields.number()?;
        Some(())
    }

    pub(super) fn sample(&mut self, mut fields: Fields<'_>) -> Option<Sample> {
        self.time = apply(self.time, fields.number()?);
        let pid = fields.number()?;
        let tid = apply(pid, fields.number()?).try_into().ok()?;
        let cpu = fields.number()?.try_into().ok()?;
        let process = fields.entry(&self.names)??;
        let (kernel, user) = (fields.stack(&self.stacks)?, fields.stack(&self.stacks)?);
        let (end, flags) = (End::from_code(fields.number()?), fields.number()?);
        let has = |flag: u64| flags & flag != 0;
        self.has_samples = true;
        Some(Sample {
            time: self.time,
            pid: pid.try_into().ok()?,
            tid,
            cpu,
            process,
            kernel,
            user,
            end,
            handed_off: has(SAMPLE_HANDED_OFF),
            weight: if has(SAMPLE_WEIGHTED) { fields.number()? } else { 1 },
            off_cpu: has(SAMPLE_OFF_CPU),
            event: if has(SAMPLE_HAS_EVENT) {
                self.event_id(&mut fields)?
            } else {
                EventId::default()
            },
            site: if has(SAMPLE_HAS_SITE) { Some(self.site(&mut fields)?) } else { None },
            attributes: if has(SAMPLE_HAS_ATTRIBUTES) {
                self.attributes(&mut fields)?
            } else {
                Vec::new()
            },
        })
    }

    fn event_id(&self, fields: &mut Fields<'_>) -> Option<EventId> {
        let index = u32::try_from(fields.number()?).ok()?;
        self.description.events.get(index as usize).map(|_| EventId(index))
    }

    fn site(&self, fields: &mut Fields<'_>) -> Option<Site> {
        Some(Site {
            function: fields.entry(&self.names)??,
            offset: apply(0, fields.number()?) as i64,
            kind: SiteKind::from_code(fields.number()?),
        })
    }

    fn attributes(&self, fields: &mut Fields<'_>) -> Option<Vec<Attribute>> {
        // The list grows with the bytes that are there, whatever the count claims.
        let mut attributes = Vec::new();
        for _ in 0..fields.number()? {
            attributes
                .push(Attribute { name: fields.entry(&self.names)??, value: fields.value()? });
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
        (unit::NANOSECONDS, _) => Quantity::WallTime,
        (unit::EVENTS, _) => Quantity::Events,
        _ => return None,
    })
}
