// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What probes keep from one hit to another.

use std::sync::atomic::AtomicU64;

use runwind_core::fetch::store::{Owner, Slot, Store, WAYS};

const OWN: Owner = Owner { process: 10, program: 1 };
const PERIOD: u64 = 8192;

fn store(slots: usize, seed: u64) -> Store<Vec<Slot>, Vec<AtomicU64>> {
    let sums = (0..4096).map(|_| AtomicU64::new(0)).collect();
    Store { slots: (0..slots).map(|_| Slot::default()).collect(), sums, seed }
}

#[test]
fn a_key_has_its_last_word_once_and_only_for_its_owner() {
    let store = store(1 << 16, 0);
    // Addresses differ in few bits. They fill a third of the slots.
    let keys = (0..20_000).map(|index| 0x7f00_0000_0000 + 4096 * index);
    assert!(keys
        .clone()
        .all(|key| store.keep(OWN, key, 1, |_| false) && store.keep(OWN, key, !key, |_| false)));
    for key in keys {
        assert_eq!(store.take(Owner { program: 2, ..OWN }, key), None);
        assert_eq!(store.take(Owner { process: 11, ..OWN }, key), None);
        assert_eq!([store.take(OWN, key), store.take(OWN, key)], [Some(!key), None]);
    }
}

#[test]
fn a_full_row_gives_up_only_the_keys_of_processes_that_have_ended() {
    let (store, other) = (store(WAYS, 0), Owner { process: 11, program: 2 });
    assert!((0..WAYS as u64).all(|key| store.keep(
        if key == 5 { other } else { Owner::default() },
        key,
        key,
        |_| true
    )));
    assert!(!store.keep(OWN, 100, 1, |_| false));
    assert!(store.keep(OWN, 100, 1, |process| process == 11));
    assert!(!store.keep(OWN, 101, 1, |_| true));
    assert_eq!([store.take(other, 5), store.take(Owner::default(), 6)], [None, Some(6)]);
}

#[test]
fn the_total_of_a_stratum_is_right_to_within_a_period() {
    let (store, mut random) = (store(0, 1), fastrand::Rng::with_seed(1));
    let (mut truth, mut estimate, mut sampled) = ([0; 3], [0; 3], 0);
    for _ in 0..100_000 {
        let most = if random.u8(..100) == 0 { 20_000 } else { 300 };
        let (stratum, amount) = (random.usize(..3), random.u64(..most));
        let weight = store.sample(OWN, stratum as u64, amount, PERIOD);
        (truth[stratum], estimate[stratum]) = (truth[stratum] + amount, estimate[stratum] + weight);
        sampled += u32::from(weight > 0);
    }
    assert!(
        (0..3).all(|stratum| truth[stratum].abs_diff(estimate[stratum]) < PERIOD) && sampled < 3000
    );
}

/// With a fixed stride, each run would give all the weight to one of the places in the cycle.
#[test]
fn neither_a_rhythm_nor_a_short_run_biases_the_weights() {
    let mut of_cycle = [0; 4];
    let long_run = store(0, 2);
    (0..40_000).for_each(|call| of_cycle[call % 4] += long_run.sample(OWN, 0, PERIOD / 4, PERIOD));
    assert!(
        of_cycle.iter().all(|weight| weight.abs_diff(2500 * PERIOD) < 200 * PERIOD),
        "{of_cycle:?}"
    );

    let first_calls: u64 =
        (0..4000).map(|seed| store(0, seed).sample(OWN, 0, PERIOD / 8, PERIOD)).sum();
    assert!(first_calls.abs_diff(500 * PERIOD) < 80 * PERIOD, "{first_calls}");
}
