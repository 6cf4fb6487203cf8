// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Interpreted frames and marks in each output.

use runwind_profile::{mark_as_interpreter, Detail, Format, Language, Omission};
use serde_json::{json, Value};

use crate::interpreted_frames::{call, mark, Functions, INTERPRETER, LIBRARY};
use crate::other_tools::{assert_has, collapsed, firefox_stacks, pprof};
use crate::support::{interrupted, returning, svg_titles, Profile};

/// A script whose function runs on two lines and calls a library, and a sample that came too early.
fn script() -> Profile {
    let functions = [("<module>", "/app/main.py", 1), ("Maß.größe", "/app/my lib.py", 10)];
    let start = returning(INTERPRETER, 0x10);
    let run = mark_as_interpreter(returning(INTERPRETER, 0x20));
    let add = mark_as_interpreter(interrupted(INTERPRETER, 0x30));
    Functions::new(Language::Python, &functions).profile(&[
        (&[start, run, call(0, 5), call(1, 11), run, interrupted(LIBRARY, 0x40)], 1),
        (&[start, run, call(0, 5), call(1, 11), add], 2),
        (&[start, run, call(0, 5), call(1, 12)], 4),
        (&[start, returning(INTERPRETER, 0x20), mark(Omission::TooEarly)], 1),
    ])
}

fn with(lines: bool, native: bool) -> Profile {
    Profile { detail: Detail { inlined: None, lines, native }, ..script() }
}

#[test]
fn folded_stacks_hide_the_interpreter_and_merge_lines() {
    let expected = "\
prog;[vm+0x10];<module> (main.py);Maß.größe (my lib.py) 6
prog;[vm+0x10];<module> (main.py);Maß.größe (my lib.py);[z.so+0x40] 1
prog;[vm+0x10];[vm+0x20];[Python frames missing: too early] 1
";
    assert_eq!(script().text(Format::Folded), expected);
}

#[test]
fn folded_stacks_show_lines_and_the_interpreter_on_request() {
    let expected = "\
prog;[vm+0x10];[vm+0x20];<module> (main.py:5);Maß.größe (my lib.py:11);[vm+0x20];[z.so+0x40] 1
prog;[vm+0x10];[vm+0x20];<module> (main.py:5);Maß.größe (my lib.py:11);[vm+0x30] 2
prog;[vm+0x10];[vm+0x20];<module> (main.py:5);Maß.größe (my lib.py:12) 4
prog;[vm+0x10];[vm+0x20];[Python frames missing: too early] 1
";
    assert_eq!(with(true, true).text(Format::Folded), expected);
}

#[test]
fn files_have_as_many_folders_as_tell_them_apart() {
    let files = [
        "/a/x/util.py",
        "/b/x/util.py",
        "/b/y/util.py",
        "util.py",
        "/c/json/__init__.py",
        "/c/one.py",
        "",
    ];
    let functions = Functions::new(Language::Python, &files.map(|file| ("f", file, 1)));
    let stack = [0, 1, 2, 3, 4, 5, 6].map(|function| call(function, 1));
    assert_eq!(
        functions.profile(&[(&stack, 1)]).text(Format::Folded),
        "prog;f (a/x/util.py);f (b/x/util.py);f (y/util.py);f (util.py);f (json/__init__.py);f (one.py);f (Python) 1\n"
    );
}

#[test]
fn a_built_in_function_has_its_language_for_a_file() {
    let profile =
        Functions::new(Language::Php, &[("usleep", "", 0)]).profile(&[(&[call(0, 0)], 1)]);
    assert_eq!(profile.text(Format::Folded), "prog;usleep (PHP) 1\n");
    assert_has(&profile.text(Format::Text), &["\n    usleep  PHP\n"]);
    assert_has(&profile.text(Format::PerfScript), &[" 0 usleep ([PHP])\n"]);
}

#[test]
fn each_reason_has_its_words_in_a_recording_too() {
    let reasons = [
        (Omission::UnknownVersion, "Ruby frames missing: unknown version"),
        (Omission::TooEarly, "Ruby frames missing: too early"),
        (Omission::HalfMade, "Ruby frames missing: half made"),
        (Omission::Unreadable, "Ruby frames missing: unreadable memory"),
        (Omission::DepthLimit, "Ruby frames missing: depth limit"),
        (Omission::WorkLimit, "Ruby frames missing: work limit"),
        (Omission::NoRoom, "Ruby frames missing: no room"),
        (Omission::Unplaced, "Ruby frames out of place"),
    ];
    for (reason, words) in reasons {
        let functions = Functions::new::<&str>(Language::Ruby, &[]);
        let profile = functions.profile(&[(&[mark(reason), mark(reason)], 1)]).read_back();
        assert_eq!(profile.text(Format::Folded), format!("prog;[{words}];[{words}] 1\n"));
        assert!(profile.summary().ends_with(&format!("handed off\n  1 with {words}")));
    }
}

#[test]
fn the_summary_counts_each_sample_once() {
    let expected = "\
8 samples, 100.0% complete (8 of 8), 0 lost
  0 with guessed frames, 0 handed off
  7 with Python frames
  1 with Python frames missing: too early";
    assert_eq!(script().summary(), expected);
}

#[test]
fn the_overview_gives_hidden_time_to_the_function() {
    let expected = "  self   total  object  function
 75.0%   87.5%  Python  Maß.größe (my lib.py)
 12.5%   12.5%  Python  [Python frames missing: too early]
 12.5%   12.5%  z.so    [z.so+0x40]
  0.0%  100.0%  vm      [vm+0x10]
  0.0%   87.5%  Python  <module> (main.py)
  0.0%   12.5%  vm      [vm+0x20]

";
    assert_has(&script().overview(), &[expected]);
    assert_has(&with(false, true).overview(), &[" 25.0%   25.0%  vm      [vm+0x30]\n"]);
}

