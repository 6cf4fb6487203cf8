// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names that a program chose stay text in every output.

use runwind_profile::{
    text, Attribute, CodeAddress, Description, Detail, End, Format, Frame, Language, Method, Place,
    Quantity, Site, SiteKind, StackId, Value,
};

use crate::interpreted_frames::{call, Functions};
use crate::other_tools::{collapsed, firefox_stacks, pprof};
use crate::support::{native, svg_titles, Profile};

const NAMES: [&[u8]; 26] = [
    b"a;b",
    b"a 1\nforged 99",
    b"a\rb\tc\0d",
    b"</title><script>alert(1)</script>&amp;]]>",
    b"\"},{\"function\":\"\\",
    b"\x1b[2J\x1b]0;title\x07\x7f",
    b"\xff\xfe\xc3",
    "\u{9b}31m\u{85}\u{2028}\u{202e}\u{ffff}".as_bytes(),
    b"# comment",
    b" # comment",
    b"worker 12",
    "worker 1.5\u{a0}".as_bytes(),
    b"worker .",
    b"user_[k]",
    "user_[\u{e9}]".as_bytes(),
    b"[incomplete: depth limit]",
    b"[off CPU]",
    b"[probe: x]",
    b"[Python frames missing: no room]",
    b"user_[i]",
    b"a 1/2 [000] 3.0: 9 x:",
    b"f (g) (h",
    b" ",
    b"",
    b"/",
    "gr\u{fc}\u{df}e".as_bytes(),
];

/// Three samples with the name as process and function, and one with it as process and file.
fn named(name: &[u8]) -> Profile {
    let mut profile = Profile::default();
    let function = profile.stack(name, Method::Table, [name]);
    let file = profile.stack(name, Method::Table, ["?"]);
    profile.add(3, name, function, StackId::EMPTY, End::Outermost);
    profile.add(1, name, file, StackId::EMPTY, End::BadTable);
    profile
}

fn assert_inert(text: &str, lines: usize) {
    let active = |c: char| c.is_control() && c != '\n' || "\u{2028}\u{202e}\u{ffff}".contains(c);
    assert!(!text.contains(active), "{text:?}");
    assert_eq!(text.lines().count(), lines, "{text:?}");
}

#[test]
fn folded_keeps_its_fields() {
    for name in NAMES {
        let text = named(name).text(Format::Folded);
        assert_inert(&text, 2);
        let fields: Vec<_> =
            text.lines().find(|line| line.ends_with(" 3")).unwrap().split(';').collect();
        let [process, frame] = fields[..] else { panic!("{text}") };
        assert!(!process.trim().is_empty() && !process.trim().starts_with('#'), "{text}");
        assert!(!frame.starts_with("[Python"), "{text}");
        assert!(frame != "[off CPU] 3" && !frame.starts_with("[probe"), "{text}");
        assert!(!frame.starts_with("[incomplete") && !frame.ends_with("_[k] 3"), "{text}");
    }
}

#[test]
fn flame_graph_keeps_its_boxes_and_counts() {
    let scripts = |svg: &str| svg.matches("<script").count();
    let own_scripts = scripts(&named(b"plain").text(Format::Svg));
    for name in NAMES {
        let svg = named(name).text(Format::Svg);
        let titles = svg_titles(&svg);
        assert_inert(&titles.join("\n"), 5);
        let boxes_with = |count| titles.iter().filter(|title| title.ends_with(count)).count();
        let counts = ["(4 samples, 100.00%)", "(3 samples, 75.00%)", "(1 samples, 25.00%)"];
        assert_eq!(counts.map(boxes_with), [1, 1, 2], "{titles:?}");
        assert_eq!(scripts(&svg), own_scripts);
    }
}

#[test]
fn json_gives_the_name_back() {
    for name in NAMES {
        let text = named(name).text(Format::JsonLines);
        assert_inert(&text, 4);
        let object: serde_json::Value = serde_json::from_str(text.lines().next().unwrap()).unwrap();
        let frame = &object["frames"][0];
        for value in [&object["process"], &frame["function"], &frame["object"]] {
            assert_eq!(value.as_str().unwrap(), String::from_utf8_lossy(name));
        }
    }
}

