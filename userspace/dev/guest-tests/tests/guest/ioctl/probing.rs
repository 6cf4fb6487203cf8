// SPDX-License-Identifier: GPL-2.0 OR MIT

//! WATCH and ATTACH.

use std::hint::black_box;
use std::time::Duration;

use nix::libc;
use nix::sys::wait::{waitpid, WaitStatus};
use nix::unistd::Pid;
use runwind_client::{
    uapi, Errno, Place, ProbeOptions, Record, Records, Session, Step, Target, Value,
};

use super::refusal;
use crate::support::by_arch;

pub const OWN_THREAD: Target = Target::Thread { tid: 0, inherit: false, on_exec: false };
const NUMBER: (u32, u64) = (uapi::RUST_UNWIND_STEP_NUMBER, 0);
const ZERO: (u32, u64) = (uapi::RUST_UNWIND_STEP_CONSTANT, 0);

/// A check for overflow would make it begin with a push, which `failing_allocations` cannot probe.
#[inline(never)]
extern "C" fn probed(number: u64) -> u64 {
    black_box(number).wrapping_add(1)
}

pub fn call(number: u64) {
    assert_eq!(black_box(probed as extern "C" fn(u64) -> u64)(number), number + 1);
}

pub fn place() -> Place {
    Place::User(probed as *const () as u64)
}

pub fn steps(list: &[(u32, u64)]) -> Vec<Step> {
    list.iter().map(|&(operation, operand)| Step { operation, reserved: 0, operand }).collect()
}

