// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind stack`.

use std::process::Command;

use nix::libc;
use nix::sys::signal::Signal;

use crate::support::*;

/// On arm64, `epoll_wait` only jumps to `epoll_pwait`.
const WAITING: &str =
    by_arch("await_input;epoll_wait;**", "await_input;epoll_pwait;**", "await_input;epoll_wait;**");

/// `programs/stack/waiters.c`, with all of its threads asleep.
struct Waiters {
    running: Running,
    pid: u32,
    switches: Vec<String>,
}

impl Waiters {
    fn start(threads: usize) -> Self {
        Self::spawn(Command::new(program("stack/waiters")).arg(threads.to_string()))
    }

    fn spawn(command: &mut Command) -> Self {
        let mut running = Running::spawn(command);
        let pid = running.ready();
        for tid in threads_of(pid) {
            wait_for_sleep_in(tid, EPOLL_WAIT);
        }
        Self { switches: switches(pid), running, pid }
    }

    /// No thread has so much as woken, and none sees EINTR or a signal.
    fn assert_undisturbed(mut self) {
        assert_eq!(switches(self.pid), self.switches);
        self.running.wait().success();
    }

    fn assert_stacks(&self, groups: &[Group]) {
        let [main, others] = groups else { panic!("there are {} groups", groups.len()) };
        assert_eq!([&main.tids[..], &others.tids].concat(), threads_of(self.pid));
        main.stack.assert_chain(&format!("{MAIN};{WAITING}"));
        others.stack.assert_chain(&format!("*;*;waiter;{WAITING}"));
        for Group { state, stack, .. } in groups {
            assert!(state.starts_with('S') && stack.has_kernel("sys_epoll_"), "{state} {stack}");
        }
    }
}

fn wait_for_sleep_in(tid: u32, system_call: libc::c_long) {
    let is_inside = || proc_file(tid, "syscall").starts_with(&format!("{system_call} "));
    wait_until("it sleeps", || {
        is_inside() && status_field(tid, "State").starts_with('S') && is_inside()
    });
}

/// How often each thread has gone to sleep.
fn switches(pid: u32) -> Vec<String> {
    threads_of(pid).into_iter().map(|tid| status_field(tid, "voluntary_ctxt_switches")).collect()
}

#[test]
fn running_thread() {
    let mut target = Running::spawn(Command::new(program("files/chain")).arg("1000000"));
    let pid = target.pid();
    // It first has to get as far as its work.
    wait_until("it works", || stacks_now(pid, "")[0].stack.has("work_for"));
    for _ in 0..3 {
        stacks_now(pid, "")[0].stack.assert_chain(&format!("{MAIN};outer;middle;work_for;**"));
    }
    assert!(!target.has_exited());
}

#[test]
fn blocked_threads_are_grouped_and_not_disturbed() {
    let waiters = Waiters::start(40);
    waiters.assert_stacks(&stacks_now(waiters.pid, ""));
    waiters.assert_undisturbed();
}

#[test]
fn text_shows_each_group_once_with_kernel_frames_first() {
    let waiters = Waiters::start(3);
    let tids = Vec::from_iter(threads_of(waiters.pid).iter().map(u32::to_string));
    // Any thread names the process.
    let text = run(runwind("stack --timeout 300").arg(&tids[2])).success().stdout;
    let (main, others) = text.split_once("\n\n").expect(&text);
    assert!(main.starts_with(&format!("thread {}: waiters, S", tids[0])), "{text}");
    assert!(
        others.starts_with(&format!("3 threads {}: waiters, S", tids[1..].join(" "))),
        "{text}"
    );
    for (group, caller) in [(main, " main+"), (others, " waiter+")] {
        let places =
            [&format!("  k {SYSTEM_CALL}+"), " await_input+", caller].map(|it| group.find(it));
        assert!(places[0].is_some() && places.is_sorted(), "{text}");
    }
    assert_eq!(text.matches(" await_input+").count(), 2, "{text}");
}

#[test]
fn vfork_parent_in_d_state() {
    let mut target = Running::spawn(&mut Command::new(program("stack/vfork_parent")));
    let pid = target.ready();
    wait_for_state(pid, 'D');
    let Group { state, stack, .. } = &stacks_now(pid, "")[0];
    stack.assert_chain(&format!("{MAIN};spawn;vfork"));
    assert!(state.starts_with('D') && stack.has_kernel(SYS_VFORK), "{state} {stack}");
    target.wait().success();
}

#[test]
fn stopped_process_stays_stopped() {
    let mut target = Running::spawn(&mut Command::new(program("files/chain")));
    let pid = target.ready();
    target.signal(Signal::SIGSTOP);
    wait_for_state(pid, 'T');
    let Group { state, stack, .. } = &stacks_now(pid, "")[0];
    stack.assert_chain(&format!("{MAIN};outer;middle;**"));
    assert!(state.starts_with('T') && stack.has_kernel("get_signal"), "{state} {stack}");
    assert!(status_field(pid, "State").starts_with('T'));
    target.signal(Signal::SIGCONT);
    target.wait().success();
}

const DOZING: &str = "doze;nanosleep;clock_nanosleep";

