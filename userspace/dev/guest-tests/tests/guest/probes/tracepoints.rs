// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kernel's tracepoints. The expected values are those in probes/system.c.

use nix::libc;
use serde_json::json;

use super::*;

#[test]
fn fields_are_read_by_name_with_their_types() {
    let specs = [
        "tracepoint:syscalls:sys_enter_openat path=filename:ustring dfd flags",
        "tracepoint:syscalls:sys_exit_openat ret",
        "tracepoint:syscalls:sys_enter_write size=$arg3 buf:string if count >= 9",
        "tracepoint:sched:sched_process_ex* $params",
    ];
    let system = program("probes/system");
    let hits = probe(&system, &specs);
    let in_open =
        |name| Vec::from_iter(of(&hits, name).into_iter().filter(|hit| hit.has("open_missing")));
    let [named, wild] = in_open("sys_enter_openat")[..] else { panic!() };
    assert_eq!(
        *named.args(),
        json!({"path": "/no/such/file", "dfd": libc::AT_FDCWD, "flags": libc::O_NOCTTY})
    );
    assert_eq!(wild.args()["path"], json!({"error": "fault"}));
    named.assert_chain(&format!("{MAIN};open_missing;**"));
    let results =
        Vec::from_iter(in_open("sys_exit_openat").iter().map(|hit| hit.args()["ret"].clone()));
    assert_eq!(results, [-libc::ENOENT, -libc::EFAULT]);

    let writes = Vec::from_iter(of(&hits, "sys_enter_write").into_iter().map(Hit::args));
    assert_eq!(
        writes,
        [&json!({"size": 9, "buf": "0123456789"}), &json!({"size": 10, "buf": "0123456789"})]
    );

    let named = |name| hits.iter().find(|hit| hit.text("function") == name).expect(name);
    let (exec, exit) = (named("sched:sched_process_exec"), named("sched:sched_process_exit"));
    assert_eq!((&exec.args()["filename"], &exec.args()["pid"]), (&json!(system), &json!(exec.pid)));
    assert_eq!(exit.args()["comm"], "system");
    assert!(exit.has_kernel("do_exit") && exit.text("site") == "tracepoint", "{}", exit.sample);
}

/// Each of these fires again because of the walk that its hit asks for, or in that walk.
#[test]
fn tracepoints_all_over_the_kernel_let_the_thread_out() {
    let groups = [
        "sched",
        "irq",
        "ipi",
        "kmem",
        "mmap_lock",
        "raw_syscalls",
        "rcu",
        "rseq",
        "timer",
        "x86_fpu",
    ];
    let present = groups
        .into_iter()
        .filter(|group| Path::new("/sys/kernel/tracing/events").join(group).exists());
    let specs = Vec::from_iter(present.map(|group| format!("tracepoint:{group}:*")));
    let (hits, _) = probe_with(
        &[],
        &program("probes/system"),
        &Vec::from_iter(specs.iter().map(String::as_str)),
    );
    let calls = hits
        .iter()
        .filter(|hit| hit.text("function") == "raw_syscalls:sys_enter" && hit.has("write_often"));
    assert_eq!(calls.count(), 11);
}

/// Only x86-64's test kernel has BPF.
#[cfg(target_arch = "x86_64")]
#[test]
fn a_bpf_program_that_hides_hits_is_warned_of() {
    const SPECS: [&str; 2] =
        ["tracepoint:syscalls:sys_enter_openat", "tracepoint:syscalls:sys_exit_openat"];
    let hide = || {
        let mut hiding = Command::new(program("callers/kinds"));
        let mut hiding = Running::spawn(hiding.args(["hiding_hits", ""]));
        assert_eq!(hiding.read_line().trim(), "attached");
        hiding
    };
    let assert_one_warning = |messages: &str| {
        assert_eq!(messages.matches("warning:").count(), 1, "{messages}");
        assert!(messages.contains("a BPF program is on syscalls:sys_enter_openat,"), "{messages}");
    };
    let (system, hiding) = (program("probes/system"), hide());
    let (hits, messages) = probe_with(&[], &system, &SPECS);
    assert!(of(&hits, "sys_enter_openat").is_empty() && !of(&hits, "sys_exit_openat").is_empty());
    assert_one_warning(&messages);
    assert!(!messages.contains("never reached"), "{messages}");
    drop(hiding);

    let mut probing = command(&system, &SPECS);
    let mut probing =
        Running::spawn(probing.args(["-o", "/dev/null", "sh", "-c", "echo; exec sleep 1000"]));
    probing.read_line();
    let _hiding = hide();
    probing.signal(nix::sys::signal::Signal::SIGTERM);
    assert_one_warning(&probing.wait().stderr);
}

#[test]
fn a_wrong_name_is_pointed_at_with_the_nearest() {
    for (marked, words) in [
        ("tracepoint:|sched:sched_swich", "the nearest is sched:sched_switch"),
        ("tracepoint:sched:sched_switch |next_pdi", "the nearest is next_pid"),
        ("tracepoint:sched:sched_switch if |prev_stat == 1", "the nearest is prev_state"),
        ("tracepoint:syscalls:sys_enter_write if |count < 0", "never negative"),
        (
            by_arch(
                "tracepoint:sched:sched_switch |%ax",
                "tracepoint:sched:sched_switch |%x0",
                "tracepoint:sched:sched_switch |%r2",
            ),
            "no registers",
        ),
    ] {
        let refused = run(runwind("probe -e").arg(marked.replace('|', "")).arg("true"));
        refused.assert_error(1, &[words]);
        assert_eq!(
            refused.stderr.lines().last().unwrap().len(),
            marked.find('|').unwrap() + 3,
            "{refused:?}"
        );
    }
}

#[test]
fn list_has_what_tracefs_has() {
    let all = std::fs::read_to_string("/sys/kernel/tracing/available_events").unwrap();
    let mut expected = Vec::from_iter(
        all.lines()
            .filter(|name| name.starts_with("sched:"))
            .map(|name| format!("tracepoint:{name}")),
    );
    expected.sort();
    let listed = run(&mut runwind("list sched:*")).success().stdout;
    assert_eq!(
        Vec::from_iter(listed.lines().map(|line| line.split(' ').next().unwrap())),
        expected
    );
    let listed = run(&mut runwind("list fault")).success().stdout;
    assert!(listed.starts_with("page-faults ") && !listed.contains("sched_switch"), "{listed}");
    assert!(run(&mut runwind("list sys_enter_openat"))
        .success()
        .stdout
        .contains("const char * filename"));
    run(&mut runwind("list sched_swich")).assert_error(1, &["the nearest is sched:sched_switch"]);
}
