// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Frames and samples as JSON, and the one way in which JSON is written.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};
use serde_json::json;
use serde_json::value::RawValue;

use crate::{text, Description, FrameKind, NameId, Place, Tables, Value};

/// Escapes more than JSON asks for, because the text often goes straight to a terminal.
struct TerminalSafe;

impl serde_json::ser::Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        // serde_json has escaped the control characters below the space.
        if fragment.bytes().all(|byte| byte <= b'~') {
            return out.write_all(fragment.as_bytes());
        }
        for character in fragment.split_inclusive(|_| true) {
            if text::printable(character.as_bytes()) == character {
                out.write_all(character.as_bytes())?;
            } else {
                character.encode_utf16().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
            }
        }
        Ok(())
    }
}

/// Writes `value` as one line.
pub fn write_line(value: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, TerminalSafe))?;
    out.write_all(b"\n")
}

/// `value` as text that later output takes in as it is.
pub(crate) fn rendered(value: &impl Serialize) -> io::Result<Box<RawValue>> {
    let mut line = Vec::new();
    write_line(value, &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

/// An object that is written member by member, for one too large to build first.
pub(crate) struct Object<'a, W> {
    out: &'a mut W,
    is_empty: bool,
}

impl<W: Write> Object<'_, W> {
    /// Writes the object that `fill` gives its members.
    pub(crate) fn write(
        out: &mut W,
        fill: impl FnOnce(&mut Object<W>) -> io::Result<()>,
    ) -> io::Result<()> {
        out.write_all(b"{")?;
        fill(&mut Object { out, is_empty: true })?;
        out.write_all(b"}")
    }

    /// Starts a member, whose value the caller writes. `name` needs no escapes.
    pub(crate) fn start(&mut self, name: &str) -> io::Result<&mut W> {
        let comma = if std::mem::take(&mut self.is_empty) { "" } else { "," };
        write!(self.out, "{comma}\"{name}\":")?;
        Ok(self.out)
    }

    pub(crate) fn member(&mut self, name: &str, value: impl Serialize) -> io::Result<()> {
        Ok(value.serialize(&mut serde_json::Serializer::with_formatter(
            self.start(name)?,
            TerminalSafe,
        ))?)
    }

    pub(crate) fn array(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item: Serialize>,
    ) -> io::Result<()> {
        Ok(serde_json::Serializer::with_formatter(self.start(name)?, TerminalSafe)
            .collect_seq(items)?)
    }

    /// An array of items that come in groups from a source that can fail.
    pub(crate) fn try_array(
        &mut self,
        name: &str,
        groups: impl Iterator<Item = io::Result<impl IntoIterator<Item: Serialize>>>,
    ) -> io::Result<()> {
        let mut serializer =
            serde_json::Serializer::with_formatter(self.start(name)?, TerminalSafe);
        let mut array = serializer.serialize_seq(None)?;
        for group in groups {
            group?.into_iter().try_for_each(|item| array.serialize_element(&item))?;
        }
        Ok(array.end()?)
    }
}

/// Invalid UTF-8 becomes U+FFFD.
fn string(tables: &Tables, name: NameId) -> Cow<'_, str> {
    String::from_utf8_lossy(tables.name(name))
}

/// The object for a frame.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Frame {
    #[serde(flatten)]
    own: Function,
    kind: String,
    object: Option<String>,
    /// A string, because many parsers round numbers above 2^53.
    offset: String,
    method: &'static str,
    interrupted: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    interpreter: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    build_id: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    inlined: Vec<Function>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize)]
struct Function {
    function: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_line: Option<u32>,
}

impl Frame {
    /// Looks up all that `frame` refers to.
    pub fn new(tables: &Tables, frame: &crate::Frame) -> Self {
        let owned = |name| string(tables, name).into_owned();
        let function = |place: Place| {
            let name = if place.is_inlined() { place.function } else { frame.function };
            Function {
                function: name.map_or_else(|| text::place_name(tables, frame, &place), owned),
                file: place.file.map(owned),
                line: place.known_line(),
                first_line: place.known_first_line(),
            }
        };
        let mut inlined = Vec::from_iter(tables.places(frame).map(function));
        let offset = if frame.kind.is_from_interpreter() { 0 } else { frame.address.value() };
        Self {
            own: inlined.pop().unwrap_or_default(),
            kind: kind_text(frame.kind).to_lowercase(),
            object: frame.object.map(owned),
            offset: format!("{offset:#x}"),
            method: frame.method_text(),
            interrupted: frame.address.is_instruction(),
            interpreter: frame.is_interpreter,
            reason: match frame.kind {
                FrameKind::Omission(_, reason) => Some(text::omission_reason(reason)),
                _ => None,
            },
            build_id: frame.build_id.map(|id| text::hexadecimal(tables.name(id))),
            inlined,
        }
    }
}

