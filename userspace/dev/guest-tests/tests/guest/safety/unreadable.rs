// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Memory and files that must not be read, as the read would wait for a process or reach a device.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc::channel;
use std::time::Duration;

use nix::libc;
use runwind_client::uapi::{
    RUST_UNWIND_END_NOT_REACHED as NOT_REACHED, RUST_UNWIND_END_UNREADABLE_MEMORY as UNREADABLE,
};
use runwind_client::{Record, Records, Session};

use crate::ioctl::faults::never_serve;
use crate::ioctl::probing::OWN_THREAD;
use crate::ioctl::stub::{self, Pages, PAGE};
use crate::support::*;

/// A hand-off's copies of memory, and their addresses.
type Copies = Vec<(u64, Vec<u8>)>;

fn copies(handoff: Option<Records>) -> Copies {
    let copy = |record| match record {
        Ok(Record::Memory(address, bytes)) if !bytes.is_empty() => Some((address, bytes.to_vec())),
        _ => None,
    };
    handoff.into_iter().flatten().filter_map(copy).collect()
}

/// The end and the copies of a walk of a thread that sleeps in the stub with its stack at `sp`.
pub fn beside_a_sleeper<T>(sp: u64, prepare: impl FnOnce(&Session) -> T) -> (u32, Copies) {
    let (bed, session, (send_tid, tid)) =
        (Session::open().unwrap(), Session::open().unwrap(), channel());
    let _prepared = prepare(&session);
    take_records(&bed);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            send_tid.send(nix::unistd::gettid().as_raw() as u32).unwrap();
            stub::sleep(&bed, sp);
        });
        let (tid, mut buffer, mut found) = (tid.recv().unwrap(), Vec::new(), None);
        wait_until("it sleeps", || proc_file(tid, "syscall").contains(&format!(" {sp:#x} ")));
        while found.is_none() {
            session.unwind_thread(tid).unwrap();
            for record in Records::new(session.read(&mut buffer, Duration::from_secs(5)).unwrap()) {
                match record.unwrap() {
                    Record::Trace(it) if it.fields.end != NOT_REACHED => {
                        found = Some((it.fields.end, copies(it.handoff())));
                    }
                    _ => {}
                }
            }
        }
        bed.stop().unwrap();
        found.unwrap()
    })
}

/// Checks that a stack in `page` is left alone: by the thread itself, by a worker, and by a sample.
#[track_caller]
fn assert_is_not_read(page: &Pages) {
    let describe = |session: &Session| Pages::anonymous(1).registered(session);
    let in_page = |(at, bytes): &(u64, Vec<u8>)| {
        *at < page.address + PAGE as u64 && page.address < at + bytes.len() as u64
    };
    let (end, copied) = beside_a_sleeper(page.address, describe);
    assert!(end == UNREADABLE && !copied.iter().any(in_page), "{end}");

    let session = Session::open().unwrap();
    let (_section, mut buffer, mut sampled) = (describe(&session), Vec::new(), 0);
    session.start(OWN_THREAD, 499).unwrap();
    while sampled < 5 {
        for _ in 0..20 {
            assert_eq!(stub::unwind(&session, page.address), (1, UNREADABLE));
        }
        for record in Records::new(session.read(&mut buffer, Duration::ZERO).unwrap()) {
            let Record::Trace(trace) = record.unwrap() else { continue };
            assert!(!copies(trace.handoff()).iter().any(in_page));
            sampled += usize::from(trace.fields.end == UNREADABLE);
        }
    }
}

#[test]
fn a_stack_that_userfaultfd_serves() {
    let mut page = Pages::anonymous(1);
    let _handler = never_serve(&mut page);
    assert_is_not_read(&page);
}

#[test]
fn a_stack_on_a_hung_file_system() {
    let fuse = Fuse::serving(&program("files/static"), 0);
    let mut page = Pages::map(1, libc::MAP_PRIVATE, Some(File::open(fuse.file("stack")).unwrap()));
    page.file = None;
    fuse.while_it_hangs(|| assert_is_not_read(&page));
}

/// perf maps its buffer as a device would. It holds a good stack, so a read of it would show.
#[test]
fn a_stack_in_a_driver_s_memory() {
    let event = software_counter(0);
    assert_is_not_read(&Pages::map(1, libc::MAP_SHARED, Some(event)).into_stack());
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_stack_in_the_registers_of_a_device() {
    let devices = std::fs::read_dir("/sys/bus/pci/devices").unwrap();
    let open = |path: std::path::PathBuf| File::options().read(true).write(true).open(path).ok();
    // Those of a virtio device begin with a page that is harmless to read.
    let registers = devices.flatten().find_map(|it| open(it.path().join("resource4"))).unwrap();
    assert_is_not_read(&Pages::map(1, libc::MAP_SHARED, Some(registers)));
}

/// What runwind says of a busy program of `owner`'s, whose file system has stopped answering.
fn record_from_a_hung_file_system(owner: u32) -> String {
    let (fuse, folder) = (Fuse::serving(&program("files/static"), owner), scratch());
    let mut target = Running::spawn(Command::new(fuse.file("hung")).uid(owner).gid(owner));
    target.ready();
    let user_ticks = || proc_file(target.pid(), "stat").split(' ').nth(13).unwrap().parse::<u32>();
    let when_ready = user_ticks().unwrap();
    wait_until("it has all the pages that it needs", || user_ticks().unwrap() > when_ready + 20);
    let mut record = runwind(&format!("record -F99 -p {} -o", target.pid()));
    record.arg(folder.path().join("out.folded")).args(["--", "sleep", "0.5"]);
    let finished = fuse.while_it_hangs(|| run(&mut record).success());
    let stacks = read_folded(&folder.path().join("out.folded"));
    assert!(
        !stacks.is_empty() && stacks.iter().all(|it| it.0.starts_with("hung;[incomplete")),
        "{stacks:?}"
    );
    target.wait().success();
    finished.stderr
}

#[test]
fn a_recording_ends_though_a_program_s_file_system_hangs() {
    let warnings = record_from_a_hung_file_system(0);
    assert!(warnings.contains("its file system does not answer"), "{warnings}");
}

#[test]
fn a_user_s_file_server_is_never_asked() {
    let warnings = record_from_a_hung_file_system(NOBODY);
    assert!(warnings.contains("/hung: no permission to open it"), "{warnings}");
}
