// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The lower rate of a source whose walks are slow.

use crate::pace::{Debt, Pace, ALLOWANCE};

const PERIOD: u64 = 1_000_000;

/// The weight of each sample in `periods`, and the time of all walks. `cost` is that of a period's.
fn sample(periods: u64, cost: impl Fn(u64) -> u64) -> (Vec<u64>, u64) {
    let (pace, mut weights, mut walk_time) = (Pace::default(), Vec::new(), 0);
    let debt = Debt::default();
    for period in 0..periods {
        if let Some(weight) = pace.admit(&debt, PERIOD, 1) {
            weights.push(weight);
            let cost = cost(period);
            debt.add(cost);
            walk_time += cost;
        }
    }
    (weights, walk_time)
}

#[test]
fn walks_within_their_share_or_the_allowance_leave_the_rate_alone() {
    assert_eq!(sample(10_000, |_| PERIOD / 4).0, [1; 10_000]);
    assert_eq!(
        sample(10_000, |period| if period < 10 { ALLOWANCE / 10 } else { 0 }).0,
        [1; 10_000]
    );
}

#[test]
fn slow_walks_get_a_quarter_of_the_time_and_no_weight_is_lost() {
    for cost in [PERIOD / 2, 3 * PERIOD, 100 * PERIOD] {
        let (weights, walk_time) = sample(1_000_000, |_| cost);
        let share = walk_time as f64 / (1_000_000 * PERIOD) as f64;
        assert!((0.249..0.252).contains(&share), "{share} at {cost}");
        assert!(1_000_000 - weights.iter().sum::<u64>() <= 4 * cost / PERIOD);
    }
}

#[test]
fn the_rate_comes_back_once_walks_are_quick() {
    let (weights, _) = sample(20_000, |period| if period < 10_000 { 10 * PERIOD } else { 0 });
    assert!(weights.contains(&40) && weights.ends_with(&[1; 9_500]));
}

#[test]
fn slow_and_quick_stacks_keep_their_shares_of_the_weight() {
    let random = std::cell::RefCell::new(fastrand::Rng::with_seed(1));
    let are_slow = std::cell::RefCell::new(Vec::new());
    let (weights, _) = sample(1_000_000, |_| {
        let is_slow = random.borrow_mut().bool();
        are_slow.borrow_mut().push(is_slow);
        u64::from(is_slow) * 5 * PERIOD
    });
    let slow = weights.iter().zip(are_slow.take()).filter(|&(_, is_slow)| is_slow);
    let share = slow.map(|(weight, _)| weight).sum::<u64>() as f64 / 1e6;
    assert!((0.49..0.51).contains(&share), "{share}");
}
