// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The formats of other tools, as those tools read them. scripts/test-viewers runs the large ones.

use std::time::Duration;

use inferno::collapse::perf::{Folder, Options};
use inferno::collapse::Collapse;
use runwind_profile::{
    CodeAddress, Description, Detail, End, Format, Frame, Losses, Method, Place, Quantity, Rate,
    Rotation, StackId, Timestamp,
};
use serde_json::{json, Value};

use crate::debug_info::Built;
use crate::program::{hex, Root};
use crate::support::{create_output, native, svg_titles, Profile};

const START: Timestamp = Timestamp { wall: 1_700_000_000_000_000_000, monotonic: 1_000_000 };

/// `main` at a.c:9, with `get` inlined at list.h:3: twice on its own, and once in the kernel in
/// another thread. And a broken stack.
fn inlining() -> Profile {
    let mut profile = Profile::default();
    let tables = &mut profile.tables;
    let [main, get, source, header, object, build_id] = [
        &b"main"[..],
        b"get",
        b"/src/a.c",
        b"/src/list.h",
        b"/bin/prog",
        b"\x01\x02\x03\x04\x05\x06\x07\x08\xff",
    ]
    .map(|name| Some(tables.add_name(name)));
    let call = tables.add_place(Place { file: source, line: 9, ..Place::default() });
    let place = tables.add_place(Place {
        function: get,
        file: header,
        line: 3,
        first_line: 0,
        inlined_at: Some(call),
    });
    let frame = native(CodeAddress::Instruction(0x48), Method::Registers);
    let frame = Frame {
        function: main,
        function_start: 0x40,
        object,
        build_id,
        place: Some(place),
        ..frame
    };
    let frame = tables.add_frame(frame);
    let user = tables.add_stack(StackId::EMPTY, frame);
    let kernel = profile.kernel_stack(["entry"]);
    let broken = profile.stack("/my lib/b.so", Method::Table, ["?"]);
    profile.add(2, "prog", user, StackId::EMPTY, End::Outermost);
    profile.add(1, "helper", user, kernel, End::Outermost);
    profile.add(1, "prog", broken, StackId::EMPTY, End::BadTable);
    for (sample, (tid, milliseconds)) in
        profile.samples.iter_mut().zip([(6, 4), (6, 2), (7, 3), (6, 5)])
    {
        (sample.tid, sample.time) = (tid, milliseconds * 1_000_000);
    }
    let description =
        Description::starting_now("cpu-clock", Quantity::CpuTime, Rate::Frequency(250));
    profile.description = Description { start: Some(START), ..description };
    profile
}

/// The same, with 4 ms for each sample but the third, which was away for 30 ms.
fn wall() -> Profile {
    let mut profile = inlining();
    (profile.description.name, profile.description.quantity) = ("wall".into(), Quantity::WallTime);
    profile.samples.iter_mut().for_each(|sample| sample.weight = 4_000_000);
    (profile.samples[2].weight, profile.samples[2].off_cpu) = (30_000_000, true);
    profile
}

/// With each run of blanks made one.
pub fn go_pprof(root: &Root, arguments: &str) -> String {
    root.run(&format!("TZ=UTC go tool pprof {arguments} 2>&1 | tr -s ' ' | sed 's/^ //; s/ $//'"))
}

pub fn pprof(profile: &Profile, report: &str) -> String {
    let root = Root::with(&[]);
    profile.save(&root.path("a.pprof"), Format::Pprof);
    go_pprof(&root, &format!("{report} a.pprof"))
}

pub fn collapsed(profile: &Profile) -> String {
    let mut options = Options::default();
    (options.annotate_kernel, options.nthreads) = (true, 1);
    let mut folded = Vec::new();
    Folder::from(options).collapse(&profile.bytes(Format::PerfScript)[..], &mut folded).unwrap();
    String::from_utf8(folded).unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in {text}"));
}

#[test]
fn go_reads_stacks_lines_labels_and_build_ids() {
    let profile = Profile { losses: Losses { samples: 5, ..Losses::default() }, ..inlining() };
    assert_has(&pprof(&profile, "-traces -lines"), &[
        "File: prog\nBuild ID: 0102030405060708ff\n5 samples lost\nType: cpu\n",
        "Time: 2023-11-14 22:13:20 UTC\nDuration: 4ms, Total samples = 16ms",
        "thread: prog\npid_text: 6\ntid_text: 6\npid: 6\ntid: 6\n8ms get /src/list.h:3 (inline)\nmain /src/a.c:9\n",
        "thread: helper\npid_text: 6\ntid_text: 7\npid: 6\ntid: 7\n4ms entry\nget /src/list.h:3 (inline)\nmain /src/a.c:9\n",
        "4ms [b.so+0x40]\n[incomplete: bad table]\n",
    ]);
    assert_has(
        &pprof(&profile, "-raw"),
        &["Period: 4000000\n", "samples/count cpu/nanoseconds\n2 8000000:"],
    );
}

