// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Each allocation and each copy from or to user memory fails in turn, by the kernel's `fail-nth`.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use runwind_client::{
    uapi, Config, Errno, Error, Event, Place, Rate, Records, Result, Session, Target,
};

use super::{call_quiet_function, figure, leaving_nothing, QUIET_FUNCTION};
use crate::callers::{contexts::settled, load_caller, GETPPID};
use crate::ioctl::described::Generated;
use crate::ioctl::interpreter::{describe, run_toy, toy_steps, Code};
use crate::ioctl::probing::{place, steps, OWN_THREAD};
use crate::ioctl::stub::{rule, section, text, unwind_copy, Pages};
use crate::ioctl::stub_file::StubFile;
use crate::support::*;

/// Makes one of a thread's next chances to fail do so.
struct Saboteur(File);

impl Saboteur {
    fn of(thread: &str) -> Option<Self> {
        File::options()
            .read(true)
            .write(true)
            .open(format!("/proc/{thread}/fail-nth"))
            .ok()
            .map(Self)
    }

    fn arm(&self, nth: u32) {
        // A worker may have gone. The write itself may be what fails, once.
        let text = nth.to_string();
        let _ =
            self.0.write_at(text.as_bytes(), 0).or_else(|_| self.0.write_at(text.as_bytes(), 0));
    }

    /// Returns whether something has failed.
    fn disarm(&self) -> bool {
        let mut left = [0; 2];
        let has_failed = self.0.read_at(&mut left, 0).is_ok() && left == *b"0\n";
        self.arm(0);
        has_failed
    }
}

fn include_every_allocation() {
    let debug = Mount::new("debugfs");
    for setting in [
        "failslab/ignore-gfp-wait",
        "failslab/verbose",
        "fail_page_alloc/ignore-gfp-wait",
        "fail_page_alloc/ignore-gfp-highmem",
        "fail_page_alloc/min-order",
        "fail_page_alloc/verbose",
        "fail_usercopy/verbose",
    ] {
        fs::write(debug.file(setting), "0").unwrap();
    }
}

fn small_session() -> Session {
    let session = Session::open().unwrap();
    session.configure(Config { ring_size: 256 << 10, ..Config::default() }).unwrap();
    session
}

/// Runs `act` in a new session that `prepare` has seen, with each of its chances to fail in turn.
/// A refusal must name the cause, and leave a session in which a second try works.
fn fail_each(name: &str, prepare: impl Fn(&Session), mut act: impl FnMut(&Session) -> Result<()>) {
    let (saboteur, mut refusals) = (Saboteur::of("thread-self").unwrap(), 0);
    for nth in 0.. {
        let session = small_session();
        prepare(&session);
        saboteur.arm(nth);
        let result = act(&session);
        let has_failed = saboteur.disarm();
        if let Err(error) = result {
            let errno = match &error {
                Error::Open(error) => error.raw_os_error().map(Errno::from_raw),
                _ => error.errno(),
            };
            assert!(matches!(errno, Some(Errno::ENOMEM | Errno::EFAULT)), "{name} {nth}: {error}");
            refusals += 1;
            act(&session).unwrap_or_else(|error| panic!("{name} {nth}, again: {error}"));
        }
        // The first round, in which nothing fails, has malloc get all the memory that it needs.
        if !has_failed {
            assert!(nth > 1, "{name} had no chance to fail");
            return figure(&format!("{name}: failures; refusals"), (nth - 1, refusals));
        }
    }
}

/// If x86's kernel fails to emulate a probed push, the thread runs off the end of the stepped copy.
fn assert_no_push(place: Place) {
    let Place::User(address) = place else { panic!() };
    // SAFETY: It is the start of a function of several instructions.
    let code = unsafe { (address as *const [u8; 2]).read() };
    let is_push = matches!(code, [0x50..=0x57, _] | [0x41, 0x50..=0x57]);
    assert!(!(is_push && cfg!(target_arch = "x86_64")), "{code:x?}");
}

