// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The guide's recipes for perf's tools and for a hot line, word for word.

use std::process::Command;

use crate::support::*;

const GUIDE: &str = include_str!("../../../../../Documentation/guide.md");

/// Line 5 has eight divisions, each of which waits for the one before.
const JOB: &str = "volatile unsigned long seven = 7;
__attribute__((noipa)) unsigned long checksum(unsigned long count) {
    unsigned long sum = 0, d = seven;
    while (count--)
        sum += ~sum / d / d / d / d / d / d / d / d;
    return sum;
}
int main(void) { return checksum(10000000) == 0; }
";

/// What the commands under a heading print, in a folder that has `job.c`.
fn follow(heading: &str) -> String {
    let (_, rest) = GUIDE.split_once(&format!("## {heading}\n\n```sh\n")).expect(heading);
    let (recipe, folder) = (rest.split_once("```").unwrap().0, scratch());
    std::fs::write(folder.path().join("job.c"), JOB).unwrap();
    run(Command::new("sh").args(["-ec", recipe]).current_dir(&folder)).success().stdout
}

/// The percentage that starts the first line with `text`.
#[track_caller]
fn share(printed: &str, text: &str) -> f64 {
    let line = printed.lines().find(|line| line.contains(text)).expect(printed);
    line.split_once('%').expect(printed).0.trim().parse().expect(printed)
}

#[test]
fn perf_shows_the_outermost_frame_and_python_s() {
    let printed = follow("A profile in perf's own tools");
    assert!(share(&printed, "] _start") > 50.0, "{printed}");
    assert!(share(&printed, "] <module> (<string>)") >= 20.0, "{printed}");
}

#[test]
fn the_planted_line_is_hot() {
    let printed = follow("The hot line of a function");
    let (hot, function) = (share(&printed, " 5          sum += ~sum / d"), printed.lines().next());
    let own = share(function.unwrap().rsplit_once(": ").unwrap().1, "self");
    assert!(hot > 0.6 * own && own > 20.0, "{printed}");
    assert!(printed.contains("  div "), "{printed}");
}
