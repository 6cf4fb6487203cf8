// SPDX-License-Identifier: GPL-2.0 OR MIT

//! DESCRIBE_INTERPRETER, with a toy interpreter in the test's own memory.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use nix::libc;
use runwind_client::{uapi, Config, Errno, Record, Records, Segment, Session, Step, Value};
use runwind_steps::{encode, Expression, Routine};

use super::probing::{call, place, steps, OWN_THREAD};
use super::refusal;
use crate::support::*;

static INNERMOST: AtomicU64 = AtomicU64::new(0);

#[repr(C)]
pub struct Code {
    version: u64,
    length: u16,
    name: [u8; 14],
}

impl Code {
    pub fn new(version: u64, text: &str) -> Self {
        let mut name = [b'?'; 14];
        name[..text.len()].copy_from_slice(text.as_bytes());
        Self { version, length: text.len() as u16, name }
    }
}

#[repr(C)]
struct Frame {
    caller: u64,
    code: u64,
    line: u64,
}

/// Hits the probe beneath a frame for each of `chain`, from the root. Their lines count down to 1.
pub fn run_toy(chain: &[Code]) {
    let Some((code, inner)) = chain.split_first() else { return call(0) };
    let frame = Frame {
        caller: INNERMOST.load(SeqCst),
        code: &raw const *code as u64,
        line: chain.len() as u64,
    };
    INNERMOST.store(black_box(&raw const frame) as u64, SeqCst);
    run_toy(inner);
    INNERMOST.store(black_box(&frame).caller, SeqCst);
}

fn own_code() -> u64 {
    run_toy as *const () as u64
}

/// The steps for the toy, as if its program were linked so that `own_code` is at address 0.
pub fn toy_steps() -> Vec<Step> {
    let mut steps = Routine::default();
    let [frame, code, stamp, number] = steps.variables();
    steps.set(
        frame,
        Expression::here().word((&raw const INNERMOST as u64).wrapping_sub(own_code())),
    );
    steps.repeat_while(frame, |steps| {
        steps.follow(frame, 0, [0, 8, 16, 0]);
        steps.when(frame, |steps| {
            steps.set(code, frame.word(8));
            steps.set(stamp, code.word(0));
            steps.find_code(number, [code, stamp], |steps| {
                steps.require(code.field(8, 2).is_below(15));
                steps.copy_bytes(code.get() + 10, code.field(8, 2), 14);
            });
            steps.frame(number, frame.word(16));
            steps.set(frame, frame.word(0));
        });
    });
    steps.anchor(Expression::thread_pointer());
    encode(&steps.finish())
}

pub fn describe(session: &Session, steps: &[Step]) -> runwind_client::Result<()> {
    let (object, file_offset) = session.find_object(own_code())?;
    session.describe_interpreter(
        object,
        0,
        &[Segment { file_offset, size: 1, section_offset: 0 }],
        steps,
    )
}

/// A session that probes the toy, and what it has been sent.
struct Client {
    session: Session,
    names: HashMap<u32, String>,
    definitions: usize,
    oldest: u32,
}

impl Client {
    fn new(depth: u32, steps: &[Step]) -> Self {
        let session = Session::open().unwrap();
        session.configure(Config { depth, no_handoff: true, ..Config::default() }).unwrap();
        describe(&session, steps).unwrap();
        session.watch(OWN_THREAD).and(session.attach(place(), 0, &[])).unwrap();
        Self { session, names: HashMap::new(), definitions: 0, oldest: 0 }
    }

