// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Each limit is where the manual says, and is named when it is met.

use std::fmt::Debug;
use std::fs::File;
use std::io::Read;

use nix::libc;
use runwind_client::{uapi, Config, Place, Segment, Session, Target};
use runwind_core::address::FunctionOffset;
use runwind_core::arch::Arch;
use runwind_core::rule::{Base, Recovery, Rule};
use runwind_elf::encode::{Encoder, Format, Function};

use crate::ioctl::probing::{place, steps, OWN_THREAD};
use crate::ioctl::stub::{rule, section, unwind, Native, Pages, FRAME, PAGE};
use crate::ioctl::stub_file::{StubFile, SEGMENTS};
use crate::support::*;

#[track_caller]
pub fn assert_past<T: Debug>(limit: &str, result: runwind_client::Result<T>) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains("past the limit on") && message.contains(limit), "{message}");
}

/// Checks that `add` succeeds `count` times, and is then refused.
#[track_caller]
fn assert_admits<T: Debug>(
    count: u64,
    limit: &str,
    mut add: impl FnMut(u64) -> runwind_client::Result<T>,
) {
    (0..count).for_each(|index| drop(add(index).unwrap()));
    assert_past(limit, add(count));
}

#[test]
fn sizes_and_rates() {
    let (session, library, none) =
        (Session::open().unwrap(), StubFile::new(&[]), Config::default());
    session
        .configure(Config { depth: 65_536, ring_size: 1 << 30, stack_copy_size: 64 << 20, ..none })
        .unwrap();
    assert_past("depth", session.configure(Config { depth: 65_537, ..none }));
    assert_past("ring", session.configure(Config { ring_size: (1 << 30) + 1, ..none }));
    assert_past("ring", session.configure(Config { ring_size: 8, ..none }));
    assert_past(
        "stack copy",
        session.configure(Config { stack_copy_size: (64 << 20) + 1, ..none }),
    );
    session.configure(Config { ring_size: 64 << 10, ..none }).unwrap();
    assert_past("frequency", session.start(Target::AllCpus, 20_001));

    let (object, table) = (library.object(&session).unwrap(), StubFile::section(rule()));
    assert_past("table", session.upload_table(object, &SEGMENTS, &vec![0; (256 << 20) + 1]));
    session.upload_table(object, &SEGMENTS.repeat(256), &table).unwrap();
    assert_past("segments", session.upload_table(object, &SEGMENTS.repeat(257), &table));
    let too_many = steps(&[(uapi::RUST_UNWIND_STEP_CONSTANT, 0); 513]);
    assert_past("steps", session.attach(place(), 0, &too_many));
}

/// Walks twice through 40 frames, each of whose rules is found by passing about 65,000 rows.
fn assert_work_is_limited(describe: impl FnOnce(&Session, &Pages, &[u8])) {
    const SIZE: u32 = 65_535;
    let other =
        Rule { cfa: Recovery::Value(Base::Register(Native::SP), 4 * FRAME as i32), ..rule() };
    let row = |at| (FunctionOffset(at), if at % 2 == 1 { rule() } else { other });
    let rows: Vec<_> = (0..SIZE).map(row).collect();
    let mut encoder = Encoder::new(Format::new(Native::ABI));
    encoder.add(&Function::new(0, SIZE, &rows)).unwrap();
    let section = encoder.finish(u64::from(SIZE) + 1).unwrap();
    let code = Pages::code(&[&vec![0; SIZE as usize + 1], &section[..]].concat());

    let mut stack = Pages::anonymous(41).into_stack();
    for (index, frame) in stack.bytes().chunks_mut(FRAME).take(40).enumerate() {
        let return_address = code.address + 65_400 - 4 * index as u64;
        frame[FRAME - 8..].copy_from_slice(&return_address.to_ne_bytes());
    }
    let session = Session::open().unwrap();
    let _stub = Pages::anonymous(1).registered(&session);
    describe(&session, &code, &section);
    assert_eq!(
        unwind(&session, stack.address),
        (2 + (1 << 21) / 65_400, uapi::RUST_UNWIND_END_WORK_LIMIT)
    );
    // What it found is cached, so the next walk gets further.
    assert_eq!(unwind(&session, stack.address), (42, uapi::RUST_UNWIND_END_OUTERMOST));
}

