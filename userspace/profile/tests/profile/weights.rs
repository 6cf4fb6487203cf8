// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Samples that stand for time, or for several events.

use runwind_profile::{Description, Format, Quantity, Rate};

use crate::support::{svg_titles, Profile};

/// Three samples of a quarter second in `work`, and one of 2.25 seconds in `wait`.
fn wall() -> Profile {
    let mut profile = Profile::of(&[("main;work", 3), ("main;wait", 1)]);
    profile.description = Description::starting_now("wall", Quantity::WallTime, Rate::Frequency(4));
    profile.samples.iter_mut().for_each(|sample| sample.weight = 250_000_000);
    (profile.samples[3].weight, profile.samples[3].off_cpu) = (2_250_000_000, true);
    profile
}

#[test]
fn time_is_added_up() {
    let profile = wall();
    let folded = "prog;main;wait;[off CPU] 2250000000\nprog;main;work 750000000\n";
    assert_eq!(profile.text(Format::Folded), folded);
    let titles = svg_titles(&profile.text(Format::Svg));
    assert!(titles.contains(&"work (750,000,000 ns, 25.00%)".to_owned()), "{titles:?}");
    let overview = profile.overview();
    assert!(overview.contains(" 75.0%   75.0%  prog    wait\n"), "{overview}");
    assert!(overview.contains("1% of the time\n"), "{overview}");
    assert!(profile.summary().contains("0 lost\n  0.750 s on the CPU, 2.250 s off it\n"));
    assert!(profile.text(Format::JsonLines).contains(r#""weight":2250000000,"off_cpu":true"#));
}

#[test]
fn time_that_is_all_off_the_cpu_needs_no_marker() {
    let mut profile = wall();
    profile.samples.retain(|sample| sample.off_cpu);
    assert_eq!(profile.text(Format::Folded), "prog;main;wait 2250000000\n");
    assert!(profile.summary().contains("\n  2.250 s off the CPU\n"));
}

#[test]
fn events_are_counted_by_name() {
    let mut profile = Profile::of(&[("main", 2)]);
    profile.description =
        Description::starting_now("page-faults", Quantity::Events, Rate::Period(8));
    profile.samples.iter_mut().for_each(|sample| sample.weight = 8);
    assert_eq!(svg_titles(&profile.text(Format::Svg))[1], "main (16 page-faults, 100.00%)");
    assert!(profile.summary().contains("\n  16 page-faults\n"));
}

#[test]
fn no_weight_is_too_large_or_too_small() {
    for (weight, folded) in [(u64::MAX, "prog;main;work 9223372036854775807\n"), (0, "")] {
        let mut profile = wall();
        profile.samples.iter_mut().for_each(|sample| sample.weight = weight);
        assert_eq!(profile.text(Format::Folded), folded);
        assert!(profile.summary().starts_with("4 samples") && profile.overview().contains("work"));
        for (_, format) in Format::ALL.into_iter().filter(|named| named.1 != Format::Folded) {
            assert!(!profile.bytes(format).is_empty());
        }
    }
}