    /// The frames of each new trace, innermost first, and why they end.
    fn read(&mut self) -> Vec<(String, u32)> {
        let mut traces = Vec::new();
        for record in Records::new(&take_records(&self.session)) {
            match record.unwrap() {
                Record::Code(code) => {
                    let [Value::Whole(name)] = Vec::from_iter(code.values)[..] else { panic!() };
                    assert_eq!(
                        self.names.insert(code.fields.number, String::from_utf8_lossy(name).into()),
                        None
                    );
                    (self.definitions, self.oldest) = (self.definitions + 1, code.fields.oldest);
                }
                Record::Trace(trace) => {
                    let [found] = Vec::from_iter(trace.interpreted())[..] else {
                        panic!("{trace:?}")
                    };
                    assert!(
                        trace.handoff().is_none()
                            && found.stack_pointers().len() == trace.frames().len()
                    );
                    let frames = found.entries().map(|entry| match entry.code as u32 {
                        0 => "|".into(),
                        number => format!("{}:{}", self.names[&number], entry.position),
                    });
                    traces.push((Vec::from_iter(frames).join(" "), found.fields.end));
                }
                _ => {}
            }
        }
        traces
    }
}

#[test]
fn code_is_defined_once_and_again_when_its_stamp_changes() {
    let mut client = Client::new(0, &toy_steps());
    let mut chain = [Code::new(1, "outer"), Code::new(1, "inner")];
    run_toy(&chain);
    run_toy(&chain);
    chain[1] = Code::new(2, "replacement");
    run_toy(&chain);
    let whole = |frames: &str| (frames.to_owned(), uapi::RUST_UNWIND_END_OUTERMOST);
    assert_eq!(
        client.read(),
        ["inner:1 outer:2 |", "inner:1 outer:2 |", "replacement:1 outer:2 |"].map(whole)
    );
    assert_eq!(client.definitions, 3);
}

#[test]
fn a_child_with_other_code_at_the_same_address_has_its_own_names() {
    let session = Session::open().unwrap();
    describe(&session, &toy_steps()).unwrap();
    let family = runwind_client::Target::Thread { tid: 0, inherit: true, on_exec: false };
    session.watch(family).and(session.attach(place(), 0, &[])).unwrap();
    let mut chain = [Code::new(1, "parent")];
    in_child(|| {
        chain[0] = Code::new(1, "child");
        run_toy(&chain);
    });
    chain[0] = Code::new(1, "parent");
    run_toy(&chain);
    let records = take_records(&session);
    let names = Records::new(&records).filter_map(|record| match record.unwrap() {
        Record::Code(mut code) => code.values.next(),
        _ => None,
    });
    assert_eq!(Vec::from_iter(names), [Value::Whole(b"child"), Value::Whole(b"parent")]);
}

#[test]
fn a_full_table_is_renewed_and_old_numbers_are_given_up() {
    let mut client = Client::new(0, &toy_steps());
    for round in 0..40 {
        let chain =
            Vec::from_iter((0..500).map(|depth| Code::new(round, &format!("f{round}-{depth}"))));
        run_toy(&chain);
        let expected = (0..500).rev().map(|depth| format!("f{round}-{depth}:{} ", 500 - depth));
        assert_eq!(
            client.read(),
            [(String::from_iter(expected) + "|", uapi::RUST_UNWIND_END_OUTERMOST)]
        );
    }
    assert!((1..20_000).contains(&client.oldest), "{}", client.oldest);
}

#[test]
fn corrupt_frames_end_with_a_reason() {
    let mut client = Client::new(3, &toy_steps());
    let (good, bad) = (Code::new(1, "good"), Code { length: 999, ..Code::new(1, "bad") });
    let mut frame = Frame { caller: 0, code: 0, line: 7 };
    let itself = &raw const frame as u64;
    for (caller, code) in [(itself, &good), (8, &good), (u64::MAX - 8, &good), (0, &bad)] {
        (frame.caller, frame.code) = (caller, &raw const *code as u64);
        INNERMOST.store(black_box(&raw mut frame) as u64, SeqCst);
        call(0);
    }
    INNERMOST.store(0, SeqCst);
    let expected = [
        ("good:7 good:7 good:7", uapi::RUST_UNWIND_END_DEPTH_LIMIT),
        ("good:7", uapi::RUST_UNWIND_END_UNREADABLE_MEMORY),
        ("good:7", uapi::RUST_UNWIND_END_UNREADABLE_MEMORY),
        ("", uapi::RUST_UNWIND_END_INCONSISTENT),
    ];
    assert_eq!(client.read(), expected.map(|(frames, end)| (frames.to_owned(), end)));
}

