// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names as text that is safe to print.

pub use runwind_symbols::text::{hexadecimal, path, printable};
pub(crate) use runwind_symbols::text::{offset_text, push_escaped};
pub use runwind_symbols::{nearest, suggestion};

use crate::interpreted::LANGUAGES;
use crate::{Attribute, Frame, FrameKind, Language, NameId, Omission, Place, StackEnd, Tables};

/// The symbol; without one, `[libfoo.so+0x1234]`, `[kernel]` or `[unknown]`.
pub fn frame_name(tables: &Tables, frame: &Frame) -> String {
    if let FrameKind::Omission(language, reason) = frame.kind {
        return format!("[{}]", omission(language, reason));
    }
    match (frame.function, object_name(tables, frame)) {
        _ if frame.kind == FrameKind::Gap => "[frames may be missing]".to_owned(),
        (Some(function), _) => printable(tables.name(function)),
        (None, Some(object)) if frame.kind == FrameKind::Kernel => object,
        (None, Some(object)) => {
            let bare = object.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            format!("[{}+{:#x}]", bare.unwrap_or(&object), frame.function_start)
        }
        (None, None) => "[unknown]".to_owned(),
    }
}

/// The name of the function that one of the frame's [places](Tables::places) is in.
pub fn place_name(tables: &Tables, frame: &Frame, place: &Place) -> String {
    match place.function {
        _ if !place.is_inlined() => frame_name(tables, frame),
        Some(function) => printable(tables.name(function)),
        None => "[unknown]".to_owned(),
    }
}

/// `main.c:12`, without the folder.
pub fn source_line(tables: &Tables, place: &Place) -> Option<String> {
    let file = file_name(tables, place.file?);
    Some(if place.line == 0 { file } else { format!("{file}:{}", place.line) })
}

/// A line of a stack: `main+0x1c  prog  main.c:12`, and how the frame was found if that is a guess.
///
/// An interpreted function has `main  Python  /app/main.py:12`.
///
/// Before it come lines such as `get  list.h:3  (inlined)`. All but the first are indented by four.
pub fn frame_line(tables: &Tables, frame: &Frame) -> String {
    if frame.kind.is_from_interpreter() {
        return interpreted_line(tables, frame);
    }
    let mut line = String::new();
    let mut source = String::new();
    for place in tables.places(frame) {
        line += &place_name(tables, frame, &place);
        source = source_line(tables, &place).map_or(String::new(), |line| format!("  {line}"));
        if place.is_inlined() {
            line += &format!("{source}  (inlined)\n    ");
        }
    }
    if frame.function.is_some() {
        line += &format!("+{:#x}", frame.offset_in_function());
        if let Some(object) = object_name(tables, frame) {
            line += &format!("  {object}");
        }
    }
    line += &source;
    if frame.is_guess() {
        line += &format!("  ({})", frame.method_text());
    }
    line
}

fn interpreted_line(tables: &Tables, frame: &Frame) -> String {
    let mut line = frame_name(tables, frame);
    if let FrameKind::Interpreted(language) = frame.kind {
        line += &format!("  {}", language_name(language));
    }
    let place = tables.places(frame).last().unwrap_or_default();
    if let Some(file) = place.file {
        line += &format!("  {}", printable(tables.name(file)));
        line.extend(place.known_line().map(|number| format!(":{number}")));
    }
    line
}

/// A [`frame_line`] as a stack lists it: indented, with a `k` before a kernel frame.
pub fn stack_line(tables: &Tables, frame: &Frame) -> String {
    let mark = if frame.kind == FrameKind::Kernel { 'k' } else { ' ' };
    format!("  {mark} {}\n", frame_line(tables, frame))
}

/// `size=16`.
pub(crate) fn attribute(tables: &Tables, Attribute { name, value }: &Attribute) -> String {
    format!("{}={value}", printable(tables.name(*name)))
}

/// The last part of the path of the frame's object.
pub fn object_name(tables: &Tables, frame: &Frame) -> Option<String> {
    Some(file_name(tables, frame.object?))
}

/// The [`object_name`], or the language of an interpreter's call or mark.
pub(crate) fn origin_name(tables: &Tables, frame: &Frame) -> Option<String> {
    match frame.kind {
        FrameKind::Interpreted(language) | FrameKind::Omission(language, _) => {
            Some(language_name(language).to_owned())
        }
        _ => object_name(tables, frame),
    }
}

pub(crate) fn file_name(tables: &Tables, path: NameId) -> String {
    printable(tables.file_name(path))
}

/// `[incomplete: REASON]`, for a stack that lacks frames.
pub fn incomplete_marker(end: StackEnd) -> Option<String> {
    end.is_incomplete().then(|| format!("[incomplete: {end}]"))
}

/// `Python`.
pub(crate) fn language_name(language: Option<Language>) -> &'static str {
    match language {
        Some(Language::Python) => "Python",
        Some(Language::Ruby) => "Ruby",
        Some(Language::Php) => "PHP",
        Some(Language::JavaScript) => "JavaScript",
        Some(Language::Java) => "Java",
        None => "interpreted",
    }
}

/// `unknown version`.
pub(crate) fn omission_reason(reason: Option<Omission>) -> &'static str {
    match reason {
        Some(Omission::UnknownVersion) => "unknown version",
        Some(Omission::TooEarly) => "too early",
        Some(Omission::HalfMade) => "half made",
        Some(Omission::Unreadable) => "unreadable memory",
        Some(Omission::DepthLimit) => "depth limit",
        Some(Omission::WorkLimit) => "work limit",
        Some(Omission::NoRoom) => "no room",
        Some(Omission::Unplaced) => "out of place",
        None => "unknown reason",
    }
}

/// `Python frames missing: unknown version`, or `Python frames out of place`.
pub(crate) fn omission(language: Option<Language>, reason: Option<Omission>) -> String {
    let missing = if reason == Some(Omission::Unplaced) { "" } else { "missing: " };
    format!("{} frames {missing}{}", language_name(language), omission_reason(reason))
}

/// Whether a name starts as the frame of an [`omission`] does.
pub(crate) fn resembles_omission(name: &str) -> bool {
    let words = name.strip_prefix('[').and_then(|rest| rest.split_once(" frames "));
    words.is_some_and(|(first, _)| {
        LANGUAGES
            .map(Some)
            .into_iter()
            .chain([None])
            .any(|language| language_name(language) == first)
    })
}

/// A share with one decimal. Only the whole is `100.0%`, and only nothing is `0.0%`.
pub fn percent(part: u64, whole: u64) -> String {
    match u128::from(part) * 1000 / u128::from(whole.max(1)) {
        0 if part > 0 => "<0.1%".to_owned(),
        tenths => format!("{}.{}%", tenths / 10, tenths % 10),
    }
}

/// Two indented lines: `text`, and a caret under its byte at `offset`.
pub fn pointing_at(text: &str, offset: usize) -> String {
    let column = printable(&text.as_bytes()[..offset]).chars().count();
    format!("  {}\n  {:column$}^", printable(text.as_bytes()), "")
}

/// `1 sample`, or `2 samples`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `0.250 s`.
pub(crate) fn seconds(nanoseconds: u64) -> String {
    format!("{:.3} s", nanoseconds as f64 / 1e9)
}
