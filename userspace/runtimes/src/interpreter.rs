// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An object's interpreter, over a session.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use runwind_client::{uapi, Code};
use runwind_core::fetch::Step;
use runwind_core::interpreter::LINK;
use runwind_core::trace::Frame;
use runwind_elf::{Architecture, Elf};
use runwind_symbols::{
    lock, InterpretedFrame, Language, Omission, SourceFunction, SourceFunctions,
};

use crate::definitions::Definitions;
use crate::placement::{self, Group, NativeFrame, NativeStack, Placed};
use crate::runtime::{Copied, Layout, Runtime};
use crate::RECOGNISERS;

/// No linker makes this many for code.
const MOST_SEGMENTS: usize = 16;
const PAGE_SIZE: u64 = 4096;

/// The interpreter in an object, and the code that it has been seen to run.
pub struct Interpreter {
    language: Language,
    /// These two are file offsets, in order.
    evaluator: Vec<Range<u64>>,
    own_code: Vec<Range<u64>>,
    remapped_code: Vec<Range<u64>>,
    layout: Result<Box<dyn Layout>, String>,
    definitions: Mutex<Definitions>,
}

impl Interpreter {
    /// The interpreter in `elf`, if it has one, whatever the file is called.
    pub fn recognise(elf: &Elf) -> Option<Self> {
        let Runtime { language, evaluator, own_code, mut layout } = RECOGNISERS
            .iter()
            .filter(|(may_be_in, _)| may_be_in(elf))
            .find_map(|(_, recognise)| recognise(elf))?;
        if elf.architecture() != Architecture::NATIVE {
            layout = Err(format!("an interpreter for {}", elf.machine_name()));
        }
        let remapped = evaluator.iter().filter(|_| language == Language::JavaScript);
        let remapped_code =
            Vec::from_iter(remapped.map(|code| code.start..code.end.next_multiple_of(PAGE_SIZE)));
        let [evaluator, own_code] = [evaluator, own_code].map(|code| file_offsets(elf, &code));
        Some(Self {
            language,
            evaluator,
            own_code,
            remapped_code,
            layout,
            definitions: Mutex::default(),
        })
    }

    /// False only if `elf` has no interpreter. That is far quicker than to recognise one.
    pub fn may_be_in(elf: &Elf) -> bool {
        RECOGNISERS.iter().any(|(may_be_in, _)| may_be_in(elf))
    }

    /// What it is, if the layout of its frames is not known.
    pub fn unknown_version(&self) -> Option<&str> {
        self.layout.as_ref().err().map(String::as_str)
    }

    /// The steps for the module. An unknown version has none, which still shows where to mark stacks.
    pub fn steps(&self) -> Vec<Step> {
        self.layout.as_ref().map(|layout| layout.steps()).unwrap_or_default()
    }

    /// Takes in a definition that the steps have sent.
    pub fn define(&self, Code { fields, values }: Code<'_>) {
        let layout = self.layout.as_ref().ok();
        let values = Copied { values, number: fields.number, oldest: fields.oldest };
        let definition = layout.and_then(|layout| layout.decode(fields.address, values));
        lock(&self.definitions).add(fields.number, fields.oldest, definition);
    }

    /// Whether `frame` is the machinery of this interpreter, which is in `object`. Generated code
    /// is too, if it `runs_calls` of JavaScript or Java that have been placed there.
    pub fn owns(&self, object: u32, frame: &NativeFrame, runs_calls: bool) -> bool {
        match frame.object {
            Frame::NO_OBJECT => runs_calls && (self.is_v8() || self.is_generated()),
            other => other == object && contains(&self.own_code, frame.offset),
        }
    }

    /// The `RUST_UNWIND_INTERPRETER_*` of its description.
    pub fn flags(&self) -> u32 {
        if self.is_v8() {
            uapi::RUST_UNWIND_INTERPRETER_V8
        } else {
            0
        }
    }

