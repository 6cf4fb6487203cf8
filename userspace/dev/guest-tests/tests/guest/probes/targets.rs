// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whose hits count, where they are written, and that nothing stays attached.

use std::fs;
use std::os::unix::fs::FileExt;

use nix::sys::signal::Signal;

use super::counts::{by_function, CALLS};
use super::*;

/// The first bytes of a function of probes/flow, in a process's memory.
fn code(pid: u32, function: &str) -> [u8; 4] {
    let start = hex(proc_file(pid, "maps").split('-').next().unwrap());
    let mut bytes = [0; 4];
    let memory = fs::File::open(format!("/proc/{pid}/mem")).unwrap();
    memory.read_exact_at(&mut bytes, start + symbol_address("probes/flow", function)).unwrap();
    bytes
}

/// probes/flow, which does its calls each time it is told to.
struct Waiting(Running, u32, [u8; 4]);

impl Waiting {
    fn start() -> Self {
        let mut running = Running::spawn(Command::new(program("probes/flow")).arg("wait"));
        let pid = running.ready();
        Self(running, pid, code(pid, "probed_tail"))
    }

    fn is_probed(&self) -> bool {
        code(self.1, "probed_tail") != self.2
    }

    fn call_all(&mut self) {
        self.0.tell();
        self.0.ready();
    }
}

/// Probes each entry of probes/flow.
fn attach(object: &str, target: &str, output: &Path) -> Running {
    attach_spec(&format!("{object}:probed_*:entry"), target, output)
}

/// The command's start is the sign that all are attached.
fn attach_spec(spec: &str, target: &str, output: &Path) -> Running {
    let mut runwind = command(&program("probes/flow"), &[spec]);
    let mut running = Running::spawn(runwind.args([target, "-o"]).arg(output).args([
        "sh",
        "-c",
        "echo $$; read x; :",
    ]));
    running.ready();
    running
}

#[test]
fn a_running_process_and_no_other() {
    let (mut target, mut bystander, folder) = (Waiting::start(), Waiting::start(), scratch());
    let output = folder.path().join("hits.jsonl");
    let mut runwind = attach("flow", &format!("-p{}", target.1), &output);
    assert_eq!((target.is_probed(), bystander.is_probed()), (true, false));
    // A second session that comes and goes takes nothing away.
    attach("PROG", &format!("-p{}", bystander.1), &folder.path().join("other")).wait().success();
    target.call_all();
    bystander.call_all();
    assert!(runwind.wait().success().stderr.contains("probing 8 sites"));
    assert_eq!(by_function(&of(&read_hits(&output), "")), CALLS);
    assert!(!target.is_probed());
}

#[test]
fn a_debug_file_is_found_in_the_root_of_the_target() {
    let (folder, split) = (scratch(), program("probes/values-split"));
    let script = r#"mount -t tmpfs none "$1"; cp "$2" "$2.debug" "$2.shared" "$1"
        exec "$1/values-split" wait"#;
    let mut unshare = Command::new("unshare");
    unshare.args(["--mount", "sh", "-ec", script, "sh"]).arg(folder.path()).arg(&split);
    let mut target = Running::spawn(&mut unshare);
    let (pid, output) = (target.ready(), folder.path().join("hits.jsonl"));
    let mut runwind =
        attach_spec("values-split:follow:entry job->id", &format!("-p{pid}"), &output);
    target.wait().success();
    runwind.wait().success();
    let hits = read_hits(&output);
    assert_eq!(Vec::from_iter(hits.iter().map(|hit| hit.args()["job->id"].clone())), [-7]);
}

