// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Folded stacks, flame graphs and JSON Lines.

use std::collections::BTreeMap;
use std::path::Path;

use runwind_core::trace;
use runwind_profile::{
    json, Context, End, Extension, Format, Metadata, Method, RawSample, Scratch, StackEnd, StackId,
    Symbolizer,
};
use serde_json::{json, Value};

use crate::support::{interrupted, names, svg_titles, Profile, BLANK};

fn mixed() -> Profile {
    let mut profile = Profile::of(&[("main;work", 2)]);
    let kernel = profile.kernel_stack(["entry", "?"]);
    let broken = profile.stack("/lib/libfoo.so", Method::FramePointer, ["?", "leaf"]);
    let by_dwarf = profile.stack("/bin/prog", Method::Dwarf, ["main", "work"]);
    let vdso = profile.stack("[vdso]", Method::Registers, ["?"]);
    profile.add(1, "prog", broken, kernel, End::NoUnwindData);
    profile.add(3, "prog", by_dwarf, StackId::EMPTY, End::Outermost);
    profile.add(4, "kworker/0:1", StackId::EMPTY, kernel, StackEnd::NoUserStack);
    profile.add(1, "prog", StackId::EMPTY, StackId::EMPTY, StackEnd::NoRoom);
    profile.add(1, "", StackId::EMPTY, StackId::EMPTY, StackEnd::NoUserStack);
    profile.add(1, "prog", vdso, StackId::EMPTY, End::StackCopyTooShort);
    profile
}

#[test]
fn folded_marks_kernel_frames_and_incomplete_stacks_and_merges_methods() {
    let expected = "\
[unnamed];[no frames] 1
kworker/0:1;entry_[k];[kernel]_[k] 4
prog;[incomplete: no room] 1
prog;[incomplete: no unwind data];[libfoo.so+0x40];leaf;entry_[k];[kernel]_[k] 1
prog;[incomplete: stack copy too short];[vdso+0x40] 1
prog;main;work 5
";
    assert_eq!(mixed().text(Format::Folded), expected);
}

#[test]
fn folded_equals_counting_and_sorting_whole_lines() {
    let mut random = fastrand::Rng::with_seed(1);
    let functions = ["f", "f.cold", "f<int>", "f 1x", "f g", "ff", "é"];
    let mut counts = BTreeMap::<String, usize>::new();
    let mut stacks = Vec::new();
    for _ in 0..2000 {
        let frames = (0..random.usize(1..6)).map(|_| random.choice(functions).unwrap());
        let stack = frames.collect::<Vec<_>>().join(";");
        *counts.entry(stack.clone()).or_default() += 1;
        stacks.push(stack);
    }
    let mut lines: Vec<_> =
        counts.iter().map(|(stack, count)| format!("prog;{stack} {count}\n")).collect();
    lines.sort();
    let stacks: Vec<_> = stacks.iter().map(|stack| (stack.as_str(), 1)).collect();
    assert_eq!(Profile::of(&stacks).text(Format::Folded), lines.concat());
}

#[test]
fn flame_graph_has_one_box_for_each_call() {
    let svg = Profile::of(&[("f", 1), ("f.cold", 1), ("f;g", 2)]).text(Format::Svg);
    let expected = [
        "all (4 samples, 100%)",
        "f (3 samples, 75.00%)",
        "f.cold (1 samples, 25.00%)",
        "g (2 samples, 50.00%)",
        "prog (4 samples, 100.00%)",
    ];
    assert_eq!(svg_titles(&svg), expected);
    assert!(svg.contains(">Flame Graph<"));
}

#[test]
fn no_samples_give_valid_files() {
    let profile = Profile::default();
    let svg = profile.text(Format::Svg);
    assert!(svg_titles(&svg).is_empty() && svg.contains("No samples"));
    assert_eq!(profile.text(Format::Folded), "");
    assert_eq!(profile.text(Format::JsonLines), "");
    assert_eq!(
        serde_json::from_str::<Value>(&profile.text(Format::Firefox)).unwrap()["threads"],
        json!([])
    );
}

