// SPDX-License-Identifier: GPL-2.0 OR MIT

//! RETIRE_OBJECTS and FORGET_OBJECT.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use nix::libc;
use runwind_client::{uapi, Content, Errno, Session};

use super::stub::{rule, Pages, PAGE};
use super::stub_file::{StubFile, SEGMENTS};
use super::{raw, refusal};
use crate::support::*;

const NONE: [u32; 0] = [];

fn map(path: &Path) -> Pages {
    Pages::map(1, libc::MAP_PRIVATE, Some(File::open(path).unwrap()))
}

fn new_file(mount: &Mount, name: &str) -> Pages {
    fs::write(mount.file(name), [1; PAGE]).unwrap();
    map(&mount.file(name))
}

fn object_of(session: &Session, pages: &Pages) -> u32 {
    session.find_object(pages.address).unwrap().0
}

fn retire(session: &Session) -> Vec<u32> {
    session.retire_objects(Duration::ZERO).unwrap()
}

fn unmounts(path: &Path) -> bool {
    run(Command::new("umount").arg(path)).status.success()
}

#[test]
fn an_object_stays_while_it_is_mapped_and_can_be_opened_until_it_is_forgotten() {
    let (session, mount) = (Session::open().unwrap(), Mount::new("tmpfs"));
    let (first, second) = (new_file(&mount, "file"), map(&mount.file("file")));
    let id = object_of(&session, &first);
    session.borrow_object(id).unwrap();
    drop(first);
    assert_eq!(retire(&session), NONE);
    assert_eq!(refusal(session.forget_object(id)), Errno::EBUSY);

    second.protect(libc::PROT_NONE);
    assert_eq!(session.retire_objects(Duration::from_secs(600)).unwrap(), NONE);
    assert_eq!(retire(&session), [id]);
    assert_eq!(retire(&session), NONE);
    drop(second);
    assert!(matches!(session.borrow_object(id).unwrap().content, Content::File(_)));
    assert!(!unmounts(&mount.file("")));

    session.forget_object(id).unwrap();
    assert_eq!(refusal(session.forget_object(id)), Errno::ENOENT);
    assert_eq!(refusal(session.borrow_object(id)), Errno::ENOENT);
    // It unmounts while the session is still open.
    drop(mount);
}

#[test]
fn a_file_that_is_mapped_again_is_a_new_object() {
    let (mount, session) = (Mount::new("tmpfs"), Session::open().unwrap());
    let old = object_of(&session, &new_file(&mount, "file"));
    assert_eq!(retire(&session), [old]);
    let again = map(&mount.file("file"));
    let new = object_of(&session, &again);
    assert!(new > old);
    session.forget_object(old).unwrap();
    assert_eq!((retire(&session), object_of(&session, &again)), (vec![], new));
}

#[test]
fn a_changed_file_loses_its_table_and_its_cached_regions() {
    let (session, library) = (Session::open().unwrap(), StubFile::new(&[]));
    library.upload(&session, rule()).unwrap();
    let id = library.object(&session).unwrap();
    assert_eq!(library.unwind(&session), (2, uapi::RUST_UNWIND_END_OUTERMOST));
    let file = library.pages.file.as_ref().unwrap();
    wait_until("the file has another time of change", || {
        file.set_permissions(file.metadata().unwrap().permissions()).unwrap();
        library.object(&session).unwrap() != id
    });

    assert_eq!(retire(&session), [id]);
    assert_eq!(session.counters().unwrap().table_bytes, 0);
    assert_eq!(library.unwind(&session), (1, uapi::RUST_UNWIND_END_NO_UNWIND_DATA));
    let late = session.upload_table(id, &SEGMENTS, &StubFile::section(rule()));
    assert_eq!(refusal(late), Errno::ENOENT);
}

/// As a library that two containers have from one image.
#[test]
fn an_overlay_is_let_go_while_its_file_is_mapped_through_another_mount() {
    let (mount, session) = (Mount::new("tmpfs"), Session::open().unwrap());
    let script = "mkdir image empty merged; echo code >image/library
        mount -t overlay -o lowerdir=image:empty overlay merged";
    run(Command::new("sh").args(["-ec", script]).current_dir(mount.file(""))).success();
    let id = object_of(&session, &map(&mount.file("merged/library")));
    let direct = map(&mount.file("image/library"));
    assert!(!unmounts(&mount.file("merged")));
    assert_eq!(retire(&session), NONE);
    assert!(unmounts(&mount.file("merged")));
    assert_eq!(object_of(&session, &direct), id);
}

#[test]
fn no_number_is_lost_to_a_short_or_bad_array() {
    let (mount, session) = (Mount::new("tmpfs"), Session::open().unwrap());
    let ids = ["a", "b", "c"].map(|name| object_of(&session, &new_file(&mount, name)));
    let retire_into = |objects: u64| {
        let size = size_of::<uapi::rust_unwind_retire>() as u32;
        let mut request =
            uapi::rust_unwind_retire { size, objects, capacity: 1, ..Default::default() };
        raw(&session, uapi::RUST_UNWIND_RETIRE_OBJECTS, &mut request).map(|()| request.count)
    };
    let mut array = [0u32; 2];
    assert_eq!(retire_into(0), Err(Errno::EFAULT));
    assert_eq!(retire_into(array.as_mut_ptr() as u64), Ok(1));
    assert_eq!(array, [ids[0], 0]);
    assert_eq!(retire(&session), ids[1..]);
}