#[test]
fn work_of_a_walk_through_a_section() {
    assert_work_is_limited(|session, code, section| {
        let text = code.address..code.address + (1 << 16);
        // SAFETY: The file has the section there, and stays mapped.
        let in_place = unsafe { std::slice::from_raw_parts(text.end as *const u8, section.len()) };
        session.register_range(text, in_place).unwrap();
    });
}

#[test]
fn work_of_a_walk_through_a_table() {
    assert_work_is_limited(|session, code, section| {
        let segment = Segment { file_offset: 0, size: 1 << 16, section_offset: -(1 << 16) };
        let (object, _) = session.find_object(code.address).unwrap();
        session.upload_table(object, &[segment], section).unwrap();
    });
}

#[test]
#[ignore = "it is slow"]
fn ranges() {
    let (session, code, section) = (Session::open().unwrap(), Pages::anonymous(17), section(0));
    let byte = |index| code.address + index..code.address + index + 1;
    assert_admits(65_536, "ranges", |index| session.register_range(byte(index), &section));
    session.unregister_range(code.address).unwrap();
    session.register_range(byte(65_536), &section).unwrap();
}

#[test]
#[ignore = "it is slow"]
fn objects() {
    let session = Session::open().unwrap();
    for owner in [NOBODY, 0] {
        let code = Pages::code(&[0]);
        let file = code.file.as_ref().unwrap();
        std::os::unix::fs::fchown(file, Some(owner), None).unwrap();
        // A file that has changed is another object.
        assert_admits(131_072, "objects", |index| {
            file.set_len(index + 2).unwrap();
            session.find_object(code.address)
        });
    }
    assert_eq!(StubFile::new(&[]).unwind(&session), (1, uapi::RUST_UNWIND_END_OBJECT_LIMIT));

    let retired = session.retire_objects(std::time::Duration::ZERO).unwrap();
    assert_eq!(retired.len(), 262_144);
    session.forget_object(retired[0]).unwrap();
    assert_eq!(StubFile::new(&[]).object(&session).unwrap(), 262_145);
}

#[test]
#[ignore = "it is slow"]
fn probes() {
    const COUNT: u64 = 65_536;
    let (session, folder) = (Session::open().unwrap(), Mount::new("tmpfs"));
    let nop: &[u8] = by_arch(&[0x90; 4], &[0x1f, 0x20, 0x03, 0xd5], &[0x07; 4]);
    std::fs::write(folder.file("nops"), nop.repeat(COUNT as usize + PAGE)).unwrap();
    let code = Pages::map(65, libc::MAP_PRIVATE, Some(File::open(folder.file("nops")).unwrap()));
    code.protect(libc::PROT_READ);
    let user = |index| Place::User(code.address + 4 * index);
    assert_admits(COUNT, "probes", |index| session.attach(user(index), 0, &[]));
    let kernel = Place::Kernel(kernel_symbol("kernel_restart"));
    assert_admits(4096, "probes", |_| session.attach(kernel, 0, &[]));
    drop(session);
}

#[test]
#[ignore = "it is slow"]
fn sleepers_cannot_take_every_place_for_a_walk() {
    let (session, (reader, writer)) = (Session::open().unwrap(), std::io::pipe().unwrap());
    session.configure(Config { no_handoff: true, ..Config::default() }).unwrap();
    let reading = Place::Kernel(kernel_symbol("vfs_read"));
    session.watch(Target::Thread { tid: 0, inherit: true, on_exec: false }).unwrap();
    session.attach(reading, 0, &[]).unwrap();
    std::thread::scope(|scope| {
        let _wakes_them = writer;
        for _ in 0..12_000 {
            let sleeper = std::thread::Builder::new().stack_size(16 << 10);
            sleeper.spawn_scoped(scope, || (&reader).read(&mut [0])).unwrap();
        }
        wait_until("all sleep", || session.counters().unwrap().samples >= 12_000);
        let before = session.counters().unwrap();
        assert!((7000..7200).contains(&before.walks_pending), "{before:?}");
        session.start(OWN_THREAD, 199).unwrap();
        wait_until("this thread has been walked", || {
            (0..1_000_000).for_each(|count| _ = std::hint::black_box(count));
            session.counters().unwrap().walks > before.walks + 10
        });
    });
}
