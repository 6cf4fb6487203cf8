// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Naming the calls and marks of interpreters.

use std::sync::Arc;

use runwind_profile::{
    pack_interpreted, text, Format, InterpretedFrame, Language, Omission, PackedFrame, RawSample,
    SourceFunction, SourceFunctions, Summary, Symbolizer,
};

use crate::support::{names, object_id, returning, Profile, BLANK};

pub const INTERPRETER: u32 = 1;
pub const LIBRARY: u32 = 2;

/// They are numbered from 0.
#[derive(Clone)]
pub struct Functions(Language, Vec<Arc<SourceFunction>>);

impl SourceFunctions for Functions {
    fn language(&self) -> Language {
        self.0
    }

    fn get(&self, number: u32) -> Option<Arc<SourceFunction>> {
        self.1.get(number as usize).cloned()
    }
}

impl Functions {
    /// Each has a name, a file and a first line.
    pub fn new<T: AsRef<[u8]>>(language: Language, functions: &[(T, T, u32)]) -> Self {
        let function = |(name, file, first_line): &(T, T, u32)| {
            let (name, file) = (name.as_ref().into(), file.as_ref().into());
            Arc::new(SourceFunction { name, file, first_line: *first_line })
        };
        Self(language, functions.iter().map(function).collect())
    }

    fn add_to(&self, symbolizer: &mut Symbolizer) {
        symbolizer.add_object(object_id(INTERPRETER), b"/bin/vm".to_vec(), None);
        symbolizer.add_interpreter(object_id(INTERPRETER), Arc::new(self.clone()));
    }

    /// From stacks that start with the outermost frame, and their counts.
    pub fn profile(&self, stacks: &[(&[PackedFrame], usize)]) -> Profile {
        let (mut symbolizer, mut samples) = (Symbolizer::default(), Vec::new());
        self.add_to(&mut symbolizer);
        symbolizer.add_object(object_id(LIBRARY), b"/lib/z.so".to_vec(), None);
        for &(frames, count) in stacks {
            let user = &Vec::from_iter(frames.iter().rev().copied());
            samples.extend((0..count).map(|_| symbolizer.symbolize(&RawSample { user, ..BLANK })));
        }
        Profile { tables: std::mem::take(symbolizer.tables_mut()), samples, ..Profile::default() }
    }
}

pub fn call(function: u32, line: u32) -> PackedFrame {
    pack_interpreted(object_id(INTERPRETER), InterpretedFrame::Call { function, line })
}

pub fn mark(reason: Omission) -> PackedFrame {
    pack_interpreted(object_id(INTERPRETER), InterpretedFrame::Omitted(reason))
}

fn only(name: &str) -> Functions {
    Functions::new(Language::Python, &[(name, "a.py", 1)])
}

#[test]
fn prepare_is_asked_once_for_an_unknown_interpreter() {
    let (mut symbolizer, mut calls) = (Symbolizer::default(), 0);
    let raw = RawSample { user: &[call(0, 3), call(0, 2)], ..BLANK };
    let sample = symbolizer.symbolize_with(&raw, &mut |symbolizer, frame| {
        calls += 1;
        only("work").add_to(symbolizer);
        frame
    });
    let tables = symbolizer.tables();
    let lines =
        Vec::from_iter(tables.frames_of(&sample).map(|frame| text::frame_line(tables, frame)));
    assert_eq!(lines, ["work  Python  a.py:3", "work  Python  a.py:2"]);
    assert_eq!(calls, 1);
}

#[test]
fn a_forgotten_function_becomes_a_mark() {
    let folded =
        only("work").profile(&[(&[call(0, 1), call(u32::MAX, u32::MAX)], 1)]).text(Format::Folded);
    assert_eq!(folded, "prog;work (a.py);[Python frames missing: no room] 1\n");
}

#[test]
fn an_object_number_that_is_used_again_has_its_new_functions() {
    let (mut symbolizer, raw) = (Symbolizer::default(), RawSample { user: &[call(0, 1)], ..BLANK });
    only("old").add_to(&mut symbolizer);
    assert_eq!(names(&mut symbolizer, raw), ["old"]);
    symbolizer.remove_objects(&[object_id(INTERPRETER)]);
    assert_eq!(names(&mut symbolizer, raw), ["[interpreted frames missing: no room]"]);
    only("new").add_to(&mut symbolizer);
    assert_eq!(names(&mut symbolizer, raw), ["new"]);
}

#[test]
fn names_and_counts_outlast_a_change_of_tables() {
    let (mut symbolizer, mut summary) = (Symbolizer::default(), Summary::default());
    only("work").add_to(&mut symbolizer);
    for user in [&[call(0, 1), returning(INTERPRETER, 8)][..], &[call(0, 1)]] {
        let raw = RawSample { user, ..BLANK };
        assert_eq!(names(&mut symbolizer, raw)[0], "work");
        let sample = symbolizer.symbolize(&raw);
        summary.add(symbolizer.tables(), &sample);
        symbolizer.start_afresh();
        summary.forget_tables();
    }
    assert!(summary.to_string().ends_with("\n  2 with Python frames"), "{summary}");
}
