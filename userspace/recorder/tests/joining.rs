// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Samples get their own stacks, in each order that the module can return their records in.

mod support;

use std::collections::VecDeque;
use std::fs::File;

use runwind_client::{uapi, Records, SharedFrames};
use runwind_profile::recording::Reader;
use runwind_profile::{Format, Output};
use support::{header, record, sample, trace, Script};

const TABLE: u8 = 2;
const ANSWER: u64 = 99;

/// Returns `batches`, and once a thread's stack has been asked for, `later`.
struct Batches {
    batches: VecDeque<Vec<u8>>,
    later: Vec<Vec<u8>>,
}

impl Script for Batches {
    fn read(&mut self) -> Vec<u8> {
        self.batches.pop_front().unwrap_or_default()
    }

    fn unwind_thread(&mut self) -> Option<u64> {
        let later = Some(std::mem::take(&mut self.later)).filter(|later| !later.is_empty())?;
        self.batches.extend(later);
        Some(ANSWER)
    }

    fn is_over(&self) -> bool {
        self.batches.is_empty()
    }
}

/// The time of each sample with its frames, in the order of time.
fn recorded(batches: &[Vec<u8>], later: &[Vec<u8>]) -> Vec<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let output = Output::with_format(file.path(), Format::Recording).unwrap();
    record(Batches { batches: batches.to_vec().into(), later: later.to_vec() }, output, || {});
    let (mut reader, mut lines) =
        (Reader::new(File::open(file.path()).unwrap()).unwrap(), Vec::new());
    while let Some(sample) = reader.next_sample().unwrap() {
        let frames = reader.tables().frames_of(&sample);
        let frames =
            frames.map(|frame| format!(" {} by {}", frame.address.value(), frame.method_text()));
        lines.push(format!("{}:{}", sample.time, String::from_iter(frames)));
    }
    lines.sort();
    lines
}

#[test]
fn a_trace_may_come_before_between_or_after_its_samples() {
    for position in 0..3 {
        let mut records = vec![sample(1, 2), sample(1, 1)];
        records.insert(position, trace(1, 2, TABLE, &[10]));
        records.insert(1, [trace(2, 1, TABLE, &[20]), sample(2, 3)].concat());
        for batches in [vec![records.concat()], records] {
            assert_eq!(
                recorded(&batches, &[]),
                ["1: 10 by table", "2: 10 by table", "3: 20 by table"]
            );
        }
    }
}

#[test]
fn a_stand_in_serves_a_thread_that_stays_in_the_kernel() {
    let (asked, answer) = (sample(ANSWER, 5), trace(ANSWER, 1, TABLE, &[20]));
    for later in [[asked.clone(), answer.clone()], [answer, asked]] {
        assert_eq!(recorded(&[sample(1, 1)], &later), ["1: 20 by table"]);
    }
}

/// The thread has gone on to other code, and its own trace was in the ring before the answer.
#[test]
fn a_stand_in_gives_way_to_the_trace_that_came_meanwhile() {
    let later = [trace(1, 1, TABLE, &[10]), sample(ANSWER, 5), trace(ANSWER, 1, TABLE, &[20])];
    assert_eq!(recorded(&[sample(1, 1)], &later), ["1: 10 by table"]);
}

#[test]
fn a_method_of_a_later_module_is_unknown() {
    assert_eq!(recorded(&[sample(1, 1), trace(1, 1, 40, &[10])], &[]), ["1: 10 by unknown"]);
}

/// `trace`, going on with the outer frames of the last one of `lane`.
fn sharing(trace: Vec<u8>, lane: u32, shared_depth: u32) -> Vec<u8> {
    let (fixed, frames) = trace.split_at(size_of::<uapi::rust_unwind_trace>());
    let size = size_of::<uapi::rust_unwind_sharing_trace>();
    let header = header(uapi::RUST_UNWIND_RECORD_TRACE, size, frames.len());
    [&header, &fixed[header.len()..], &lane.to_ne_bytes(), &shared_depth.to_ne_bytes(), frames]
        .concat()
}

/// The thread moves between two lanes, so its last stack is not always that of a trace's lane.
#[test]
fn a_trace_gets_the_outer_frames_of_its_own_lane() {
    let traces: [(u32, u32, &[u64]); 6] = [
        (0, 0, &[12, 11, 10]),
        (0, 2, &[14, 13]),
        (1, 0, &[22, 21, 20]),
        (0, 3, &[15]),
        (0, 1, &[]),
        (1, 2, &[23]),
    ];
    let records = Vec::from_iter((1..).zip(traces).map(|(cookie, (lane, shared_depth, inner))| {
        [sample(cookie, cookie), sharing(trace(cookie, 1, TABLE, inner), lane, shared_depth)]
            .concat()
    }));
    for batches in [vec![records.concat()], records] {
        let stacks = recorded(&batches, &[]).join(",").replace(" by table", "");
        assert_eq!(
            stacks,
            "1: 12 11 10,2: 14 13 11 10,3: 22 21 20,4: 15 13 11 10,5: 10,6: 23 21 20"
        );
    }
}

#[test]
fn a_trace_cannot_share_more_frames_than_its_lane_has_had() {
    for (lane, shared_depth) in [(0, 3), (1, 1), (u32::MAX, 0)] {
        let first = sharing(trace(1, 1, TABLE, &[11, 10]), 0, 0);
        let bytes = [first, sharing(trace(2, 1, TABLE, &[12]), lane, shared_depth)].concat();
        let mut shared = SharedFrames::default();
        let mut traces = Records::new(&bytes).traces();
        assert!(shared.restore(&mut traces.next().unwrap()).is_ok());
        assert!(shared.restore(&mut traces.next().unwrap()).is_err());
    }
}
