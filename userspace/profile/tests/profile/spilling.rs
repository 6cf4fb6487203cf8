// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An output is the same whether its samples stayed in memory or went through a temporary file.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::io::{self, Read};

use runwind_profile::recording::Reader;
use runwind_profile::{
    Attribute, Context, Description, End, EventId, Format, Method, Output, Overview, Quantity,
    Replay, Scratch, Site, SiteKind, StackId, Value,
};

use crate::support::Profile;

const SAMPLES: usize = 6000;
/// No block fits, and a batch has a few dozen records, so that runs are merged more than once.
const LITTLE: usize = 16 << 10;

fn scratch(memory: usize) -> Scratch {
    Scratch::new(vec![std::env::temp_dir()], memory)
}

/// With no folder, whatever does not stay in memory is an error.
fn only_memory() -> Scratch {
    Scratch::new(Vec::new(), 1 << 30)
}

/// Stacks that come again long after, in several threads, out of order and at equal times.
fn varied() -> Profile {
    let (mut random, mut profile) = (fastrand::Rng::with_seed(1), Profile::default());
    let events = ["a:f:entry", "a:f:return"].map(String::from).into();
    profile.description =
        Description { quantity: Quantity::WallTime, ..Description::of_probes(events) };
    let name = profile.tables.add_name(b"size");
    let stacks = Vec::from_iter((0..SAMPLES / 10).map(|_| {
        let names = ["f", "f 2nd", "f.cold", "g", "?"];
        let functions = (0..random.usize(..100)).map(|_| random.choice(names).unwrap());
        profile.stack("/bin/prog", Method::Table, functions)
    }));
    let kernel = profile.kernel_stack(["entry", "read"]);
    for _ in 0..SAMPLES {
        let (user, kind) = (*random.choice(&stacks).unwrap(), random.u32(..6));
        let end = if kind == 0 { End::BadTable } else { End::Outermost };
        let kernel = if kind == 1 { kernel } else { StackId::EMPTY };
        profile.add(1, ["prog", "other"][kind as usize % 2], user, kernel, end);
        let sample = profile.samples.last_mut().unwrap();
        (sample.time, sample.weight) = (random.u64(..2000) * 1000, random.u64(..4) * 1000);
        (sample.tid, sample.off_cpu) = (6 + kind / 2, kind == 2);
        if kind > 3 {
            sample.event = EventId(kind - 4);
            sample.site = Some(Site { function: name, offset: 0, kind: SiteKind::Entry });
            sample.attributes.push(Attribute { name, value: Value::Unsigned(random.u64(..2)) });
        }
    }
    profile
}

/// What `report` writes. Without a format, that is the overview.
fn report(recording: &[u8], format: Option<Format>, scratch: &Scratch) -> Vec<u8> {
    let mut reader = Reader::new(recording).unwrap().with_scratch(scratch);
    let mut next = reader.next_sample().unwrap();
    let (metadata, mut bytes) = (&reader.metadata().clone(), Vec::new());
    let mut encoder = format.map(|format| format.encoder(&metadata.description, scratch));
    let mut overview = Overview::new(scratch);
    while let Some(sample) = next {
        let tables = reader.tables();
        match &mut encoder {
            Some(encoder) => encoder.add(Context { tables, metadata }, &sample, &mut bytes),
            None => overview.add(tables, &sample),
        }
        .unwrap();
        next = reader.next_sample().unwrap();
    }
    let context = Context { tables: reader.tables(), metadata };
    match &mut encoder {
        Some(encoder) => encoder.finish(context, &mut bytes),
        None => overview.write(context, 20, 1.0, &mut bytes),
    }
    .unwrap();
    bytes
}

#[test]
fn each_format_has_the_same_bytes() {
    let recording = varied().bytes(Format::Recording);
    let formats = [Format::Folded, Format::Svg, Format::Pprof, Format::Firefox, Format::PerfScript];
    for format in formats.map(Some).into_iter().chain([Some(Format::PerfData), None]) {
        let expected = report(&recording, format, &only_memory());
        assert!(report(&recording, format, &scratch(LITTLE)) == expected, "{format:?}");
    }
    let copy = report(&recording, Some(Format::Recording), &scratch(LITTLE));
    let [copied, original] =
        [copy, recording].map(|bytes| report(&bytes, Some(Format::PerfScript), &only_memory()));
    assert!(copied == original);
}

