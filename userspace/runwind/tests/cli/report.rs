// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind report`.

use std::fs;
use std::process::Command;

const RECORDING: &[u8] = include_bytes!("../../../profile/tests/data/version-1.data");
const VERSION_3: &[u8] = include_bytes!("../../../profile/tests/data/version-3.data");
const INTERPRETED: &[u8] = include_bytes!("../../../profile/tests/data/version-2-interpreted.data");

const FOLDED: &str = r"\xff;[incomplete: stack copy too short];[a.so+0x40];entry_[k];[kernel]_[k] 1
kworker;entry_[k];[kernel]_[k] 1
prog;main 1
prog;main;work 1
";

const SUMMARY: &str = "\
4 samples, 66.6% complete (2 of 3), 1 without a user stack, 300 lost
  300 samples lost to a full ring; raise --ring
  1 incomplete: stack copy too short in a.so
  1 with guessed frames, 1 handed off
";

/// A folder with a `runwind.data`.
struct Folder(tempfile::TempDir);

impl Folder {
    fn with(recording: &[u8]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("runwind.data"), recording).unwrap();
        Self(folder)
    }

    /// Standard output and error of a shell script that must end with `status`.
    fn run(&self, status: i32, script: &str) -> (String, String) {
        let output = Command::new("sh")
            .args(["-c", &format!(r#"report() {{ "$0" report "$@"; }}; {script}"#)])
            .arg(env!("CARGO_BIN_EXE_runwind"))
            .current_dir(&self.0)
            .output()
            .unwrap();
        let [out, errors] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{script}: {errors}");
        (out, errors)
    }

    fn assert_refused(&self, script: &str, cause: &str) {
        let (out, errors) = self.run(1, script);
        assert!(errors.contains(cause) && errors.lines().count() == 1, "{script}: {errors}");
        assert_eq!(out, "");
    }
}

#[test]
fn shows_the_default_recording_and_its_summary() {
    let folder = Folder::with(RECORDING);
    let (out, errors) = folder.run(0, "report");
    assert!(out.contains(" 25.0%   50.0%  prog      main\n"), "{out}");
    assert!(out.contains(" 25.0%   25.0%  work\n"), "{out}");
    assert_eq!(errors, SUMMARY);
    let (out, _) = folder.run(0, "report --functions 1 --min-percent 30");
    assert!(out.contains("main") && !out.contains("work"), "{out}");
}

#[test]
fn writes_each_format() {
    let folder = Folder::with(RECORDING);
    let written = |file| folder.run(0, &format!("report -o {file} && cat {file}"));
    assert_eq!(written("a.folded"), (FOLDED.to_owned(), SUMMARY.to_owned()));
    assert!(written("a.svg").0.contains("<title>main (2 samples, 50.00%)</title>"));
    assert_eq!(written("a.jsonl").0.lines().count(), 4);
    let copied = folder.run(0, "report -o a.data && report a.data --format folded");
    assert_eq!(copied, (FOLDED.to_owned(), SUMMARY.repeat(2)));
}

#[test]
fn works_in_pipes_and_redirections() {
    let folder = Folder::with(RECORDING);
    let piped = "report --format data | report /dev/stdin --format folded";
    assert_eq!(folder.run(0, piped).0, FOLDED);
    let appended = "echo first >log; report --format folded -o /dev/stdout >>log; cat log";
    assert_eq!(folder.run(0, appended).0, format!("first\n{FOLDED}"));
}

#[test]
fn a_late_revision_reaches_the_first_sample() {
    let folder = Folder::with(include_bytes!("../../../profile/tests/data/version-2.data"));
    for script in ["report --format perf", "cat runwind.data | report /dev/stdin --format perf"] {
        let (out, errors) = folder.run(0, script);
        assert!(out.contains("get+0x5 (inlined)") && out.matches(" wall:").count() == 2, "{out}");
        assert!(errors.contains(" s off it"), "{errors}");
    }
    let (out, _) = folder.run(0, "report --format folded --no-inline --inline --lines");
    assert!(out.contains("prog;main (a.c:9);get (a.c:3)_[i];[ab+0x1200] 1\n"), "{out}");
}

#[test]
fn warns_of_a_cut_recording() {
    let (out, errors) =
        Folder::with(&RECORDING[..RECORDING.len() - 1]).run(0, "report --format folded");
    assert_eq!(out, FOLDED);
    assert!(errors.starts_with("runwind: warning: runwind.data is cut short"), "{errors}");
}

#[test]
fn names_the_cause_of_a_failure() {
    let folder = Folder::with(RECORDING);
    folder.assert_refused("report absent", "absent does not exist");
    folder.assert_refused("report .", "the folder has no recordings");
    folder.assert_refused("echo hello >text; report text", "text: not a recording");
    folder.assert_refused(r"printf 'RUNWIND\0\11\0\0\0' >new; report new", "version 9");
    folder.assert_refused("report -o a.png", "cannot tell the format of a.png");
    folder.assert_refused("report -o absent/a.svg", "cannot write absent/a.svg: No such file");
}

#[test]
fn never_overwrites_its_input() {
    let folder = Folder::with(RECORDING);
    for script in [
        "report -o ./runwind.data",
        "ln runwind.data hard.svg; report -o hard.svg",
        "ln -s runwind.data soft.svg; report -o soft.svg",
    ] {
        folder.assert_refused(script, "is the recording being read");
    }
    assert_eq!(fs::read(folder.0.path().join("runwind.data")).unwrap(), RECORDING);
}

#[test]
fn a_recording_without_blocks_is_read_up_to_its_damage() {
    let sample_without_fields = [4, 0];
    let folder =
        Folder::with(&[&RECORDING[..RECORDING.len() - 2], &sample_without_fields].concat());
    let (out, errors) = folder.run(0, "report --format folded");
    assert_eq!(out, FOLDED);
    assert!(errors.starts_with("runwind: warning: runwind.data is damaged"), "{errors}");
}

#[test]
fn a_copy_keeps_the_marks_of_damage_and_of_a_cut() {
    let mut damaged = VERSION_3.to_vec();
    damaged[60] ^= 1;
    for (bytes, warning) in [
        (&damaged[..], "is damaged; the damaged parts are left out, with 1 sample"),
        (&VERSION_3[..VERSION_3.len() - 1], "is cut short; read as far as it is whole"),
    ] {
        let (_, errors) = Folder::with(bytes).run(0, "report -qo a.data; report -q a.data");
        let expected =
            ["runwind", "a"].map(|name| format!("runwind: warning: {name}.data {warning}\n"));
        assert_eq!(errors, expected.concat());
    }
}

#[test]
fn warns_of_joined_recordings() {
    for recording in [RECORDING, VERSION_3] {
        let (_, errors) = Folder::with(&recording.repeat(2)).run(0, "report");
        assert!(errors.contains("runwind.data holds more than one recording"), "{errors}");
    }
}

#[test]
fn shows_the_time_covered_and_what_was_not_sampled() {
    let expected = "\
1 sample, 100.0% complete (1 of 1), 7 lost
  0.250 s recorded, 0.010 s of CPU time sampled
  7 samples lost to a full ring; raise --ring
  3 periods missed, with interrupts off or the CPU taken away
  2 times throttled; sample less often, or raise kernel.perf_event_max_sample_rate
  1 program not sampled, being setuid, setgid or execute-only; use -a
  0 with guessed frames, 0 handed off
";
    assert_eq!(
        Folder::with(VERSION_3).run(0, "report -o a.data; report a.data").1,
        expected.repeat(2)
    );
}

#[test]
fn a_dash_is_a_standard_stream() {
    let folder = Folder::with(RECORDING);
    assert_eq!(
        folder.run(0, "report -o - --format data | report - -o - --format folded").0,
        FOLDED
    );
    assert_eq!(folder.run(0, "report -o -"), folder.run(0, "report"));
    assert_eq!(folder.run(0, "report -i - --format jsonl <runwind.data").0.lines().count(), 4);
    assert_eq!(folder.run(0, "ls -A").0, "runwind.data\n");
}

#[test]
fn takes_the_options_of_perf_report() {
    let folder = Folder::with(RECORDING);
    let (overview, _) = folder.run(0, "report; mv runwind.data a");
    assert_eq!(folder.run(0, "report --stdio -g -q -i a"), (overview, String::new()));
    let (_, errors) = folder.run(2, "report -i a -g graph,0.5,caller");
    assert!(errors.contains("--min-percent") && errors.lines().count() == 1, "{errors}");
    folder.assert_refused("report -q", "does not exist");
}

#[test]
fn a_recording_of_probes_gives_hits() {
    let folder = Folder::with(include_bytes!("../../../profile/tests/data/version-2-hits.data"));
    let (out, errors) = folder.run(0, "report --format text");
    assert!(out.starts_with("0.000001 a 42/42 a:f:entry n=-5 s=\"hi\"\n    f+0x0  a\n\n"), "{out}");
    assert!(errors.starts_with("2 hits, "), "{errors}");
    assert!(errors.ends_with("\n  1 a:f:entry\n  1 a:f:return\n"), "{errors}");
}

#[test]
fn the_interpreter_is_hidden_without_native() {
    let folder = Folder::with(INTERPRETED);
    let (hidden, summary) = folder.run(0, "report --format folded");
    assert_eq!(hidden, "vm;f (a.py);[Python frames missing: half made] 1\n");
    let counts = "  1 with Python frames\n  1 with Python frames missing: half made\n";
    assert!(summary.ends_with(counts), "{summary}");

    let (all, _) =
        folder.run(0, "report -o copy.data; report copy.data --native --lines --format folded");
    assert_eq!(all, "vm;[vm+0x40];f (a.py:9);[Python frames missing: half made] 1\n");
    assert!(folder.run(0, "report --format svg").0.contains(">Flame Graph: wall of vm<"));
}
