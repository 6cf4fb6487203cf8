// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The lines that end a run.

use runwind_profile::{
    Description, End, Losses, Method, Quantity, Rate, StackEnd, StackId, Summary, Timestamp,
};

use crate::support::Profile;

#[test]
fn counts_each_kind_of_sample() {
    let mut profile = Profile::of(&[("main", 5)]);
    let foo = profile.stack("/lib/libfoo.so", Method::Inferred, ["guess"]);
    // The reason belongs to the outermost frame, and a guess anywhere marks the stack.
    let leaf = *profile.tables.stack(profile.samples[0].user).next().unwrap();
    let leaf = profile.tables.add_frame(leaf);
    let broken = profile.tables.add_stack(foo, leaf);
    profile.add(2, "prog", broken, StackId::EMPTY, End::NoUnwindData);
    profile.add(1, "prog", StackId::EMPTY, StackId::EMPTY, StackEnd::NoRoom);
    profile.add(4, "kworker", StackId::EMPTY, StackId::EMPTY, StackEnd::NoUserStack);
    profile.samples[0].handed_off = true;
    profile.losses.samples = 9;
    let expected = "\
12 samples, 62.5% complete (5 of 8), 4 without a user stack, 9 lost
  9 samples lost to a full ring; raise --ring
  2 incomplete: no unwind data in libfoo.so
  1 incomplete: no room
  2 with guessed frames, 1 handed off";
    assert_eq!(profile.summary(), expected);
}

#[test]
fn only_all_samples_make_a_hundred_percent() {
    let mut profile = Profile::of(&[("main", 99_999)]);
    assert!(profile.summary().contains(" 100.0% complete"));
    profile.add(1, "prog", StackId::EMPTY, StackId::EMPTY, End::DepthLimit);
    assert!(profile.summary().contains(" 99.9% complete"));
}

#[test]
fn rare_reasons_share_a_line() {
    let mut profile = Profile::default();
    for count in 1..=6 {
        let stack = profile.stack(format!("lib{count}.so"), Method::Table, ["f"]);
        profile.add(count, "prog", stack, StackId::EMPTY, End::BadTable);
    }
    let summary = profile.summary();
    let lines: Vec<_> = summary.lines().collect();
    assert_eq!(lines[1], "  6 incomplete: bad table in lib6.so");
    assert_eq!(lines[5], "  3 incomplete for other reasons");
}

#[test]
fn no_samples_give_no_percentage() {
    assert_eq!(Profile::default().summary(), "0 samples, 0 lost");
}

#[test]
fn reasons_outlast_their_tables() {
    let mut summary = Summary::default();
    for object in ["a.so", "b.so", "b.so"] {
        let mut profile = Profile::default();
        let user = profile.stack(object, Method::Table, ["f"]);
        profile.add(1, "prog", user, StackId::EMPTY, End::BadTable);
        summary.add(&profile.tables, &profile.samples[0]);
        summary.forget_tables();
    }
    let reasons = "\n  2 incomplete: bad table in b.so\n  1 incomplete: bad table in a.so\n";
    assert!(summary.to_string().contains(reasons), "{summary}");
}

#[test]
fn a_thousand_rare_reasons_stay_counted() {
    let mut summary = Summary::default();
    for number in 0..1000 {
        for object in [format!("{number}.so"), "common.so".into()] {
            let mut profile = Profile::default();
            let user = profile.stack(object, Method::Table, ["f"]);
            profile.add(1, "prog", user, StackId::EMPTY, End::BadTable);
            summary.add(&profile.tables, &profile.samples[0]);
            summary.forget_tables();
        }
    }
    let summary = summary.to_string();
    assert!(summary.contains("\n  1000 incomplete: bad table in common.so\n"), "{summary}");
    assert!(summary.contains("\n  997 incomplete for other reasons\n"), "{summary}");
}

#[test]
fn each_loss_has_a_line() {
    let losses = Losses {
        samples: 1,
        wait_time: 4_000_000_000,
        missed_periods: 3,
        throttles: 2,
        unsampled_programs: 5,
        merged_samples: 6,
        untimed_calls: 7,
    };
    let expected = "\
0 samples, 1 lost
  1 sample lost to a full ring; raise --ring
  4.000 s of waits lost to a full ring; raise --ring
  3 periods missed, with interrupts off or the CPU taken away
  2 times throttled; sample less often, or raise kernel.perf_event_max_sample_rate
  5 programs not sampled, being setuid, setgid or execute-only; use -a
  6 samples merged into later ones, as walks took over a quarter of the time; sample less often
  7 calls not timed, as no return was seen";
    assert_eq!(Profile { losses, ..Profile::default() }.summary(), expected);
}

#[test]
fn gives_the_time_covered() {
    let mut profile = Profile::of(&[("main", 30)]);
    profile.samples[7].time = 3_000_000_000;
    let second_line = |quantity, rate, end| {
        let mut summary = Summary::default();
        let start = Some(Timestamp { wall: 1, monotonic: 1_000_000_000 });
        summary.description =
            Description { quantity, rate: Some(rate), start, ..Description::default() };
        summary.end = end;
        profile.samples.iter().for_each(|sample| summary.add(&profile.tables, sample));
        summary.to_string().lines().nth(1).unwrap().to_owned()
    };
    assert_eq!(
        second_line(Quantity::CpuTime, Rate::Frequency(100), Some(3_500_000_000)),
        "  2.500 s recorded, 0.300 s of CPU time sampled"
    );
    // A recording that was cut has no end.
    assert_eq!(
        second_line(Quantity::CpuTime, Rate::Period(2_000_000), None),
        "  2.000 s recorded, 0.060 s of CPU time sampled"
    );
    assert_eq!(second_line(Quantity::Hits, Rate::Period(1), None), "  2.000 s recorded");
}
