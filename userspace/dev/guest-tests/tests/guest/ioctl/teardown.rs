// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Closing a session frees all of it.

use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::mpsc::channel;

use nix::libc;
use runwind_client::{Session, Target};

use crate::support::{load_module, unload_module, wait_until, wait_until_module_is_unused};

#[test]
fn a_walk_pending_on_a_sleeping_thread_does_not_keep_the_module() {
    const CAPACITY: usize = 32 << 20;
    let session = Session::open().unwrap();
    let (reader, mut writer) = std::io::pipe().unwrap();
    // SAFETY: The call takes no pointer.
    assert!(unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_SETPIPE_SZ, CAPACITY) } > 0);

    // One write is sampled while it fills the pipe, and then sleeps without having returned.
    let ((send_tid, tid), (go, wait)) = (channel(), channel());
    let sleeper = std::thread::spawn(move || {
        send_tid.send(nix::unistd::gettid().as_raw() as u32).unwrap();
        wait.recv().unwrap();
        writer.write(&vec![0; CAPACITY + 1])
    });
    let tid = tid.recv().unwrap();
    session.start(Target::Thread { tid, inherit: false, on_exec: false }, 2000).unwrap();
    go.send(()).unwrap();
    let place = || std::fs::read_to_string(format!("/proc/self/task/{tid}/wchan")).unwrap();
    wait_until("it sleeps", || place().contains("pipe_write"));
    assert_eq!(session.counters().unwrap().walks_pending, 1);

    drop(session);
    unload_module();
    drop(reader);
    assert_eq!(sleeper.join().unwrap().unwrap(), CAPACITY);
    load_module("");
}

#[test]
fn closing_with_requests_in_flight_leaves_nothing() {
    for _ in 0..10 {
        let session = Session::open().unwrap();
        session.start(Target::AllCpus, 2000).unwrap();
        for tid in [0, 1, 2].repeat(10) {
            session.unwind_thread(tid).unwrap();
        }
    }
    wait_until_module_is_unused();
}
