// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Programs whose path leads nowhere, or to another file.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::memfd::{memfd_create, MFdFlags};

use crate::support::*;

/// Copies the program `files/NAME` to `folder/prog`.
fn install(name: &str, folder: &Path) -> PathBuf {
    let path = folder.join("prog");
    fs::copy(program(&format!("files/{name}")), &path).unwrap();
    path
}

/// Changes the file of a running program before runwind has seen it.
fn assert_survives(change: impl FnOnce(&Path)) {
    let folder = scratch();
    let path = install("chain", folder.path());
    let mut target = Running::spawn(&mut Command::new(&path));
    let pid = target.ready();
    change(&path);
    let recording = Recording::of_process(pid).until_warm();
    target.wait().success();
    recording.finish().assert_spins_in(CHAIN);
}

#[test]
fn deleted_while_running() {
    assert_survives(|path| fs::remove_file(path).unwrap());
}

#[test]
fn replaced_while_running() {
    assert_survives(|path| fs::rename(install("other", scratch().path()), path).unwrap());
}

#[test]
fn memfd() {
    let mut file = File::from(memfd_create("chain", MFdFlags::empty()).unwrap());
    io::copy(&mut File::open(program("files/chain")).unwrap(), &mut file).unwrap();
    let recording = Recording::of("env", &format!("/proc/self/fd/{}", file.as_raw_fd()));
    recording.until_warm().finish().assert_spins_in(CHAIN);
}

/// The first library's table and cached rules are in the module when the second takes its place.
#[test]
fn dlopen_after_dlclose_at_the_same_address() {
    let mut recording = Recording::start(|record| {
        record.args(["--", "./reload", "./small.so", "small", "./large.so", "large"]);
        record.current_dir(program("files"))
    })
    .until_warm();
    recording.runwind.tell();
    let profile = recording.until(ENOUGH, |it| it.has("second") && !it.handed_off).finish();
    for sample in profile.spinning() {
        let phase = if sample.has("first") { "first;small" } else { "second;large" };
        sample.assert_chain(&format!("{MAIN};{phase};work;spin"));
    }
}

/// Records a script with mounts of its own. It starts in `folder`, with the programs in `$1`.
fn record_with_mounts(folder: &Path, script: &str) -> Recording {
    Recording::start(|record| {
        record.args(["--", "unshare", "--mount", "sh", "-ec", script, "sh"]);
        record.arg(program("files")).current_dir(folder)
    })
}

#[test]
fn another_mount_namespace() {
    let folder = scratch();
    install("other", folder.path());
    let script = r#"mount -t tmpfs tmpfs "$PWD"; cp "$1/chain" "$PWD/prog"; exec "$PWD/prog""#;
    record_with_mounts(folder.path(), script).until_warm().finish().assert_spins_in(CHAIN);
}

/// After `set_up` has made `prog`, it runs, is overwritten with another program, and runs again.
fn assert_rewriting_is_noticed(set_up: &str) {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let script = format!(r#"{set_up}; ./prog; cat "$1/other" >prog; ./prog"#);
    let mut recording = record_with_mounts(folder.path(), &script).until_warm();
    let first = recording.runwind.ready();
    recording.runwind.tell();
    let second = recording.runwind.ready();
    let warm = |it: &Sample| it.pid == second && it.is_in("spin") && !it.handed_off;
    for sample in recording.until(ENOUGH, warm).finish().spinning() {
        let middle = if sample.pid == first { "middle" } else { "other_middle" };
        sample.assert_chain(&CHAIN.replace("middle", middle));
    }
}

#[test]
fn overlayfs_before_and_after_a_copy_up() {
    assert_rewriting_is_noticed(
        r#"mkdir lower upper work merged; cp "$1/chain" lower/prog
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay merged; cd merged"#,
    );
}

#[test]
fn rewritten_in_place_between_two_runs() {
    assert_rewriting_is_noticed(r#"cp "$1/chain" prog"#);
}

#[test]
fn another_pid_namespace() {
    let mut recording = Recording::start(|record| {
        record.args(["--", "unshare", "--pid", "--fork"]).arg(program("files/chain"))
    });
    assert_eq!(recording.runwind.ready(), 1);
    let profile = recording.until_warm().finish();
    profile.assert_spins_in(CHAIN);
    assert!(profile.spinning().iter().all(|it| it.pid > 1), "PIDs are those that runwind sees");
}

#[test]
fn runwind_itself_in_a_pid_namespace() {
    let mut unshare = Command::new("unshare");
    unshare.args(["--pid", "--fork", "--kill-child", "--mount-proc", "runwind"]);
    let mut recording =
        Recording::with(unshare, Stdio::piped(), |it| it.arg("--").arg(program("files/chain")));
    let pid = recording.runwind.ready();
    let profile = recording.until_warm().finish();
    profile.assert_spins_in(CHAIN);
    assert!(profile.spinning().iter().all(|sample| sample.pid == pid));
}

#[test]
fn after_chroot() {
    let (outside, root) = (scratch(), scratch());
    let path = install("other", outside.path());
    let inside = root.path().join(outside.path().strip_prefix("/").unwrap());
    fs::create_dir_all(&inside).unwrap();
    install("static", &inside);
    let recording = Recording::start(|it| it.args(["--", "chroot"]).arg(root.path()).arg(path));
    recording.until_warm().finish().assert_spins_in(CHAIN);
}
