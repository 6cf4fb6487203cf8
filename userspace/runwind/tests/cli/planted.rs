// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Recordings that are written from a list of samples, so that the answer to any query is known.

use runwind_profile::{
    CodeAddress, Description, EventId, Format, Frame, FrameId, FrameKind, Language, Method, Output,
    Place, Quantity, Rate, RawSample, Sample, StackId, Tables, Timestamp, Wait, Waker,
};

use crate::sframe::Shell;

pub const MILLISECOND: u64 = 1_000_000;
/// When every recording begins, by `CLOCK_MONOTONIC`.
pub const START: u64 = 100_000 * MILLISECOND;

pub fn described(name: &str, quantity: Quantity, frequency: u32) -> Description {
    let start = Some(Timestamp { wall: 1 << 60, monotonic: START });
    Description { start, ..Description::starting_now(name, quantity, Rate::Frequency(frequency)) }
}

/// Writes a recording that lasts `milliseconds`. Each line of `samples` has
/// `COMM PID TID MILLISECONDS WEIGHT KIND STACK`. The kind is `on`, `off` or the number of an event,
/// and a weight of time is in milliseconds. [`frame`] has the syntax of a stack's frames. A wait may go
/// on with `STATE MILLISECONDS` for its sleep, and then with the `COMM STACK` of its waker.
pub fn plant(
    shell: &Shell,
    file: &str,
    description: Description,
    milliseconds: u64,
    samples: &str,
) {
    let unit = if description.quantity.is_nanoseconds() { MILLISECOND } else { 1 };
    let output = Output::with_format(&shell.0.path().join(file), Format::Recording).unwrap();
    let (mut output, mut tables) = (output.described(description), Tables::default());
    for line in samples.lines().filter(|line| !line.trim().is_empty()) {
        let fields = Vec::from_iter(line.split_ascii_whitespace());
        let [comm, pid, tid, time, weight, kind, stack, ref wait @ ..] = fields[..] else {
            panic!("{line}")
        };
        let (kernel, user) = stacks(&mut tables, stack);
        let raw = RawSample {
            time: START + time.parse::<u64>().unwrap() * MILLISECOND,
            pid: pid.parse().unwrap(),
            tid: tid.parse().unwrap(),
            weight: weight.parse::<u64>().unwrap() * unit,
            off_cpu: kind == "off",
            ..RawSample::BLANK
        };
        let sample = Sample::new(&raw, tables.add_name(comm.as_bytes()), kernel, user);
        let waker = wait.get(2..4).map(|waker| {
            let ((kernel, user), process) =
                (stacks(&mut tables, waker[1]), tables.add_name(waker[0].as_bytes()));
            Waker::new(&Sample::new(&raw, process, kernel, user), false)
        });
        let wait = wait.get(..2).map(|sleep| Wait {
            runnable_from: raw.time + sleep[1].parse::<u64>().unwrap() * MILLISECOND,
            is_io: sleep[0] == "io",
            waker,
        });
        let event = EventId(kind.parse().unwrap_or(0));
        output.write(&tables, &Sample { event, wait, ..sample }).unwrap();
    }
    output.metadata().end = Some(START + milliseconds * MILLISECOND);
    output.finish(&tables).unwrap();
}

/// The kernel's stack and the user's.
fn stacks(tables: &mut Tables, frames: &str) -> (StackId, StackId) {
    let (mut kernel, mut user) = (StackId::EMPTY, StackId::EMPTY);
    for text in frames.split(';') {
        let (id, stack) =
            (frame(tables, text), if text.starts_with("k:") { &mut kernel } else { &mut user });
        *stack = tables.add_stack(*stack, id);
    }
    (kernel, user)
}

/// `f` is in the program, `c:f` in libc, `k:f` in the kernel and `vm:f` in an interpreter.
/// `db/util.py:f` is Python's, and `f+g` has `g` inlined into `f`.
fn frame(tables: &mut Tables, text: &str) -> FrameId {
    let (origin, names) = text.split_once(':').unwrap_or(("", text));
    let (kind, object, file) = match origin {
        "" => (FrameKind::Native, Some("/bin/app"), None),
        "c" => (FrameKind::Native, Some("/lib/libc.so.6"), None),
        "vm" => (FrameKind::Native, Some("/bin/python3"), None),
        "k" => (FrameKind::Kernel, Some("[kernel]"), None),
        file => (FrameKind::Interpreted(Some(Language::Python)), None, Some(file)),
    };
    let [object, file] = [object, file].map(|name| Some(tables.add_name(name?.as_bytes())));
    let names = Vec::from_iter(names.split('+').map(|name| tables.add_name(name.as_bytes())));
    let own = tables.add_place(Place { file, ..Place::default() });
    let place = names[1..].iter().fold(own, |call, &function| {
        tables.add_place(Place {
            function: Some(function),
            inlined_at: Some(call),
            ..Place::default()
        })
    });
    tables.add_frame(Frame {
        function: Some(names[0]),
        object,
        place: Some(place),
        is_interpreter: origin == "vm",
        ..Frame::new(kind, CodeAddress::Return(0x1000), Some(Method::Table))
    })
}

/// The lines of `text` with single spaces, so that a test does not pin the widths of columns.
pub fn squeezed(text: &str) -> String {
    text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ") + "\n").collect()
}
