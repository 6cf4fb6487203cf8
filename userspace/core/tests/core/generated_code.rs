// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A thread that is interrupted in generated x86-64 code, for which there are no rules.

use runwind_core::address::Address;
use runwind_core::arch::{Architecture, X86_64};
use runwind_core::interpreter::{Entry, Links, LINK};
use runwind_core::rule::Rule;
use runwind_core::trace::End;
use runwind_core::v8::ReturnAddress;

use crate::machine::{Code, Thread, STACK};

/// `push %rbp; mov %rsp, %rbp; push %rdi; pop %rdi; pop %rbp; ret`.
const FUNCTION: [u8; 8] = [0x55, 0x48, 0x89, 0xe5, 0x57, 0x5f, 0x5d, 0xc3];
const START: u64 = 0x2103;
/// The return addresses into the generated caller, and from that into the outermost frame.
const CALLER: u64 = 0x2200;
const ROOT: u64 = 0x1080;
/// The frame records of the function and of its caller.
const RECORD: u64 = STACK + 8;
const OUTER_RECORD: u64 = STACK + 32;

fn thread_at(offset: u64, sp: u64, fp: u64) -> Thread {
    let mut thread = Thread::new(START + offset, &[5, OUTER_RECORD, CALLER, 5, 0, ROOT]);
    thread.registers.extend((0..16).map(|number| (number, 0)).chain([(7, sp), (6, fp)]));
    thread.store_bytes(START, FUNCTION);
    thread.store_bytes(CALLER - 2, [0xff, 0xd0]);
    thread
}

/// The callers, if the stack is complete.
fn callers(thread: &Thread) -> Option<Vec<u64>> {
    linked_callers(thread, &[])
}

fn linked_callers(thread: &Thread, entries: &[Entry]) -> Option<Vec<u64>> {
    let mut code = Code::new(&[Rule::OUTERMOST]);
    code.map(0x2000, 0, &[], 0);
    let (frames, outcome) = thread.walk_linked::<X86_64>(&mut code, 9, Links(entries));
    (outcome.end == End::Outermost).then(|| frames[1..].iter().map(|frame| frame.offset).collect())
}

#[test]
fn every_instruction_of_a_function_with_a_frame_pointer_has_its_callers() {
    let states = [
        (0, RECORD + 8, OUTER_RECORD),
        (1, RECORD, OUTER_RECORD),
        (4, RECORD, RECORD),
        (5, STACK, RECORD),
        (6, RECORD, RECORD),
        (7, RECORD + 8, OUTER_RECORD),
    ];
    for (offset, sp, fp) in states {
        assert_eq!(callers(&thread_at(offset, sp, fp)), Some(vec![CALLER, ROOT]), "{offset}");
    }
}

#[test]
fn a_function_that_has_not_set_its_frame_pointer_is_handed_off() {
    assert_eq!(callers(&thread_at(5, STACK, OUTER_RECORD)), None);
    assert_eq!(callers(&thread_at(5, RECORD + 8, RECORD)), None);
}

#[test]
fn so_is_one_that_has_taken_its_return_address_off_the_stack() {
    // The first follows a call, and the second was pushed by hand.
    for return_address in [CALLER, CALLER + 0x11] {
        let mut thread = thread_at(5, RECORD + 16, OUTER_RECORD);
        thread.registers.insert(2, return_address);
        assert_eq!(callers(&thread), None);
    }
}

#[test]
fn what_calls_and_system_calls_leave_in_registers_does_not_matter() {
    let mut thread = thread_at(5, STACK, RECORD);
    thread.store_bytes(0x1011, [0x0f, 0x05]);
    thread.registers.extend([(0, START), (2, 0x1013), (3, 0x1040), (4, 0x2000)]);
    assert_eq!(callers(&thread), Some(vec![CALLER, ROOT]));
}

#[test]
fn a_ret_counts_only_if_some_call_precedes_its_address() {
    let calls: [&[u8]; 9] = [
        b"\xe8\x01\x02\x03\x04",
        b"\x41\xff\xd2",
        b"\xff\x10",
        b"\xff\x50\x08",
        b"\xff\x14\xc8",
        b"\xff\x54\x24\x08",
        b"\xff\x15\x01\x02\x03\x04",
        b"\xff\x14\xc5\x01\x02\x03\x04",
        b"\x41\xff\x94\x24\x01\x02\x03\x04",
    ];
    let others: [&[u8]; 3] = [b"\xff\xe0", b"\xff\xd0\x90", b"\xe9\x01\x02\x03\x04"];
    for code in calls.iter().chain(&others) {
        let mut thread = thread_at(7, RECORD + 8, OUTER_RECORD);
        thread.store_bytes(CALLER - code.len() as u64, code.iter().copied());
        assert_eq!(callers(&thread).is_some(), calls.contains(code), "{code:x?}");
    }
}

#[test]
fn a_link_leaves_all_frames_that_it_reaches_without_a_frame_pointer() {
    let thread = thread_at(5, STACK, 0);
    let (frame, anchor, inner) = ([OUTER_RECORD, 7], [RECORD, 0], [STACK - 16, LINK | 64]);
    let reaching = |sp| [OUTER_RECORD, LINK | (OUTER_RECORD - sp)];
    assert_eq!(linked_callers(&thread, &[frame, anchor, inner, reaching(STACK)]), Some(vec![ROOT]));
    assert_eq!(linked_callers(&thread, &[reaching(STACK + 1)]), None);
    assert_eq!(linked_callers(&thread, &[frame, anchor, inner]), None);
}

#[test]
fn a_link_to_memory_that_cannot_be_read_is_passed_over() {
    let thread = thread_at(5, STACK, RECORD);
    assert_eq!(linked_callers(&thread, &[[STACK + 4096, u64::MAX]]), Some(vec![CALLER, ROOT]));
}

#[test]
fn the_body_of_a_regular_expression_has_a_frame_though_its_prologue_follows() {
    // As Node 20 generated it: two jumps around a return from backtracking, and then the entry.
    let code = b"\xe9\0\x01\0\0\x48\x63\x39\x48\x83\xc1\x04\xeb\xa6\xe9\x58\x01\0\0\
        \x55\x48\x89\xe5\x6a\x36\x57\x56\x52\x51";
    let mut thread = Thread::new(START, &[]);
    thread.store_bytes(START, *code);
    let at = |offset| ReturnAddress::at(Architecture::X86_64, Address(START + offset), &thread);
    assert_eq!([0, 5, 14].map(at), [None; 3]);
    assert_eq!([19, 20].map(at), [0, 8].map(|offset| Some(ReturnAddress::Stack(offset))));
}
