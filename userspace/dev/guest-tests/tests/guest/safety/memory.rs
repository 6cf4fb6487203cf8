// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A session's memory is bounded, and its cgroup pays for it.

use std::fs;

use nix::sys::signal::Signal;
use nix::sys::wait::WaitStatus;
use runwind_client::{uapi, Config, Errno, Place, Session, Target};

use super::limits::assert_past;
use crate::ioctl::privilege::unprivileged;
use crate::ioctl::refusal;
use crate::ioctl::stub::{rule, section, Pages};
use crate::ioctl::stub_file::{StubFile, SEGMENTS};
use crate::support::*;

const MIB: usize = 1 << 20;

fn upload(session: &Session, library: &StubFile, size: usize) -> runwind_client::Result<()> {
    let mut table = StubFile::section(rule());
    let mut padded = vec![0; size];
    padded[..table.len()].swap_with_slice(&mut table);
    session.upload_table(library.object(session)?, &SEGMENTS, &padded)
}

#[test]
fn everything_counts_against_one_limit_and_walks_go_on_at_it() {
    unload_module();
    load_module("session_memory_mib=4");
    let _undo =
        Undo("rmmod rust_unwind && insmod $RUST_UNWIND_MODULE $RUST_UNWIND_PARAMETERS".into());
    run(&mut runwind("record --ring 4 -o /dev/null -- true"))
        .assert_error(1, &["session_memory_mib"]);

    let (session, libraries) = (Session::open().unwrap(), [&[]; 2].map(|it| StubFile::new(it)));
    upload(&session, &libraries[0], 3 * MIB).unwrap();
    assert_past("memory", upload(&session, &libraries[1], MIB));
    session.configure(Config { ring_size: MIB as u32, ..Config::default() }).unwrap();
    assert_past("memory", session.start(Target::AllCpus, 1));

    // A range's rule cache takes 4 KiB, and 3/4 MiB are left for requests.
    let (code, section) = (Pages::anonymous(1), section(0));
    let register =
        |index| session.register_range(code.address + index..code.address + index + 1, &section);
    let count = (0..1000).take_while(|&index| register(index).is_ok()).count();
    assert!((170..192).contains(&count), "{count}");
    assert_past("memory", register(1000));
    assert_past("memory", session.unwind_self(65_536));
    assert_eq!(libraries[0].unwind(&session), (2, uapi::RUST_UNWIND_END_OUTERMOST));

    // That walk has left the table in its CPU's cache, which must not keep the room.
    (0..count as u64).for_each(|index| session.unregister_range(code.address + index).unwrap());
    upload(&session, &libraries[0], 100).unwrap();
    upload(&session, &libraries[1], 2 * MIB).unwrap();

    let [first, second] = unprivileged(|| [(); 2].map(|()| Session::open().unwrap()));
    upload(&first, &libraries[0], 3 * MIB).unwrap();
    assert_past("memory", upload(&second, &libraries[0], MIB));
    drop(first);
    upload(&second, &libraries[0], MIB).unwrap();
}

fn cgroup_that_counts_memory() -> Cgroup {
    let cgroup = Cgroup::new("paying");
    fs::write(cgroup.0.with_file_name("cgroup.subtree_control"), "+memory").unwrap();
    cgroup
}

/// Waits until `cgroup` pays for about this much kernel memory. The statistics lag.
#[track_caller]
fn wait_for_payment(cgroup: &Cgroup, bytes: std::ops::Range<usize>) {
    wait_until(&format!("the cgroup pays for {bytes:?}"), || {
        let statistics = fs::read_to_string(cgroup.0.join("memory.stat")).unwrap();
        let kernel = statistics.lines().find_map(|line| line.strip_prefix("kernel "));
        bytes.contains(&kernel.unwrap().parse().unwrap())
    });
}

#[test]
#[ignore = "it needs the debug kernel"]
fn a_user_s_cgroup_pays_for_tables_and_walks_and_can_refuse() {
    let (cgroup, library, _undo) =
        (cgroup_that_counts_memory(), StubFile::new(&[]), open_device_to_all());
    let mut child = Forked::start(|line| {
        cgroup.add(0);
        become_nobody();
        let session = Session::open().unwrap();
        upload(&session, &library, 16 * MIB).unwrap();
        line.take_turns();
        session.unwind_self(65_536).unwrap();
        line.take_turns();
        drop(session);
        line.take_turns();
        assert_eq!(refusal(upload(&Session::open().unwrap(), &library, 64 * MIB)), Errno::ENOMEM);
    });
    for paid in [16 * MIB..17 * MIB, 17 * MIB..19 * MIB, 0..MIB] {
        child.line.receive();
        wait_for_payment(&cgroup, paid);
        fs::write(cgroup.0.join("memory.max"), "32M").unwrap();
        child.line.send();
    }
    let status = child.wait();
    assert!(matches!(
        status,
        WaitStatus::Exited(_, 0) | WaitStatus::Signaled(_, Signal::SIGKILL, _)
    ));
}

#[test]
#[ignore = "it needs the debug kernel"]
fn the_profiler_pays_for_walks_in_other_threads() {
    let (cgroup, tid) = (cgroup_that_counts_memory(), nix::unistd::gettid().as_raw() as u32);
    let mut profiler = Forked::start(|line| {
        cgroup.add(0);
        let session = Session::open().unwrap();
        session
            .configure(Config { depth: 65_536, ring_size: 8 << 20, ..Config::default() })
            .unwrap();
        take_records(&session);
        line.take_turns();
        session.start(Target::Thread { tid, inherit: false, on_exec: false }, 99).unwrap();
        line.take_turns();
    });
    // The ring, whose common part kvmalloc rounds up to huge pages, and half a MiB for walks that
    // wait. Then 1 MiB of frames for each CPU that walks.
    for paid in [8 * MIB..10 * MIB, 10 * MIB..16 * MIB] {
        profiler.line.receive();
        wait_for_payment(&cgroup, paid);
        profiler.line.send();
    }
    profiler.finish();
}

#[test]
fn the_kernel_s_pools_for_return_probes_count_against_the_limit() {
    unload_module();
    load_module("session_memory_mib=4");
    let _undo =
        Undo("rmmod rust_unwind && insmod $RUST_UNWIND_MODULE $RUST_UNWIND_PARAMETERS".into());
    let vmalloc_used = || {
        let figures = fs::read_to_string("/proc/meminfo").unwrap();
        let line = figures.lines().find_map(|line| line.strip_prefix("VmallocUsed:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() << 10
    };
    let (session, before) = (Session::open().unwrap(), vmalloc_used());
    session.configure(Config { ring_size: 64 << 10, ..Config::default() }).unwrap();
    let place = Place::KernelReturn(kernel_symbol("kernel_restart"));
    let refused = (0..500).map(|_| session.attach(place, 0, &[])).find(Result::is_err);
    assert_past("memory", refused.expect("they are all attached"));
    assert!(
        (2 * MIB..=4 * MIB).contains(&(vmalloc_used() - before)),
        "{}",
        vmalloc_used() - before
    );
}
