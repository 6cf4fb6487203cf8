// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind doctor`, on a guest that is broken in one way at a time.

use std::process::Command;

use crate::support::*;

/// What it prints behind `wrapper`, where it must end with `status`.
#[track_caller]
fn doctor(wrapper: &str, status: i32) -> String {
    let finished = run(Command::new("sh").args(["-c", &format!("{wrapper} runwind doctor")]));
    assert_eq!(finished.status.code(), Some(status), "{finished:?}");
    finished.stdout
}

#[track_caller]
fn assert_told(report: &str, start: &str, fix: &str) {
    let mut lines = report.lines().skip_while(|line| !line.starts_with(start));
    assert!(
        lines.nth(1).is_some_and(|line| line.contains("fix: ") && line.contains(fix)),
        "{report}"
    );
}

#[test]
fn a_healthy_machine_has_no_fault() {
    let report = doctor("", 0);
    let words = Vec::from_iter(report.lines().flat_map(|line| line.split_whitespace().take(2)));
    assert_eq!(words.join(" "), "ok kernel ok options ok module ok ABI ok privilege", "{report}");
}

#[test]
fn each_lack_of_privilege_has_its_fix() {
    let nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    assert_told(&doctor(nobody, 1), "FAIL  privilege", "sudo");
    assert_told(&doctor("setpriv --bounding-set -sys_admin", 1), "FAIL  privilege", "capability");
    assert_told(&doctor("unshare --map-root-user", 1), "FAIL  privilege", "outside");
}

#[test]
fn a_missing_module_is_told_from_a_missing_device() {
    let container = r#"unshare --mount sh -c 'mount -t tmpfs none /dev && exec "$@"' sh"#;
    assert_told(&doctor(container, 1), "FAIL  module", "container");
    unload_module();
    let _undo = Undo(r#"insmod "$RUST_UNWIND_MODULE" $RUST_UNWIND_PARAMETERS"#.into());
    assert_told(&doctor("", 1), "FAIL  module", "make install");
}

#[test]
fn hidden_symbols_are_only_a_warning() {
    let _undo = Undo("echo 0 >/proc/sys/kernel/kptr_restrict".into());
    let report = doctor("echo 2 >/proc/sys/kernel/kptr_restrict &&", 0);
    assert_told(&report, "warn  symbols", "kptr_restrict=1");
}