fn kind_text(kind: FrameKind) -> &'static str {
    match kind {
        FrameKind::Native => "native",
        FrameKind::Generated => "generated",
        FrameKind::Kernel => "kernel",
        FrameKind::Gap => "gap",
        FrameKind::Interpreted(language) | FrameKind::Omission(language, _) => {
            text::language_name(language)
        }
    }
}

/// The object for a sample, as a line of a `.jsonl` file has it.
#[derive(Serialize)]
pub struct Sample<'a, F> {
    #[serde(flatten)]
    hit: Option<Hit<'a>>,
    /// Those of a hit are its `args`.
    #[serde(serialize_with = "as_object", skip_serializing_if = "Vec::is_empty")]
    attributes: Vec<(Cow<'a, str>, serde_json::Value)>,
    time: u64,
    pid: u32,
    tid: u32,
    cpu: u32,
    process: Cow<'a, str>,
    complete: Option<bool>,
    end: &'static str,
    handed_off: bool,
    weight: u64,
    off_cpu: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<&'a str>,
    /// The nanoseconds of each state of a wait.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_object")]
    states: Vec<(Cow<'a, str>, serde_json::Value)>,
    frames: Vec<F>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waker: Option<Waker<'a, F>>,
}

#[derive(Serialize)]
struct Waker<'a, F> {
    interrupt: bool,
    pid: u32,
    tid: u32,
    process: Cow<'a, str>,
    complete: Option<bool>,
    end: &'static str,
    frames: Vec<F>,
}

#[derive(Serialize)]
struct Hit<'a> {
    probe: &'a str,
    function: Cow<'a, str>,
    site: &'static str,
    offset: String,
    #[serde(serialize_with = "as_object")]
    args: Vec<(Cow<'a, str>, serde_json::Value)>,
}

impl<'a, F> Sample<'a, F> {
    /// `frames` has a [`Frame`] for each of the sample's, or the text of one.
    pub fn new(
        tables: &'a Tables,
        description: &'a Description,
        sample: &crate::Sample,
        frames: Vec<F>,
    ) -> Self {
        let crate::Sample { time, pid, tid, cpu, end, handed_off, weight, off_cpu, .. } = *sample;
        let named = |arg: &crate::Attribute| (string(tables, arg.name), value(&arg.value));
        let mut attributes = Vec::from_iter(sample.attributes.iter().map(named));
        let hit = sample.site.map(|site| Hit {
            probe: description.event_name(sample.event),
            function: string(tables, site.function),
            site: site.kind.text(),
            offset: text::offset_text(site.offset),
            args: std::mem::take(&mut attributes),
        });
        let process = string(tables, sample.process);
        let (complete, end) = (end.completeness(), end.text());
        let parts = sample.parts().filter(|_| sample.wait.is_some());
        Self {
            hit,
            attributes,
            time,
            pid,
            tid,
            cpu,
            process,
            complete,
            end,
            handed_off,
            weight,
            off_cpu,
            event: description.has_separate_events().then(|| description.event_name(sample.event)),
            states: parts.map(|(state, weight)| (state.name().into(), weight.into())).collect(),
            frames,
            waker: None,
        }
    }

    /// Adds the waker of `sample`, if it has one, with its `frames`.
    pub(crate) fn with_waker(
        self,
        tables: &'a Tables,
        sample: &crate::Sample,
        frames: Vec<F>,
    ) -> Self {
        let waker =
            sample.waker().map(|&crate::Waker { pid, tid, process, end, is_interrupt, .. }| {
                Waker {
                    interrupt: is_interrupt,
                    pid,
                    tid,
                    process: string(tables, process),
                    complete: end.completeness(),
                    end: end.text(),
                    frames,
                }
            });
        Self { waker, ..self }
    }
}

/// Keeps the order of the members.
fn as_object<S: Serializer>(
    members: &[(Cow<str>, serde_json::Value)],
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_map(members.iter().map(|(name, value)| (name, value)))
}

/// A number or a string. Whatever is less than a whole value is an object.
fn value(value: &Value) -> serde_json::Value {
    match value {
        Value::Unsigned(number) => json!(number),
        Value::Signed(number) => json!(number),
        Value::Float(number) if number.is_finite() => json!(number),
        Value::Float(_) | Value::Hexadecimal(_) => value.to_string().into(),
        Value::String(bytes) => String::from_utf8_lossy(bytes).into(),
        Value::Cut(bytes) => json!({"truncated": String::from_utf8_lossy(bytes)}),
        Value::Fault => json!({"error": "fault"}),
        Value::Unavailable(reason) => json!({"error": "unavailable", "reason": reason}),
    }
}