#[test]
fn folded_lines_have_their_totals_and_the_names_that_came_last() {
    let (mut random, mut expected) = (fastrand::Rng::with_seed(1), BTreeMap::<_, usize>::new());
    let stacks = Vec::from_iter((0..SAMPLES).map(|_| {
        let names = ["f", "f.cold", "early", "late"];
        Vec::from_iter((0..random.usize(1..7)).map(|_| random.choice(names).unwrap())).join(";")
    }));
    let mut profile = Profile::of(&Vec::from_iter(stacks.iter().map(|stack| (&**stack, 1))));
    let file = tempfile::NamedTempFile::new().unwrap();
    let output = Output::with_format(file.path(), Format::Folded).unwrap();
    let mut output = output.with_scratch(&scratch(LITTLE));
    profile.write_to(&mut output);

    let early = profile.stack("/bin/prog", Method::Table, ["early"]);
    let frame = *profile.tables.stack(early).next().unwrap();
    let (id, late) = (profile.tables.add_frame(frame), profile.tables.add_name(b"late"));
    profile.tables.revise_frame(id, Some(late), frame.function_start, None);
    output.finish(&profile.tables).unwrap();

    for stack in stacks {
        *expected.entry(stack.replace("early", "late")).or_default() += 1;
    }
    let mut lines =
        Vec::from_iter(expected.iter().map(|(stack, count)| format!("prog;{stack} {count}\n")));
    lines.sort();
    assert!(fs::read_to_string(file.path()).unwrap() == lines.concat());
}

/// The fields of pprof's messages that lead from a sample to the text of its labels.
#[derive(prost::Message)]
struct Pprof {
    #[prost(message, repeated, tag = "2")]
    samples: Vec<PprofSample>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

#[derive(prost::Message)]
struct PprofSample {
    #[prost(message, repeated, tag = "3")]
    labels: Vec<PprofLabel>,
}

#[derive(prost::Message)]
struct PprofLabel {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
}

#[test]
fn pprof_labels_keep_their_text_when_the_strings_are_written_in_parts() {
    let mut profile = Profile::of(&[("main", 500)]);
    let name = profile.tables.add_name(b"at");
    for (address, sample) in (0..).zip(&mut profile.samples) {
        sample.attributes.push(Attribute { name, value: Value::Hexadecimal(address) });
    }
    let gzip = report(&profile.bytes(Format::Recording), Some(Format::Pprof), &scratch(LITTLE));
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(&gzip[..]).read_to_end(&mut bytes).unwrap();
    let Pprof { samples, strings } = prost::Message::decode(&bytes[..]).unwrap();
    assert!(strings[0].is_empty() && strings.iter().filter(|text| *text == "at").count() > 1);
    let label = |sample: &PprofSample| {
        let PprofLabel { key, text } = sample.labels[sample.labels.len() - 1];
        format!("{}={}", strings[key as usize], strings[text as usize])
    };
    assert!(samples.iter().map(label).eq((0..500).map(|address| format!("at={address:#x}"))));
}

#[test]
fn a_temporary_file_that_fails_is_an_error_and_leaves_the_old_output() {
    let (profile, folder) = (varied(), tempfile::tempdir().unwrap());
    let path = folder.path().join("old");
    fs::write(&path, "precious").unwrap();
    let scratch = Scratch::new(vec!["/nonexistent".into()], LITTLE);
    let cause = "cannot use a temporary file in /nonexistent: No such file";
    for format in [Format::Folded, Format::Svg, Format::Pprof, Format::Firefox, Format::PerfData] {
        let mut output = Output::with_format(&path, format).unwrap().with_scratch(&scratch);
        let written =
            profile.samples.iter().try_for_each(|sample| output.write(&profile.tables, sample));
        let error = written.and_then(|()| output.finish(&profile.tables)).unwrap_err();
        assert!(error.source().unwrap().to_string().starts_with(cause), "{error:?}");
        assert_eq!(fs::read_to_string(&path).unwrap(), "precious");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    let recording = profile.bytes(Format::Recording);
    let mut reader = Reader::new(&recording[..]).unwrap().with_scratch(&scratch);
    let error = std::iter::from_fn(|| reader.next_sample().transpose()).find_map(Result::err);
    assert!(error.unwrap().to_string().starts_with(cause));
    assert!(!reader.metadata().flaws.is_damaged);
}

#[test]
fn a_pipe_can_be_read_again_and_further() {
    let text = String::from_iter((0..100_000).map(|number| format!("{number} ")));
    let replay = Replay::new(text.as_bytes(), &scratch(LITTLE));
    assert!(io::read_to_string(replay.clone().take(200_000)).unwrap() == text[..200_000]);
    assert!(io::read_to_string(replay).unwrap() == text);
}
