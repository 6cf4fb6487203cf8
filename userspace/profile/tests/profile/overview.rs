// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The report in the terminal.

use std::collections::{HashMap, HashSet};

use runwind_profile::Format;

use crate::support::Profile;

/// The lines of the tree, without its heading.
fn tree(overview: &str) -> &str {
    overview.split_once("% of the samples\n\n").unwrap().1
}

/// Each caller and callee that a reader of the tree would see.
fn drawn_calls(overview: &str) -> Vec<(&str, &str)> {
    let mut calls = Vec::new();
    // By depth: the function on the latest line.
    let mut callers = Vec::new();
    for line in tree(overview).lines().take_while(|line| !line.starts_with("  self")) {
        let Some(drawing) = line.get(16..) else {
            callers.clear();
            continue;
        };
        let text = drawing.trim_start_matches(['|', '`', '-', ' ']);
        let indent = &drawing[..drawing.len() - text.len()];
        let name = text.trim_end_matches(" (recursive)").rsplit(' ').next().unwrap();
        let depth = indent.len() / 3;
        callers.truncate(if indent.ends_with("- ") { depth } else { depth + 1 });
        if !text.starts_with("...") {
            calls.extend(callers.last().map(|&caller| (caller, name)));
        }
        callers.truncate(depth);
        callers.push(name);
    }
    calls
}

/// Checks that every call in the tree is in `stacks`, and that no function with 5% is missing.
#[track_caller]
fn assert_truthful(stacks: &[(&str, usize)]) -> String {
    let text = Profile::of(stacks).overview();
    let (mut calls, mut totals) = (HashSet::new(), HashMap::<&str, usize>::new());
    for (stack, count) in stacks {
        let functions = Vec::from_iter(["prog"].into_iter().chain(stack.split(';')));
        calls.extend(functions.windows(2).map(|pair| (pair[0], pair[1])));
        for function in HashSet::<&str>::from_iter(functions) {
            *totals.entry(function).or_default() += count;
        }
    }
    let drawn = drawn_calls(&text);
    assert!(!drawn.is_empty(), "{text}");
    for call in drawn {
        assert!(calls.contains(&call), "{call:?} in {text}");
    }
    let words = HashSet::<&str>::from_iter(tree(&text).split_whitespace());
    for (function, total) in &totals {
        assert!(total * 20 < totals["prog"] || words.contains(function), "no {function} in {text}");
    }
    text
}

#[track_caller]
fn assert_truthful_of(stacks: &[String]) -> String {
    assert_truthful(&Vec::from_iter(stacks.iter().map(|stack| (stack.as_str(), 1))))
}

#[test]
fn functions_between_two_frames_of_a_dispatcher_keep_their_place() {
    let text = assert_truthful(&[
        ("main;apply;invoke;expensive;apply;invoke;burn", 85),
        ("main;apply;invoke;cheap", 15),
    ]);
    let expected = "        100.0%  prog
        100.0%  main
        100.0%  apply
        100.0%  invoke
         85.0%  |- expensive
         85.0%  |  apply
         85.0%  |  invoke
 85.0%   85.0%  |  burn
 15.0%   15.0%  `- cheap
";
    assert_eq!(tree(&text), expected);
}

#[test]
fn each_function_of_a_cycle_keeps_its_share() {
    let text = assert_truthful(&[
        ("main;eval;add;eval;mul;eval;add;eval;load", 6),
        ("main;eval;mul;eval;mul", 3),
        ("main;eval;load", 1),
    ]);
    let expected = "        100.0%  prog
        100.0%  main
        100.0%  eval (recursive)
 30.0%   90.0%  |- mul (recursive)
 70.0%   70.0%  |- load
         60.0%  `- add (recursive)
";
    assert_eq!(tree(&text), expected);
}

#[test]
fn a_walk_of_a_random_tree_takes_a_line_for_each_function() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut stack = || {
        let nodes = (0..random.usize(..40)).map(|_| format!("visit;kind{};", random.u8(..8)));
        format!("main;{}visit;leaf", nodes.collect::<String>())
    };
    let text = assert_truthful_of(&Vec::from_iter((0..500).map(|_| stack())));
    assert_eq!(tree(&text).lines().count(), 12, "{text}");
}

