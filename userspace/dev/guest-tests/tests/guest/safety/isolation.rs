// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a user's process says of its code, or does to it, changes nobody else's stacks.

use std::fs::{self, File};
use std::process::Command;

use nix::libc;
use runwind_client::uapi::{
    RUST_UNWIND_END_NO_UNWIND_DATA as NO_UNWIND_DATA, RUST_UNWIND_END_OUTERMOST as OUTERMOST,
};
use runwind_client::{Content, Session};
use runwind_core::arch::Arch;
use runwind_core::rule::{Base, Recovery, Rule};

use crate::ioctl::stub::{rule, section_of_copy, text, unwind, Native, Pages, FRAME};
use crate::ioctl::stub_file::StubFile;
use crate::support::*;

const TRUTH: (u32, u32) = (2, OUTERMOST);
/// What comes of saying that the stub has no caller.
const LIE: (u32, u32) = (1, OUTERMOST);

/// Runs `check` while a user's fork of this process, which has done `meddle`, is still there.
#[track_caller]
fn beside_a_user(meddle: impl FnOnce(&Session), check: impl FnOnce()) {
    let _undo = open_device_to_all();
    let mut child = Forked::start(|line| {
        become_nobody();
        let own_session = Session::open().unwrap();
        meddle(&own_session);
        line.take_turns();
    });
    child.line.receive();
    check();
    child.line.send();
    child.finish();
}

#[test]
fn a_range_describes_only_the_process_that_registered_it() {
    let (profiler, stack) = (Session::open().unwrap(), Pages::anonymous(1).into_stack());
    let mut pages = Pages::anonymous(1);
    let lie = section_of_copy(text().start, Rule::OUTERMOST, pages.address);
    pages.bytes()[..lie.len()].copy_from_slice(&lie);
    let lie = &pages.bytes()[..lie.len()];
    let meddle = |own: &Session| {
        own.register_range(text(), lie).unwrap();
        assert_eq!(unwind(&profiler, stack.address), LIE);
    };
    beside_a_user(meddle, || {
        assert_eq!(unwind(&profiler, stack.address), (1, NO_UNWIND_DATA));
        let _section = Pages::anonymous(1).registered(&profiler);
        assert_eq!(unwind(&profiler, stack.address), TRUTH);
    });
}

#[test]
fn a_table_serves_only_the_session_that_uploaded_it() {
    let (profiler, library) = (Session::open().unwrap(), StubFile::new(&[]));
    library.upload(&profiler, rule()).unwrap();
    let meddle = |own: &Session| {
        library.upload(own, Rule::OUTERMOST).unwrap();
        assert_eq!(library.unwind(own), LIE);
    };
    beside_a_user(meddle, || assert_eq!(library.unwind(&profiler), TRUTH));
}

#[test]
fn a_rule_from_a_patched_section_is_not_shared() {
    let (profiler, library) = (Session::open().unwrap(), StubFile::new(&[]));
    library.register(&profiler).unwrap();
    let lie = Rule { cfa: Recovery::Value(Base::Register(Native::SP), 2 * FRAME as i32), ..rule() };
    let meddle = |_: &Session| {
        library.patch_section(&StubFile::section(lie));
        assert_ne!(library.unwind(&profiler), TRUTH);
    };
    beside_a_user(meddle, || assert_eq!(library.unwind(&profiler), TRUTH));
}

#[test]
fn a_patched_signal_trampoline_does_not_hide_it_from_others() {
    // rt_sigreturn, as the C library or the vDSO calls it.
    const TRAMPOLINE: &[u8] = by_arch(
        &[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05],
        &[0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4],
        &[0x0a, 173],
    );
    // The signal frame is all zeros, so the frame beneath it is at address 0.
    const THROUGH_THE_SIGNAL: (u32, u32) = (3, NO_UNWIND_DATA);
    let (profiler, library) = (Session::open().unwrap(), StubFile::new(TRAMPOLINE));
    library.upload(&profiler, rule()).unwrap();
    assert_eq!(library.unwind(&profiler), THROUGH_THE_SIGNAL);
    let meddle = |_: &Session| {
        library.patch(StubFile::return_offset(), &[0; 2]);
        assert_eq!(library.unwind(&profiler), TRUTH);
    };
    beside_a_user(meddle, || assert_eq!(library.unwind(&profiler), THROUGH_THE_SIGNAL));
}

#[test]
fn rules_for_patched_code_are_still_cached() {
    let (session, library) = (Session::open().unwrap(), StubFile::new(&[]));
    library.upload(&session, rule()).unwrap();
    library.patch(0, &[1]);
    for _ in 0..3 {
        assert_eq!(library.unwind(&session), TRUTH);
    }
    assert_eq!(session.counters().unwrap().cache_misses, 2);
}

#[test]
fn an_overlay_cannot_put_another_file_in_an_object_s_place() {
    let folder = Mount::new("tmpfs");
    let [lower, upper, work, merged] =
        ["lower", "upper", "work", "merged"].map(|it| folder.file(it));
    [&lower, &upper, &work, &merged].into_iter().for_each(|it| fs::create_dir(it).unwrap());
    fs::write(lower.join("library"), "original").unwrap();
    let layers = format!(
        "lowerdir={},upperdir={},workdir={}",
        lower.display(),
        upper.display(),
        work.display()
    );
    run(Command::new("mount").args(["-t", "overlay", "-o", &layers, "overlay"]).arg(&merged))
        .success();
    let _undo = Undo(format!("umount {}", merged.display()));

    let (session, library) = (Session::open().unwrap(), merged.join("library"));
    let mapped = Pages::map(1, libc::MAP_PRIVATE, Some(File::open(&library).unwrap()));
    fs::write(&library, "forgery").unwrap();
    let object = session.open_object(session.find_object(mapped.address).unwrap().0).unwrap();
    let Content::File(file) = object.content else { panic!("{object:?}") };
    assert_eq!((object.name, std::io::read_to_string(file).unwrap()), (library, "original".into()));
}