#[test]
fn steps_without_an_end_meet_the_work_limit() {
    let endless_value = [
        (uapi::RUST_UNWIND_STEP_CONSTANT, 0),
        (uapi::RUST_UNWIND_STEP_NUMBER, 0),
        (uapi::RUST_UNWIND_STEP_JUMP, 0),
    ];
    for list in [&endless_value[2..], &endless_value] {
        let mut client = Client::new(0, &steps(list));
        call(0);
        assert_eq!(client.read(), [(String::new(), uapi::RUST_UNWIND_END_WORK_LIMIT)]);
    }
}

#[test]
fn reads_that_fault_meet_the_limit_sooner_than_others() {
    use uapi::*;
    let cases = [
        (libc::PROT_READ, RUST_UNWIND_END_OUTERMOST),
        (libc::PROT_NONE, RUST_UNWIND_END_WORK_LIMIT),
    ];
    for (access, end) in cases {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: The mapping is new.
        let address = unsafe { libc::mmap(std::ptr::null_mut(), 8, access, flags, -1, 0) } as u64;
        let count_down = [
            (RUST_UNWIND_STEP_CONSTANT, 20_000),
            (RUST_UNWIND_STEP_SET, 0),
            (RUST_UNWIND_STEP_CONSTANT, address),
            (RUST_UNWIND_STEP_LOAD_USER, 8),
            (RUST_UNWIND_STEP_FAULT_AS_ZERO, 0),
            (RUST_UNWIND_STEP_GET, 0),
            (RUST_UNWIND_STEP_ADD, 0),
            (RUST_UNWIND_STEP_CONSTANT, 1),
            (RUST_UNWIND_STEP_SUBTRACT, 0),
            (RUST_UNWIND_STEP_SET, 0),
            (RUST_UNWIND_STEP_GET, 0),
            (RUST_UNWIND_STEP_JUMP_IF, 2),
        ];
        let mut client = Client::new(0, &steps(&count_down));
        call(0);
        assert_eq!(client.read(), [(String::new(), end)]);
    }
}

#[test]
fn each_bad_description_has_its_errno() {
    use uapi::*;
    const ZERO: (u32, u64) = (RUST_UNWIND_STEP_CONSTANT, 0);
    let session = Session::open().unwrap();
    let with = |list: &[(u32, u64)]| refusal(describe(&session, &steps(list)));
    assert_eq!(with(&[(RUST_UNWIND_STEP_JUMP, 2)]), Errno::EINVAL);
    assert_eq!(with(&[ZERO, (RUST_UNWIND_STEP_SET, 32)]), Errno::EINVAL);
    assert_eq!(
        with(&[ZERO, (RUST_UNWIND_STEP_LOAD_KERNEL, 8), (RUST_UNWIND_STEP_ANCHOR, 0)]),
        Errno::EINVAL
    );
    assert_eq!(with(&[(RUST_UNWIND_STEP_JUMP, 0); 4097]), Errno::ERANGE);
    assert_eq!(refusal(session.describe_interpreter(1, 0, &[], &[])), Errno::ERANGE);
    assert_eq!(
        refusal(session.describe_interpreter(99, 0, &[Segment::default()], &[])),
        Errno::ENOENT
    );
    // A probe may run in an interrupt.
    assert_eq!(
        refusal(session.attach(place(), 0, &steps(&[(RUST_UNWIND_STEP_JUMP, 0)]))),
        Errno::EINVAL
    );
    describe(&session, &[]).unwrap();
    assert_eq!(with(&[]), Errno::EEXIST);
}
