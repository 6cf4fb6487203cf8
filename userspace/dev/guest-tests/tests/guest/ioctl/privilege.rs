// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Without CAP_SYS_ADMIN, a caller reaches only its own address space.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use nix::libc;
use runwind_client::{uapi, Errno, Event, Place, Rate, Session, Target};

use super::refusal;
use super::stub::{text, unwind, Pages};

/// Runs `act` in a thread that is still root, and so can open the device, but has no capability.
pub fn unprivileged<T: Send>(act: impl FnOnce() -> T + Send) -> T {
    const VERSION_3: u32 = 0x2008_0522;
    let without = || {
        // SAFETY: The arrays are the header and the two empty sets that the call reads.
        assert_eq!(unsafe { libc::syscall(libc::SYS_capset, &[VERSION_3, 0], &[0u32; 6]) }, 0);
        act()
    };
    std::thread::scope(|scope| scope.spawn(without).join().unwrap())
}

pub fn assert_reaches_nothing_else(session: &Session) {
    let own_thread = Target::Thread { tid: 0, inherit: false, on_exec: false };
    let (object, _) = session.find_object(text().start).unwrap();
    assert_eq!(refusal(session.start(Target::AllCpus, 99)), Errno::EPERM);
    assert_eq!(refusal(session.start(own_thread, 99)), Errno::EPERM);
    let faults = session.start_event(own_thread, Event::PAGE_FAULTS, Rate::Period(1));
    assert_eq!(refusal(faults), Errno::EPERM);
    assert_eq!(refusal(session.start_waits(own_thread)), Errno::EPERM);
    assert_eq!(refusal(session.sweep_waits(false)), Errno::EPERM);
    assert_eq!(refusal(session.filter(&[0], None)), Errno::EPERM);
    assert_eq!(refusal(session.watch(own_thread)), Errno::EPERM);
    assert_eq!(refusal(session.attach(Place::User(text().start), 0, &[])), Errno::EPERM);
    assert_eq!(refusal(session.unwind_thread(1)), Errno::EPERM);
    assert_eq!(refusal(session.open_object(object)), Errno::EPERM);
    assert_eq!(refusal(session.describe_interpreter(object, 0, &[], &[])), Errno::EPERM);
    assert_eq!(refusal(session.describe_ranges(0, &[], &[])), Errno::EPERM);
    assert_eq!(refusal(session.retire_objects(Duration::ZERO)), Errno::EPERM);
    assert_eq!(refusal(session.forget_object(object)), Errno::EPERM);
    assert_eq!(refusal(session.read(&mut Vec::new(), Duration::ZERO)), Errno::EPERM);
}

#[test]
fn only_root_may_open_the_device() {
    assert_eq!(std::fs::metadata("/dev/rust_unwind").unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn an_unprivileged_caller_unwinds_itself_and_nothing_else() {
    unprivileged(|| {
        let session = Session::open().unwrap();
        let _section = Pages::anonymous(1).registered(&session);
        let stack = Pages::anonymous(1).into_stack();
        assert_eq!(unwind(&session, stack.address), (2, uapi::RUST_UNWIND_END_OUTERMOST));
        assert_reaches_nothing_else(&session);
    });
}

#[test]
fn a_descriptor_passes_no_privilege_in_either_direction() {
    let privileged = Session::open().unwrap();
    unprivileged(|| assert_reaches_nothing_else(&privileged));
    assert_reaches_nothing_else(&unprivileged(|| Session::open().unwrap()));
}
