// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Intervals that exceed a back end's limits, which the back end of the tests enforces.

use runwind_agent::{Export, Host};
use runwind_backend::{Backend, Profile};

use crate::support::*;

fn sent(fill: impl Fn(&mut Machine, &mut Export), check: impl Fn(Vec<Profile>, usize)) {
    let given = Vec::from_iter((0..12).map(|number| format!("{number}.x={}", "é".repeat(3000))));
    let given = [("OTEL_RESOURCE_ATTRIBUTES", &*given.join(","))];
    for protocol in PROTOCOLS {
        let (mut machine, backend) = (Machine::new(), Backend::start(None));
        let (host, server) = (Host::find(&environment(&given)), server(protocol, backend.url()));
        let mut export = Export::start(machine.settings(), server, host.unwrap(), true).unwrap();
        fill(&mut machine, &mut export);
        machine.drain(Box::new(export));
        let requests = backend.received().len();
        check(backend.take_profiles(), requests);
        assert_eq!(machine.metric("sent_samples_total"), machine.metric("samples_total"));
    }
}

fn assert_all_arrive(count: usize, program: fn(usize) -> String, stack: fn(usize) -> String) {
    let line = |number| format!("{} process_cpu {} {PERIOD}", program(number), stack(number));
    let mut expected = Vec::from_iter((0..count).map(line));
    expected.sort();
    sent(
        |machine, export| (0..count).for_each(|n| machine.add(export, &program(n), &stack(n))),
        |profiles, _| assert!(listing(&profiles) == expected && profiles.len() > 1),
    );
}

#[test]
fn many_stacks_are_split() {
    assert_all_arrive(40_000, |_| "app".into(), |n| format!("a{};b{}", n / 200, n % 200));
}

#[test]
fn long_names_are_split() {
    assert_all_arrive(3000, |_| "app".into(), |n| format!("main;f{n:02000}"));
}

#[test]
fn many_services_are_split() {
    assert_all_arrive(200, |n| format!("app{n}"), |_| "main".into());
}

#[test]
fn a_deep_stack_keeps_its_innermost_frames_and_says_so() {
    let names = Vec::from_iter((0..1024).map(|number| format!("f{number}")));
    let expected = format!("[incomplete: depth limit];{}", names[25..].join(";"));
    sent(
        |machine, export| machine.add(export, "app", &names.join(";")),
        |profiles, _| assert_eq!(profiles[0].samples[0].folded(), expected),
    );
}

#[test]
fn an_interval_without_samples_sends_nothing() {
    sent(|_, _| {}, |_, requests| assert_eq!(requests, 0));
}
