// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What an ordinary user gets from a device that everyone may open.

use std::fs::{self, File, Permissions};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::libc;
use runwind_client::{uapi, Errno, Place, Record, Records, Session, Target};

use crate::ioctl::privilege::assert_reaches_nothing_else;
use crate::ioctl::refusal;
use crate::ioctl::stub::{text, unwind, Pages, PAGE};
use crate::support::*;

/// Runs `test` as [`NOBODY`], who may open the device.
#[track_caller]
fn as_a_user(test: impl FnOnce()) {
    let _undo = open_device_to_all();
    in_child(|| {
        become_nobody();
        test();
    });
}

fn assert_unwinds_only_itself(session: &Session) {
    let _section = Pages::anonymous(1).registered(session);
    let stack = Pages::anonymous(1).into_stack();
    assert_eq!(unwind(session, stack.address), (2, uapi::RUST_UNWIND_END_OUTERMOST));

    let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
    let before = descriptors();
    assert_reaches_nothing_else(session);
    for tid in [std::process::id(), std::os::unix::process::parent_id()] {
        let target = Target::Thread { tid, inherit: true, on_exec: false };
        assert_eq!(refusal(session.start(target, 99)), Errno::EPERM);
        assert_eq!(refusal(session.watch(target)), Errno::EPERM);
        assert_eq!(refusal(session.unwind_thread(tid)), Errno::EPERM);
    }
    assert_eq!(refusal(session.attach(Place::Kernel(text().start), 0, &[])), Errno::EPERM);
    assert_eq!(descriptors(), before);
    assert_eq!(session.counters().unwrap().samples, 0);
}

#[test]
fn a_user_unwinds_only_themselves() {
    as_a_user(|| assert_unwinds_only_itself(&Session::open().unwrap()));
}

#[test]
fn root_in_a_user_namespace_gains_nothing() {
    let from_outside = Session::open().unwrap();
    as_a_user(|| {
        // SAFETY: The call takes no pointer.
        assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWUSER) }, 0);
        fs::write("/proc/self/uid_map", format!("0 {NOBODY} 1")).unwrap();
        let me = std::process::id();
        assert!(status_field(me, "Uid").starts_with("0\t0\t"));
        assert_ne!(hex(&status_field(me, "CapEff")) & (1 << 21), 0, "no CAP_SYS_ADMIN");
        assert_unwinds_only_itself(&Session::open().unwrap());
        assert_unwinds_only_itself(&from_outside);
    });
}

#[test]
fn a_user_learns_no_kernel_address() {
    let kernel = kernel_symbol("schedule");
    as_a_user(|| {
        let session = Session::open().unwrap();
        let _section = Pages::anonymous(1).registered(&session);
        // Nor does the answer tell a mapped kernel address from another.
        for address in [kernel & !15, u64::MAX - 15] {
            assert_eq!(refusal(session.find_object(address)), Errno::EFAULT);
            assert_eq!(unwind(&session, address), (1, uapi::RUST_UNWIND_END_UNREADABLE_MEMORY));
            let mut stack = Pages::anonymous(1);
            stack.bytes()[PAGE - 8..].copy_from_slice(&address.to_ne_bytes());
            assert_eq!(
                unwind(&session, stack.address),
                (1, uapi::RUST_UNWIND_END_BAD_RETURN_ADDRESS)
            );
        }
        let size_of_program = fs::metadata("/proc/self/exe").map_or(1 << 30, |it| it.len());
        let (frames, _) = session.unwind_self(64).unwrap();
        let [frame] = frames[..] else { panic!("{frames:?}") };
        assert!(frame.object != 0 && frame.offset < size_of_program, "{frame:?}");

        // An anonymous mapping's offset is its address, and a device's may be a physical one.
        for line in fs::read_to_string("/proc/self/maps").unwrap().lines() {
            let fields: Vec<_> = line.split_whitespace().collect();
            match session.find_object(hex(fields[0].split('-').next().unwrap())) {
                Ok((_, offset)) => assert_eq!(offset, hex(fields[2]), "{line}"),
                Err(_) => assert!(!fields.get(5).is_some_and(|it| it.starts_with('/')), "{line}"),
            }
        }
    });
}

fn secret_program(folder: &Mount, mode: u32) -> PathBuf {
    let path = folder.install("safety/secret");
    fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
    path
}

#[test]
fn a_user_s_session_gains_nothing_from_a_setuid_exec() {
    let folder = Mount::new("tmpfs");
    let program = secret_program(&folder, 0o4755);
    as_a_user(|| {
        let session = Session::open().unwrap();
        let _section = Pages::anonymous(1).registered(&session);
        let inherited = nix::unistd::dup(session.as_fd()).unwrap();
        run(Command::new(program).args(["0", &inherited.as_raw_fd().to_string()])).success();
        let counters = session.counters().unwrap();
        assert_eq!((counters.samples, counters.walks, counters.objects), (0, 0, 0));
    });
}

/// The samples, the hits and the unsampled programs, for one that a user's sampled and probed process turns into.
fn seen_after_exec(mode: u32, runs_as: u32) -> (usize, usize, u64) {
    let folder = Mount::new("tmpfs");
    let program = secret_program(&folder, mode);
    let mut child = Forked::start(|line| {
        become_nobody();
        line.take_turns();
        panic!("{}", Command::new(&program).arg(runs_as.to_string()).exec());
    });
    child.line.receive();
    let session = Session::open().unwrap();
    let target = Target::Thread { tid: child.pid(), inherit: true, on_exec: false };
    let map = Pages::map(2, libc::MAP_PRIVATE, Some(File::open(&program).unwrap()));
    map.protect(libc::PROT_READ);
    session.start(target, 499).unwrap();
    session.watch(target).unwrap();
    let function = map.address + symbol_address("safety/secret", "secret");
    session.attach(Place::User(function), 0, &[]).unwrap();
    child.line.send();
    child.finish();

    let (mut samples, mut hits) = (0, 0);
    for record in Records::new(&take_records(&session)) {
        match record.unwrap() {
            Record::Sample(it) if it.fields.comm.starts_with(b"secret\0") => samples += 1,
            Record::Hit(_) => hits += 1,
            _ => {}
        }
    }
    (samples, hits, session.counters().unwrap().programs_unsampled)
}

#[test]
fn sampling_and_probing_a_process_end_at_its_setuid_exec() {
    assert!(matches!(seen_after_exec(0o755, NOBODY), (1.., 1, 0)));
    assert_eq!(seen_after_exec(0o4755, 0), (0, 0, 1));
}
