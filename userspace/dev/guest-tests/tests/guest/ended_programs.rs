// SPDX-License-Identifier: GPL-2.0 OR MIT

//! runwind lets go of programs that have ended, and has no descriptor for each that has not.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use nix::sys::resource::{setrlimit, Resource};
use nix::sys::signal::Signal;
use runwind_elf::{Elf, Error};

use crate::support::*;

/// Slow guests take fewer samples, so a job may have to run several times.
const RUNS: usize = by_arch(2, 4, 4);

/// A stripped job in a new folder, beside its debug file.
fn install_job(number: u64, folder: &Path) -> PathBuf {
    fs::create_dir(folder).unwrap();
    for name in ["stripped-job", "stripped-job.debug"] {
        JobTemplate::of(&format!("stress/{name}")).write(number, &folder.join(name));
    }
    folder.join("stripped-job")
}

/// Starts `runwind ARGUMENTS` with few descriptors, on a shell that runs `folder/script`.
fn on_a_shell(arguments: &str, folder: &Path) -> Running {
    let script = format!("ulimit -n 48; exec runwind {arguments} -- sh -c 'echo; . ./script'");
    let mut running = Running::spawn(Command::new("sh").args(["-c", &script]).current_dir(folder));
    running.read_line();
    running
}

fn folded_with_lines(folder: &Path) -> String {
    run(runwind("report --format folded --inline --lines").current_dir(folder)).success().stdout
}

#[track_caller]
fn assert_has_job(folded: &str, number: u64) {
    let function = format!(";{} (job.c:", job_function(number));
    let is_whole = |line: &str| line.contains(&function) && line.contains(";inlined_loop (job.c:");
    assert!(folded.lines().any(is_whole), "no {function} in {folded}");
}

/// runwind is stopped meanwhile, so the job's samples are still in the ring when it is retired.
#[test]
fn record_lets_go_of_a_program_and_keeps_its_lines() {
    let (folder, mount) = (scratch(), Mount::new("tmpfs"));
    let job = install_job(1, &mount.file("job"));
    let script =
        format!("read _; for _ in $(seq 20); do {} <&- >&-; done; echo; cat", job.display());
    fs::write(folder.path().join("script"), script).unwrap();
    let mut record = on_a_shell("record", folder.path());
    record.signal(Signal::SIGSTOP);
    record.tell();
    record.read_line();
    fs::remove_file(job).unwrap();
    std::thread::sleep(Duration::from_millis(2100));
    record.signal(Signal::SIGCONT);

    drop(mount);
    assert!(!record.has_exited());
    let finished = record.wait().success();
    assert!(!finished.stderr.contains("warning"), "{}", finished.stderr);
    assert_has_job(&folded_with_lines(folder.path()), 1);
}

#[test]
fn probe_lets_go_of_a_program_that_hit() {
    let (folder, mount) = (scratch(), Mount::new("tmpfs"));
    let job = install_job(2, &mount.file("job"));
    fs::write(folder.path().join("script"), format!("{} </dev/null; cat", job.display())).unwrap();
    let mut probe = on_a_shell("probe -e kernel:ksys_write:entry -o runwind.data", folder.path());
    probe.read_line();

    drop(mount);
    assert!(!probe.has_exited());
    probe.wait().success();
    assert!(folded_with_lines(folder.path()).contains(";_start (job.c:"));
}

#[test]
fn record_lets_go_of_a_file_whose_member_ran() {
    const PLACE: usize = 64 << 10;
    let mount = Mount::new("tmpfs");
    let (archive, library) = (mount.file("bundle"), fs::read(program("frames/second.so")).unwrap());
    let mut bytes = [vec![0; PLACE], library].concat();
    bytes.resize(512 << 10, 0);
    fs::write(&archive, bytes).unwrap();
    let script =
        format!("{} {} {PLACE}; cat", program("frames/archived").display(), archive.display());
    let mut recording =
        Recording::start(|record| record.args(["-F149", "--", "sh", "-c", &script]))
            .until(10, |sample| sample.has("second"));
    recording.runwind.tell();

    drop(mount);
    assert!(!recording.runwind.has_exited());
    recording.finish();
}

/// Their debug files are read at the end, when they have been deleted.
#[test]
fn more_programs_at_once_than_descriptors() {
    const JOBS: u64 = 80;
    let folder = scratch();
    for number in 1..=JOBS {
        install_job(number, &folder.path().join(format!("job{number}")));
    }
    let script = format!(
        "exec 3<&0; for job in job*/stripped-job; do for _ in {}; do $job <&3 & done; done; wait",
        "x ".repeat(RUNS)
    );
    fs::write(folder.path().join("script"), script).unwrap();
    let mut record = on_a_shell("record", folder.path());
    for _ in 0..JOBS * RUNS as u64 {
        record.read_line();
    }
    let pid = record.pid();
    wait_until("runwind holds each debug file", || {
        let mut held = proc_file(pid, "maps");
        for descriptor in fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten() {
            held += &fs::read_link(descriptor.path()).unwrap_or_default().to_string_lossy();
        }
        (1..=JOBS).all(|number| held.contains(&format!("/job{number}/stripped-job.debug")))
    });
    run(Command::new("sh").args(["-c", "rm -r job*"]).current_dir(&folder)).success();

    let finished = record.wait().success();
    assert!(!finished.stderr.contains("warning"), "{}", finished.stderr);
    let folded = folded_with_lines(folder.path());
    for number in 1..=JOBS {
        assert_has_job(&folded, number);
    }
}

/// Opening a file again takes privilege, so this cannot be a test on the host.
#[test]
fn a_file_that_was_closed_meanwhile_never_lends_another_s_names() {
    let (folder, template) = (scratch(), JobTemplate::of("stress/job"));
    let path = |number: u64| folder.path().join(number.to_string());
    in_child(|| {
        setrlimit(Resource::RLIMIT_NOFILE, 48, 48).unwrap();
        let open = |number| {
            template.write(number, &path(number));
            Elf::open(fs::File::open(path(number)).unwrap()).unwrap()
        };
        let files = Vec::from_iter((0..80).map(open));
        template.write(99, &path(0));
        fs::write(path(1), "").unwrap();
        fs::rename(path(3), path(2)).unwrap();

        for (number, elf) in (0..).zip(&files) {
            if number < 2 {
                assert!(matches!(elf.symbols(), Err(Error::Overwritten)), "{number}");
            } else {
                let (symbols, name) = (elf.symbols().unwrap(), job_function(number));
                assert!(symbols.iter().any(|symbol| *symbol.name == *name.as_bytes()), "{name}");
            }
        }
    });
}

/// The other job's file system unmounts only once that has been retired.
#[test]
fn a_command_in_usr_is_kept_until_it_is_removed() {
    let (folder, mount) = (scratch(), Mount::new("tmpfs"));
    let usr = tempfile::tempdir_in("/usr/local").unwrap();
    let [command, other] = [usr.path(), &mount.file("")].map(|at| install_job(1, &at.join("job")));
    let script = format!(
        "for _ in $(seq 20); do {} <&- >&-; {} <&- >&-; done; echo; cat",
        command.display(),
        other.display()
    );
    fs::write(folder.path().join("script"), script).unwrap();
    let mut record = on_a_shell("record", folder.path());
    record.read_line();
    let is_held = || proc_file(record.pid(), "maps").contains(command.to_str().unwrap());
    drop(mount);
    assert!(is_held());
    fs::remove_file(&command).unwrap();
    wait_until("the command is let go", || !is_held());
    record.wait().success();
}
