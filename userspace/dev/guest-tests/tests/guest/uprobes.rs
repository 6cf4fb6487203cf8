// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Stacks of programs that another tool probes, through tracefs.

use std::fs;
use std::process::Command;

use crate::support::*;

const TRACING: &str = "/sys/kernel/tracing";

/// A copy of a program, with a probe on each of some functions or labels.
struct Probed {
    _undo: Undo,
    folder: tempfile::TempDir,
}

impl Probed {
    fn new(name: &str, functions: &[&str]) -> Self {
        Self::of_kind('r', name, functions)
    }

    /// `kind` is `r` for returns, and `p` for instructions.
    fn of_kind(kind: char, name: &str, functions: &[&str]) -> Self {
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let path = folder.path().join("probed");
        fs::copy(program(name), &path).unwrap();
        let define = |function: &&str| {
            let offset = symbol_address(name, function);
            format!("{kind}:planted/{function} {}:{offset:#x}\n", path.display())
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

/// The thread spends most of its time in the kernel, which it enters at `entry`.
fn assert_whole_in_trampolines(probed: Probed, entry: &str, chain: &str) {
    let has_entered = |sample: &Sample| sample.has_kernel(entry);
    let profile = Recording::of(probed.path(), "").until(2 * ENOUGH, has_entered).finish();
    for sample in profile.during("repeat") {
        sample.assert_chain(&format!("{MAIN};repeat;**"));
        assert!(sample.user.iter().all(|frame| !frame.object.is_empty()), "{sample}");
    }
    for sample in profile.select(has_entered).into_iter().filter(|it| it.has("caller")) {
        sample.assert_chain(chain);
    }
}

#[test]
fn a_thread_in_the_trampoline_of_returns_has_its_stack() {
    let entry = by_arch("sys_uretprobe", "uprobe_handle_trampoline", "uprobe_handle_trampoline");
    let probed = Probed::new("frames/probed", &["marked"]);
    assert_whole_in_trampolines(probed, entry, &format!("{MAIN};repeat;caller"));
}

/// The kernel turns a probe on one of the two no-ops into a call, depending on its version.
#[cfg(target_arch = "x86_64")]
#[test]
fn a_thread_in_the_trampoline_of_an_optimised_probe_has_its_stack() {
    let probed = Probed::of_kind('p', "frames/probed", &["short_no_op", "long_no_op"]);
    assert_whole_in_trampolines(probed, "sys_uprobe", &format!("{MAIN};repeat;caller;marked"));
}
