// SPDX-License-Identifier: GPL-2.0 OR MIT

//! SERVE and ANSWER, as a client of the ioctls sees them.

use runwind_client::{AnsweredFrame, Errno, Record, Records, Session};

use super::*;

/// Has a program without tables ask once. Returns its PID.
fn ask() -> u32 {
    let mut direct = Running::spawn(Command::new(program("callers/direct")).arg("1"));
    let pid = direct.pid();
    direct.wait().success();
    pid
}

/// The cookie and the thread of each request in the ring.
fn requests(session: &Session) -> Vec<(u64, u32)> {
    let (records, mut requests) = (take_records(session), Vec::new());
    for trace in Records::new(&records).traces() {
        assert_eq!(trace.fields.sample_count, 0);
        for record in trace.handoff().unwrap() {
            if let Record::Request(request) = record.unwrap() {
                requests.push((trace.fields.cookie, request.tid));
            }
        }
    }
    requests
}

#[test]
fn the_latest_session_serves_and_its_answer_is_passed_on_once() {
    let mut example = ModuleExample::start("direct", GETPPID);
    let sessions = [(); 2].map(|()| Session::open().unwrap());
    sessions.iter().for_each(|session| session.serve().unwrap());
    let [first, second] = &sessions;
    assert_eq!(second.serve().unwrap_err().errno(), Some(Errno::EEXIST));
    let pid = ask();
    let ([], [(cookie, tid)]) = (&requests(first)[..], &requests(second)[..]) else { panic!() };
    assert_eq!((*tid, example.logged().len()), (pid, 0));

    let frame = AnsweredFrame {
        address: 0x5123,
        file_offset: 0x123,
        build_id: [0xab; 20],
        build_id_size: 20,
    };
    let frames = [frame, AnsweredFrame { address: 0x7000, build_id_size: 0, ..frame }];
    let refusal =
        |session: &Session, frames| session.answer(*cookie, frames, 1).unwrap_err().errno();
    assert_eq!(refusal(first, &frames), Some(Errno::ENOENT));
    let (too_long, too_deep) =
        ([AnsweredFrame { build_id_size: 21, ..frame }], vec![frame; 65_537]);
    assert_eq!(refusal(second, &too_long), Some(Errno::EINVAL));
    assert_eq!(refusal(second, &too_deep), Some(Errno::ERANGE));
    second.stop().unwrap();
    second.answer(*cookie, &frames, 1).unwrap();
    assert_eq!(refusal(second, &frames), Some(Errno::ENOENT));
    let [stack] = &example.take(1)[..] else { panic!() };
    assert_eq!((stack.tid, stack.end, &stack.addresses[..]), (pid, 1, &[0x5123, 0x7000][..]));
    assert_eq!(stack.in_files, [("ab".repeat(20), 0x123)]);

    let pid = ask();
    assert_eq!((requests(first).len(), requests(second).len()), (1, 0));
    drop(sessions);
    let [last] = &example.take(1)[..] else { panic!() };
    assert_eq!((last.tid, last.end, last.addresses.len()), (pid, RUST_UNWIND_END_NO_AGENT, 1));
    assert_ne!(last.cookie, stack.cookie);
}

#[test]
fn only_an_administrator_serves() {
    let _open = open_device_to_all();
    let opened_by_root = Session::open().unwrap();
    in_child(|| {
        become_nobody();
        for session in [&Session::open().unwrap(), &opened_by_root] {
            assert_eq!(session.serve().unwrap_err().errno(), Some(Errno::EPERM));
            assert_eq!(session.answer(1, &[], 0).unwrap_err().errno(), Some(Errno::EPERM));
        }
    });
}