#[test]
fn go_reads_time_off_the_cpu_and_events() {
    assert_has(
        &pprof(&wall(), "-top -tagfocus state=off-cpu"),
        &["Type: wall\n", "of 42ms total", "30ms 71.43% entry\n"],
    );
    let mut faults = wall();
    (faults.description.name, faults.description.quantity) =
        ("page-faults".into(), Quantity::Events);
    assert_has(&pprof(&faults, "-top"), &["Type: page_faults\n", "of 42000000 total"]);
    assert_has(&pprof(&Profile::default(), "-raw"), &["samples/count\nLocations\n"]);
}

/// So that a server can name what we could not.
#[test]
fn go_gets_the_build_id_and_file_offset_of_a_real_program() {
    let built = Built::c("-no-pie");
    let (symbolizer, samples) = built.root.sample("prog", &built.addresses[..1]);
    let mut output = create_output(&built.root.path("a.pb.gz")).unwrap();
    output.write(symbolizer.tables(), &samples[0]).unwrap();
    output.finish(symbolizer.tables()).unwrap();

    let raw = go_pprof(&built.root, "-raw a.pb.gz");
    let first = |table: &str| raw.split(table).nth(1).unwrap().split([' ', '/']).next().unwrap();
    let mapped_from = raw.split("Mappings\n1: ").nth(1).unwrap().split([' ', '/']).nth(2).unwrap();
    let offset = hex(first("Locations\n1: ")) - hex(first("Mappings\n1: ")) + hex(mapped_from);
    let main = format!("<main> (File Offset: {offset:#x})");
    assert_has(&built.root.run("objdump -dF prog"), &[&main]);
    assert_has(&raw, &[&format!(" /bin/prog {} [FN][FL][LN][IN]", built.build_id())]);
}

#[test]
fn each_interval_gets_a_file_of_its_own() {
    let root = Root::with(&[]);
    let (mut rotation, mut output) =
        Rotation::start(&root.path("a.b.pb.gz"), Format::Pprof, Duration::from_secs(1000)).unwrap();
    let begun = Timestamp::now();
    let after = |seconds: u64| {
        let [wall, monotonic] =
            [begun.wall, begun.monotonic].map(|time| time + seconds * 1_000_000_000);
        Timestamp { wall, monotonic }
    };
    assert!(!rotation.is_due(begun) && rotation.is_due(after(1000)));
    // The second begins late, and the third with the clock set back.
    for (function, lost, end) in
        [("first", 3, after(1400)), ("second", 7, Timestamp { wall: 1, ..after(2000) })]
    {
        let losses =
            Losses { samples: lost, throttles: 10 * lost, missed_periods: 6, ..Losses::default() };
        let profile = Profile { losses, ..Profile::of(&[(function, 2)]) };
        profile.write_to(&mut output);
        assert!(rotation.is_due(end));
        rotation.rotate(&mut output, &profile.tables, end).unwrap();
        assert!(!rotation.is_due(end));
    }
    assert_eq!(root.run("ls -A").lines().count(), 2);
    output.finish(&Profile::default().tables).unwrap();

    let names = root.run("ls -A");
    let names: Vec<_> = names.lines().collect();
    let second = after(1400).wall / 1_000_000_000;
    assert_eq!(names[1..], [second, second + 1].map(|time| format!("a.b.{time}.pb.gz")));
    let top = |index: usize| go_pprof(&root, &format!("-top {}", names[index]));
    assert_has(
        &top(0),
        &["3 samples lost", "30 times throttled", "6 periods missed", "2 100% first\n"],
    );
    assert_has(
        &top(1),
        &["4 samples lost", "40 times throttled", "Duration: 600s", "2 100% second\n"],
    );
    assert!(!top(1).contains("missed"));
}