#[test]
fn terminal_output_has_no_escapes_or_extra_lines() {
    for name in NAMES {
        assert_inert(&named(name).summary(), 3);
        assert_inert(&named(name).overview(), 10);
    }
}

/// Two samples that have the name as their event, process, file, inlined function and source file.
fn inlined(name: &[u8]) -> Profile {
    let mut profile = Profile {
        detail: Detail { inlined: Some(true), lines: true, native: false },
        ..Profile::default()
    };
    (profile.description.name, profile.description.quantity) =
        (String::from_utf8_lossy(name).into(), Quantity::Events);
    let tables = &mut profile.tables;
    let (id, main) = (Some(tables.add_name(name)), Some(tables.add_name(b"main")));
    let call = tables.add_place(Place { file: id, line: 1, ..Place::default() });
    let place = Some(tables.add_place(Place {
        function: id,
        file: id,
        line: 0,
        first_line: 0,
        inlined_at: Some(call),
    }));
    let frame = Frame {
        function: main,
        object: id,
        build_id: id,
        place,
        ..native(CodeAddress::Instruction(8), Method::Table)
    };
    let frame = tables.add_frame(frame);
    let user = tables.add_stack(StackId::EMPTY, frame);
    profile.add(2, name, user, StackId::EMPTY, End::Outermost);
    profile
}

#[test]
fn names_from_debug_information_and_of_events_stay_text() {
    for name in NAMES {
        let profile = inlined(name);
        let folded = profile.text(Format::Folded);
        assert_inert(&folded, 1);
        assert!(folded.matches(';').count() == 2 && folded.ends_with("_[i] 2\n"), "{folded}");
        let svg = profile.text(Format::Svg);
        assert_inert(&svg_titles(&svg).join("\n"), 4);
        assert!(!svg.contains("<script>alert"));
        assert_inert(&profile.overview(), 9);
        assert_inert(&profile.summary(), 3);
        assert_inert(
            &text::frame_line(
                &profile.tables,
                profile.tables.frames_of(&profile.samples[0]).next().unwrap(),
            ),
            2,
        );
        assert_inert(&profile.text(Format::PerfScript).replace("\n\t", "\n"), 12);

        let lines = profile.text(Format::JsonLines);
        assert_inert(&lines, 2);
        let object: serde_json::Value =
            serde_json::from_str(lines.lines().next().unwrap()).unwrap();
        assert_eq!(
            object["frames"][0]["inlined"][0]["file"].as_str().unwrap(),
            String::from_utf8_lossy(name)
        );
    }
}

#[test]
fn perf_script_keeps_its_samples_and_frames() {
    for name in NAMES {
        let folded = collapsed(&Profile { detail: Detail::default(), ..inlined(name) });
        assert_inert(&folded, 1);
        assert!(
            folded.matches(';').count() == 2
                && folded.contains(";main")
                && folded.ends_with(" 2\n"),
            "{folded}"
        );
    }
}

#[test]
fn firefox_and_pprof_hold_printable_names() {
    for name in NAMES {
        let json = inlined(name).text(Format::Firefox);
        assert_inert(&json, 1);
        let profile: serde_json::Value = serde_json::from_str(&json).unwrap();
        assert_eq!(
            firefox_stacks(&profile["threads"][0])[0],
            format!("main;{}", text::printable(name))
        );
    }
    // go prints names as they are.
    let lines = pprof(&inlined(b"plain"), "-raw").lines().count();
    assert_inert(&pprof(&inlined(&NAMES.concat()), "-raw"), lines);
}

