// SPDX-License-Identifier: GPL-2.0 OR MIT

//! DESCRIBE_RANGES, for a copy of the stub in anonymous memory.

use std::time::Duration;

use nix::libc;
use runwind_client::uapi::{
    RUST_UNWIND_END_NO_UNWIND_DATA as NO_UNWIND_DATA, RUST_UNWIND_END_OUTERMOST as OUTERMOST,
    RUST_UNWIND_METHOD_INFERRED, RUST_UNWIND_METHOD_TABLE,
};
use runwind_client::{DescribedRange, Errno, Record, Records, Session};

use super::refusal;
use super::stub::{self, section_of_copy, text, unwind_copy, Pages, FRAME, PAGE};
use crate::support::wait_until;

const DESCRIBED: (u32, u32) = (2, OUTERMOST);
const UNDESCRIBED: (u32, u32) = (1, NO_UNWIND_DATA);
/// The code is followed by bytes that no one runs, up to here.
const EXPECTED_BYTES: usize = 1000;

/// The copy, and a stack on which it has been called by its root.
pub struct Generated {
    code: Pages,
    stack: Pages,
    expected: Vec<u8>,
}

impl Generated {
    pub fn new() -> Self {
        let (mut code, mut stack) = (Pages::anonymous(1), Pages::anonymous(1));
        let size = (text().end - text().start) as usize;
        // SAFETY: Our own code can be read.
        let original = unsafe { std::slice::from_raw_parts(text().start as *const u8, size) };
        code.bytes()[..size].copy_from_slice(original);
        let root = code.address + (stub::return_into_root() - text().start);
        stack.bytes()[FRAME - 8..].copy_from_slice(&root.to_ne_bytes());
        code.protect(libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC);
        Self { expected: code.bytes()[..EXPECTED_BYTES].to_vec(), code, stack }
    }

    fn range(&self) -> DescribedRange<'_> {
        let start = self.code.address;
        let text = start..start + PAGE as u64;
        DescribedRange {
            text,
            code: start,
            expected: &self.expected,
            method: RUST_UNWIND_METHOD_TABLE,
        }
    }

    fn table(&self) -> Vec<u8> {
        section_of_copy(self.code.address, stub::rule(), 0)
    }

    pub fn describe(&self, session: &Session) -> runwind_client::Result<()> {
        session.describe_ranges(0, &[self.range()], &self.table())
    }

    fn unwind(&self, session: &Session) -> (u32, u32) {
        unwind_copy(self.code.address, session, self.stack.address).unwrap()
    }
}

#[test]
fn a_description_serves_its_own_session_until_it_is_replaced() {
    let (session, other, generated) =
        (Session::open().unwrap(), Session::open().unwrap(), Generated::new());
    assert_eq!(generated.unwind(&session), UNDESCRIBED);
    generated.describe(&session).unwrap();
    assert_eq!((generated.unwind(&session), generated.unwind(&other)), (DESCRIBED, UNDESCRIBED));

    let elsewhere = DescribedRange { text: 16..32, ..generated.range() };
    session.describe_ranges(0, &[elsewhere], &generated.table()).unwrap();
    assert_eq!(generated.unwind(&session), UNDESCRIBED);
    generated.describe(&session).unwrap();
    session.describe_ranges(0, &[], &[]).unwrap();
    assert_eq!(generated.unwind(&session), UNDESCRIBED);
}

#[test]
fn rules_hold_only_while_the_expected_bytes_are_there() {
    let (session, mut generated) = (Session::open().unwrap(), Generated::new());
    generated.describe(&session).unwrap();
    for (changed, result) in
        [(200, UNDESCRIBED), (EXPECTED_BYTES - 1, UNDESCRIBED), (EXPECTED_BYTES, DESCRIBED)]
    {
        assert_eq!(generated.unwind(&session), DESCRIBED);
        generated.code.bytes()[changed] ^= 1;
        assert_eq!(generated.unwind(&session), result, "{changed}");
        generated.code.bytes()[changed] ^= 1;
    }
    let unmapped = DescribedRange { code: 16, ..generated.range() };
    for (expected, result) in [(&[0][..], UNDESCRIBED), (&[], DESCRIBED)] {
        let range = DescribedRange { expected, ..unmapped.clone() };
        session.describe_ranges(0, &[range], &generated.table()).unwrap();
        assert_eq!(generated.unwind(&session), result);
    }
}

#[test]
fn a_description_does_not_keep_the_process_from_registering_the_same_code() {
    let (session, generated) = (Session::open().unwrap(), Generated::new());
    generated.describe(&session).unwrap();
    session.register_range(generated.range().text, &stub::section(0)).unwrap();
}

#[test]
fn another_process_is_described_through_any_of_its_threads() {
    let (session, idle, generated) =
        (Session::open().unwrap(), Session::open().unwrap(), Generated::new());
    // SAFETY: The child only makes system calls.
    let child = unsafe { libc::fork() };
    if child == 0 {
        stub::sleep_in_copy(generated.code.address, &idle, generated.stack.address);
        // SAFETY: It has no preconditions.
        unsafe { libc::_exit(0) };
    }
    let methods = || {
        session.unwind_thread(child as u32).unwrap();
        let mut buffer = Vec::new();
        loop {
            for record in Records::new(session.read(&mut buffer, Duration::from_secs(1)).unwrap()) {
                if let Ok(Record::Trace(trace)) = record {
                    return Vec::from_iter(
                        trace.frames().skip(1).map(|frame| u32::from(frame.method)),
                    );
                }
            }
        }
    };
    for method in [RUST_UNWIND_METHOD_TABLE, RUST_UNWIND_METHOD_INFERRED] {
        let range = DescribedRange { method, ..generated.range() };
        session.describe_ranges(child as u32, &[range], &generated.table()).unwrap();
        wait_until("the child's caller is found", || methods() == [method]);
    }
    assert_eq!(generated.unwind(&session), UNDESCRIBED);

    // SAFETY: It ends our own child, and waits for that.
    unsafe { (libc::kill(child, libc::SIGKILL), libc::waitpid(child, std::ptr::null_mut(), 0)) };
    assert_eq!(refusal(session.describe_ranges(child as u32, &[], &[])), Errno::ESRCH);
}

#[test]
fn a_bad_description_is_refused_and_the_old_one_stays() {
    let (session, generated) = (Session::open().unwrap(), Generated::new());
    generated.describe(&session).unwrap();
    let range = |text| DescribedRange { text, expected: &[], ..generated.range() };
    let too_long = DescribedRange { expected: &[0; 4097], ..range(1..2) };
    for (ranges, errno) in [
        (vec![range(5..5)], Errno::EINVAL),
        (vec![range(1..9), range(8..16)], Errno::EINVAL),
        (vec![range(8..16), range(1..8)], Errno::EINVAL),
        (vec![DescribedRange { method: 0, ..range(1..2) }], Errno::EINVAL),
        (vec![too_long], Errno::ERANGE),
        (Vec::from_iter((0..=65_536).map(|start| range(start..start + 1))), Errno::ERANGE),
    ] {
        assert_eq!(refusal(session.describe_ranges(0, &ranges, &generated.table())), errno);
    }
    assert_eq!(refusal(session.describe_ranges(0, &[range(1..2)], &[0; 64])), Errno::ENOEXEC);
    assert_eq!(generated.unwind(&session), DESCRIBED);
}
