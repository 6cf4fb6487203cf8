// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The report in the terminal.

use runwind_profile::Format;

use crate::support::Profile;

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
 10.0%   70.0%  |- parse (recursive)
 60.0%   60.0%  |  next_token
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
    let text = Profile::of(&stacks).overview();
    assert!(text.contains("f88\n") && text.lines().all(|line| line.len() < 100), "{text}");
}
