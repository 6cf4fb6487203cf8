// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names, frames and samples as JSON text.

pub use runwind_symbols::text::json_string as string;

use crate::{text, Description, End, Frame, Place, Sample, Site, Tables};

/// An object with `function`, `object`, `offset`, `method` and `interrupted`; and, where they are
/// known, `build_id`, `file`, `line` and `inlined`.
pub fn frame(tables: &Tables, frame: &Frame) -> String {
    let function = match frame.function {
        Some(name) => string(tables.name(name)),
        None => string(text::frame_name(tables, frame).as_bytes()),
    };
    let object = frame.object.map_or("null".to_owned(), |name| string(tables.name(name)));
    let mut known = String::new();
    if let Some(id) = frame.build_id {
        known += &format!(r#","build_id":"{}""#, text::hexadecimal(tables.name(id)));
    }
    let mut inlined = Vec::new();
    for place in tables.places(frame) {
        if place.is_inlined() {
            let name = string(place.function.map_or(b"[unknown]", |name| tables.name(name)));
            inlined.push(format!(r#"{{"function":{name}{}}}"#, source(tables, &place)));
        } else {
            known += &source(tables, &place);
        }
    }
    if !inlined.is_empty() {
        known += &format!(r#","inlined":[{}]"#, inlined.join(","));
    }
    // The offset is a string because many parsers round numbers above 2^53.
    let Frame { offset, method, interrupted, .. } = frame;
    format!(
        r#"{{"function":{function},"object":{object},"offset":"{offset:#x}","method":"{method}","interrupted":{interrupted}{known}}}"#
    )
}

fn source(tables: &Tables, place: &Place) -> String {
    let file = place.file.map(|file| format!(r#","file":{}"#, string(tables.name(file))));
    let line = (place.line != 0).then(|| format!(r#","line":{}"#, place.line));
    file.into_iter().chain(line).collect()
}

/// Whether a stack is complete: `true`, `false`, or `null` if there is no user stack.
pub fn complete(end: End) -> &'static str {
    match end {
        End::Outermost => "true",
        End::NoUserStack => "null",
        _ => "false",
    }
}

/// An object for the whole sample, as a line of a `.jsonl` file has it.
pub fn sample(tables: &Tables, description: &Description, sample: &Sample) -> String {
    let frames: Vec<_> = tables.frames_of(sample).map(|each| frame(tables, each)).collect();
    let fields = sample_fields(tables, description, sample);
    format!(r#"{{{fields},"frames":[{}]}}"#, frames.join(","))
}

/// The members of a sample's object, other than `frames`.
pub(crate) fn sample_fields(tables: &Tables, description: &Description, sample: &Sample) -> String {
    let Sample { time, pid, tid, cpu, end, handed_off, weight, off_cpu, .. } = sample;
    let process = string(tables.name(sample.process));
    let (hit, complete) = (hit_fields(tables, description, sample), complete(*end));
    format!(
        r#"{hit}"time":{time},"pid":{pid},"tid":{tid},"cpu":{cpu},"process":{process},"complete":{complete},"end":"{end}","handed_off":{handed_off},"weight":{weight},"off_cpu":{off_cpu}"#
    )
}

/// The members that only a hit has, each followed by a comma.
fn hit_fields(tables: &Tables, description: &Description, sample: &Sample) -> String {
    let Some(Site { function, offset, kind }) = sample.site else { return String::new() };
    let probe = string(description.event_name(sample.event).as_bytes());
    let (function, offset) = (string(tables.name(function)), text::offset_text(offset));
    let arguments = sample.attributes.iter().map(|attribute| {
        format!("{}:{}", string(tables.name(attribute.name)), attribute.value.json())
    });
    let arguments = arguments.collect::<Vec<_>>().join(",");
    format!(
        r#""probe":{probe},"function":{function},"site":"{kind}","offset":"{offset}","args":{{{arguments}}},"#
    )
}