    /// The link-time addresses of code that a process may map a second time, in whole pages. Such a
    /// mapping does not show where the object's variables are.
    pub fn remapped_code(&self) -> &[Range<u64>] {
        &self.remapped_code
    }

    /// Whether even its evaluator is generated code.
    fn is_generated(&self) -> bool {
        self.language == Language::Java
    }

    fn is_v8(&self) -> bool {
        self.language == Language::JavaScript
    }

    /// Adds to `placed` the frames that the steps have `found` and why those end, or else a mark,
    /// if `native` shows that there are some. `object` is the interpreter's number there.
    pub fn place(
        &self,
        object: u32,
        native: NativeStack<'_>,
        found: Option<(&[uapi::rust_unwind_entry], u32)>,
        placed: &mut Vec<Placed>,
    ) {
        let is_evaluator = |frame: &NativeFrame| match frame.object {
            Frame::NO_OBJECT => self.is_generated(),
            other => other == object && contains(&self.evaluator, frame.offset),
        };
        let indices = 0..native.frames.len();
        let evaluators =
            Vec::from_iter(indices.filter(|&index| is_evaluator(&native.frames[index])));
        let (Some((entries, end)), Ok(layout)) = (found, &self.layout) else {
            let reason =
                if self.layout.is_ok() { Omission::TooEarly } else { Omission::UnknownVersion };
            let frame = InterpretedFrame::Omitted(reason);
            return placed
                .extend(evaluators.first().map(|&callee_count| Placed { callee_count, frame }));
        };
        let definitions = lock(&self.definitions);
        let (mut frames, mut groups, mut start) =
            (Vec::with_capacity(entries.len()), Vec::new(), 0);
        let hidden = definitions.hidden_callees(entries);
        for (index, &uapi::rust_unwind_entry { position, code }) in entries.iter().enumerate() {
            if code == 0 || code & LINK != 0 {
                groups.push(Group { frames: start..frames.len(), anchor: position });
                start = frames.len();
            } else if hidden.get(index) != Some(&true) {
                definitions.add_frames(code, position, &mut frames);
            }
        }
        let found = placement::Found { frames: &frames, groups: &groups, omission: omission(end) };
        layout.placement()(object, native, &evaluators, found, placed);
    }
}

impl SourceFunctions for Interpreter {
    fn language(&self) -> Language {
        self.language
    }

    fn get(&self, number: u32) -> Option<Arc<SourceFunction>> {
        lock(&self.definitions).function(number)
    }
}

fn omission(end: u32) -> Option<Omission> {
    Some(match end {
        uapi::RUST_UNWIND_END_OUTERMOST => return None,
        uapi::RUST_UNWIND_END_DEPTH_LIMIT => Omission::DepthLimit,
        uapi::RUST_UNWIND_END_UNREADABLE_MEMORY => Omission::Unreadable,
        uapi::RUST_UNWIND_END_NO_ROOM => Omission::NoRoom,
        uapi::RUST_UNWIND_END_WORK_LIMIT => Omission::WorkLimit,
        _ => Omission::HalfMade,
    })
}

/// The parts of `code` that lie in executable segments.
fn file_offsets(elf: &Elf, code: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut offsets = Vec::new();
    for segment in elf.segments().iter().filter(|segment| segment.executable).take(MOST_SEGMENTS) {
        let Range { start, end } = segment.addresses();
        let offset = |address: u64| address.clamp(start, end) - start + segment.file_offset;
        let parts = code.iter().map(|range| offset(range.start)..offset(range.end));
        offsets.extend(parts.filter(|part| !part.is_empty()));
    }
    offsets.sort_by_key(|range| range.start);
    offsets
}

fn contains(ranges: &[Range<u64>], offset: u64) -> bool {
    ranges
        .get(ranges.partition_point(|range| range.end <= offset))
        .is_some_and(|range| range.start <= offset)
}