#[test]
fn json_lines_have_an_object_for_each_sample() {
    let profile = mixed();
    let text = profile.text(Format::JsonLines);
    let objects: Vec<Value> =
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(objects.len(), 13);
    let frame = |function, kind, object, method| json!({"function": function, "kind": kind, "object": object, "offset": "0x48", "method": method, "interrupted": false});
    let expected = json!({
        "time": 5, "pid": 6, "tid": 7, "cpu": 8, "process": "prog",
        "complete": false, "end": "no unwind data", "handed_off": false,
        "weight": 1, "off_cpu": false,
        "frames": [
            frame("[kernel]", "kernel", "[kernel]", "kernel"),
            frame("entry", "kernel", "[kernel]", "kernel"),
            frame("leaf", "native", "/lib/libfoo.so", "frame pointer"),
            frame("[libfoo.so+0x40]", "native", "/lib/libfoo.so", "frame pointer"),
        ],
    });
    assert_eq!(objects[2], expected);
    assert_eq!((&objects[0]["complete"], &objects[6]["complete"]), (&json!(true), &Value::Null));
    let (tables, sample, mut line) = (&profile.tables, &profile.samples[2], Vec::new());
    let frames =
        Vec::from_iter(tables.frames_of(sample).map(|frame| json::Frame::new(tables, frame)));
    json::write_line(&json::Sample::new(tables, &profile.description, sample, frames), &mut line)
        .unwrap();
    assert_eq!(text.split_inclusive('\n').nth(2).unwrap().as_bytes(), line);
}

#[test]
fn extension_picks_the_format() {
    let of = |path| Format::of_path(Path::new(path));
    assert_eq!(of("a.b/c.folded"), Some(Format::Folded));
    assert_eq!(of("FLAME.SVG"), Some(Format::Svg));
    assert_eq!(of("a.svg.jsonl"), Some(Format::JsonLines));
    assert_eq!(
        [of("a.pprof"), of("a.PB.gz"), of("a.gz")],
        [Some(Format::Pprof), Some(Format::Pprof), None]
    );
    assert_eq!(of("runwind.data"), Some(Format::Recording));
    assert_eq!([of("a.svg/b"), of("svg"), of("a.txt"), of("a.text")], [None; 4]);
    for kept in ["perf.data.old", "runwind.data.1", "a.data.partial2", "a.data.old.2026-01-01"] {
        assert_eq!(of(kept), Some(Format::Recording), "{kept}");
    }
    for plain in ["profile", "run-1.2", "v1.2-rc1", "a.old", ".hidden", "/dev/stdout", "a.b/c", "-"]
    {
        assert_eq!(Extension::of(Path::new(plain)), Extension::None, "{plain}");
    }
    for (name, extension) in
        [("job.c", "c"), ("a.data.HTML", "html"), ("a.mp4", "mp4"), ("a.so.6", "so")]
    {
        assert_eq!(Extension::of(Path::new(name)), Extension::Unknown(extension.into()));
    }
}

#[test]
fn every_format_marks_where_frames_may_be_missing() {
    const MARKER: &str = "[frames may be missing]";
    let mut profile = Profile::default();
    let main = profile.stack("/bin/prog", Method::FramePointer, ["main"]);
    let gap = profile.tables.add_frame(runwind_profile::Frame::gap());
    let stack = profile.tables.add_stack(main, gap);
    profile.add(1, "prog", stack, StackId::EMPTY, StackEnd::Gap);

    let folded = format!("prog;[incomplete: frames may be missing];main;{MARKER} 1\n");
    assert_eq!(profile.text(Format::Folded), folded);
    assert!(profile.summary().starts_with("1 sample, 0.0% complete"), "{}", profile.summary());
    assert!(profile.overview().contains(MARKER));
    for format in [Format::Svg, Format::JsonLines, Format::PerfScript, Format::Firefox] {
        assert!(profile.text(format).contains(MARKER), "{format:?}");
    }
    let compressed = profile.bytes(Format::Pprof);
    let mut pprof = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(&compressed[..]), &mut pprof).unwrap();
    assert!(pprof.windows(MARKER.len()).any(|text| text == MARKER.as_bytes()));
}

#[test]
fn an_encoder_needs_no_file() {
    let (profile, metadata) = (mixed(), Metadata::default());
    let context = Context { tables: &profile.tables, metadata: &metadata };
    for (name, format) in Format::ALL {
        let (mut encoder, mut bytes) =
            (format.encoder(&metadata.description, &Scratch::default()), Vec::new());
        for sample in &profile.samples {
            encoder.add(context, sample, &mut bytes).unwrap();
        }
        encoder.finish(context, &mut bytes).unwrap();
        assert!(!bytes.is_empty() && bytes == profile.bytes(format), "{name}");
    }
}

#[test]
fn the_gap_of_a_hand_off_is_not_taken_for_generated_code() {
    let user = &[interrupted(0, 0x1000), runwind_profile::pack_frame(trace::Frame::GAP)];
    let names =
        names(&mut Symbolizer::with_root("/nonexistent".into()), RawSample { user, ..BLANK });
    assert_eq!(names, ["[unknown]", "[frames may be missing]"]);
}
