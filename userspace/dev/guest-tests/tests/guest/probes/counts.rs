// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Each call is one entry and one return, however the function ends.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

/// What the source of probes/flow.c comes to.
pub const CALLS: [(&str, usize); 8] = [
    ("probed_branches", 6),
    ("probed_fibonacci", 41),
    ("probed_pointer", 6),
    ("probed_rarely", 6),
    ("probed_several", 3),
    ("probed_switch", 13),
    ("probed_tail", 6),
    ("probed_together", 50),
];

pub fn by_function<'a>(hits: &[&'a Hit]) -> Vec<(&'a str, usize)> {
    let mut counts = BTreeMap::new();
    hits.iter().for_each(|hit| *counts.entry(hit.text("function")).or_default() += 1);
    counts.into_iter().collect()
}

/// Returns how many of the returns were tail calls.
fn assert_exact(name: &str) -> usize {
    let hits = probe(&program(name), &["PROG:probed_*:entry", "PROG:probed_*:return $retval"]);
    let (entries, returns) = (of(&hits, ":entry"), of(&hits, ":return"));
    assert_eq!(by_function(&entries), CALLS);
    assert_eq!(by_function(&returns), CALLS);

    // In each thread they nest, and a stack has as many of the functions as are under way.
    let mut under_way = BTreeMap::<u32, Vec<&str>>::new();
    for hit in &hits {
        let calls = under_way.entry(hit.tid).or_default();
        calls.extend((hit.text("site") == "entry").then_some(hit.text("function")));
        let names = hit.user.iter().map(|frame| frame.function.trim_end_matches(".cold"));
        assert_eq!(names.filter(|name| name.starts_with("probed_")).collect::<Vec<_>>(), *calls);
        let caller =
            if calls[0] == "probed_together" { "**;thread" } else { "_start;*;*;main;call_all" };
        hit.assert_chain(&format!("{caller}{}", ";*".repeat(calls.len())));
        if hit.text("site") != "entry" {
            assert_eq!(calls.pop(), Some(hit.text("function")));
        }
    }
    assert_eq!(under_way.len(), 6);

    let results = |function: &str| {
        let own = returns.iter().filter(|hit| hit.text("function") == function);
        own.map(|hit| hit.args()["$retval"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(results("probed_several"), [-1, 10, 105]);
    assert_eq!(results("probed_rarely"), [0, 1, 2, -3, 4, 5]);
    assert_eq!(results("probed_fibonacci").last().unwrap(), 13);
    let tail_calls: Vec<_> = returns.iter().filter(|hit| hit.text("site") == "tail call").collect();
    assert!(tail_calls.iter().all(|hit| hit.args()["$retval"]["error"] == "unavailable"));
    tail_calls.len()
}

#[test]
fn unoptimised() {
    assert_eq!(assert_exact("probes/flow-O0"), 5);
}

#[test]
fn optimised() {
    assert_eq!(assert_exact("probes/flow"), 5 + 6 + 6 + 1);
}

#[test]
#[cfg(not(target_arch = "s390x"))]
fn with_returns_and_switches_that_the_kernel_will_not_probe() {
    assert_eq!(assert_exact("probes/flow-protected"), 5 + 6 + 6 + 1);
}

#[test]
fn a_glob_of_offsets_leaves_system_calls_alone() {
    let functions = ["_Fork", "vfork", "getppid", "execve"];
    let specs = functions.map(|function| format!("libc:{function}:+*"));
    let specs = specs.each_ref().map(String::as_str);
    let (hits, messages) = probe_with(&[], &program("probes/children"), &specs);
    for (function, spec) in functions.iter().zip(specs) {
        assert!(!of(&hits, spec).is_empty(), "{spec}");
        assert!(messages.contains(&format!("will not probe {function}+0x")), "{messages}");
    }
}

#[test]
fn what_cannot_be_probed_is_an_error_or_with_a_glob_a_warning() {
    let flow = program("probes/flow");
    run(command(&flow, &["PROG:unprobeable:entry"]).arg(&flow))
        .assert_error(1, &["will not probe unprobeable+0x0"]);
    run(command(&flow, &["PROG:unprobeable:return"]).arg(&flow))
        .assert_error(1, &["returns would be missed"]);
    let (hits, messages) = probe_with(&[], &flow, &["PROG:*probe*:return"]);
    assert!(
        messages.contains("will not probe unprobeable+") && messages.contains("returns are missed"),
        "{messages}"
    );
    assert_eq!(by_function(&of(&hits, "")), CALLS);
}

#[test]
fn exceptions_and_longjmp_keep_working() {
    let hits = probe(
        &program("probes/thrower"),
        &["PROG:leaving::*:entry", "PROG:leaving::*:return $retval"],
    );
    assert_eq!(
        by_function(&of(&hits, ":entry")),
        [("leaving::by_exception", 6), ("leaving::by_jump", 6)]
    );
    let results: Vec<_> =
        of(&hits, ":return").iter().map(|hit| hit.args()["$retval"].clone()).collect();
    assert_eq!(results, [0, 0, 2, 2, 4, 4]);
}

#[test]
fn go_keeps_working() {
    // On s390x, Go returns its results on the stack.
    let result = format!(
        "PROG:main.descend:return result={}:s64",
        by_arch("$retval", "$retval", "+16(%r15)")
    );
    let specs = ["PROG:main.descend:entry $arg1:s64", &result, "PROG:main.descend:+0"];
    let hits = probe(&program("probes/go-growing"), &specs);
    // Each time that the stack is moved, the function starts again.
    assert!(of(&hits, ":+0").len() > 41);
    assert_eq!(numbers(&of(&hits, ":entry"), "$arg1"), Vec::from_iter((0..=40).rev()));
    assert_eq!(numbers(&of(&hits, ":return"), "result"), Vec::from_iter(0..=40));
}

fn numbers(hits: &[&Hit], name: &str) -> Vec<i64> {
    hits.iter().map(|hit| hit.args()[name].as_i64().unwrap()).collect()
}

#[test]
fn a_loop_at_the_start_is_no_call_and_an_inlined_call_is_one() {
    let specs = [
        "PROG:count_down:entry left[0]",
        "PROG:count_down:return",
        "PROG:note:entry number",
        "PROG:never_called:entry",
    ];
    let (hits, messages) = probe_with(&[], &program("probes/loops"), &specs);
    let sorted = |probe, name| {
        let mut numbers = numbers(&of(&hits, probe), name);
        numbers.sort();
        numbers
    };
    assert_eq!(sorted("count_down:entry", "left[0]"), [5, 5, 6, 6, 7, 7]);
    assert_eq!(of(&hits, ":return").len(), 6);
    assert_eq!(sorted("note:entry", "number"), [0, 0, 1, 1, 2, 2]);
    for words in
        ["18 hits", "calls of note are inlined in thread", "never_called:entry (never reached)"]
    {
        assert!(messages.contains(words), "{messages}");
    }
}

#[test]
fn a_glob_of_offsets_traces_each_instruction_that_runs() {
    let hits = probe(&program("probes/flow"), &["PROG:probed_branches:+*"]);
    // As counted in exits.ARCH.S: for 0, for three odd numbers, and for two even ones.
    assert_eq!(hits.len(), by_arch(9 + 3 * 2 + 2 * 8, 7 + 3 * 2 + 2 * 7, 7 + 3 * 2 + 2 * 9));
    hits.iter().for_each(|hit| hit.assert_chain(&format!("{MAIN};call_all;probed_branches")));

    // Loops and comparisons come out the same with a probe on each instruction, or with two.
    let specs = ["PROG:probed_*:+*", "PROG:*probed_*:+*", "PROG:thread:+*"];
    let (twice, _) = probe_with(&[], &program("probes/flow"), &specs);
    let offsets = |name| {
        of(&twice, name).iter().map(|hit| (hit.tid, hit.text("offset"))).collect::<BTreeSet<_>>()
    };
    assert_eq!(of(&twice, ":probed_*:+*").len(), of(&twice, ":*probed_*:+*").len());
    assert_eq!(offsets(":probed_*:+*"), offsets(":*probed_*:+*"));

    let second = hits[1].text("offset");
    assert_eq!(second, "+0x4");
    assert_eq!(
        probe(&program("probes/flow"), &[&format!("PROG:probed_branches:{second}")]).len(),
        6
    );
}
