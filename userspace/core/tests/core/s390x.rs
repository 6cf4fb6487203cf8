// SPDX-License-Identifier: GPL-2.0 OR MIT

//! s390x, from sections that are written out from the specification to the caller that they give.

use runwind_core::address::Address;
use runwind_core::arch::S390x;
use runwind_core::sframe::Section;
use runwind_core::step::{Context, Cursor};
use runwind_core::trace::End;

use crate::machine::{slot, Thread, STACK};
use crate::sections::{bytes, find};

const V2: &str = include_str!("s390x-v2.hex");
const V3: &str = include_str!("s390x-v3.hex");

const FP: u64 = STACK + 0x800;
const LINK: u64 = 0xe0e;

/// The caller's PC, SP and FP at `code`. Each word of the stack holds its own offset, and register
/// N holds 0x101 * N.
fn caller(listing: &str, code: i64, context: Context) -> Result<(u64, u64, u64), End> {
    let section = bytes(listing);
    Section::parse(&section).unwrap().validate().unwrap();
    let mut thread = Thread::new(0, &Vec::from_iter((0..0x1000).step_by(8)));
    thread.registers.extend((0..32).map(|number| (number, 0x101 * u64::from(number))));
    let cursor = Cursor { pc: Address(0), sp: Address(STACK), fp: Some(FP), context };
    let caller = cursor.step::<S390x>(&find(&section, code).unwrap().unwrap(), &thread, &thread)?;
    Ok((caller.pc.0, caller.sp.0 - STACK, caller.fp.unwrap()))
}

#[test]
fn both_versions_lead_to_the_callers_that_the_specification_gives() {
    let expected = [
        (LINK, 0, FP),
        (112, 0, FP),
        (1016 + 112, 1016, 1016 + 88),
        (1024 + 112, 1024, 1024 + 88),
        (0x8a0 + 112, 0x8a0, 0x8a0 + 88),
        (LINK, 0, 88),
        (0x1010, 8, 0x1111),
        (LINK, 0, 0x1f1f),
        (0x101, 0, FP),
    ];
    for listing in [V2, V3] {
        for (code, expected) in (0x1000..).step_by(8).zip(expected) {
            assert_eq!(caller(listing, code, Context::Thread), Ok(expected), "at {code:#x}");
            assert_eq!(caller(listing, code + 6, Context::Thread), Ok(expected), "at {code:#x}");
        }
    }
}

#[test]
fn only_a_topmost_frame_may_leave_ra_in_a_register() {
    for listing in [V2, V3] {
        for code in [0x1000, 0x1028, 0x1038, 0x1040] {
            assert_eq!(caller(listing, code, Context::Called), Err(End::WrongDirection));
        }
        assert_eq!(caller(listing, 0x1030, Context::Called), Err(End::UnknownRegister));
        assert_eq!(caller(listing, 0x1010, Context::Called), Ok((1128, 1016, 1104)));
    }
    let unsaved_in_a_frame = V3.replace("28 07 00 00 b8", "28 07 14 00 b8");
    assert_eq!(caller(&unsaved_in_a_frame, 0x1028, Context::Thread), Ok((LINK, 160, 248)));
    assert_eq!(caller(&unsaved_in_a_frame, 0x1028, Context::Called), Err(End::UnknownRegister));
}

#[test]
fn an_odd_offset_names_no_register_in_version_3() {
    let odd = V3.replace("08 05 00 d0", "08 05 00 21");
    let rule = find(&bytes(&odd), 0x1008).unwrap().unwrap();
    assert_eq!(rule.ra, slot(0x21));
}
