// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Stacks in which another tool has replaced return addresses, through tracefs.

use std::fs;
use std::process::Command;

use crate::support::*;

const TRACING: &str = "/sys/kernel/tracing";

/// A copy of a program, with a return probe on each of some functions.
struct Probed {
    _undo: Undo,
    folder: tempfile::TempDir,
}

impl Probed {
    fn new(name: &str, functions: &[&str]) -> Self {
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let path = folder.path().join("probed");
        fs::copy(program(name), &path).unwrap();
        let define = |function: &&str| {
            let offset = symbol_address(name, function);
            format!("r:planted/{function} {}:{offset:#x}\n", path.display())
        };
        let definitions: String = functions.iter().map(define).collect();
        fs::write(format!("{TRACING}/uprobe_events"), definitions).unwrap();
        let _undo =
            Undo(format!("cd {TRACING} && echo 0 >events/planted/enable && : >uprobe_events"));
        fs::write(format!("{TRACING}/events/planted/enable"), "1").unwrap();
        fs::write(format!("{TRACING}/trace"), "").unwrap();
        Self { _undo, folder }
    }

    fn path(&self) -> std::path::PathBuf {
        self.folder.path().join("probed")
    }

    /// Its return went through the trampoline, so the probe was in the stack until then.
    fn assert_fired(&self, function: &str) {
        let trace = fs::read_to_string(format!("{TRACING}/trace")).unwrap();
        assert!(trace.contains(&format!(" {function}: ")), "{trace}");
    }
}

#[test]
fn module_sees_through_them() {
    assert_module_sees_through_them("files/chain");
}

pub fn assert_module_sees_through_them(chain: &str) {
    let probed = Probed::new(chain, &["outer", "middle"]);
    assert_unwinds_chain(&probed.path());
    probed.assert_fired("middle");
}

#[test]
fn hand_off_sees_through_them() {
    assert_hand_off_sees_through_them("frames/shapes");
}

/// The module cannot get past `without_cfi`, and there are probes on both sides of it.
pub fn assert_hand_off_sees_through_them(shapes: &str) {
    let probed = Probed::new(shapes, &["outer", "without_cfi", "work"]);
    let profile = Recording::of(probed.path(), "without_cfi").until_spinning().finish();
    profile.assert_spins_in(&format!("{MAIN};outer;without_cfi;work;spin"));
    assert!(profile.spinning().iter().all(|sample| sample.handed_off));
    probed.assert_fired("outer");
}

#[test]
fn runwind_stack_sees_through_them() {
    let probed = Probed::new("files/chain", &["outer", "middle"]);
    let mut target = Running::spawn(&mut Command::new(probed.path()));
    stacks_now(target.ready(), "")[0].stack.assert_chain(&format!("{MAIN};outer;middle;**"));
    target.wait().success();
    probed.assert_fired("middle");
}
