// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The guide's recipes, word for word, on a server whose faults are known.

use std::process::Command;

use tempfile::TempDir;

use crate::support::*;
use crate::top::{Terminal, SPIN_IS_FIRST};

const GUIDE: &str = include_str!("../../../../../Documentation/guide.md");

/// The commands under a heading.
fn recipe(heading: &str) -> Vec<&'static str> {
    let (_, rest) = GUIDE.split_once(&format!("## {heading}\n\n```sh\n")).expect(heading);
    rest.lines().take_while(|&line| line != "```").collect()
}

fn folder_with_server() -> TempDir {
    let folder = scratch();
    std::fs::copy(program("guide/server"), folder.path().join("server")).unwrap();
    folder
}

/// What each command of a recipe prints.
fn follow(heading: &str, folder: &TempDir) -> Vec<String> {
    let printed =
        |line| run(Command::new("sh").args(["-c", line]).current_dir(folder)).success().stdout;
    recipe(heading).into_iter().map(printed).collect()
}

/// The words of the first line that ends in `name`.
#[track_caller]
fn row<'a>(report: &'a str, name: &str) -> Vec<&'a str> {
    let mut rows = report.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    rows.find(|words| words.last() == Some(&name))
        .unwrap_or_else(|| panic!("no {name} in {report}"))
}

fn share(text: &str) -> f64 {
    text.trim_start_matches('<').trim_end_matches('%').parse().unwrap()
}

#[test]
fn a_slow_call_among_idle_threads() {
    let printed = follow("A slow call among idle threads", &folder_with_server());
    assert_eq!(printed[1].matches(" wait_for_work\n").count(), 6, "{}", printed[1]);
    assert!(printed[1].contains("... and 4 more"), "{}", printed[1]);
    let (_query, report) = printed[2].split_once('\n').unwrap();
    assert!(!report.contains("wait_for_work"), "{report}");
    // With the pool, it would have a seventh at most.
    assert!(share(row(report, "query_database")[1]) > 50.0, "{report}");
}

#[test]
fn a_deadlock() {
    let printed = follow("A deadlock", &folder_with_server()).concat();
    let last = printed.lines().last().unwrap();
    assert!(last.starts_with("deadlock: ") && last.contains(" (audit), which waits"), "{printed}");
}

#[test]
fn who_ends_a_wait() {
    let printed = follow("Who ends a wait", &folder_with_server());
    let (_, wakers) = printed[1].split_once("wakers that ended").expect(&printed[1]);
    assert!(
        wakers.contains("[interrupts]") && !printed[1].contains("wait_for_work"),
        "{}",
        printed[1]
    );
}

#[test]
fn which_calls_are_slow() {
    let printed = follow("Which calls are slow", &folder_with_server()).concat();
    let (histogram, slowest) = printed.split_once("the slowest calls").expect(&printed);
    assert!(histogram.contains("10 calls") && histogram.contains(", p99 "), "{printed}");
    assert!(slowest.contains(" table=7\n") && slowest.contains(" main+"), "{printed}");
}

#[test]
fn a_leak() {
    let printed = follow("A leak", &folder_with_server());
    assert!(share(row(&printed[1], "remember")[0]) > 90.0, "{}", printed[1]);
    assert!(!printed[1].contains("reply"), "{}", printed[1]);
}

#[test]
fn who_writes_the_most() {
    let printed = follow("Who writes the most", &folder_with_server());
    assert!(printed[0].contains("size_t count"), "{}", printed[0]);
    assert_eq!(share(row(&printed[2], "reply")[1]), 100.0, "{}", printed[2]);
}

#[test]
fn a_program_s_own_probes() {
    let printed = follow("A program's own probes", &scratch());
    assert!(printed[0].contains(":python:gc__start "), "{}", printed[0]);
    let (_, stack) = printed[1].split_once("module=\"keyword\"").expect(&printed[1]);
    assert!(stack.contains("<module>  Python  <string>:1"), "{stack}");
}

#[test]
fn what_got_slower() {
    let folder = folder_with_server();
    let printed = follow("What got slower", &folder);
    let table = &printed[2];
    let [.., before, _, change, _] = row(table, "validate")[..] else { panic!("{table}") };
    // A timer skips the periods for which the host holds up its CPU, so the lower bound is loose.
    assert!(
        before == "0.0" && (100.0..=600.0).contains(&change.parse::<f64>().unwrap()),
        "{table}"
    );
    let (larger_changes, _) = table.split_once(" validate\n").unwrap();
    assert!(!larger_changes.contains(" parse\n"), "{table}");
    let graph = std::fs::read_to_string(folder.path().join("diff.svg")).unwrap();
    assert!(graph.contains("Differential") && graph.contains("<title>validate ("));
}

#[test]
fn what_is_hot_now() {
    let folder = folder_with_server();
    let command = recipe("What is hot now").join("; ");
    let mut terminal = Terminal::run(&format!("cd {}; {command}", folder.path().display()));
    terminal.wait_for(SPIN_IS_FIRST);
    terminal.press("\r");
    terminal.wait_for(r"caller of spin\n100.0% server work_for\n");
    terminal.press("q");
    terminal.assert_ends_with(0);
}

/// The guest has perf and a compiler on x86-64 alone.
#[cfg(target_arch = "x86_64")]
mod closer_look {
    use super::*;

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

    /// All that a recipe prints, in a folder that has `job.c`.
    fn follow_with_job(heading: &str) -> String {
        let folder = scratch();
        std::fs::write(folder.path().join("job.c"), JOB).unwrap();
        follow(heading, &folder).concat()
    }

    /// The percentage that starts the first line with `text`.
    #[track_caller]
    fn leading_share(printed: &str, text: &str) -> f64 {
        let line = printed.lines().find(|line| line.contains(text)).expect(printed);
        share(line.split_once('%').expect(printed).0.trim())
    }

    #[test]
    fn perf_shows_the_outermost_frame_and_python_s() {
        let printed = follow_with_job("A profile in perf's own tools");
        assert!(leading_share(&printed, "] _start") > 50.0, "{printed}");
        assert!(leading_share(&printed, "] <module> (<string>)") >= 20.0, "{printed}");
    }

    #[test]
    fn the_planted_line_is_hot() {
        let printed = follow_with_job("The hot line of a function");
        let (hot, function) =
            (leading_share(&printed, " 5          sum += ~sum / d"), printed.lines().next());
        let own = leading_share(function.unwrap().rsplit_once(": ").unwrap().1, "self");
        assert!(hot > 0.6 * own && own > 20.0, "{printed}");
        assert!(printed.contains("  div "), "{printed}");
    }
}
