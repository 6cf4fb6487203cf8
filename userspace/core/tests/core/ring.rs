// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The record queue. In these tests a record's first word is its length.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use runwind_core::merge::{Front, Merge};
use runwind_core::ring::Ring;

type Queue = Ring<Vec<AtomicU64>>;

/// Its words start as what would pass for committed records.
fn queue(capacity: usize) -> Queue {
    Ring::new((0..capacity).map(|_| AtomicU64::new(1)).collect())
}

fn write_at(ring: &Queue, time: u64, body: &[u64]) -> bool {
    let Some(mut record) = ring.reserve(body.len() + 1, 0, time) else { return false };
    body.chunks(3).for_each(|part| record.append(part));
    record.commit(body.len() as u64 + 1);
    true
}

fn write(ring: &Queue, body: &[u64]) -> bool {
    write_at(ring, 0, body)
}

/// Up to `limit` records of one pass at the time `now`, and whether that has left none behind.
fn read_all(rings: &[Queue], now: u64, limit: usize) -> (Vec<Vec<u64>>, bool) {
    let mut fronts = vec![Front::default(); rings.len()];
    let (mut merge, mut bodies) = (Merge::new(rings, &mut fronts, now), Vec::new());
    while let Some((ring, count)) = merge.peek().filter(|_| bodies.len() < limit) {
        bodies.push(ring.front(count as usize).unwrap().words().skip(1).collect());
        merge.pop(count as usize);
    }
    (bodies, merge.is_drained())
}

fn read(ring: &Queue) -> Option<Vec<u64>> {
    read_all(std::slice::from_ref(ring), 0, 1).0.pop()
}

#[test]
fn it_behaves_as_a_bounded_queue_wherever_records_wrap() {
    let mut random = fastrand::Rng::with_seed(4);
    for capacity in [2, 7, 16, 61] {
        let ring = queue(capacity);
        let mut model = VecDeque::<Vec<u64>>::new();
        for _ in 0..10_000 {
            let used: usize = model.iter().map(|body| body.len() + 2).sum();
            assert_eq!(ring.used(), used);
            if random.bool() {
                assert_eq!(read(&ring), model.pop_front());
                continue;
            }
            let body = Vec::from_iter((0..random.usize(..18)).map(|_| random.u64(..)));
            let fits = used + body.len() + 2 <= capacity;
            assert_eq!(write(&ring, &body), fits);
            model.extend(fits.then_some(body));
        }
    }
}

#[test]
fn spare_words_are_left_free() {
    let ring = queue(10);
    assert!(write(&ring, &[1, 2]));
    assert!(ring.reserve(3, 3, 0).is_none() && ring.reserve(usize::MAX, 1, 0).is_none());
    assert!(ring.reserve(3, 2, 0).is_some());
    assert!(queue(0).reserve(1, 0, 0).is_none() && read(&queue(0)).is_none());
}

#[test]
fn the_reader_waits_at_an_interrupted_writer() {
    let ring = queue(8);
    let mut interrupted = ring.reserve(3, 0, 0).unwrap();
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

#[test]
fn rings_are_read_in_the_order_of_their_records_up_to_the_reader_s_time() {
    let mut random = fastrand::Rng::with_seed(5);
    for count in [1, 2, 3, 8, 257] {
        let rings = Vec::from_iter((0..count).map(|_| queue(3000)));
        for time in 1..=1000 {
            assert!(write_at(&rings[random.usize(..count)], time, &[time]));
        }
        let in_order =
            |times: std::ops::RangeInclusive<u64>| Vec::from_iter(times.map(|time| vec![time]));
        assert_eq!(read_all(&rings, 600, 100), (in_order(1..=100), false));
        assert_eq!(read_all(&rings, 600, 1000), (in_order(101..=600), true));
        assert_eq!(read_all(&rings, 2000, 1000), (in_order(601..=1000), true));
    }
}

#[test]
fn an_open_record_holds_up_the_later_ones_of_all_rings() {
    let rings = [queue(16), queue(16)];
    let open = rings[0].reserve(1, 0, 2).unwrap();
    assert!(write_at(&rings[1], 1, &[1]) && write_at(&rings[1], 3, &[3]));
    assert_eq!(read_all(&rings, 9, 9), (vec![vec![1]], false));
    open.commit(1);
    assert_eq!(read_all(&rings, 9, 9), (vec![vec![], vec![3]], true));
}

#[test]
fn the_records_of_a_writer_stay_in_order_as_it_moves_between_rings() {
    const WRITERS: u64 = 3;
    const RECORDS: u64 = 5000;
    let (rings, clock) = (&[queue(61), queue(61), queue(509)], &AtomicU64::new(0));
    let now = move || clock.fetch_add(1, SeqCst);
    let mut next = [0; WRITERS as usize];
    std::thread::scope(|scope| {
        for writer in 0..WRITERS {
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(writer);
                for number in 0..RECORDS {
                    while !write_at(&rings[random.usize(..3)], now(), &[writer, number]) {
                        std::thread::yield_now();
                    }
                }
            });
        }
        let mut received = Vec::new();
        while received.len() < (WRITERS * RECORDS) as usize {
            received.extend(read_all(rings, now(), usize::MAX).0);
            std::thread::yield_now();
        }
        for body in received {
            assert_eq!(body[1], next[body[0] as usize]);
            next[body[0] as usize] += 1;
        }
    });
}
