// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What keeps the memory of long runs and large profiles small must not show in any output.

use std::collections::BTreeMap;

use inferno::flamegraph::{self, Options};
use runwind_profile::recording::Reader;
use runwind_profile::{text, Format, Output, RawSample, Sample, Symbolizer, Tables};

use crate::support::{object_id, returning, Profile, BLANK};

const DEPTH: u64 = 200;

/// Innermost first. Stacks share their outermost frame, and little else.
fn offsets(time: u64) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(time);
    (0..DEPTH).rev().map(|depth| random.u64(1..=1 + depth.min(1) * 500)).collect()
}

fn symbolize(symbolizer: &mut Symbolizer, time: u64) -> Sample {
    let user = Vec::from_iter(offsets(time).into_iter().map(|offset| returning(1, offset)));
    symbolizer.symbolize(&RawSample { time, user: &user, ..BLANK })
}

#[track_caller]
fn assert_has_its_frames(tables: &Tables, sample: &Sample) {
    let found = Vec::from_iter(tables.frames_of(sample).map(|frame| frame.address.value()));
    assert_eq!(found, offsets(sample.time));
}

#[test]
fn a_recording_and_held_samples_outlast_the_dropping_of_stacks() {
    let (file, mut symbolizer) = (tempfile::NamedTempFile::new().unwrap(), Symbolizer::default());
    let mut output = Output::with_format(file.path(), Format::Recording).unwrap();
    symbolize(&mut symbolizer, 1);
    let mut held = [symbolize(&mut symbolizer, 7)];
    let first_id = held[0].user;
    for time in (0..25_000).chain(0..100) {
        let sample = symbolize(&mut symbolizer, time);
        output.write(symbolizer.tables(), &sample).unwrap();
        symbolizer.limit_stacks(&mut held);
    }
    assert_ne!(held[0].user, first_id, "no stack was dropped");
    assert_has_its_frames(symbolizer.tables(), &held[0]);
    output.finish(symbolizer.tables()).unwrap();

    let mut reader = Reader::new(std::fs::File::open(file.path()).unwrap()).unwrap();
    let samples = Vec::from_iter(std::iter::from_fn(|| reader.next_sample().unwrap()));
    assert_eq!((samples.len(), samples[99].user), (25_100, samples[25_099].user));
    samples.iter().for_each(|sample| assert_has_its_frames(reader.tables(), sample));
}

#[test]
fn frames_outlast_an_interval_until_they_fall_out_of_use() {
    let mut symbolizer = Symbolizer::default();
    symbolizer.add_object(object_id(1), b"/bin/prog".to_vec(), None);
    let interval = |symbolizer: &mut Symbolizer, offsets: std::ops::Range<u64>| {
        let user = Vec::from_iter(offsets.clone().map(|offset| returning(1, offset)));
        let sample = symbolizer.symbolize(&RawSample { user: &user, ..BLANK });
        let tables = symbolizer.tables();
        let names = tables.frames_of(&sample).map(|frame| text::frame_name(tables, frame));
        assert!(names.eq(offsets.map(|offset| format!("[prog+{offset:#x}]"))));
        symbolizer.end_interval();
    };
    let marker = symbolizer.tables_mut().add_name(b"marker");
    let is_kept = |symbolizer: &mut Symbolizer| {
        symbolizer.tables_mut().add_name(b"first in new tables");
        symbolizer.tables_mut().add_name(b"marker") == marker
    };
    interval(&mut symbolizer, 1..100);
    interval(&mut symbolizer, 50..150);
    assert!(is_kept(&mut symbolizer));
    interval(&mut symbolizer, 1..3);
    assert!(!is_kept(&mut symbolizer));
    interval(&mut symbolizer, 1..100);
}

#[test]
fn a_count_can_put_a_folded_line_after_those_of_another_function() {
    let profile = Profile::of(&[("f", 3), ("f 2nd;g", 1), ("f 4th", 1), ("f;g", 1), ("f.cold", 1)]);
    let expected = "prog;f 2nd;g 1\nprog;f 3\nprog;f 4th 1\nprog;f.cold 1\nprog;f;g 1\n";
    assert_eq!(profile.text(Format::Folded), expected);
}

/// Each box's title, position and width.
fn boxes(svg: &str) -> Vec<String> {
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(svg, options).unwrap();
    let titles = document.descendants().filter(|node| node.has_tag_name("title"));
    let describe = |title: roxmltree::Node| {
        let place = ["x", "y", "width"].map(|name| title.next_sibling_element()?.attribute(name));
        format!("{:?} {place:?}", title.text())
    };
    titles.map(describe).collect()
}

#[test]
fn a_flame_graph_has_the_boxes_that_inferno_draws_from_all_stacks() {
    let (mut random, mut stacks) = (fastrand::Rng::with_seed(1), BTreeMap::<String, usize>::new());
    for _ in 0..40_000 {
        let frames =
            (0..random.usize(1..9)).map(|_| random.choice(["a", "b", "b", "b", "c", "d"]).unwrap());
        *stacks.entry(Vec::from_iter(frames).join(";")).or_default() += 1;
    }
    let profile =
        Profile::of(&Vec::from_iter(stacks.iter().map(|(stack, &count)| (&**stack, count))));
    let (folded, mut whole) = (profile.text(Format::Folded), Vec::new());
    flamegraph::from_lines(&mut Options::default(), folded.lines(), &mut whole).unwrap();
    let expected = boxes(std::str::from_utf8(&whole).unwrap());
    assert!((1000..stacks.len()).contains(&expected.len()), "{}", expected.len());
    assert!(boxes(&profile.text(Format::Svg)) == expected);
}