#[test]
fn hits_of_watched_threads_carry_their_values_until_the_stop() {
    let session = Session::open().unwrap();
    let argument = (uapi::RUST_UNWIND_STEP_REGISTER, by_arch(5, 0, 2));
    let list = [
        argument,
        (uapi::RUST_UNWIND_STEP_REQUIRE, 0),
        argument,
        NUMBER,
        ZERO,
        (uapi::RUST_UNWIND_STEP_USER_STRING, 8),
    ];
    session.watch(OWN_THREAD).unwrap();
    session.attach(place(), 77, &steps(&list)).unwrap();
    [5, 0].into_iter().for_each(call);
    std::thread::spawn(|| call(6)).join().unwrap();
    call(7);
    session.stop().unwrap();
    call(8);

    let (mut buffer, mut numbers, mut cookies) = (Vec::new(), Vec::new(), [Vec::new(), Vec::new()]);
    for record in Records::new(session.read(&mut buffer, Duration::ZERO).unwrap()) {
        match record.unwrap() {
            Record::Hit(hit) => {
                let [Value::Whole(number), Value::Fault] = hit.values.collect::<Vec<_>>()[..]
                else {
                    panic!()
                };
                numbers.push((hit.probe, u64::from_ne_bytes(number.try_into().unwrap())));
                cookies[0].push(hit.sample.fields.cookie);
            }
            Record::Trace(trace) => cookies[1].push(trace.fields.cookie),
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(numbers, [(77, 5), (77, 7)]);
    assert_eq!(cookies[0], cookies[1]);
}

#[test]
fn an_unwatched_child_in_the_same_memory_takes_no_breakpoint_away() {
    extern "C" fn child(_: *mut libc::c_void) -> i32 {
        call(1);
        0
    }
    let session = Session::open().unwrap();
    session.watch(OWN_THREAD).unwrap();
    session.attach(place(), 0, &[]).unwrap();
    let (mut stack, flags) =
        (vec![0u128; 4096], libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD);
    // SAFETY: The child has a stack of its own, only computes, and has ended when the call returns.
    let pid = unsafe {
        libc::clone(child, stack.as_mut_ptr_range().end.cast(), flags, std::ptr::null_mut())
    };
    assert_eq!(waitpid(Pid::from_raw(pid), None), Ok(WaitStatus::Exited(Pid::from_raw(pid), 0)));
    call(2);
    assert_eq!(session.counters().unwrap().samples, 1);
}

#[test]
fn each_bad_request_has_its_errno() {
    let session = Session::open().unwrap();
    let with = |list: &[(u32, u64)]| refusal(session.attach(place(), 0, &steps(list)));
    assert_eq!(with(&[NUMBER]), Errno::EINVAL);
    assert_eq!(with(&[(0, 0)]), Errno::EINVAL);
    assert_eq!(with(&[(uapi::RUST_UNWIND_STEP_REGISTER, 32), NUMBER]), Errno::EINVAL);
    assert_eq!(with(&[ZERO, (uapi::RUST_UNWIND_STEP_LOAD_KERNEL, 8), NUMBER]), Errno::EINVAL);
    assert_eq!(with(&[ZERO, NUMBER].repeat(33)), Errno::ERANGE);
    assert_eq!(with(&[ZERO; 513]), Errno::ERANGE);

    let at = |place| refusal(session.attach(place, 0, &[]));
    assert_eq!(at(Place::User(0)), Errno::EFAULT);
    assert_eq!(at(Place::User(&raw const session as u64)), Errno::ENOENT);
    assert_eq!([at(Place::Kernel(8)), at(Place::KernelReturn(8))], [Errno::EOPNOTSUPP; 2]);

    session.watch(OWN_THREAD).unwrap();
    assert_eq!(refusal(session.watch(OWN_THREAD)), Errno::EEXIST);
    session.attach(place(), 0, &[]).unwrap();
    assert_eq!(refusal(session.watch(Target::AllCpus)), Errno::EBUSY);
}

/// The values of each hit in the ring, which must be numbers, and whether it has a stack.
fn numbers_of_hits(session: &Session) -> Vec<(Vec<u64>, bool)> {
    let number = |value| match value {
        Value::Whole(bytes) => u64::from_ne_bytes(bytes.try_into().unwrap()),
        other => panic!("{other:?}"),
    };
    let records = crate::support::take_records(session);
    let hits = Records::new(&records).filter_map(|record| match record.unwrap() {
        Record::Hit(hit) => Some((hit.values.map(number).collect(), hit.sample.fields.cookie != 0)),
        _ => None,
    });
    hits.collect()
}

#[test]
fn keys_last_from_hit_to_hit_and_a_full_store_loses_the_hit() {
    use uapi::{
        RUST_UNWIND_STEP_CONSTANT as CONSTANT, RUST_UNWIND_STEP_KEEP as KEEP,
        RUST_UNWIND_STEP_TAKE as TAKE,
    };
    let (session, argument) =
        (Session::open().unwrap(), (uapi::RUST_UNWIND_STEP_REGISTER, by_arch(5, 0, 2)));
    let list = [argument, (TAKE, 0), NUMBER, argument, (CONSTANT, 9), (KEEP, 0)];
    session.watch(OWN_THREAD).unwrap();
    let options = ProbeOptions { no_stack: true, key_count: 16, ..ProbeOptions::default() };
    session.attach_with(place(), 0, &steps(&list), options).unwrap();
    (1..=17).chain([3]).for_each(call);
    session.stop().unwrap();
    assert_eq!(
        numbers_of_hits(&session),
        [vec![(vec![0], false); 16], vec![(vec![9], false)]].concat()
    );
    let counters = session.counters().unwrap();
    assert_eq!((counters.samples_lost, counters.walks), (1, 0));
}

#[test]
fn a_hit_that_is_ruled_out_costs_no_walk_and_no_record() {
    let session = Session::open().unwrap();
    session.watch(OWN_THREAD).unwrap();
    session.attach(place(), 0, &steps(&[ZERO, (uapi::RUST_UNWIND_STEP_REQUIRE, 0)])).unwrap();
    (0..10).for_each(call);
    let counters = session.counters().unwrap();
    assert_eq!((counters.samples, counters.walks), (0, 0));
}

#[test]
fn a_kprobe_of_tracefs_is_no_tracepoint() {
    let tracefs = |name| format!("/sys/kernel/tracing/{name}");
    std::fs::write(tracefs("kprobe_events"), "p:own/opening do_sys_openat2\n").unwrap();
    let id = std::fs::read_to_string(tracefs("events/own/opening/id")).unwrap();
    let place = Place::Tracepoint(id.trim().parse().unwrap());
    let outcome = Session::open().unwrap().attach_with(place, 0, &[], ProbeOptions::default());
    let listed = crate::support::run(&mut crate::support::runwind("list own:*"));
    std::fs::write(tracefs("kprobe_events"), "").unwrap();
    assert_eq!(refusal(outcome), Errno::EOPNOTSUPP);
    listed.assert_error(1, &["no event matches"]);
}

#[test]
fn what_does_not_fit_a_tracepoint_or_a_semaphore_is_refused() {
    let session = Session::open().unwrap();
    let id = std::fs::read_to_string("/sys/kernel/tracing/events/sched/sched_switch/id").unwrap();
    let tracepoint = Place::Tracepoint(id.trim().parse().unwrap());
    let refuse =
        |place, list: &[_], options| refusal(session.attach_with(place, 0, &steps(list), options));
    let (plain, Place::User(address)) = (ProbeOptions::default(), place()) else { unreachable!() };
    assert_eq!(refuse(Place::Tracepoint(1 << 40), &[], plain), Errno::EOPNOTSUPP);
    assert_eq!(
        refuse(tracepoint, &[(uapi::RUST_UNWIND_STEP_REGISTER, 0), NUMBER], plain),
        Errno::EINVAL
    );
    assert_eq!(refuse(tracepoint, &[], ProbeOptions { semaphore: 2, ..plain }), Errno::EINVAL);
    for semaphore in [2, address | 1] {
        assert_eq!(refuse(place(), &[], ProbeOptions { semaphore, ..plain }), Errno::EINVAL);
    }
    assert_eq!(refuse(place(), &[], ProbeOptions { key_count: u32::MAX, ..plain }), Errno::ERANGE);
    assert_eq!(
        refuse(place(), &[(uapi::RUST_UNWIND_STEP_AFTERWARDS, 0), ZERO, NUMBER], plain),
        Errno::EINVAL
    );
}
