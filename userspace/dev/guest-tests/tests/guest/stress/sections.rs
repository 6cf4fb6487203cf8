// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sections that are rewritten, replaced and withdrawn while walks read them.

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::thread::scope;

use fastrand::Rng;
use runwind_client::{uapi, Config, Records, Session, Target};

use super::{effort, figure, leaving_nothing, random, repeat_for};
use crate::ioctl::stub::{rule, section, text, unwind, Pages, PAGE};
use crate::ioctl::stub_file::StubFile;

/// Has two threads `walk`, and a timer walk them too, while this one does `change`. There must be
/// complete walks and others, or nothing has raced.
fn race(
    name: &str,
    session: &Session,
    walk: impl Fn() -> u32 + Sync,
    mut change: impl FnMut(&mut Rng),
) {
    let (is_over, mut random, mut buffer) = (AtomicBool::new(false), random(0), Vec::new());
    let seen = [const { AtomicBool::new(false) }; 2];
    session.configure(Config { ring_size: 1 << 20, ..Config::default() }).unwrap();
    let walker = || {
        session.start(Target::Thread { tid: 0, inherit: false, on_exec: false }, 199).unwrap();
        let mut ends = BTreeMap::<u32, u64>::new();
        while !is_over.load(Relaxed) {
            let end = walk();
            seen[usize::from(end == uapi::RUST_UNWIND_END_OUTERMOST)].store(true, Relaxed);
            *ends.entry(end).or_default() += 1;
        }
        ends
    };
    scope(|scope| {
        let walkers = [scope.spawn(walker), scope.spawn(walker)];
        let mut round = || {
            change(&mut random);
            let batch = session.read(&mut buffer, Default::default()).unwrap();
            Records::new(batch).for_each(|record| drop(record.unwrap()));
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let mut changes = 0;
            for _ in 0..30 {
                changes += repeat_for(effort(1, 10), &mut round);
                if seen.iter().all(|it| it.load(Relaxed)) {
                    return changes;
                }
            }
            panic!("all walks have ended alike");
        }));
        is_over.store(true, Relaxed);
        let ends = walkers.map(|walker| walker.join().unwrap());
        figure(
            &format!("{name}: changes; each thread's walks by their end"),
            (outcome.unwrap(), ends),
        );
    });
}

#[test]
fn a_range_is_rewritten_and_unregistered() {
    leaving_nothing(|_| {
        let (session, stack) = (Session::open().unwrap(), Pages::anonymous(8).into_stack());
        let pages = Pages::anonymous(1).registered(&session);
        let (good, mut owner) = (section(pages.address), Some(Session::open().unwrap()));
        session.unregister_range(text().start).unwrap();
        // SAFETY: The page outlives both, and in this process only `shared` is used to access it.
        let (shared, in_place) = unsafe {
            let start = pages.address as *const AtomicU8;
            (
                std::slice::from_raw_parts(start, good.len()),
                std::ptr::slice_from_raw_parts(start.cast(), good.len()),
            )
        };
        race(
            "a range",
            &session,
            || unwind(&session, stack.address).1,
            |random| {
                shared.iter().zip(&good).for_each(|(slot, &byte)| slot.store(byte, Relaxed));
                let session = owner.get_or_insert_with(|| Session::open().unwrap());
                // SAFETY: Nothing writes to it during the call.
                session.register_range(text(), unsafe { &*in_place }).unwrap();
                for _ in 0..random.u32(..8) {
                    shared[random.usize(..good.len())].store(random.u8(..), Relaxed);
                }
                std::thread::yield_now();
                match random.bool() {
                    true => session.unregister_range(text().start).unwrap(),
                    false => owner = None,
                }
            },
        );
    });
}

#[test]
fn an_object_s_file_section_and_table_change() {
    leaving_nothing(|_| {
        let (session, library) = (Session::open().unwrap(), StubFile::new(&[]));
        let (file, good) = (library.pages.file.as_ref().unwrap(), StubFile::section(rule()));
        race(
            "an object",
            &session,
            || library.unwind(&session).1,
            |random| {
                // A write makes it a new object, but walks that know the old one go on with that.
                let object = library.object(&session).unwrap();
                match random.u32(..8) {
                    0 => file.set_len(PAGE as u64).unwrap(),
                    1 => file
                        .write_all_at(&[random.u8(..)], (PAGE + random.usize(..good.len())) as u64)
                        .unwrap(),
                    2 => file.write_all_at(&good, PAGE as u64).unwrap(),
                    3 => library.upload(&session, rule()).unwrap(),
                    _ => {
                        if session.unregister_section(object).is_err() {
                            library.register(&session).unwrap();
                        }
                    }
                }
            },
        );
    });
}
