// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The record queue. In these tests a record's first word is its length.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use runwind_core::ring::Ring;

type Queue = Ring<Vec<AtomicU64>>;

fn queue(capacity: usize) -> Queue {
    Ring::new((0..capacity).map(|_| AtomicU64::new(0)).collect())
}

fn write(ring: &Queue, body: &[u64]) -> bool {
    let Some(mut record) = ring.reserve(body.len() + 1, 0) else { return false };
    body.chunks(3).for_each(|part| record.append(part));
    record.commit(body.len() as u64 + 1);
    true
}

fn read(ring: &Queue) -> Option<Vec<u64>> {
    let count = ring.peek()? as usize;
    let body = ring.front(count).unwrap().words().skip(1).collect();
    ring.pop(count);
    Some(body)
}

#[test]
fn it_behaves_as_a_bounded_queue_wherever_records_wrap() {
    let mut random = fastrand::Rng::with_seed(4);
    for capacity in [1, 7, 16, 61] {
        let ring = queue(capacity);
        let mut model = VecDeque::<Vec<u64>>::new();
        for _ in 0..10_000 {
            let used: usize = model.iter().map(|body| body.len() + 1).sum();
            assert_eq!(ring.used(), used);
            if random.bool() {
                assert_eq!(read(&ring), model.pop_front());
                continue;
            }
            let body = Vec::from_iter((0..random.usize(..18)).map(|_| random.u64(..)));
            let fits = used + body.len() < capacity;
            assert_eq!(write(&ring, &body), fits);
            model.extend(fits.then_some(body));
        }
    }
}

#[test]
fn spare_words_are_left_free() {
    let ring = queue(8);
    assert!(write(&ring, &[1, 2]));
    assert!(ring.reserve(3, 3).is_none() && ring.reserve(usize::MAX, 1).is_none());
    assert!(ring.reserve(3, 2).is_some());
    assert!(queue(0).reserve(1, 0).is_none() && queue(0).peek().is_none());
}

#[test]
fn the_reader_waits_at_an_interrupted_writer() {
    let ring = queue(8);
    let mut interrupted = ring.reserve(3, 0).unwrap();
    let deferred = interrupted.defer().unwrap();
    assert!(write(&ring, &[7]));
    assert_eq!(read(&ring), None);
    interrupted.append(&[2, 99, 99]);
    deferred.store(1, Relaxed);
    interrupted.commit(3);
    assert_eq!([(); 3].map(|()| read(&ring)), [Some(vec![1, 2]), Some(vec![7]), None]);
}

#[test]
fn several_writers_lose_and_mix_nothing() {
    const WRITERS: u64 = 4;
    const RECORDS: u64 = 5000;
    let body = |writer, number| [vec![writer], vec![number; number as usize % 9]].concat();
    let ring = &queue(509);
    let mut received = Vec::new();
    std::thread::scope(|scope| {
        let send = move |writer| {
            for number in 0..RECORDS {
                while !write(ring, &body(writer, number)) {
                    std::thread::yield_now();
                }
            }
        };
        let writers = Vec::from_iter((0..WRITERS).map(|writer| scope.spawn(move || send(writer))));
        while !writers.iter().all(|writer| writer.is_finished()) {
            received.extend(std::iter::from_fn(|| read(ring)));
            std::thread::yield_now();
        }
    });
    received.extend(std::iter::from_fn(|| read(ring)));
    received.sort_by_key(|body| body[0]);
    let sent = (0..WRITERS).flat_map(|writer| (0..RECORDS).map(move |number| body(writer, number)));
    assert!(received.into_iter().eq(sent));
}
