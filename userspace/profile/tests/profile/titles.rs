// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The flame graph's title says what was recorded.

use runwind_profile::{Description, Format, Quantity};

use crate::support::Profile;

fn title(description: Description) -> String {
    let profile = Profile { description, ..Profile::of(&[("main", 1)]) };
    let svg = profile.read_back().text(Format::Svg);
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(&svg, options).unwrap();
    let title = document.descendants().find(|node| node.attribute("id") == Some("title"));
    title.unwrap().text().unwrap().to_owned()
}

#[test]
fn it_has_the_event_and_the_target() {
    let clock = Description::starting_now("cpu-clock", Quantity::CpuTime, None);
    assert_eq!(title(clock.clone()), "Flame Graph: cpu-clock");
    assert_eq!(title(clock.with_target("python3 a.py")), "Flame Graph: cpu-clock of python3 a.py");
}

#[test]
fn it_has_the_first_probe() {
    let probes = |count| Description::of_probes(vec!["a:f:entry".into(); count]).with_target("ls");
    assert_eq!(title(probes(1)), "Flame Graph: probe a:f:entry of ls");
    assert_eq!(title(probes(3)), "Flame Graph: probe a:f:entry and 2 more of ls");
}

#[test]
fn a_long_command_is_cut_between_characters() {
    let expected = format!("Flame Graph: samples of {}...", "ü".repeat(72));
    assert_eq!(title(Description::default().with_target(&"ü".repeat(73))), expected);
}