#[test]
fn the_flame_graph_has_calls_in_violet_and_marks_in_grey() {
    let svg = script().text(Format::Svg);
    let expected = [
        "<module> (main.py) (7 samples, 87.50%)",
        "Maß.größe (my lib.py) (7 samples, 87.50%)",
        "[Python frames missing: too early] (1 samples, 12.50%)",
        "[vm+0x10] (8 samples, 100.00%)",
        "[vm+0x20] (1 samples, 12.50%)",
        "[z.so+0x40] (1 samples, 12.50%)",
        "all (8 samples, 100%)",
        "prog (8 samples, 100.00%)",
    ];
    assert_eq!(svg_titles(&svg), expected);
    let fill = |title: &str| {
        let (_, rest) = svg.split_once(&format!("<title>{title}")).unwrap();
        rest.split_once("fill=\"").unwrap().1.split('"').next().unwrap()
    };
    assert!(fill("Maß").ends_with(",250)") && fill("&lt;module").ends_with(",250)"));
    assert!(!fill("[z.so").ends_with(",250)"));
    assert_eq!(fill("[Python"), "rgb(190,190,190)");
}

#[test]
fn text_always_has_the_file_and_the_line() {
    let hidden = "0.000000 prog 42/42 samples
    [z.so+0x40]
    Maß.größe  Python  /app/my lib.py:11
    <module>  Python  /app/main.py:5
    [vm+0x10]

";
    assert_has(
        &script().text(Format::Text),
        &[hidden, "samples\n    [Python frames missing: too early]\n    [vm+0x20]\n"],
    );
    assert_has(&with(false, true).text(Format::Text), &["[z.so+0x40]\n    [vm+0x20]\n    Maß"]);
}

#[test]
fn json_has_every_frame_with_its_kind() {
    let text = script().text(Format::JsonLines);
    let samples =
        Vec::from_iter(text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let machinery = json!({
        "function": "[vm+0x30]", "kind": "native", "object": "/bin/vm", "offset": "0x30",
        "method": "registers", "interrupted": true, "interpreter": true,
    });
    let function = json!({
        "function": "Maß.größe", "file": "/app/my lib.py", "line": 11, "first_line": 10,
        "kind": "python", "object": null, "offset": "0x0", "method": "interpreted", "interrupted": false,
    });
    let mark = json!({
        "function": "[Python frames missing: too early]", "kind": "python", "object": null,
        "offset": "0x0", "method": "omission", "interrupted": false, "reason": "too early",
    });
    assert_eq!(samples[1]["frames"].as_array().unwrap()[..2], [machinery, function]);
    assert_eq!(samples[7]["frames"][0], mark);
    assert_eq!(samples[7]["frames"][1].get("interpreter"), None);
}

#[test]
fn perf_script_has_every_frame_and_no_offsets_for_calls() {
    let expected = "\
\t              30 [vm+0x30] (/bin/vm)
\t               0 Maß.größe (/app/my\\x20lib.py)
  my\\x20lib.py:11
\t               0 <module> (/app/main.py)
  main.py:5
\t              20 [vm+0x20] (/bin/vm)
";
    let mark = "\t               0 [Python frames missing: too early] ([unknown])\n";
    assert_has(&with(true, false).text(Format::PerfScript), &[expected, mark]);
    assert_has(&collapsed(&script()), &[";<module>;Maß.größe 4\n"]);
}

#[test]
fn pprof_has_lines_and_no_mapping_for_calls() {
    let raw = pprof(&script(), "-raw").replace(":0 s=", " s=");
    assert_has(
        &raw,
        &[
            ": 0x0 Maß.größe /app/my lib.py:11 s=10",
            ": 0x0 <module> /app/main.py:5 s=1",
            ": 0x0 [Python frames missing: too early] ",
            " M=1 [vm+0x30] ",
        ],
    );
}

#[test]
fn firefox_has_a_category_and_the_flags_of_its_filter() {
    let profile: Value = serde_json::from_str(&script().text(Format::Firefox)).unwrap();
    let thread = &profile["threads"][0];
    assert_eq!(firefox_stacks(thread)[1], "[vm+0x10];[vm+0x20];<module>;Maß.größe;[vm+0x30]");
    assert_eq!(profile["meta"]["usesOnlyOneStackType"], false);

    let index = |value: &Value| value.as_u64().unwrap() as usize;
    let (frames, functions) = (&thread["frameTable"], &thread["funcTable"]);
    let rows = Vec::from_iter((0..index(&frames["length"])).map(|row| {
        let cell = |column: &str| &functions[column][index(&frames["func"][row])];
        let category = &profile["meta"]["categories"][index(&frames["category"][row])]["name"];
        let name = &thread["stringArray"][index(cell("name"))];
        json!([
            name,
            category,
            frames["line"][row],
            cell("lineNumber"),
            cell("isJS"),
            cell("relevantForJS")
        ])
    }));
    for expected in [
        json!(["Maß.größe", "Interpreted", 12, 10, true, false]),
        json!(["[Python frames missing: too early]", "Other", null, null, false, true]),
        json!(["[vm+0x30]", "User", null, null, false, false]),
    ] {
        assert!(rows.contains(&expected), "{expected} in {rows:?}");
    }
}

#[test]
fn a_recording_gives_what_was_written_directly() {
    for (lines, native) in [(false, false), (true, true)] {
        let direct = with(lines, native);
        let read = Profile { detail: direct.detail, ..script().read_back() };
        for (name, format) in Format::ALL {
            assert!(read.bytes(format) == direct.bytes(format), "{name}");
        }
        assert_eq!((read.overview(), read.summary()), (direct.overview(), direct.summary()));
    }
}
