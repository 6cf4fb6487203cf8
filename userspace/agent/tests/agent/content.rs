// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a back end finds in a request.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use runwind_agent::{Export, Host, Protocol};
use runwind_backend::Backend;
use runwind_profile::{End, Quantity, StackEnd};
use runwind_recorder::Exporter;

use crate::support::*;

fn as_pairs(map: &BTreeMap<String, String>) -> Vec<String> {
    map.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

#[test]
fn each_service_has_a_profile_with_its_stacks_and_their_time() {
    for protocol in PROTOCOLS {
        let (mut machine, backend) = (Machine::new(), Backend::start(None));
        let mut export = machine.export(server(protocol, backend.url()));
        for stack in ["main;serve;k:read", "main;py:handle", "main;serve;k:read"] {
            machine.add(&mut *export, "web", stack);
        }
        let mut merged = machine.sample(GONE + 7, "db", "lib:start;query");
        (merged.weight, merged.end) = (3, StackEnd::Walk(End::BadTable));
        let mut idle = machine.sample(0, "swapper/0", "k:do_idle");
        let mut nameless = machine.sample(GONE + 9, "", "lib:exit");
        for sample in [&mut merged, &mut idle, &mut nameless] {
            export.add(&mut machine.tables, sample).unwrap();
        }
        machine.drain(export);

        let profiles = backend.take_profiles();
        let expected = [
            "db process_cpu [incomplete: bad table];start;query 150000000",
            "kernel process_cpu do_idle 50000000",
            "unknown_service process_cpu exit 50000000",
            "web process_cpu main;handle 50000000",
            "web process_cpu main;serve;read 100000000",
        ];
        assert_eq!((listing(&profiles), profiles.len()), (expected.map(String::from).into(), 4));
        assert_eq!(profiles[0].time, machine.description.start.unwrap().wall);
        let counts = ["samples_total", "incomplete_samples_total", "sent_samples_total"];
        assert_eq!(counts.map(|name| machine.metric(name)), [6, 1, 6]);
        assert_eq!(machine.log(), "");
    }
}

#[test]
fn waits_are_a_profile_of_their_own() {
    for protocol in PROTOCOLS {
        let (mut machine, backend) = (Machine::new(), Backend::start(None));
        machine.description.quantity = Quantity::WallTime;
        let mut export = machine.export(server(protocol, backend.url()));
        for (stack, off_cpu, weight) in
            [("main;sleep", true, 1234), ("main", false, PERIOD), ("main;sleep", true, 1000)]
        {
            let mut sample = machine.sample(GONE, "app", stack);
            (sample.off_cpu, sample.weight) = (off_cpu, weight);
            export.add(&mut machine.tables, &mut sample).unwrap();
        }
        machine.drain(export);
        let expected = ["app off_cpu main;sleep 2234", "app process_cpu main 50000000"];
        assert_eq!(listing(&backend.take_profiles()), expected);
    }
}

#[test]
fn otlp_has_the_attributes_of_resources_samples_and_frames() {
    let (mut machine, backend) = (Machine::new(), Backend::start(None));
    let given = [("OTEL_RESOURCE_ATTRIBUTES", "region = north%2C1, host.name=h1,service.name=x")];
    let (host, server) = (Host::find(&environment(&given)), server(Protocol::Otlp, backend.url()));
    let mut export = Export::start(machine.settings(), server, host.unwrap(), false).unwrap();
    machine.add(&mut export, "app\x1b[2J", "main;py:handle;k:read");
    machine.drain(Box::new(export));

    let profile = &backend.take_profiles()[0];
    let resource = [
        "host.name=h1",
        "process.executable.build_id.gnu=ab00",
        r"process.executable.name=app\x1b[2J",
        r"process.executable.path=/opt/app\x1b[2J",
        "region=north,1",
        r"service.name=app\x1b[2J",
    ];
    assert_eq!(as_pairs(&profile.attributes), resource);
    let labels = ["process.pid=5000000", "thread.id=5000001", r"thread.name=app\x1b[2J"];
    assert_eq!(as_pairs(&profile.samples[0].labels), labels);
    let frames =
        profile.samples[0].frames.iter().map(|frame| as_pairs(&frame.attributes).join(" "));
    let expected = [
        "process.executable.build_id.gnu=ab01 profile.frame.type=kernel",
        "profile.frame.type=cpython",
        "process.executable.build_id.gnu=ab00 profile.frame.type=native",
    ];
    assert_eq!(Vec::from_iter(frames), expected);
}

#[test]
fn a_running_process_is_asked_for_its_program_and_cgroup() {
    let (mut machine, backend) = (Machine::new(), Backend::start(None));
    let mut cat = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let ask = |script: &str| shell(machine.home.path(), script).trim().to_owned();
    let program = ask("readlink -f $(command -v cat)");
    wait_until(|| ask(&format!("readlink /proc/{}/exe", cat.id())) == program);
    let (cgroups, host) = (ask("cat /proc/self/cgroup"), ask("uname -n"));
    let mut export = machine.export(server(Protocol::Pyroscope, backend.url()));
    let mut sample = machine.sample(cat.id(), "worker", "lib:read");
    export.add(&mut machine.tables, &mut sample).unwrap();
    cat.wait().unwrap();
    machine.drain(export);

    let labels = &backend.take_profiles()[0].attributes;
    assert_eq!((&labels["process_executable_path"], &labels["host_name"]), (&program, &host));
    assert!(cgroups.lines().any(|line| line == labels["process_linux_cgroup"]), "{labels:?}");
}

#[test]
fn pyroscope_gets_ids_only_when_asked_and_go_reads_its_profiles() {
    for (id_labels, expected) in [
        (false, &["thread=app"][..]),
        (true, &["pid_text=5000000", "thread=app", "tid_text=5000001"]),
    ] {
        let (mut machine, backend) = (Machine::new(), Backend::start(None));
        let (host, server) = (Host::find(&|_| None), server(Protocol::Pyroscope, backend.url()));
        let mut export =
            Export::start(machine.settings(), server, host.unwrap(), id_labels).unwrap();
        machine.add(&mut export, "app", "main;leaf");
        machine.drain(Box::new(export));

        let profile = &backend.take_profiles()[0];
        assert_eq!(as_pairs(&profile.samples[0].labels), expected);
        std::fs::write(machine.home.path().join("a.pb"), &profile.pprof).unwrap();
        let traces = shell(machine.home.path(), "go tool pprof -traces a.pb | tr -s ' '");
        assert!(
            traces.contains("Type: cpu\n") && traces.contains(" 50ms leaf\n main\n"),
            "{traces}"
        );
    }
}

#[test]
fn metrics_are_served_in_the_text_format() {
    let machine = Machine::new();
    let answer = machine.scrape("/metrics");
    for part in [
        "HTTP/1.1 200",
        "Content-Type: text/plain; version=0.0.4",
        "\n# TYPE runwind_samples_total counter\nrunwind_samples_total 0\n",
        "\n# TYPE runwind_stored_bytes gauge\n",
        "\nrunwind_dropped_samples_total{reason=\"age\"} 0\n",
    ] {
        assert!(answer.contains(part), "no {part:?} in {answer}");
    }
    assert!(machine.scrape("/").starts_with("HTTP/1.1 404"));
}
