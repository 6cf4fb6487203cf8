// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What goes wrong is told in one line, with the cause and the next step.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::*;

/// Neither `record` nor `stack` works behind `wrapper`, and `record` leaves no trace.
fn assert_refused(wrapper: &str, words: &[&str]) {
    let folder = scratch();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
    for arguments in ["record -- touch ran", "record -a", &format!("stack {}", std::process::id())]
    {
        let line = format!("{wrapper} runwind {arguments}");
        run(Command::new("env").args(line.split_whitespace()).current_dir(&folder))
            .assert_error(1, words);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn missing_module() {
    wait_until("the module is unloaded", || {
        run(Command::new("rmmod").arg("rust_unwind")).status.success()
    });
    let _undo = Undo(r#"insmod "$RUST_UNWIND_MODULE" $RUST_UNWIND_PARAMETERS"#.into());
    assert_refused("", &["not loaded", "insmod"]);
}

#[test]
fn ordinary_user() {
    assert_refused("setpriv --reuid 65534 --regid 65534 --clear-groups", &["permission", "root"]);
}

#[test]
fn root_without_cap_sys_admin() {
    assert_refused("setpriv --bounding-set -sys_admin", &["CAP_SYS_ADMIN"]);
}

#[test]
fn unknown_pid() {
    let folder = scratch();
    // No PID reaches 2^22.
    for arguments in ["record -p 4194304", "stack 4194304"] {
        run(runwind(arguments).current_dir(&folder)).assert_error(1, &["no process 4194304", "ps"]);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn process_that_has_exited() {
    let zombie = Running::spawn(&mut Command::new("true"));
    wait_for_state(zombie.pid(), 'Z');
    let folder = scratch();
    for arguments in ["record -p", "stack"] {
        let finished = run(runwind(arguments).arg(zombie.pid().to_string()).current_dir(&folder));
        finished.assert_error(1, &["has exited"]);
    }
}

#[test]
fn file_that_is_not_elf() {
    let folder = scratch();
    fs::write(folder.path().join("notes"), "These words are no program.\n".repeat(10)).unwrap();
    let attempt = |arguments| run(runwind(arguments).current_dir(&folder));
    for arguments in ["sframe dump notes", "sframe check notes", "sframe convert notes -o out"] {
        attempt(arguments).assert_error(1, &["notes", "ELF"]);
    }
    attempt("record -- ./notes").assert_error(126, &["./notes", "Permission denied"]);
}