#[test]
fn restarted_system_call() {
    let mut target = Running::spawn(&mut Command::new(program("stack/sleeper")));
    let pid = target.ready();
    wait_for_sleep_in(pid, libc::SYS_clock_nanosleep);
    target.signal(Signal::SIGSTOP);
    wait_for_state(pid, 'T');
    target.signal(Signal::SIGCONT);
    wait_for_sleep_in(pid, libc::SYS_restart_syscall);
    let stack = &stacks_now(pid, "")[0].stack;
    stack.assert_chain(&format!("{MAIN};{DOZING};**"));
    assert!(stack.user.iter().all(|frame| frame.object != "[vdso]"), "{stack}");
}

/// Nothing in its registers or its stack tells where the call was made.
#[cfg(target_arch = "s390x")]
#[test]
fn system_call_that_is_about_to_restart_in_the_vdso() {
    let mut tracer = Running::spawn(Command::new(program("stack/sleeper")).arg("held"));
    let stack = &stacks_now(tracer.ready(), "")[0].stack;
    stack.assert_chain(&format!("{MAIN};{DOZING};**"));
    assert!(stack.user.iter().all(|frame| frame.object != "[vdso]"), "{stack}");
    tracer.wait().success();
}

#[test]
fn under_strace() {
    let mut strace = Command::new("strace");
    let waiters =
        Waiters::spawn(strace.args(["-fo", "/dev/null"]).arg(program("stack/waiters")).arg("2"));
    assert_eq!(status_field(waiters.pid, "TracerPid"), waiters.running.pid().to_string());
    waiters.assert_stacks(&stacks_now(waiters.pid, ""));
    waiters.assert_undisturbed();
}

#[test]
fn held_by_its_tracer() {
    let mut strace = Command::new("strace");
    let mut strace = Running::spawn(strace.args(["-o", "/dev/null"]).arg(program("files/chain")));
    let pid = strace.ready();
    strace.signal(Signal::SIGSTOP);
    wait_for_state(strace.pid(), 'T');
    wait_for_state(pid, 't');
    let Group { state, stack, .. } = &stacks_now(pid, "")[0];
    stack.assert_chain(&format!("{MAIN};outer;middle;**"));
    assert!(state.starts_with('t') && stack.has_kernel("ptrace_"), "{state} {stack}");
    strace.signal(Signal::SIGCONT);
    strace.wait().success();
}

#[test]
fn kernel_thread() {
    const KTHREADD: u32 = 2;
    let stack = &stacks_now(KTHREADD, "")[0].stack;
    assert!(stack.complete.is_none() && stack.has_kernel("kthreadd"), "{stack}");
}

/// Runs `test` on waiters whose program is on a file system that has stopped answering.
fn with_hung_file_system(test: impl FnOnce(u32)) {
    let fuse = Fuse::serving(&program("stack/waiters"), 0);
    let waiters = Waiters::spawn(Command::new(fuse.file("waiters")).arg("2"));
    fuse.while_it_hangs(|| test(waiters.pid));
    waiters.assert_stacks(&stacks_now(waiters.pid, ""));
    waiters.assert_undisturbed();
}

#[test]
fn deadline_ends_the_wait_for_a_hung_file_system() {
    with_hung_file_system(|pid| {
        let mut stack = Running::spawn(&mut runwind(&format!("stack --json --timeout 1 {pid}")));
        wait_until("runwind has exited", || stack.has_exited());
        let finished = stack.wait();
        finished.assert_error(1, &["in time", "--timeout"]);
        let groups = parse_groups(pid, &finished.stdout);
        assert_eq!(groups.iter().map(|group| group.tids.len()).sum::<usize>(), 3);
        assert!(groups.iter().all(|group| group.stack.complete == Some(false)));
    });
}

#[test]
fn killed_while_it_hangs() {
    with_hung_file_system(|pid| {
        let mut stack = Running::spawn(&mut runwind(&format!("stack --timeout 1000 {pid}")));
        wait_until("runwind waits for the file system", || {
            threads_of(stack.pid()).into_iter().any(|tid| proc_file(tid, "stack").contains("fuse"))
        });
        stack.signal(Signal::SIGKILL);
        assert_eq!(stack.wait().status.code(), None);
    });
}

/// strace delivers the SIGKILL, at ioctls from the first request to well into the answers.
#[test]
fn killed_between_requests() {
    let waiters = Waiters::start(60);
    for ioctl in [5, 12, 20, 50] {
        let mut strace = Command::new("strace");
        strace.args(["-fo", "/dev/null", "--trace=ioctl"]);
        strace.arg(format!("--inject=ioctl:signal=KILL:when={ioctl}"));
        let finished =
            run(strace.args(["runwind", "stack", "--timeout=300", &waiters.pid.to_string()]));
        assert_eq!(finished.status.code(), None, "it was not killed: {finished:?}");
    }
    waiters.assert_stacks(&stacks_now(waiters.pid, ""));
    waiters.assert_undisturbed();
}

#[test]
fn a_stack_is_complete_among_thousands_of_executable_mappings() {
    let mut crowded = Running::spawn(&mut Command::new(program("record/crowded")));
    let pid = crowded.ready();
    wait_for_state(pid, 'S');
    stacks_now(pid, "")[0].stack.assert_chain("_start;*;*;main;wait_in_libc;**");
}
