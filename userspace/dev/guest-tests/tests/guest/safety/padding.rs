// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Every byte of a record is a field or zero.

use std::collections::BTreeSet;

use nix::libc;
use runwind_client::{uapi, Config, Record, Records, Session, Value};

use super::unreadable::beside_a_sleeper;
use crate::ioctl::probing::{call, place, steps, OWN_THREAD};
use crate::ioctl::stub::{Pages, PAGE};

#[track_caller]
fn assert_zeros(bytes: &[u8]) {
    assert!(bytes.iter().all(|&byte| byte == 0), "{bytes:x?}");
}

/// Each record, the bytes of its structure, and those that follow.
fn split(mut bytes: &[u8]) -> impl Iterator<Item = (Record<'_>, &[u8], &[u8])> {
    Records::new(bytes).map(move |record| {
        let size = u32::from_ne_bytes(bytes[..4].try_into().unwrap());
        let fixed_size = u16::from_ne_bytes(bytes[6..8].try_into().unwrap());
        let (fixed, tail) = bytes.split_off(..size as usize).unwrap().split_at(fixed_size.into());
        (record.unwrap(), fixed, tail)
    })
}

fn check_name(comm: &[u8; 16]) {
    assert_zeros(&comm[comm.iter().position(|&byte| byte == 0).unwrap()..]);
}

/// Checks `bytes`, and notes what it has met.
fn check(bytes: &[u8], met: &mut BTreeSet<&'static str>) {
    for (record, fixed, tail) in split(bytes) {
        let kind = match record {
            Record::Sample(sample) => {
                check_name(&sample.fields.comm);
                assert_eq!(tail.len(), 8 * sample.kernel().len());
                "sample"
            }
            Record::Weighted(weighted) => {
                check_name(&weighted.sample.fields.comm);
                assert_zeros(
                    &fixed[..size_of::<uapi::rust_unwind_weighted>()].last_chunk::<4>().unwrap()[..],
                );
                assert_eq!(tail.len(), 8 * weighted.sample.kernel().len());
                "weighted"
            }
            Record::Hit(hit) => {
                check_name(&hit.sample.fields.comm);
                assert_zeros(&fixed[fixed.len() - 4..]);
                let mut rest = hit.values.as_bytes();
                for value in hit.values {
                    let (Value::Whole(bytes) | Value::Cut(bytes)) = value else {
                        assert_zeros(&rest.split_off(..8).unwrap()[4..]);
                        continue;
                    };
                    let padded = rest.split_off(..8 + bytes.len().next_multiple_of(8)).unwrap();
                    assert_zeros(&padded[8 + bytes.len()..]);
                }
                assert!(rest.is_empty());
                "hit"
            }
            Record::Trace(trace) => {
                for frame in trace.frames() {
                    assert!(
                        frame.reserved == 0 && frame.flags <= 1 && frame.method <= 4,
                        "{frame:?}"
                    );
                }
                check(&tail[16 * trace.frames().len()..], met);
                "trace"
            }
            Record::Handoff(state) => {
                let unknown = &state.registers[state.known_registers.count_ones() as usize..];
                assert!(unknown.iter().all(|&register| register == 0) && tail.is_empty());
                "hand-off"
            }
            Record::Mapping(mapping) => {
                assert!(mapping.reserved == 0 && tail.is_empty());
                "mapping"
            }
            Record::Memory(_, copy) => {
                assert_zeros(&tail[copy.len()..]);
                "memory"
            }
            other => panic!("{other:?}"),
        };
        met.insert(kind);
    }
}

#[test]
fn what_is_no_field_is_zero() {
    // What follows its end would show if a string were copied by the word.
    static TEXT: &[u8] = b"abc\0secret and more";
    let string = |at: &[u8], most| {
        [
            (uapi::RUST_UNWIND_STEP_CONSTANT, at.as_ptr() as u64),
            (uapi::RUST_UNWIND_STEP_USER_STRING, most),
        ]
    };
    let list = steps(&[string(TEXT, 16), string(&TEXT[4..], 3), string(&[], 8)].concat());
    let session = Session::open().unwrap();
    session.configure(Config { ring_size: 512 << 10, ..Config::default() }).unwrap();
    session.watch(OWN_THREAD).unwrap();
    session.attach(place(), 0, &list).unwrap();
    session.start(OWN_THREAD, 199).unwrap();
    session.start_waits(OWN_THREAD).unwrap();

    // The ring wraps, so records come to lie where others were.
    let (mut met, mut total, mut buffer) = (BTreeSet::new(), 0, Vec::new());
    while total < 2 << 20 || !met.contains("sample") {
        for name in [c"a_rather_long_name", c"short"] {
            nix::sys::prctl::set_name(name).unwrap();
            call(1);
            std::thread::sleep(std::time::Duration::from_micros(1));
        }
        let records = session.read(&mut buffer, Default::default()).unwrap();
        check(records, &mut met);
        total += records.len();
    }
    assert_eq!(
        Vec::from_iter(met),
        ["hand-off", "hit", "mapping", "memory", "sample", "trace", "weighted"]
    );
}

#[test]
fn a_copy_of_a_stack_is_that_stack_and_ends_where_it_does() {
    let mut stack = Pages::of_file(3);
    stack.bytes().iter_mut().enumerate().for_each(|(at, byte)| *byte = (at % 251) as u8);
    let expected = stack.bytes()[..2 * PAGE].to_vec();
    stack.change_last(libc::madvise, libc::MADV_DONTNEED);
    stack.truncate_last();
    let (_, copies) = beside_a_sleeper(stack.address, |_| ());
    let sizes: Vec<_> = copies.iter().map(|(at, bytes)| (at, bytes.len())).collect();
    // The copy of the thread's own stack may lie right before it, and then they are one.
    let is_it = |(at, bytes): &(u64, Vec<u8>)| {
        at + bytes.len() as u64 == stack.last() && bytes.ends_with(&expected)
    };
    assert!(copies.iter().any(is_it), "{sizes:x?}");
}
