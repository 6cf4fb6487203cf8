// SPDX-License-Identifier: GPL-2.0 OR MIT

//! CONFIG_CGROUP_PATHS.

use std::process::Command;

use runwind_client::{Config, Record, Records, Session};

use crate::support::*;

/// What a sample says of a thread in the cgroup whose path has these parts.
fn path_in_sample(parts: &[&str], cgroup_paths: bool) -> String {
    let nested = (1..=parts.len()).map(|depth| Cgroup::new(&parts[..depth].join("/")));
    let mut cgroups = Vec::from_iter(nested);
    // The innermost must be removed first.
    cgroups.reverse();
    let sleeper = Running::spawn(Command::new("sleep").arg("1000"));
    cgroups[0].add(sleeper.pid());
    let session = Session::open().unwrap();
    session.configure(Config { cgroup_paths, ..Config::default() }).unwrap();
    session.unwind_thread(sleeper.pid()).unwrap();
    wait_until("it is answered", || session.counters().unwrap().walks_pending == 0);
    let records = take_records(&session);
    let path = Records::new(&records).find_map(|record| match record.unwrap() {
        Record::Sample(sample) => Some(String::from_utf8(sample.cgroup().into()).unwrap()),
        _ => None,
    });
    path.unwrap()
}

#[test]
fn a_path_is_whole_or_left_out() {
    assert_eq!(path_in_sample(&["a.slice", "b.scope"], true), "/a.slice/b.scope");
    assert_eq!(path_in_sample(&["a.slice", "b.scope"], false), "");
    let long = "x".repeat(250);
    assert_eq!(path_in_sample(&[&long, &long, "1234567"], true), format!("/{long}/{long}/1234567"));
    assert_eq!(path_in_sample(&[&long, &long, "123456789"], true), "");
    assert_eq!(path_in_sample(&["d"; 32], true), "/d".repeat(32));
    assert_eq!(path_in_sample(&["d"; 33], true), "");
}
