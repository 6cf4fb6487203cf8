// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Samples get their own stacks, in each order that the module can return their records in.

mod support;

use std::collections::VecDeque;
use std::fs::File;

use runwind_profile::recording::Reader;
use support::{record, sample, trace, Script};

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
    record(Batches { batches: batches.to_vec().into(), later: later.to_vec() }, file.path(), || {});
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