#[test]
fn a_path_is_the_target_s() {
    let (folder, results) = (scratch(), scratch());
    let [path, link] = ["flow", "link"].map(|name| folder.path().join(name));
    // Here, both lead to another file with the same functions.
    fs::copy(program("probes/flow-O0"), &path).unwrap();
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let script = r#"mount -t tmpfs none "$1"; cp "$2" "$1"; ln -s "$1/flow" "$1/link"
        exec "$1/link" wait"#;
    let mut unshare = Command::new("unshare");
    unshare
        .args(["--mount", "sh", "-ec", script, "sh"])
        .arg(folder.path())
        .arg(program("probes/flow"));
    let mut target = Running::spawn(&mut unshare);
    let (pid, output) = (target.ready(), results.path().join("hits.jsonl"));
    let mut hits_in = |object: &Path| {
        let spec = format!("{}:probed_several:entry", object.display());
        let mut runwind = attach_spec(&spec, &format!("-p{pid}"), &output);
        target.tell();
        target.ready();
        let messages = runwind.wait().success().stderr;
        (read_hits(&output).len(), messages.contains("no target has loaded"))
    };
    assert_eq!(hits_in(&link), (3, false));
    assert_eq!(hits_in(&program("probes/flow")), (0, true));
    fs::remove_file(format!("/proc/{pid}/root{}", path.display())).unwrap();
    assert_eq!(hits_in(&path), (3, false));
}

#[test]
fn everything_that_runs_as_counts_by_stack() {
    let (mut targets, folder) = ([Waiting::start(), Waiting::start()], scratch());
    let output = folder.path().join("hits.folded");
    let mut runwind = attach("PROG", "-a", &output);
    targets.iter_mut().for_each(Waiting::call_all);
    runwind.wait().success();
    let folded = fs::read_to_string(&output).unwrap();
    assert!(
        folded
            .lines()
            .any(|it| it.starts_with("flow;_start;")
                && it.ends_with(";main;call_all;probed_switch 26")),
        "{folded}"
    );
}

#[test]
fn runwind_s_own_calls_do_not_count() {
    let folder = scratch();
    let output = folder.path().join("hits.jsonl");
    let specs = ["libc:malloc:entry", "kernel:vfs_write:entry"];
    let mut runwind =
        Running::spawn(command(Path::new(""), &specs).arg("-ao").arg(&output).arg("ls"));
    runwind.wait().success();
    let hits = read_hits(&output);
    assert!(
        hits.iter().any(|hit| hit.process == "ls")
            && hits.iter().all(|hit| hit.pid != runwind.pid())
    );
}

#[test]
fn a_killed_runwind_leaves_no_breakpoint() {
    let (mut target, folder) = (Waiting::start(), scratch());
    let runwind = attach("PROG", &format!("-p{}", target.1), &folder.path().join("out"));
    assert!(target.is_probed());
    runwind.signal(Signal::SIGKILL);
    wait_until("the breakpoint is gone", || !target.is_probed());
    target.call_all();
}

#[test]
fn malloc_in_stock_ls_has_complete_stacks() {
    let hits =
        probe(Path::new("ls"), &["libc:malloc:entry size=$arg1:u64", "libc:malloc:return $retval"]);
    assert!(of(&hits, ":entry").len() >= 10);
    assert_eq!(of(&hits, ":entry").len(), of(&hits, ":return").len());
    assert!(hits.iter().any(|hit| hit.has("setlocale")));
    for hit in &hits {
        hit.assert_chain("*;*;**");
        assert!(
            hit.user.last().unwrap().object.contains("libc.so") && hit.text("function") == "malloc"
        );
    }
}

/// The shared folder is on another kind of file system than the programs are.
#[test]
fn programs_on_any_file_system() {
    for folder in
        [tempfile::tempdir_in(".").unwrap(), tempfile::tempdir_in("/dev/shm").unwrap(), scratch()]
    {
        let copy = folder.path().join("flow");
        fs::copy(program("probes/flow"), &copy).unwrap();
        // The host stamps a shared file by its own clock, which can be ahead of the guest's.
        fs::File::open(&copy).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_eq!(probe(&copy, &["PROG:probed_several:entry"]).len(), 3, "{copy:?}");
    }
}
