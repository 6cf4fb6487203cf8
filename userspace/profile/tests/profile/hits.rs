// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Hits of probes: their specs, sites and arguments in each format.

use runwind_profile::recording::Reader;
use runwind_profile::{Attribute, Description, EventId, Format, Output, Site, SiteKind, Value};
use serde_json::json;

use crate::other_tools::{assert_has, collapsed, pprof};
use crate::support::{svg_titles, Profile};

/// Two entries of `take` and one return, all with one stack. The third spec never fires.
pub fn hits() -> Profile {
    let mut profile = Profile::of(&[("main;take", 3)]);
    let specs = ["./prog:take:entry", "./prog:take:return", "./prog:never:entry"];
    profile.description = Description::of_probes(specs.map(String::from).into());
    let hits = [
        (0, SiteKind::Entry, 0, [("s", Value::Unsigned(4321)), ("pid", Value::Signed(-1))]),
        (0, SiteKind::Entry, 0, [("s", Value::Unsigned(0)), ("pid", Value::Fault)]),
        (
            1,
            SiteKind::TailCall,
            -16,
            [("at", Value::Hexadecimal(255)), ("name", Value::Cut(b"ab".into()))],
        ),
    ];
    let function = profile.tables.add_name(b"take");
    for (sample, (event, kind, offset, arguments)) in profile.samples.iter_mut().zip(hits) {
        (sample.event, sample.site) = (EventId(event), Some(Site { function, offset, kind }));
        for (name, value) in arguments {
            sample
                .attributes
                .push(Attribute { name: profile.tables.add_name(name.as_bytes()), value });
        }
    }
    profile
}

#[test]
fn json_and_text_have_the_spec_and_the_arguments() {
    let lines = hits().text(Format::JsonLines);
    let last: serde_json::Value = serde_json::from_str(lines.lines().last().unwrap()).unwrap();
    assert_eq!(
        json!(["probe", "function", "site", "offset", "args"].map(|member| &last[member])),
        json!(["./prog:take:return", "take", "tail call", "-0x10", {"at": "0xff", "name": {"truncated": "ab"}}])
    );
    let first = "\
0.000000 prog 6/7 ./prog:take:entry s=4321 pid=-1
    take+0x8  prog
    main+0x8  prog

";
    assert!(hits().text(Format::Text).starts_with(first));
}

#[test]
fn specs_with_one_stack_stay_apart() {
    let expected = "\
prog;[probe: ./prog:take:entry];main;take 2
prog;[probe: ./prog:take:return];main;take 1
";
    assert_eq!(hits().text(Format::Folded), expected);
    assert_eq!(collapsed(&hits()), expected);
    let titles = svg_titles(&hits().text(Format::Svg)).join("\n");
    assert_has(&titles, &["[probe: ./prog:take:entry] (2 hits, 66.67%)"]);
    assert_has(&hits().overview(), &["of the hits\n", " 33.3%  `- [probe: ./prog:take:return]\n"]);

    let mut twins = hits();
    twins.description.events = vec!["a;b".into(); 2];
    let expected = "prog;[probe: a:b #2];main;take 1\nprog;[probe: a:b];main;take 2\n";
    assert_eq!(twins.text(Format::Folded), expected);
}

#[test]
fn a_single_spec_needs_no_marker() {
    let mut profile = hits();
    profile.samples.truncate(2);
    profile.description.events.truncate(1);
    assert_eq!(profile.text(Format::Folded), "prog;main;take 2\n");
}

#[test]
fn go_selects_by_spec_and_by_argument() {
    for (focus, count) in [
        ("probe=entry", 2),
        ("s=4321", 1),
        ("s=0", 1),
        ("args.pid=fault", 1),
        ("pid=6", 3),
        ("s_text=^4321$", 1),
    ] {
        let top = pprof(&hits(), &format!("-top -tagfocus {focus}"));
        assert_has(&top, &[&format!("accounting for {count}, ")]);
    }
    assert_has(&pprof(&hits(), "-traces"), &["\ns: 4321\n", "args.pid: -1\n", "at: 0xff\n"]);
}

#[test]
fn the_summary_counts_the_hits_of_each_spec() {
    let summary = hits().summary();
    let specs = "\n  2 ./prog:take:entry\n  1 ./prog:take:return\n  0 ./prog:never:entry";
    assert!(summary.starts_with("3 hits, ") && summary.ends_with(specs), "{summary}");
}

#[test]
fn a_recording_gives_each_format_back() {
    let live = hits();
    let recording = live.bytes(Format::Recording);
    for (name, format) in Format::ALL {
        let mut reader = Reader::new(&recording[..]).unwrap();
        let samples = Vec::from_iter(std::iter::from_fn(|| reader.next_sample().unwrap()));
        let file = tempfile::NamedTempFile::new().unwrap();
        let output = Output::with_format(file.path(), format).unwrap();
        let mut output = output.described(reader.metadata().description.clone());
        samples.iter().for_each(|sample| output.write(reader.tables(), sample).unwrap());
        output.finish(reader.tables()).unwrap();
        assert!(std::fs::read(file.path()).unwrap() == live.bytes(format), "{name}");
    }
}