#[test]
fn random_call_graphs_are_drawn_truthfully() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (functions, depth) = (random.u8(2..30), random.usize(2..16));
        let mut stacks = vec!["main".to_owned()];
        for _ in 0..random.usize(1..300) {
            let base = random.choice(&stacks).unwrap().split(';').take(random.usize(1..depth));
            let mut stack = Vec::from_iter(base).join(";");
            for _ in 0..random.usize(..4) {
                stack += &format!(";f{}", random.u8(..functions));
            }
            stacks.push(stack);
        }
        assert_truthful_of(&stacks);
    }
}

#[test]
fn many_small_handlers_do_not_hide_what_they_all_call() {
    let stacks =
        |callee| Vec::from_iter((0..200).map(|number| format!("main;apply;f{number};{callee}")));
    let text = assert_truthful_of(&stacks("apply;burn"));
    assert!(text.ends_with("100.0%  apply (recursive)\n100.0%  100.0%  burn\n"), "{text}");
    let text = assert_truthful_of(&stacks("burn"));
    assert!(text.ends_with("spread over smaller calls\n100.0%  100.0%  prog    burn\n"), "{text}");
}

#[test]
fn a_long_chain_keeps_the_functions_that_have_samples() {
    let chain = |length| Vec::from_iter((0..length).map(|depth| format!("f{depth}"))).join(";");
    assert_truthful(&[(&chain(150), 1)]);
    let text = Profile::of(&[(&chain(1000), 1), (&chain(500), 1)]).overview();
    assert!(tree(&text).contains(" 50.0%  100.0%  f499\n") && text.lines().count() < 80, "{text}");
}

#[test]
fn recursion_counts_once_and_cold_calls_are_pruned() {
    let profile = Profile::of(&[
        ("main;parse;list;parse", 100),
        ("main;parse;parse;parse;next_token", 400),
        ("main;parse;next_token", 200),
        ("main;print", 295),
        ("main;print;rare", 5),
    ]);
    let expected = "  self   total  object  function
 60.0%   60.0%  prog    next_token
 29.5%   30.0%  prog    print
 10.0%   70.0%  prog    parse
  0.5%    0.5%  prog    rare
  0.0%  100.0%  prog    main
  0.0%   10.0%  prog    list

  self   total  calls with at least 1% of the samples

        100.0%  prog
        100.0%  main
         70.0%  |- parse (recursive)
 60.0%   60.0%  |  |- next_token
         10.0%  |  `- list
 10.0%   10.0%  |     parse
 29.5%   30.0%  `- print
";
    assert_eq!(profile.overview(), expected);
}

#[test]
fn very_deep_stacks_fit_a_screen_and_use_no_recursion() {
    let cycle = format!("main;{}leaf", "even;odd;".repeat(25_000));
    let distinct: String = (0..50_000).map(|depth| format!("f{depth};")).collect();
    let profile = Profile::of(&[(&cycle, 1), (&format!("main;{distinct}leaf"), 1)]);
    let text = profile.overview();
    assert!(text.lines().count() < 60 && text.lines().all(|line| line.len() < 80), "{text}");
    assert!(text.contains("even (recursive)") && text.contains("... 49981 more calls"), "{text}");
    assert_eq!(profile.text(Format::Folded).matches(';').count(), 2 * 50_002);
}

#[test]
fn branches_at_every_depth_stay_narrow() {
    let path = |depth| (0..depth).map(|level| format!("f{level};")).collect::<String>() + "leaf";
    let stacks: Vec<_> = (1..90).map(path).collect();
    let stacks: Vec<_> = stacks.iter().map(|stack| (stack.as_str(), 1)).collect();
    let text = assert_truthful(&stacks);
    assert!(text.contains("f88\n") && text.lines().all(|line| line.len() < 100), "{text}");
}
