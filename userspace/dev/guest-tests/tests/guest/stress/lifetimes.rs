// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Closing and unloading, with work under way.

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{scope, sleep};
use std::time::Duration;

use nix::libc;
use runwind_client::{Config, Error, Place, Session, Target};

use super::{effort, figure, leaving_nothing, random};
use crate::ioctl::probing::{call, place};
use crate::ioctl::stub::Pages;
use crate::support::*;

fn small_session() -> runwind_client::Result<Session> {
    let session = Session::open()?;
    session.configure(Config { ring_size: 256 << 10, ..Config::default() })?;
    Ok(session)
}

/// Keeps a breakpoint in a kernel function. QEMU can run one that another CPU has just removed.
fn keep_probed(function: &str) -> Undo {
    let (tracing, enable) = ("cd /sys/kernel/tracing", "events/kprobes/kept/enable");
    let script = format!("{tracing} && echo p:kept {function} >>kprobe_events && echo 1 >{enable}");
    run(Command::new("sh").args(["-c", &script])).success();
    Undo(format!("{tracing} && echo 0 >{enable} && echo -:kept >>kprobe_events"))
}

/// In each round the module goes the moment that its last reference does. A thread that is sampled
/// and probed, a worker, and a thread that opens the device all race with that.
#[test]
fn the_module_is_unloaded_as_soon_as_it_can_be() {
    let (is_over, rounds, mut random) = (AtomicBool::new(false), effort(5, 200), random(0));
    let (reading, _kept) = (Place::Kernel(kernel_symbol("vfs_read")), keep_probed("vfs_read"));
    let busy = || {
        let mut opened = 0;
        while !is_over.load(SeqCst) {
            call(1);
            match Session::open() {
                Ok(session) => opened += session.unwind_self(4).map(|_| 1).unwrap(),
                // The device file appears before it has its mode, and outlasts the module.
                Err(Error::NotLoaded | Error::Open(_)) => {}
                Err(error) => panic!("{error}"),
            }
            std::fs::read("/proc/self/stat").unwrap();
        }
        opened
    };
    let (send_tid, tid) = std::sync::mpsc::channel();
    scope(|scope| {
        let busy = scope.spawn(|| {
            send_tid.send(nix::unistd::gettid().as_raw() as u32).unwrap();
            busy()
        });
        let tid = tid.recv().unwrap();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for _ in 0..rounds {
                let (session, target) = (
                    small_session().unwrap(),
                    Target::Thread { tid, inherit: false, on_exec: false },
                );
                let _section = Pages::anonymous(1).registered(&session);
                session.start(target, 499).unwrap();
                session.watch(target).unwrap();
                session.attach(if random.bool() { place() } else { reading }, 0, &[]).unwrap();
                sleep(Duration::from_millis(random.u64(..30)));
                [1, tid, 0].into_iter().for_each(|tid| _ = session.unwind_thread(tid).unwrap());
                drop(session);
                wait_until("the module unloads", || (0..200).any(|_| try_unload_module()));
                load_module("");
            }
        }));
        is_over.store(true, SeqCst);
        outcome.unwrap();
        figure("rounds of unloading and loading; opens meanwhile", (rounds, busy.join().unwrap()));
    });
}

#[test]
fn walks_are_withdrawn_from_threads_that_sleep_wake_or_die() {
    let (writing, mut random) = (Place::Kernel(kernel_symbol("vfs_write")), random(0));
    let (rounds, count) = (effort(2, 20), 8);
    leaving_nothing(|_| {
        for _ in 0..rounds {
            let (reader, mut writer) = std::io::pipe().unwrap();
            // SAFETY: The call takes no pointer.
            let capacity = unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_SETPIPE_SZ, 1) };
            writer.write_all(&vec![0; capacity as usize]).unwrap();
            // The probe leaves a walk pending, and the write then sleeps.
            let sleeper = |line: &mut Line| {
                line.receive();
                (&writer).write_all(b"more").unwrap();
            };
            let mut sleepers: Vec<_> = (0..count).map(|_| Forked::start(sleeper)).collect();
            let session = small_session().unwrap();
            session.attach(writing, 0, &[]).unwrap();
            for sleeper in &mut sleepers {
                session
                    .watch(Target::Thread { tid: sleeper.pid(), inherit: false, on_exec: false })
                    .unwrap();
                sleeper.line.send();
            }
            wait_until("all walks are pending", || {
                session.counters().unwrap().walks_pending == count
            });
            // Half of them sleep on. The others are killed while the session closes.
            let doomed = sleepers.split_off(count as usize / 2);
            scope(|scope| {
                scope.spawn(|| drop(session));
                for sleeper in doomed {
                    sleep(Duration::from_micros(random.u64(..10_000)));
                    drop(sleeper);
                }
            });
            wait_until_module_is_unused();
            let mut written = vec![0; capacity as usize + sleepers.len() * b"more".len()];
            (&reader).read_exact(&mut written).unwrap();
            sleepers.into_iter().for_each(Forked::finish);
        }
    });
    figure("sessions closed with 8 walks pending", rounds);
}
