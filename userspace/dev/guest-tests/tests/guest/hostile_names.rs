// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The names of a process, its file, its functions and its variables stay text in `stack` and `probe`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{json, Value};
use tempfile::TempDir;

use crate::support::*;

const PLACE: &[u8] = b"PLACE_OF_A_HOSTILE_NAME";
const NAME: &str = "\x1b[2J\n\r;<b>\"\u{9b}\u{202e}\x07\x7f&'#\t\\";
const SHOWN: &str = r#"\x1b[2J\x0a\x0d;<b>"\xc2\x9b\xe2\x80\xae\x07\x7f&'#\x09\"#;
/// It is short enough to be the process's name as well.
const FILE: &[u8] = b"\xff\x1b]0;\n\"\\\xc2\x85\xe2\x81\xa6 ";
const FILE_SHOWN: &str = r#"\xff\x1b]0;\x0a"\\xc2\x85\xe2\x81\xa6 "#;
const FILE_IN_JSON: &str = "\u{fffd}\x1b]0;\n\"\\\u{85}\u{2066} ";

/// A folder with the program, to which `link` leads as well.
fn hostile_program() -> (TempDir, PathBuf) {
    let (folder, mut bytes) = (scratch(), fs::read(program("probes/named")).unwrap());
    while let Some(at) = bytes.windows(PLACE.len()).position(|it| it == PLACE) {
        bytes[at..][..PLACE.len()].copy_from_slice(NAME.as_bytes());
    }
    let path = folder.path().join(OsStr::from_bytes(FILE));
    fs::copy(program("probes/named"), &path).and_then(|_| fs::write(&path, bytes)).unwrap();
    symlink(&path, folder.path().join("link")).unwrap();
    (folder, path)
}

/// Fails the test unless `text` is lines of printable ASCII, or else JSON's mark for invalid UTF-8.
#[track_caller]
fn assert_inert(text: &str, is_json: bool) {
    let is_inert = |it| matches!(it, ' '..='~' | '\n') || (is_json && it == '\u{fffd}');
    assert!(text.chars().all(is_inert), "{text:?}");
}

#[track_caller]
fn assert_has_frame(text: &str) {
    let (start, file) = (format!("    {SHOWN}_wait+0x"), format!("  {FILE_SHOWN}"));
    assert!(text.lines().any(|line| line.starts_with(&start) && line.contains(&file)), "{text}");
}

#[track_caller]
fn assert_named_frames(json: &Value) {
    let stack = Stack::from(json);
    assert!(stack.frame(&format!("{NAME}_wait")).object.ends_with(FILE_IN_JSON), "{stack}");
}

#[test]
fn in_a_live_stack() {
    let (_folder, path) = hostile_program();
    let mut process = Running::spawn(&mut Command::new(path));
    let pid = process.ready();
    let stack = |options| run(&mut runwind(&format!("stack --timeout 300 {options} {pid}")));

    let Finished { stdout, stderr, .. } = stack("").success();
    assert_inert(&(stdout.clone() + &stderr), false);
    assert!(stdout.starts_with(&format!("thread {pid}: {FILE_SHOWN}, ")), "{stdout}");
    assert!(stdout.lines().skip(1).all(|line| line.starts_with("  ")), "{stdout}");
    assert_has_frame(&stdout);

    let stdout = stack("--json").success().stdout;
    assert_inert(&stdout, true);
    let json: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(json["stacks"][0]["threads"][0]["name"], FILE_IN_JSON);
    assert_named_frames(&json["stacks"][0]);
}

#[test]
fn in_hits_and_warnings() {
    let (folder, path) = hostile_program();
    let probe = |output: &str| {
        let mut command = runwind(&format!("probe -o {output}"));
        let specs = ["*_wait:entry $params path=$arg1:string", &format!("{NAME}_end:return")];
        command.args(specs.map(|spec| format!("-e./link:{spec}"))).arg(&path).current_dir(&folder);
        let stderr = run(&mut command).success().stderr;
        assert_inert(&stderr, false);
        let warning =
            format!("runwind: warning: ./link:{SHOWN}_end:return: {SHOWN}_end never returns");
        assert_eq!(stderr.lines().next(), Some(&*warning));
        let count = format!("\n  0 ./link:{SHOWN}_end:return (see the warning above)\n");
        assert!(stderr.ends_with(&count), "{stderr}");
        fs::read_to_string(folder.path().join(output)).unwrap()
    };

    let text = probe("hits.txt");
    assert_inert(&text, false);
    let (hit, frames) = text.split_once('\n').unwrap();
    let quoted = r#"/\xff\x1b]0;\x0a\"\\\xc2\x85\xe2\x81\xa6 ""#;
    assert!(hit.contains(&format!(" {FILE_SHOWN} ")) && hit.ends_with(quoted), "{hit}");
    assert!(hit.contains(&format!(" {SHOWN}_path=")), "{hit}");
    assert!(frames.trim_end().lines().all(|line| line.starts_with("    ")), "{text}");
    assert_has_frame(frames);

    let line = probe("hits.jsonl");
    assert_inert(&line, true);
    let json: Value = serde_json::from_str(&line).unwrap();
    assert_eq!((line.lines().count(), &json["process"]), (1, &json!(FILE_IN_JSON)));
    assert_eq!(json["args"]["path"], *path.to_string_lossy());
    assert!(json["args"].get(format!("{NAME}_path")).is_some(), "{line}");
    assert_named_frames(&json);
}
