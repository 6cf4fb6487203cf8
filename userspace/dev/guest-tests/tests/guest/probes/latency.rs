// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `probe --latency`. A call lasts at least as long as probes/timed.cc sleeps in it, and at most as
//! long as that program measures from the outside.

use nix::sys::signal::Signal;

use super::*;

const MILLISECOND: u64 = 1_000_000;

/// The calls, what the program has printed, and runwind's messages.
fn time(program: &Path, specs: &[&str]) -> (Vec<Hit>, Finished) {
    let folder = scratch();
    let output = folder.path().join("calls.jsonl");
    let finished =
        run(command(program, specs).args(["--latency", "-o"]).arg(&output).arg(program)).success();
    (read_hits(&output), finished)
}

fn measured(printed: &str, function: &str) -> Vec<u64> {
    printed
        .lines()
        .filter_map(|line| line.strip_prefix(function)?.strip_prefix(' ')?.parse().ok())
        .collect()
}

#[test]
fn calls_are_timed_through_recursion_tail_calls_and_exceptions() {
    let specs = [
        "PROG:recurse:entry depth",
        "PROG:pass_on:entry",
        "PROG:nap:entry if milliseconds > 100",
        "PROG:dispatch:entry",
        "PROG:ping:entry",
        "PROG:may_throw:entry",
    ];
    let (calls, Finished { stdout, stderr, .. }) = time(&program("probes/timed"), &specs);
    let lengths = |function: &str| {
        Vec::from_iter(of(&calls, &format!(":{function}:entry")).iter().map(|call| call.weight))
    };
    let planted = [vec![200], vec![5; 19]].concat();
    for (function, least) in
        [("pass_on", &planted[..]), ("dispatch", &[30]), ("ping", &[20]), ("may_throw", &[20])]
    {
        let (lengths, most) = (lengths(function), measured(&stdout, function));
        let is_right =
            |index: usize| (least[index] * MILLISECOND..=most[index]).contains(&lengths[index]);
        assert!(
            lengths.len() == least.len() && (0..least.len()).all(is_right),
            "{function}: {lengths:?}\n{stdout}{stderr}"
        );
    }
    let [slow] = lengths("nap")[..] else { panic!("{stderr}") };
    assert!((200 * MILLISECOND..=measured(&stdout, "pass_on")[0]).contains(&slow), "{slow}");
    assert!(stderr.contains(" 1 call not timed"), "{stderr}");

    let recursive = of(&calls, ":recurse:entry");
    let longest = measured(&stdout, "recurse").into_iter().max().unwrap();
    assert_eq!(recursive.len(), 5);
    for call in &recursive {
        let depth = call.args()["depth"].as_u64().unwrap();
        assert!(
            (10 * depth * MILLISECOND..=longest).contains(&call.weight),
            "{depth}: {}",
            call.weight
        );
        let inner = recursive
            .iter()
            .find(|inner| inner.tid == call.tid && inner.args()["depth"] == depth - 1);
        assert!(inner.is_none_or(|inner| inner.weight + 10 * MILLISECOND <= call.weight));
        call.assert_chain("**;recurse");
    }
}

#[test]
fn a_computed_tail_call_from_a_computed_caller_is_timed_once_a_stack_has_shown_it() {
    let (timed, folder) = (program("probes/timed"), scratch());
    let output = folder.path().join("calls.jsonl");
    let mut target = Running::spawn(Command::new(&timed).arg("wait"));
    let mut probing = command(&timed, &["PROG:hidden:entry"]);
    let mut probing = Running::spawn(
        probing.arg(format!("-p{}", target.ready())).args(["--latency", "-o"]).arg(&output),
    );
    let written = || {
        [output.clone(), output.with_extension("jsonl.partial")]
            .iter()
            .any(|path| path.metadata().is_ok_and(|file| file.len() > 0))
    };
    wait_until("a call is timed", written);
    probing.signal(Signal::SIGINT);
    let messages = probing.wait().success().stderr;
    target.tell();
    let longest = measured(&target.wait().stdout, "to_hidden").into_iter().max().unwrap();
    let calls = read_hits(&output);
    assert!(
        calls.iter().all(|call| (5 * MILLISECOND..=longest).contains(&call.weight))
            && !calls.is_empty()
    );
    assert!(messages.contains(" not timed"), "{messages}");
}

#[test]
fn a_goroutine_s_calls_are_timed_while_its_stack_moves() {
    let (calls, finished) =
        time(&program("probes/go-growing"), &["PROG:main.descend:entry depth=$arg1:s64"]);
    assert_eq!(
        Vec::from_iter(calls.iter().map(|call| call.args()["depth"].clone())),
        Vec::from_iter(0..=40),
        "{finished:?}"
    );
    assert!(calls.is_sorted_by_key(|call| call.weight));
}

#[test]
fn the_kernel_s_functions_are_timed_too() {
    let (calls, finished) = time(&program("probes/timed"), &["kernel:hrtimer_nanosleep:entry"]);
    // Five in recurse, 20 in pass_on, four in ping, three around may_throw, and that of dispatch.
    assert_eq!(calls.len(), 33, "{finished:?}");
    let slowest =
        calls.iter().filter(|call| call.has("main")).max_by_key(|call| call.weight).unwrap();
    assert!(
        slowest.weight > 190 * MILLISECOND && slowest.has_kernel("hrtimer_nanosleep"),
        "{}",
        slowest.sample
    );
    run(command(Path::new(""), &["libc:free:return"]).args(["--latency", "true"]))
        .assert_error(1, &["the site entry"]);
}
