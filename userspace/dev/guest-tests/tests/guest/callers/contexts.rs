// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Requests from interrupts, the scheduler and the way back to user mode, and their teardown.

use nix::sys::signal::Signal;

use super::*;

const PARAMETERS: &str = "/sys/module/asker/parameters";

#[derive(Debug)]
pub struct Counts {
    pub asked: i64,
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    refused: i64,
    answered: i64,
    complete: i64,
    cookie_balance: i64,
}

fn counts() -> Counts {
    let text = fs::read_to_string(format!("{PARAMETERS}/counts")).unwrap();
    let numbers = Vec::from_iter(text.split_whitespace().map(|word| word.parse().unwrap()));
    let [asked, refused, answered, complete, cookie_balance] = numbers.try_into().unwrap();
    Counts { asked, refused, answered, complete, cookie_balance }
}

/// The counts, once each request has had one callback, with its own cookie.
pub fn settled() -> Counts {
    fs::write(format!("{PARAMETERS}/is_asking"), "0").unwrap();
    wait_until("each request is answered", || counts().answered >= counts().asked);
    let counts = counts();
    assert_eq!((counts.answered, counts.cookie_balance), (counts.asked, 0));
    counts
}

fn call_getppid(times: u32) {
    run(Command::new(program("callers/direct")).arg(times.to_string())).success();
}

/// perl runs `script` on CPU 0, and the requests from `place` begin on `cpu`.
fn assert_whole_from(place: &str, cpu: u32, script: &str) {
    let folder = scratch();
    let running = serving_agent(folder.path());
    let mut perl = Command::new("perl");
    let mut perl = Running::spawn(perl.args(["-le", &format!("$| = 1; print; {script}")]));
    perl.read_line();
    // The timer stays on the CPU that the module is loaded on.
    for (cpu, pid) in [(0, perl.pid()), (cpu, std::process::id())] {
        run(Command::new("taskset").args(["-apc", &cpu.to_string(), &pid.to_string()])).success();
    }
    let _everywhere = Undo(format!("taskset -ap ffff {}", std::process::id()));
    let _asker = load_caller("asker", &format!("where={place} comm=perl"));
    wait_until("there are many requests", || counts().asked >= 300);
    let counts = settled();
    assert_eq!(counts.complete, counts.asked);
    stop_agent(running);
}

#[test]
fn a_timer_gets_whole_stacks() {
    assert_whole_from("timer", 0, "1 while 1");
}

#[test]
fn the_scheduler_gets_whole_stacks() {
    assert_whole_from("sched_switch", 0, "select undef, undef, undef, 1e-4 while 1");
}

/// The script's system calls let them come in the kernel too, and in its entry code.
#[cfg(target_arch = "x86_64")]
#[test]
fn nmis_get_whole_stacks() {
    assert_whole_from("nmi", 1, "getppid while 1");
}

/// Elsewhere a kprobe turns interrupts off.
#[cfg(target_arch = "x86_64")]
#[test]
fn each_of_many_equal_system_calls_has_its_stack() {
    let _asker = load_caller("asker", &format!("where={GETPPID} comm=direct"));
    call_getppid(500);
    let counts = settled();
    assert_eq!((counts.asked, counts.refused), (500, 0));
}

/// A request there comes after each walk, so the program would never run again if all were taken.
#[test]
fn requests_on_the_way_out_let_the_thread_go() {
    // QEMU's x86 can run a busy function's breakpoint after another CPU has removed it.
    let others = "for cpu in /sys/devices/system/cpu/cpu[1-9]*/online; do [ ! -e $cpu ] || echo";
    let _alone = cfg!(target_arch = "x86_64").then(|| {
        run(Command::new("sh").args(["-c", &format!("{others} 0 >$cpu; done")])).success();
        Undo(format!("{others} 1 >$cpu; done"))
    });
    let on_x86 = by_arch(&["switch_fpu_return"][..], &[], &[]);
    for place in ["task_work_run", "sched_switch", "schedule"].iter().chain(on_x86) {
        let _asker = load_caller("asker", &format!("where={place} comm=perl sleeps=1"));
        let naps = "select undef, undef, undef, 0.01 for 1..20";
        run(Command::new("perl").args(["-e", naps])).success();
        assert!(settled().asked > 0, "{place}");
    }
}

#[test]
fn a_killed_agent_leaves_no_request_unanswered() {
    let folder = scratch();
    let running = serving_agent(folder.path());
    running.signal(Signal::SIGSTOP);
    wait_for_state(running.pid(), 'T');
    let _asker = load_caller("asker", &format!("where={GETPPID} comm=direct"));
    call_getppid(5000);
    // No more than the limit wait, and the rest have come with the module's own frames.
    assert!((5000 - 4096..5000).contains(&counts().answered), "{:?}", counts());
    drop(running);
    let counts = settled();
    assert_eq!((counts.asked, counts.complete), (5000, 0));
}

#[test]
fn a_caller_and_the_module_unload_while_threads_sleep_on_their_requests() {
    let folder = scratch();
    for round in 0..4 {
        let running = (round % 2 == 1).then(|| serving_agent(folder.path()));
        let asker = load_caller("asker", "where=sched_switch sleeps=1");
        let sleeper = Running::spawn(Command::new("sleep").arg("1000"));
        let _busy = Running::spawn(Command::new("sh").args(["-c", "while :; do /bin/true; done"]));
        wait_for_state(sleeper.pid(), 'S');
        wait_until("there are many answers, and more requests", || {
            let Counts { asked, answered, .. } = counts();
            (100..asked).contains(&answered)
        });
        drop((asker, running));
        unload_module();
        load_module("");
    }
}
