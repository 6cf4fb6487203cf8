// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Well-formed, damaged and random ioctls, from two threads, on sessions that they share.

mod arena;
mod requests;

use std::collections::BTreeMap;
use std::io::Write;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::{Arc, Mutex};

use runwind_client::uapi::*;
use runwind_client::{Config, Errno, Records, Session};

use super::{effort, leaving_nothing, random};
use crate::ioctl::privilege::unprivileged;
use crate::ioctl::probing::OWN_THREAD;
use crate::ioctl::raw;
use crate::support::*;
use arena::Arena;
use requests::{Generator, Targets, COMMANDS};

const THREADS: u64 = 2;
/// The first two have a privileged opener.
const SESSIONS: usize = 3;
const CALLS_PER_SESSION: u32 = 2000;

/// By command: how many calls succeeded, and how many did not.
type Tally = BTreeMap<u32, [u64; 2]>;

/// What Documentation/reference/ioctl-abi.md allows, besides what any call may give.
fn own_errors(command: u32) -> &'static [Errno] {
    use Errno::*;
    match command {
        RUST_UNWIND_CONFIGURE => &[ERANGE, EBUSY],
        RUST_UNWIND_REGISTER_RANGE => {
            &[EEXIST, ENOEXEC, EPROTONOSUPPORT, EMEDIUMTYPE, ENODATA, EBADMSG, EFBIG]
        }
        RUST_UNWIND_UNREGISTER_RANGE | RUST_UNWIND_FIND_OBJECT | RUST_UNWIND_UNREGISTER_SECTION => {
            &[ENOENT]
        }
        RUST_UNWIND_OPEN_OBJECT => &[ENOENT, EALREADY, EMSGSIZE],
        RUST_UNWIND_FORGET_OBJECT => &[ENOENT, EBUSY],
        RUST_UNWIND_REGISTER_SECTION | RUST_UNWIND_UPLOAD_TABLE => &[
            ENOENT,
            EEXIST,
            ERANGE,
            ENOEXEC,
            EPROTONOSUPPORT,
            EMEDIUMTYPE,
            ENODATA,
            EBADMSG,
            EFBIG,
        ],
        RUST_UNWIND_DESCRIBE_RANGES => {
            &[ESRCH, ERANGE, ENOEXEC, EPROTONOSUPPORT, EMEDIUMTYPE, ENODATA, EBADMSG, EFBIG]
        }
        RUST_UNWIND_UNWIND_THREAD => &[ESRCH, EAGAIN],
        RUST_UNWIND_START => &[ESRCH, ERANGE, EEXIST, EBUSY, ENOSPC],
        RUST_UNWIND_START_EVENT => &[ESRCH, ERANGE, EEXIST, EOPNOTSUPP, EBUSY, ENOSPC],
        RUST_UNWIND_DESCRIBE_INTERPRETER => &[ENOENT, EEXIST, ERANGE],
        RUST_UNWIND_POLL => &[EBADF],
        RUST_UNWIND_SERVE => &[EEXIST],
        RUST_UNWIND_ANSWER => &[ENOENT, ERANGE],
        RUST_UNWIND_START_WAITS => &[ESRCH, EEXIST, EBUSY],
        RUST_UNWIND_FILTER => &[ERANGE, EBADF, EBUSY, EEXIST],
        RUST_UNWIND_WATCH => &[ESRCH, EEXIST, EBUSY],
        RUST_UNWIND_ATTACH => &[EOPNOTSUPP, EILSEQ, ENOENT, ERANGE],
        _ if COMMANDS.iter().any(|known| known.0 == command) => &[],
        _ => &[ENOTTY],
    }
}

fn is_privileged(command: u32) -> bool {
    matches!(
        command,
        RUST_UNWIND_OPEN_OBJECT
            | RUST_UNWIND_UNWIND_THREAD
            | RUST_UNWIND_START
            | RUST_UNWIND_READ
            | RUST_UNWIND_POLL
            | RUST_UNWIND_DESCRIBE_INTERPRETER
            | RUST_UNWIND_DESCRIBE_RANGES
            | RUST_UNWIND_SERVE
            | RUST_UNWIND_ANSWER
            | RUST_UNWIND_WATCH
            | RUST_UNWIND_ATTACH
            | RUST_UNWIND_FILTER..=RUST_UNWIND_FORGET_OBJECT
    )
}

fn open(slot: usize) -> Arc<Session> {
    let session = if slot < 2 { Session::open() } else { unprivileged(Session::open) }.unwrap();
    session.configure(Config { ring_size: 256 << 10, ..Config::default() }).unwrap();
    Arc::new(session)
}

