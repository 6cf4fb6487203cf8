// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A server that fails, refuses, hangs or is gone, and an agent that is restarted.

use std::fs;
use std::time::Duration;

use runwind_agent::{Credentials, Protocol, Server};
use runwind_backend::{Backend, Reply};
use runwind_profile::Timestamp;
use runwind_recorder::Exporter;

use crate::support::*;

/// The stack of each request, with the status that it got.
fn history(backend: &Backend) -> Vec<String> {
    let received = backend.received().into_iter();
    received
        .map(|one| format!("{} {}", one.profiles.unwrap()[0].samples[0].folded(), one.status))
        .collect()
}

fn send_two(backend: &Backend, server: Server, replies: Vec<Reply>) -> Machine {
    let mut machine = Machine::new();
    backend.reply_with(replies);
    let mut export = machine.export(server);
    machine.interval(&mut *export, "first");
    machine.interval(&mut *export, "second");
    machine.drain(export);
    machine
}

fn after_reply(reply: Reply) -> (Machine, Backend) {
    let backend = Backend::start(None);
    (send_two(&backend, server(Protocol::Otlp, backend.url()), vec![reply]), backend)
}

#[test]
fn the_four_retryable_statuses_are_tried_again_in_order() {
    for status in [429, 502, 503, 504] {
        let (machine, backend) = after_reply(Reply::new(status, "busy"));
        assert_eq!(history(&backend), [&format!("first {status}"), "first 200", "second 200"]);
        assert_eq!((machine.metric("retries_total"), machine.metric("sent_samples_total")), (1, 2));
        let log = machine.log();
        assert!(log.contains(": busy\n") && log.ends_with("takes all profiles again\n"), "{log}");
    }
}

#[test]
fn any_other_failure_is_dropped_and_counted() {
    for status in [307, 400, 401, 404, 413, 500] {
        let (machine, backend) =
            after_reply(Reply::new(status, "no\x1b").with_header("Location", "/"));
        assert_eq!(history(&backend), [&format!("first {status}"), "second 200"]);
        assert_eq!(machine.metric("dropped_samples_total{reason=\"refused\"}"), 1);
        assert!(machine.log().contains(": no\\x1b\n"), "{}", machine.log());
    }
}

#[test]
fn a_partial_success_is_counted_and_not_sent_again() {
    let (machine, backend) = after_reply(Reply::partial_success(1, "too many series"));
    assert_eq!(history(&backend), ["first 200", "second 200"]);
    assert_eq!(machine.metric("rejected_profiles_total"), 1);
    assert!(machine.log().contains("rejected 1 profile, and says: too many series"));
}

#[test]
fn retry_after_is_waited_for_in_seconds() {
    let (_, backend) = after_reply(Reply::new(429, "").with_header("Retry-After", "3"));
    let received = backend.received();
    assert!(received[1].at - received[0].at >= Duration::from_secs(3));
}

#[test]
fn retry_after_is_waited_for_as_a_date() {
    let start = std::time::Instant::now();
    let date = shell("/".as_ref(), "LC_ALL=C date -u -d '+4 seconds' '+%a, %d %b %Y %T GMT'");
    let (_, backend) = after_reply(Reply::new(503, "").with_header("Retry-After", date.trim()));
    assert!(backend.received()[1].at - start >= Duration::from_secs(3));
}

#[test]
fn pauses_grow_and_an_outage_is_logged_once() {
    let backend = Backend::start(None);
    let server = server(Protocol::Pyroscope, backend.url());
    let machine = send_two(&backend, server, vec![Reply::new(503, ""); 3]);
    let received = backend.received();
    assert!(received[3].at - received[2].at >= Duration::from_secs(2));
    assert_eq!(machine.log().lines().count(), 2, "{}", machine.log());
}

#[test]
fn a_silent_server_is_given_up_on_and_tried_again() {
    let (backend, variables) = (Backend::start(None), [("OTEL_EXPORTER_OTLP_TIMEOUT", "2000")]);
    let (url, files) = (Some(backend.url()), Credentials::default());
    let server = Server::new(Protocol::Otlp, url, files, &environment(&variables)).unwrap();
    let machine = send_two(&backend, server, vec![Reply::new(Reply::SILENCE, "")]);
    assert_eq!(history(&backend)[..2], ["first 0", "first 200"]);
    assert!(machine.log().contains("timeout"), "{}", machine.log());
}

#[test]
fn the_next_run_sends_what_waits_within_the_bound_on_size() {
    let (mut machine, down) = (Machine::new(), Backend::start(None));
    down.always_reply(Some(Reply::new(503, "").with_header("Retry-After", "1000")));
    machine.bounds.bytes = 4000;
    let mut export = machine.export(server(Protocol::Otlp, down.url()));
    machine.interval(&mut *export, "f0");
    wait_until(|| machine.metric("retries_total") == 1);
    for number in 1..40 {
        machine.interval(&mut *export, &format!("f{number}"));
    }
    export.finish(&machine.tables).unwrap();
    let on_disk: u64 = shell(&machine.folder(), "cat otlp/* | wc -c").trim().parse().unwrap();
    assert!((3000..=4000).contains(&on_disk) && on_disk == machine.metric("stored_bytes"));
    assert_eq!(shell(&machine.folder(), "stat -c %a . otlp otlp/* | uniq"), "700\n600\n");

    let up = Backend::start(None);
    machine.drain(machine.export(server(Protocol::Otlp, up.url())));
    let (arrived, dropped) =
        (history(&up), machine.metric("dropped_samples_total{reason=\"size\"}"));
    assert_eq!(arrived, Vec::from_iter((dropped..40).map(|number| format!("f{number} 200"))));
    assert!(machine.log().contains(&format!("{} samples will be sent by", arrived.len())));
    assert_eq!(fs::read_dir(machine.folder().join("otlp")).unwrap().count(), 0);
}

#[test]
fn what_is_too_old_is_dropped() {
    let (mut machine, backend) = (Machine::new(), Backend::start(None));
    let now = Timestamp::now();
    machine.description.start = Some(Timestamp { wall: now.wall - 3_601_000_000_000, ..now });
    let mut export = machine.export(server(Protocol::Otlp, backend.url()));
    machine.interval(&mut *export, "old");
    machine.interval(&mut *export, "new");
    machine.drain(export);
    assert_eq!(history(&backend), ["new 200"]);
    assert_eq!(machine.metric("dropped_samples_total{reason=\"age\"}"), 1);
}

#[test]
fn a_disk_that_fails_costs_its_interval_and_not_the_run() {
    let (mut machine, backend) = (Machine::new(), Backend::start(None));
    let mut export = machine.export(server(Protocol::Otlp, backend.url()));
    shell(&machine.folder(), "mv otlp aside");
    machine.interval(&mut *export, "lost");
    shell(&machine.folder(), "mv aside otlp");
    machine.interval(&mut *export, "kept");
    machine.drain(export);
    assert_eq!(history(&backend), ["kept 200"]);
    assert_eq!(machine.metric("dropped_samples_total{reason=\"disk\"}"), 1);
    assert!(machine.log().starts_with("dropped 1 sample: cannot write"), "{}", machine.log());
}
