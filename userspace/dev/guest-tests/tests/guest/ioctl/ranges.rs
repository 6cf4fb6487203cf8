// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Ranges, as a JIT compiler registers them, and how long they last.

use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc;
use runwind_client::uapi::{
    RUST_UNWIND_END_NO_UNWIND_DATA as NO_UNWIND_DATA, RUST_UNWIND_END_OUTERMOST as OUTERMOST,
};
use runwind_client::{Errno, Record, Records, Session};

use super::refusal;
use super::stub::{section, text, unwind, Pages, PAGE};
use crate::support::in_child;

const DESCRIBED: (u32, u32) = (2, OUTERMOST);
const UNDESCRIBED: (u32, u32) = (1, NO_UNWIND_DATA);

/// The ranges that a hand-off of thread `tid` lists.
fn ranges_of(tid: u32) -> Vec<u64> {
    let (session, mut buffer) = (Session::open().unwrap(), Vec::new());
    loop {
        session.unwind_thread(tid).unwrap();
        let batch = session.read(&mut buffer, std::time::Duration::from_secs(1)).unwrap();
        for record in Records::new(batch) {
            let Ok(Record::Trace(trace)) = record else { continue };
            let Some(handoff) = trace.handoff() else { continue };
            let section = |record| match record {
                Ok(Record::Mapping(mapping)) if mapping.section != 0 => Some(mapping.start),
                _ => None,
            };
            return handoff.filter_map(section).collect();
        }
    }
}

#[test]
fn a_range_serves_other_sessions_until_it_is_unregistered_or_closed() {
    let (owner, other) = (Session::open().unwrap(), Session::open().unwrap());
    let stack = Pages::anonymous(1).into_stack();
    assert_eq!(unwind(&other, stack.address), UNDESCRIBED);

    let _first = Pages::anonymous(1).registered(&owner);
    assert_eq!(unwind(&other, stack.address), DESCRIBED);
    assert_eq!(refusal(other.unregister_range(text().start)), Errno::ENOENT);
    owner.unregister_range(text().start).unwrap();
    assert_eq!(unwind(&other, stack.address), UNDESCRIBED);

    let _second = Pages::anonymous(1).registered(&owner);
    assert_eq!(unwind(&other, stack.address), DESCRIBED);
    drop(owner);
    assert_eq!(unwind(&other, stack.address), UNDESCRIBED);
}

#[test]
fn ranges_may_touch_but_not_overlap() {
    let (session, pages, section) = (Session::open().unwrap(), Pages::anonymous(1), section(0));
    let register =
        |start, end| session.register_range(pages.address + start..pages.address + end, &section);
    register(100, 200).unwrap();
    for (start, end) in [(100, 200), (50, 101), (199, 300), (120, 130), (0, 300)] {
        assert_eq!(refusal(register(start, end)), Errno::EEXIST);
    }
    register(0, 100).unwrap();
    register(200, 300).unwrap();
    assert_eq!(refusal(register(400, 400)), Errno::EINVAL);
    assert_eq!(refusal(session.register_range(0..16, &section)), Errno::EFAULT);
    assert_eq!(refusal(session.unregister_range(pages.address + 101)), Errno::ENOENT);
}

#[test]
fn a_forked_child_registers_for_itself() {
    let session = Session::open().unwrap();
    let (_section, stack) =
        (Pages::anonymous(1).registered(&session), Pages::anonymous(1).into_stack());
    in_child(|| {
        let inherited = unwind(&session, stack.address);
        let _own = Pages::anonymous(1).registered(&session);
        let registered = unwind(&session, stack.address);
        session.unregister_range(text().start).unwrap();
        assert_eq!((inherited, registered), (UNDESCRIBED, DESCRIBED));
    });
    assert_eq!(unwind(&session, stack.address), DESCRIBED);
}

#[test]
fn a_range_does_not_survive_exec_though_its_descriptor_does() {
    let session = std::sync::Arc::new(Session::open().unwrap());
    let _ours = Pages::anonymous(1).registered(&session);
    assert_eq!(ranges_of(std::process::id()), [text().start]);

    let (theirs, bytes) = (session.clone(), section(0));
    let register_everything = move || {
        // SAFETY: It only clears close-on-exec.
        unsafe { libc::fcntl(theirs.as_fd().as_raw_fd(), libc::F_SETFD, 0) };
        // A file's range would not apply to other files anyway, so this starts in anonymous memory.
        let anonymous = std::mem::ManuallyDrop::new(Pages::anonymous(1));
        theirs.register_range(anonymous.address..1 << 62, &bytes).map_err(std::io::Error::other)
    };
    // SAFETY: The closure only makes system calls.
    let mut child =
        unsafe { Command::new("sleep").arg("1000").pre_exec(register_everything) }.spawn().unwrap();
    let ranges = ranges_of(child.id());
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(ranges, [0u64; 0]);
}

#[test]
fn a_range_does_not_apply_to_a_file_that_replaces_its_code() {
    let (session, code, section) = (Session::open().unwrap(), Pages::anonymous(1), section(0));
    code.change_last(libc::mprotect, libc::PROT_READ | libc::PROT_EXEC);
    session.register_range(code.address..code.address + PAGE as u64, &section).unwrap();
    assert_eq!(ranges_of(std::process::id()), [code.address]);

    let file = std::fs::File::open(std::env::current_exe().unwrap()).unwrap();
    let (access, flags) = (libc::PROT_READ | libc::PROT_EXEC, libc::MAP_PRIVATE | libc::MAP_FIXED);
    // SAFETY: It replaces a page of ours that nothing refers to.
    let mapped = unsafe { libc::mmap(code.address as _, PAGE, access, flags, file.as_raw_fd(), 0) };
    assert_eq!(mapped as u64, code.address);
    assert_eq!(ranges_of(std::process::id()), [0u64; 0]);
}

#[test]
fn a_profiler_sees_through_the_example_s_generated_code() {
    use crate::support::{program, run, runwind, scratch, Sample, MAIN};

    let folder = scratch();
    let output = folder.path().join("out.jsonl");
    let mut checked = 0;
    // It works by the clock, so a guest that was held up gets few samples from one run.
    for _ in 0..50 {
        run(runwind("record -o").arg(&output).arg(program("ioctl/jit"))).success();
        let samples = std::fs::read_to_string(&output).unwrap();
        for sample in samples.lines().map(Sample::parse).filter(|it| it.has("work")) {
            sample.assert_chain(&format!("{MAIN};generated;work;**"));
            assert_eq!(sample.frame("main").method, "sframe", "{sample}");
            checked += 1;
        }
        if checked >= 30 {
            return;
        }
    }
    panic!("only {checked} samples were in work");
}
