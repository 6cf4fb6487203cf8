// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The folder of recordings.

use std::fs::File;

use runwind_agent::{Host, Recordings};
use runwind_profile::recording::{folder, Reader};
use runwind_profile::{text, Attribute, Scratch, Value};
use runwind_recorder::Exporter;

use crate::support::*;

/// The innermost function of each sample, and its attributes.
fn contents(file: File) -> Vec<String> {
    let (mut reader, mut lines) = (Reader::new(file).unwrap(), Vec::new());
    while let Some(sample) = reader.next_sample().unwrap() {
        let tables = reader.tables();
        let mut line = text::frame_name(tables, tables.frames_of(&sample).next().unwrap());
        for attribute in &sample.attributes {
            line +=
                &format!(" {}={}", text::printable(tables.name(attribute.name)), attribute.value);
        }
        lines.push(line);
    }
    lines
}

const ATTRIBUTES: &str = r#"host.name="db1" process.executable.build_id.gnu="ab00" process.executable.name="app" process.executable.path="/opt/app""#;

fn start(machine: &Machine) -> Recordings {
    let host = Host::find(&environment(&[("OTEL_RESOURCE_ATTRIBUTES", "host.name=db1")]));
    Recordings::start(machine.settings(), host.unwrap()).unwrap()
}

#[test]
fn samples_of_a_process_that_is_gone_keep_their_cgroups_in_a_few_bytes_each() {
    let (mut machine, container) = (Machine::new(), "5e".repeat(32));
    let mut recordings = Box::new(start(&machine));
    let lines = [format!("0::/system.slice/docker-{container}.scope"), "0::/a.service".into()];
    for line in lines.iter().cycle().take(1000) {
        let mut sample = machine.sample(GONE, "app", "main");
        let name = machine.tables.add_name(b"process.linux.cgroup");
        sample.attributes.push(Attribute { name, value: Value::String(line.as_bytes().into()) });
        recordings.add(&mut machine.tables, &mut sample).unwrap();
    }
    recordings.finish(&machine.tables).unwrap();
    let kept = contents(folder::join(&machine.folder(), None, &Scratch::default()).unwrap());
    let in_container = format!(
        r#"main container.id="{container}" {ATTRIBUTES} process.linux.cgroup="{}" service.name="app" systemd.unit.name="docker-{container}.scope""#,
        lines[0]
    );
    let in_service = format!(
        r#"main {ATTRIBUTES} process.linux.cgroup="0::/a.service" service.name="a" systemd.unit.name="a.service""#
    );
    assert_eq!(kept, Vec::from_iter([in_container, in_service].into_iter().cycle().take(1000)));
    let on_disk: u64 = shell(&machine.folder(), "cat *.data | wc -c").trim().parse().unwrap();
    assert!(on_disk < 60 * 1000, "{on_disk}");
}

#[test]
fn the_newest_stay_within_the_size_across_a_restart() {
    let mut machine = Machine::new();
    machine.bounds.bytes = 5000;
    for run in 0..2 {
        let mut recordings = Box::new(start(&machine));
        for number in 20 * run..20 * (run + 1) {
            machine.tables = Default::default();
            machine.interval(&mut *recordings, &format!("main;f{number}"));
        }
        let on_disk: u64 = shell(&machine.folder(), "cat *.data | wc -c").trim().parse().unwrap();
        assert!((4000..=5000).contains(&on_disk) && on_disk == machine.metric("stored_bytes"));
        recordings.finish(&machine.tables).unwrap();
    }
    let kept = contents(folder::join(&machine.folder(), None, &Scratch::default()).unwrap());
    let newest =
        (40 - kept.len()..40).map(|number| format!("f{number} {ATTRIBUTES} service.name=\"app\""));
    assert!(kept.len() > 5 && kept == Vec::from_iter(newest), "{kept:?}");
}

#[test]
fn old_recordings_go_and_other_files_stay() {
    let machine = Machine::new();
    let recent = shell(machine.home.path(), "echo runwind.$(($(date +%s) - 3000)).data");
    let others = "notes\nrunwind.1000.data.old\nrunwind.data\n";
    let names = format!("runwind.1000.data {recent} {others}").replace('\n', " ");
    shell(machine.home.path(), &format!("mkdir -m 700 state; cd state; touch {names}"));
    let _recordings = start(&machine);
    let left = shell(&machine.folder(), &format!("rm {}; ls", recent.trim()));
    assert_eq!((&*left, machine.metric("removed_recordings_total")), (others, 1));
}
