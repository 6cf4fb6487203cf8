// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Outputs in a process that has no descriptor left. No other test can share that process.

use std::fs::{self, File};
use std::process::Command;
use std::time::Duration;

use runwind_profile::{Attribute, Format, Output, RawSample, Rotation, Sample, StackId, Tables};
use runwind_profile::{Timestamp, Value};

#[test]
fn outputs_need_no_descriptor_after_they_are_opened() {
    let pid = std::process::id().to_string();
    assert!(Command::new("prlimit")
        .args(["--nofile=64:64", "--pid", &pid])
        .status()
        .unwrap()
        .success());
    let (folder, mut tables) = (tempfile::tempdir().unwrap(), Tables::default());
    let at = |name: &str| folder.path().join(name);
    let (mut rotation, mut rotating) =
        Rotation::start(&at("a.pprof"), Format::Pprof, Duration::from_secs(1)).unwrap();
    let mut removed = Output::with_format(&at("removed.data"), Format::Recording).unwrap();

    let mut taken = Vec::new();
    let mut take_all = || taken.extend(std::iter::from_fn(|| File::open("/dev/null").ok()));
    for _ in 0..3 {
        take_all();
        rotation.rotate(&mut rotating, &tables, Timestamp::now()).unwrap();
    }
    take_all();
    removed.flush().unwrap();
    // The file must now be copied, as on a file system without O_TMPFILE.
    fs::remove_file(at("removed.data")).unwrap();
    take_all();
    removed.finish(&tables).unwrap();
    take_all();
    // These take more than the 16 MiB that stay in memory.
    let name = tables.add_name(b"prog");
    for tid in 0..300 {
        let raw = RawSample { tid, ..RawSample::BLANK };
        let mut sample = Sample::new(&raw, name, StackId::EMPTY, StackId::EMPTY);
        sample.attributes.push(Attribute { name, value: Value::String(vec![b'a'; 64 << 10]) });
        rotating.write(&tables, &sample).unwrap();
    }
    rotating.finish(&tables).unwrap();

    drop(taken);
    assert!(fs::read(at("removed.data")).unwrap().starts_with(b"RUNWIND"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 5);
}