#[test]
#[ignore = "it needs the debug kernel"]
fn in_each_call_and_walk() {
    include_every_allocation();
    leaving_nothing(|_| {
        let (library, mut buffer, mut pages) =
            (StubFile::new(&[]), Vec::new(), Pages::anonymous(1));
        let section = section(pages.address);
        pages.bytes()[..section.len()].copy_from_slice(&section);
        let in_place = &pages.bytes()[..section.len()];
        let (nothing, with_ring) = (|_: &Session| (), |it: &Session| drop(take_records(it)));
        let vdso = || {
            // SAFETY: It has no preconditions.
            unsafe { nix::libc::getauxval(nix::libc::AT_SYSINFO_EHDR) }
        };

        fail_each("open", nothing, |_| Session::open().map(drop));
        fail_each("REGISTER_RANGE", nothing, |it| it.register_range(text(), in_place));
        fail_each("REGISTER_SECTION", nothing, |it| library.register(it));
        fail_each(
            "UPLOAD_TABLE",
            |it| library.register(it).unwrap(),
            |it| library.upload(it, rule()),
        );
        let both = |it: &Session| library.register(it).and(library.upload(it, rule())).unwrap();
        fail_each("UNREGISTER_SECTION", both, |it| it.unregister_section(1));
        for address in [library.pages.address, vdso()] {
            fail_each("OPEN_OBJECT", nothing, |it| {
                it.open_object(it.find_object(address)?.0).map(drop)
            });
        }
        fail_each("UNWIND_SELF", both, |it| {
            library
                .try_unwind(it)
                .map(drop)
                .map_err(|errno| Error::Refused { action: "unwind", errno })
        });
        fail_each("UNWIND_THREAD", with_ring, |it| it.unwind_thread(1).map(drop));
        fail_each("START", nothing, |it| it.start(OWN_THREAD, 1));
        fail_each("START on all CPUs", with_ring, |it| it.start(Target::AllCpus, 1));
        fail_each("FILTER", nothing, |it| it.filter(&[0], None));
        fail_each("START_EVENT", with_ring, |it| {
            it.start_event(OWN_THREAD, Event::PAGE_FAULTS, Rate::Period(1000))
        });
        let init = Target::Thread { tid: 1, inherit: false, on_exec: false };
        fail_each("START_WAITS", with_ring, |it| it.start_waits(init));
        fail_each(
            "SWEEP_WAITS",
            |it| it.start_waits(init).unwrap(),
            |it| it.sweep_waits(true).map(drop),
        );
        fail_each("WATCH", with_ring, |it| it.watch(OWN_THREAD));

        let generated = Generated::new();
        fail_each("DESCRIBE_RANGES", nothing, |it| generated.describe(it));

        [place(), Place::User(text().start)].into_iter().for_each(assert_no_push);
        let toy = toy_steps();
        fail_each("DESCRIBE_INTERPRETER", nothing, |it| describe(it, &toy));
        let probe_toy = |it: &Session| {
            describe(it, &toy).and(it.watch(OWN_THREAD)).and(it.attach(place(), 0, &[])).unwrap();
        };
        let chain = [Code::new(1, "outer"), Code::new(1, "inner")];
        fail_each("a hit in an interpreter", probe_toy, |it| {
            run_toy(&chain);
            Records::new(it.read(&mut buffer, Duration::ZERO)?)
                .try_for_each(|record| record.map(drop))
        });

        let list = steps(&[
            (uapi::RUST_UNWIND_STEP_CONSTANT, text().start),
            (uapi::RUST_UNWIND_STEP_USER_STRING, 8),
        ]);
        let (watch, function) =
            (|it: &Session| it.watch(OWN_THREAD).unwrap(), kernel_symbol(QUIET_FUNCTION));
        let hit = |session: &Session| {
            let _ = unwind_copy(text().start, session, 0);
            call_quiet_function();
        };
        for (name, place) in [
            ("a program", Place::User(text().start)),
            ("the kernel", Place::Kernel(function)),
            ("a kernel return", Place::KernelReturn(function)),
        ] {
            fail_each(&format!("ATTACH to {name}"), watch, |it| it.attach(place, 0, &list));
            if !matches!(place, Place::KernelReturn(_)) {
                let attach =
                    |it: &Session| it.watch(OWN_THREAD).and(it.attach(place, 0, &list)).unwrap();
                fail_each(&format!("a hit in {name}, its hand-off and READ"), attach, |it| {
                    hit(it);
                    Records::new(it.read(&mut buffer, Duration::ZERO)?)
                        .try_for_each(|it| it.map(drop))
                });
            }
        }
    });
}

#[test]
#[ignore = "it needs the debug kernel"]
fn in_the_worker_that_walks_another_thread() {
    include_every_allocation();
    leaving_nothing(|_| {
        let workers = || {
            let pids = fs::read_dir("/proc")
                .unwrap()
                .flatten()
                .filter_map(|it| it.file_name().into_string().ok());
            let is_worker = |pid: &String| {
                fs::read(format!("/proc/{pid}/comm")).is_ok_and(|it| it.starts_with(b"kworker/u"))
            };
            pids.filter(is_worker).filter_map(|pid| Saboteur::of(&pid)).collect::<Vec<_>>()
        };
        let fails = |nth| {
            let (session, workers) = (small_session(), workers());
            workers.iter().for_each(|worker| worker.arm(nth));
            session.unwind_thread(1).unwrap();
            wait_until("it has answered", || session.counters().unwrap().walks_pending == 0);
            let failed = workers.iter().filter(|worker| worker.disarm()).count();
            // However it went, the request has its sample and its trace.
            assert_eq!(Records::new(&take_records(&session)).flatten().count(), 2, "{nth}");
            failed > 0
        };
        // A worker that is new escapes, so one round without a failure does not end it.
        let count = (1..).take_while(|&nth| (0..3).any(|_| fails(nth))).count();
        assert!(count > 5, "{count}");
        figure("the worker of UNWIND_THREAD: failures", count);
    });
}

#[test]
#[ignore = "it needs the debug kernel"]
fn in_the_walks_of_kernel_callers() {
    include_every_allocation();
    leaving_nothing(|_| {
        let comm = fs::read_to_string("/proc/thread-self/comm").unwrap();
        let _asker = load_caller("asker", &format!("where={GETPPID} comm={}", comm.trim()));
        let ask = |_: &Session| Ok(_ = nix::unistd::getppid());
        fail_each("SERVE", |_| (), Session::serve);
        // Once a session has served, the module's own unwinder begins anew.
        fail_each("a walk without a session", |it| it.serve().and(it.stop()).unwrap(), ask);
        // A session hands off no walk of the process that has made it serve.
        let serve = |it: &Session| in_child(|| it.serve().unwrap());
        fail_each("a hand-off and ANSWER", serve, |it| {
            ask(it)?;
            let mut buffer = Vec::new();
            let mut traces = Records::new(it.read(&mut buffer, Duration::ZERO)?).traces();
            traces.try_for_each(|trace| it.answer(trace.fields.cookie, &[Default::default(); 9], 0))
        });
        assert!(settled().asked > 10);
    });
}
