// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a kill, a full disk or a hostile name does to the output.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::support::*;

fn record(output: &Path) -> Command {
    let mut record = runwind("record -o");
    record.arg(output).arg("--");
    record
}

fn report(recording: &Path) -> Finished {
    run(runwind("report --format folded").arg(recording))
}

fn assert_is_cut_recording(path: &Path) {
    let report = report(path).success();
    assert!(
        report.stdout.contains(";work;spin ") && report.stderr.contains("is cut short"),
        "{report:?}"
    );
    assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
}

/// Mounts a file system of two pages on `folder`.
fn tiny_disk(folder: &Path) -> Undo {
    run(Command::new("mount").args(["-t", "tmpfs", "-o", "nr_blocks=2", "tmpfs"]).arg(folder))
        .success();
    Undo(format!("umount {}", folder.display()))
}

#[test]
fn a_kill_leaves_the_samples_so_far_and_the_old_file() {
    let folder = scratch();
    let [path, partial] = ["out.data", "out.data.partial"].map(|name| folder.path().join(name));
    let kill_once_written = |written: &Path| {
        let mut recording = Running::spawn(record(&path).arg(program("files/chain")));
        wait_until("samples are written", || report(written).stdout.contains(";work;spin "));
        recording.signal(Signal::SIGKILL);
        assert_eq!(recording.wait().status.code(), None);
        assert_is_cut_recording(written);
    };
    kill_once_written(&path);
    let old = fs::read(&path).unwrap();
    kill_once_written(&partial);
    assert_eq!(fs::read(&path).unwrap(), old);
    assert!(report(&path).stderr.contains("out.data.partial"));
}

#[test]
fn a_full_disk_leaves_the_samples_so_far_and_the_old_file() {
    for (old, written) in [("", "out.data"), ("precious", "out.data.partial")] {
        let folder = scratch();
        let _disk = tiny_disk(folder.path());
        let [path, written] = ["out.data", written].map(|name| folder.path().join(name));
        fs::write(&path, old).unwrap();
        // With the program running already, its start-up does not use up the room.
        let mut chain = Running::spawn(Command::new(program("record/deep")).arg("1"));
        let mut record = runwind(&format!("record -F249 -p{} -o", chain.ready()));
        let name = written.to_str().unwrap();
        run(record.arg(&path)).assert_error(1, &[name, "No space left"]);
        assert_is_cut_recording(&written);
        assert!(old.is_empty() || fs::read_to_string(&path).unwrap() == old);
    }
}

#[test]
fn a_run_that_writes_nothing_leaves_the_folder_as_it_was() {
    let folder = scratch();
    let _disk = tiny_disk(folder.path());
    let paths = ["old.data", "old.svg"].map(|name| folder.path().join(name));
    paths.iter().for_each(|path| fs::write(path, "precious").unwrap());
    for path in &paths {
        run(record(path).arg("no-such-command")).assert_error(127, &["not found"]);
        run(record(path).arg("true")).assert_error(1, &["cannot write", "No space left"]);
        assert_eq!(fs::read_to_string(path).unwrap(), "precious");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn a_mount_point_is_overwritten_if_there_is_room() {
    let (disk, folder) = (scratch(), scratch());
    let _disk = tiny_disk(disk.path());
    let (real, path) = (disk.path().join("real"), folder.path().join("out"));
    [&real, &path].iter().for_each(|path| fs::write(path, "precious").unwrap());
    run(Command::new("mount").arg("--bind").args([&real, &path])).success();
    let _bound = Undo(format!("umount {}", path.display()));

    let old = folder.path().join("old.data");
    fs::write(&old, include_bytes!("../../../../profile/tests/data/version-1.data")).unwrap();
    let write = |format| run(runwind(&format!("report --format {format} -o")).args([&path, &old]));
    write("svg").assert_error(1, &["No space left"]);
    assert_eq!(fs::read_to_string(&real).unwrap(), "precious");
    write("folded").success();
    assert!(fs::read_to_string(&real).unwrap().ends_with("prog;main;work 1\n"));
}

#[test]
fn a_hostile_file_name_stays_text() {
    let folder = scratch();
    let hostile = folder.path().join(OsStr::from_bytes(b"a;\n<b>\x1b[2J\xff"));
    fs::copy(program("files/chain"), &hostile).unwrap();
    let path = folder.path().join("out.data");
    run(record(&path).arg(&hostile).arg("200")).success();
    let shown = r"\x0a<b>\x1b[2J\xff";
    let folded = report(&path).success().stdout;
    assert!(folded.contains(&format!("a:{shown};_start;")), "{folded}");
    let terminal = run(runwind("report").arg(&path)).success().stdout;
    assert!(terminal.contains(&format!("a;{shown}")) && !terminal.contains('\x1b'), "{terminal}");
}

#[test]
fn running_out_of_descriptors_costs_no_output() {
    let folder = scratch();
    let path = folder.path().join("out.data");
    fs::write(&path, "precious").unwrap();
    let script = "prlimit --pid $PPID --nofile=3:3";
    run(record(&path).args(["sh", "-c", script])).success();
    assert!(!report(&path).success().stderr.contains("warning"));
    assert_eq!(fs::read_to_string(folder.path().join("out.data.old")).unwrap(), "precious");
}