/// A hit that has the name as its spec, its function, and the name and value of its arguments.
fn hit(name: &[u8]) -> Profile {
    let mut profile = Profile::of(&[("main", 1)]);
    let text = String::from_utf8_lossy(name).into_owned();
    profile.description = Description::of_probes(vec![text.clone(), "other".into()]);
    let values =
        [Value::String(name.into()), Value::Cut(name.into()), Value::Unavailable(text.into())];
    let (name, sample) = (profile.tables.add_name(name), &mut profile.samples[0]);
    sample.site = Some(Site { function: name, offset: 0, kind: SiteKind::Entry });
    sample.attributes = values.map(|value| Attribute { name, value }).into();
    profile
}

#[test]
fn specs_and_arguments_stay_text() {
    for name in NAMES {
        let profile = hit(name);
        for folded in [profile.text(Format::Folded), collapsed(&profile)] {
            assert_inert(&folded, 1);
            assert!(folded.matches(';').count() == 2 && folded.ends_with(";main 1\n"), "{folded}");
        }
        assert_inert(&svg_titles(&profile.text(Format::Svg)).join("\n"), 4);
        assert_inert(&profile.text(Format::Text), 3);
        assert_inert(&profile.overview(), 8);
        assert_inert(&profile.summary(), 5);
        for format in [Format::JsonLines, Format::Firefox] {
            assert_inert(&profile.text(format), 1);
            serde_json::from_str::<serde_json::Value>(&profile.text(format)).unwrap();
        }
    }
    let lines = pprof(&hit(b"plain"), "-raw").lines().count();
    assert_inert(&pprof(&hit(&NAMES.concat()), "-raw"), lines);
}

/// Two samples of an interpreted function that has the name as its own, as its file's, and as the command.
fn interpreted(name: &[u8]) -> Profile {
    let functions = Functions::new(Language::Python, &[(name, name, 1)]);
    let mut profile = functions.profile(&[(&[call(0, 2)], 2)]);
    profile.description = Description::default().with_target(&String::from_utf8_lossy(name));
    profile
}

#[test]
fn interpreted_functions_and_their_files_stay_text() {
    for (name, lines) in NAMES.into_iter().flat_map(|name| [(name, false), (name, true)]) {
        let profile =
            Profile { detail: Detail { lines, ..Detail::default() }, ..interpreted(name) };
        let folded = profile.text(Format::Folded);
        assert_inert(&folded, 1);
        assert!(folded.matches(';').count() == 1 && folded.ends_with(") 2\n"), "{folded}");
        assert!(!folded.contains(";[Python") && !folded.contains(";[incomplete"), "{folded}");
        let svg = profile.text(Format::Svg);
        assert_inert(&svg_titles(&svg).join("\n"), 3);
        assert!(!svg.contains("<script>alert") && !svg.contains('\x1b'));
        assert_inert(&profile.overview(), 7);
        assert_inert(&profile.summary(), 3);
        assert_inert(&profile.text(Format::Text), 6);
        let has_source = lines && !name.is_empty();
        let script = profile.text(Format::PerfScript).replace("\n\t", "\n");
        assert_inert(&script, if has_source { 8 } else { 6 });
        assert_inert(&profile.text(Format::Firefox), 1);

        let json = profile.text(Format::JsonLines);
        assert_inert(&json, 2);
        let object: serde_json::Value = serde_json::from_str(json.lines().next().unwrap()).unwrap();
        for member in ["function", "file"].into_iter().filter(|_| !name.is_empty()) {
            assert_eq!(
                object["frames"][0][member].as_str().unwrap(),
                String::from_utf8_lossy(name)
            );
        }
    }
    let lines = pprof(&interpreted(b"plain"), "-raw").lines().count();
    assert_inert(&pprof(&interpreted(&NAMES.concat()), "-raw"), lines);
}

#[test]
fn ordinary_names_are_left_alone() {
    let stack =
        "größe;operator new[];std::map<int, char>::find;LazyCompile:*f a.js:12;f::{lambda()#1}";
    assert_eq!(Profile::of(&[(stack, 1)]).text(Format::Folded), format!("prog;{stack} 1\n"));
}