#[test]
fn inferno_collapses_perf_script_text() {
    let expected = "\
helper;main;get;entry_[k] 1
prog;[incomplete: bad table];[b.so+0x40] 1
prog;main;get 2
";
    assert_eq!(collapsed(&inlining()), expected);
    assert_has(&collapsed(&wall()), &["entry_[k];[off CPU] 30000000\n", "main;get 8000000\n"]);
    let first = "\
prog     6/6     [008]     0.004000:          1 cpu-clock:
\t              48 get+0x8 (inlined)
\t              48 main+0x8 (/bin/prog)

";
    assert!(inlining().text(Format::PerfScript).starts_with(first));
}

/// The functions of each sample of a thread of a Firefox profile, from the root.
pub fn firefox_stacks(thread: &Value) -> Vec<String> {
    let cell = |table: &str, column: &str, row: u64| thread[table][column][row as usize].as_u64();
    let name = |stack| {
        let function = cell("frameTable", "func", cell("stackTable", "frame", stack)?)?;
        thread["stringArray"][cell("funcTable", "name", function)? as usize].as_str()
    };
    let describe = |top: &Value| {
        let stacks = std::iter::successors(top.as_u64(), |&row| cell("stackTable", "prefix", row));
        let mut names: Vec<_> = stacks.map(|stack| name(stack).unwrap()).collect();
        names.reverse();
        names.join(";")
    };
    thread["samples"]["stack"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn firefox_profile_has_threads_and_times() {
    let profile: Value = serde_json::from_str(&wall().text(Format::Firefox)).unwrap();
    assert_eq!(
        (&profile["meta"]["startTime"], &profile["meta"]["interval"]),
        (&json!(1_700_000_000_000u64), &json!(4))
    );
    assert_eq!(profile["libs"][0]["breakpadId"], "0403020106050807FF000000000000000");
    let [main, helper] = &profile["threads"].as_array().unwrap()[..] else { panic!("{profile}") };
    let who = |thread: &Value| {
        json!(["name", "processName", "tid", "isMainThread"].map(|member| &thread[member]))
    };
    assert_eq!(
        [who(main), who(helper)],
        [json!(["prog", "prog", 6, true]), json!(["helper", "prog", 7, false])]
    );
    assert_eq!(
        firefox_stacks(main),
        ["main;get", "main;get", "[incomplete: bad table];[b.so+0x40]"]
    );
    assert_eq!(firefox_stacks(helper), ["main;get;entry;[off CPU]"; 2]);
    assert_eq!(
        (&main["samples"]["time"], &helper["samples"]["weight"]),
        (&json!([1, 3, 4]), &json!([30, 0]))
    );
    assert_eq!(main["frameTable"]["line"], json!([9, 3, null, null]));
}

#[test]
fn inlined_functions_are_marked_and_left_out_of_folded_stacks_unless_asked_for() {
    let with =
        |inlined, lines| Profile { detail: Detail { inlined, lines, native: false }, ..inlining() };
    assert_has(&with(None, false).text(Format::Folded), &["prog;main 2\n"]);
    assert_has(&with(Some(true), false).text(Format::Folded), &["prog;main;get_[i] 2\n"]);
    assert_has(
        &with(Some(true), true).text(Format::Folded),
        &["prog;main (a.c:9);get (list.h:3)_[i] 2\n"],
    );
    assert_has(&with(None, true).text(Format::PerfScript), &["(inlined)\n  list.h:3\n"]);
    assert_has(&with(None, false).overview(), &[" 50.0%   75.0%  prog      get (inlined)\n"]);
    let has_box = |profile: Profile| {
        svg_titles(&profile.text(Format::Svg)).contains(&"get (2 samples, 50.00%)".to_owned())
    };
    assert!(has_box(with(None, false)) && !has_box(with(Some(false), false)));

    let profile = inlining();
    let line: Value =
        serde_json::from_str(profile.text(Format::JsonLines).lines().next().unwrap()).unwrap();
    let members = ["function", "build_id", "file", "line", "inlined"]
        .map(|member| &line["frames"][0][member]);
    let inlined = json!([{"function": "get", "file": "/src/list.h", "line": 3}]);
    assert_eq!(json!(members), json!(["main", "0102030405060708ff", "/src/a.c", 9, inlined]));
    let frame = profile.tables.frames_of(&profile.samples[0]).next().unwrap();
    let lines = runwind_profile::text::frame_line(&profile.tables, frame);
    assert_eq!(lines, "get  list.h:3  (inlined)\n    main+0x8  prog  a.c:9");
}
