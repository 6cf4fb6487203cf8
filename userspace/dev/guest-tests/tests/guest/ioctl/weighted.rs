// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the tests of events and waits share.

use std::collections::HashMap;
use std::time::Duration;

use nix::libc;
use runwind_client::{uapi, Config, Record, Records, Session, Target};

use crate::support::wait_until;

pub const OWN_THREAD: Target = Target::Thread { tid: 0, inherit: false, on_exec: false };

#[derive(Debug)]
pub struct Taken {
    pub fields: uapi::rust_unwind_sample,
    pub kernel: Vec<u64>,
    pub weight: u64,
    pub is_wait: bool,
    /// That of its trace, or 0.
    pub user_depth: u32,
}

pub fn session_without_handoffs() -> Session {
    let session = Session::open().unwrap();
    session.configure(Config { no_handoff: true, ..Config::default() }).unwrap();
    session
}

/// Ends the sampling, and returns the samples once it has checked that none went uncounted.
pub fn finish(session: &Session) -> Vec<Taken> {
    let (mut buffer, mut samples, mut traces) = (Vec::new(), Vec::new(), HashMap::new());
    let mut drain = || loop {
        let batch = session.read(&mut buffer, Duration::ZERO).unwrap();
        if batch.is_empty() {
            return samples.len() as u64;
        }
        for record in Records::new(batch) {
            match record.unwrap() {
                Record::Weighted(it) => samples.push(Taken {
                    fields: it.sample.fields,
                    kernel: it.sample.kernel().collect(),
                    weight: it.weight,
                    is_wait: it.is_wait,
                    user_depth: 0,
                }),
                Record::Trace(it) => drop(traces.insert(it.fields.cookie, it.fields)),
                other => panic!("{other:?}"),
            }
        }
    };
    wait_until("the sweep is over", || (session.sweep_waits(true).unwrap(), drain()).0 == 0);
    session.stop().unwrap();
    // A trace that another CPU is still writing holds up the records after it.
    let counters = session.counters().unwrap();
    wait_until("all samples are read", || drain() + counters.samples_lost >= counters.samples);

    let counters = session.counters().unwrap();
    assert_eq!(samples.len() as u64 + counters.samples_lost, counters.samples);
    for sample in &mut samples {
        if let Some(trace) = traces.get_mut(&sample.fields.cookie) {
            sample.user_depth = trace.depth;
            trace.sample_count -= 1;
        }
    }
    assert!(traces.values().all(|trace| trace.sample_count == 0), "a trace miscounts its samples");
    samples
}

pub fn total<'a>(samples: impl IntoIterator<Item = &'a Taken>) -> u64 {
    samples.into_iter().map(|sample| sample.weight).sum()
}

pub fn clock(id: libc::clockid_t) -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is writable.
    assert_eq!(unsafe { libc::clock_gettime(id, &mut now) }, 0);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// The kernel's own counts for the calling thread.
pub fn usage() -> libc::rusage {
    // SAFETY: It is all integers, and writable.
    unsafe {
        let mut usage = std::mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_THREAD, &mut usage), 0);
        usage
    }
}

/// Keeps the calling thread, and those that it makes, on one CPU.
pub fn move_to_cpu(cpu: usize) {
    // SAFETY: The set is all integers, and has the stated size.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
    }
}

/// Runs `act` in a thread of its own, whose CPU and priority it may change.
pub fn in_new_thread<T: Send>(act: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(act).join().unwrap())
}

/// Takes one page fault for each of `count` pages.
pub fn touch_pages(count: usize) {
    let (size, flags) = (count * 4096, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: Only the new mapping is touched.
    unsafe {
        let pages = libc::mmap(std::ptr::null_mut(), size, libc::PROT_WRITE, flags, -1, 0);
        assert_ne!(pages, libc::MAP_FAILED);
        libc::madvise(pages, size, libc::MADV_NOHUGEPAGE);
        (0..size).step_by(4096).for_each(|at| pages.cast::<u8>().add(at).write_volatile(1));
        libc::munmap(pages, size);
    }
}

pub fn nap(times: usize) {
    (0..times).for_each(|_| std::thread::sleep(Duration::from_millis(2)));
}