/// Checks what a call has written, and closes a descriptor that it has made.
fn check_answer(command: u32, arena: &Arena, argument: u64) {
    match command {
        RUST_UNWIND_OPEN_OBJECT => {
            if let fd @ 0.. = arena.get::<rust_unwind_object>(argument).fd {
                // SAFETY: The module has just made this descriptor.
                drop(unsafe { OwnedFd::from_raw_fd(fd) });
            }
        }
        RUST_UNWIND_READ => {
            let read = arena.get::<rust_unwind_read>(argument);
            assert!(read.length <= read.capacity, "{read:?}");
            // The answer is written last, so it may have overwritten records.
            if read.length > 0 && read.buffer > argument + 64 {
                Records::new(arena.bytes(read.buffer, read.length as usize))
                    .for_each(|it| drop(it.unwrap()));
            }
        }
        RUST_UNWIND_UNWIND_SELF => {
            let answer = arena.get::<rust_unwind_self>(argument);
            assert!(
                answer.depth <= answer.capacity && answer.end <= RUST_UNWIND_END_OBJECT_LIMIT,
                "{answer:?}"
            );
        }
        _ => {}
    }
}

fn make_calls(
    thread: u64,
    count: u64,
    sessions: &[Mutex<Arc<Session>>],
    targets: &Targets,
) -> Tally {
    let mut generator = Generator { random: random(thread), arena: Arena::new(thread), targets };
    let mut tally = Tally::new();
    for _ in 0..count {
        let slot = generator.random.usize(..SESSIONS);
        if generator.random.u32(..CALLS_PER_SESSION / SESSIONS as u32) == 0 {
            let new = open(slot);
            let _old = std::mem::replace(&mut *sessions[slot].lock().unwrap(), new);
        }
        if generator.random.u32(..500) == 0 {
            targets.hit_probes();
        }
        let (session, (command, argument)) =
            (sessions[slot].lock().unwrap().clone(), generator.call());
        let result = raw(&session, command, argument as *mut u8);
        match result {
            Ok(()) => {
                assert!(slot < 2 || !is_privileged(command), "{command:#x} was allowed");
                check_answer(command, &generator.arena, argument);
            }
            Err(Errno::EINVAL | Errno::E2BIG | Errno::EFAULT) => {}
            Err(Errno::EPERM) if slot >= 2 && is_privileged(command) => {}
            Err(errno) => {
                assert!(own_errors(command).contains(&errno), "{command:#x} gave {errno}")
            }
        }
        let known = COMMANDS.iter().find(|it| it.0 == command).map_or(0, |it| it.0);
        tally.entry(known).or_default()[usize::from(result.is_err())] += 1;
    }
    tally
}

/// Keeps the kernel from patching its hot paths at each start and stop. QEMU's threads can go on
/// running the breakpoint of a finished patch, which is an oops even without the module.
fn hold_patches_in_place() -> impl Sized {
    const SOFTWARE_EVENTS: u64 = 12;
    let counters: Vec<_> = (0..SOFTWARE_EVENTS).map(software_counter).collect();
    // A tracepoint is patched for its first two users.
    let sessions = [0, 1].map(open);
    sessions.iter().for_each(|session| session.start_waits(OWN_THREAD).unwrap());
    (counters, sessions)
}

#[test]
fn each_gets_an_answer_that_the_manual_lists() {
    let count: u64 =
        if is_debug_kernel() { effort(5000, 100_000) } else { effort(20_000, 1_000_000) };
    let cgroup = Cgroup::new("random");
    leaving_nothing(|folder| {
        let _held = hold_patches_in_place();
        // The child pays for a pointer that goes astray.
        in_child(|| {
            cgroup.add(0);
            let (targets, sessions) =
                (Targets::new(folder, &cgroup), [0, 1, 2].map(|slot| Mutex::new(open(slot))));
            let (targets, sessions, mut total) = (&targets, &sessions, Tally::new());
            std::thread::scope(|scope| {
                let start = |thread| {
                    scope.spawn(move || make_calls(thread, count / THREADS, sessions, targets))
                };
                let threads: Vec<_> = (0..THREADS).map(start).collect();
                for (command, counts) in threads.into_iter().flat_map(|it| it.join().unwrap()) {
                    (0..2).for_each(|outcome| {
                        total.entry(command).or_default()[outcome] += counts[outcome]
                    });
                }
            });
            // Nobody waits for an answer here.
            for (command, _) in COMMANDS.iter().filter(|it| it.0 != RUST_UNWIND_ANSWER) {
                assert!(
                    !total[command].contains(&0),
                    "{command:#x} always ended alike: {total:x?}"
                );
            }
            let accepted: u64 = total.values().map(|counts| counts[0]).sum();
            writeln!(
                std::io::stdout(),
                "\nfigure: random calls; accepted: {:?}",
                (count, accepted)
            )
            .unwrap();
        });
    });
}
