// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Lockdown cannot be lifted, so this module is named to run last.

use std::fs;

use runwind_client::{Errno, Event, Place, Rate, Record, Records, Session};

use crate::ioctl::probing::OWN_THREAD;
use crate::ioctl::refusal;
use crate::support::*;

#[derive(Debug, Default)]
struct Seen {
    kernel_frames: usize,
    user_frames: usize,
    hits: usize,
}

/// What `session` makes of a thread that is mostly in the kernel, and of one that sleeps there.
fn observe(session: &Session) -> Seen {
    let (mut seen, enough) = (Seen::default(), session.counters().unwrap().walks + 50);
    session.unwind_thread(1).unwrap();
    let mut buffer = Vec::new();
    while session.counters().unwrap().walks < enough {
        fs::read("/proc/self/maps").unwrap();
        for record in Records::new(session.read(&mut buffer, Default::default()).unwrap()) {
            match record.unwrap() {
                Record::Sample(sample) => seen.kernel_frames += sample.kernel().len(),
                Record::Weighted(it) => seen.kernel_frames += it.sample.kernel().len(),
                Record::Trace(trace) => seen.user_frames += trace.frames().len(),
                _ => seen.hits += 1,
            }
        }
    }
    seen
}

#[test]
#[ignore = "it needs the debug kernel, and leaves it locked down"]
fn lockdown_hides_the_kernel_even_from_a_session_that_is_under_way() {
    let security = Mount::new("securityfs");
    let opening = Place::Kernel(kernel_symbol("do_sys_openat2"));
    let begin = || {
        let session = Session::open().unwrap();
        session.start(OWN_THREAD, 199).unwrap();
        session.start_event(OWN_THREAD, Event::CONTEXT_SWITCHES, Rate::Period(1)).unwrap();
        session.start_waits(OWN_THREAD).unwrap();
        session.watch(OWN_THREAD).unwrap();
        let attached = session.attach(opening, 0, &[]);
        (session, attached)
    };
    let (earlier, attached) = begin();
    attached.unwrap();
    fs::write(security.file("lockdown"), "integrity").unwrap();
    let seen = observe(&earlier);
    assert!(matches!(seen, Seen { kernel_frames: 1.., user_frames: 1.., hits: 1.. }), "{seen:?}");

    fs::write(security.file("lockdown"), "confidentiality").unwrap();
    let (later, attached) = begin();
    assert_eq!(refusal(attached), Errno::EACCES);
    let mut seen = vec![observe(&later)];
    // These are from before the session's first call under lockdown.
    observe(&earlier);
    seen.push(observe(&earlier));
    for seen in seen {
        assert!(matches!(seen, Seen { kernel_frames: 0, user_frames: 1.., hits: 0 }), "{seen:?}");
    }
    drop((earlier, later));

    let refused = run(&mut runwind("probe -e kernel:do_sys_openat2:entry -- true"));
    refused.assert_error(1, &["locked down"]);
    let stack = &stacks_now(1, "")[0].stack;
    assert!(stack.complete == Some(true) && !stack.has_kernel(SYSTEM_CALL), "{stack}");
}
