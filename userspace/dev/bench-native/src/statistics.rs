// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Figures that a busy machine disturbs little.

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

/// The middle one of `values`, or the mean of the middle two.
pub fn median(values: &[f64]) -> f64 {
    let sorted = sorted(values);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

/// The value that one in a hundred is below: the time of an undisturbed run, but not of a freak.
///
/// A busy sibling thread of the CPU slows unwinders unequally, so it moves a ratio of medians.
pub fn first_percentile(values: &[f64]) -> f64 {
    sorted(values)[values.len() / 100]
}

pub fn minimum(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::INFINITY, f64::min)
}

/// The time of a whole round, put together from each batch's `statistic` over all rounds.
///
/// A long round is nearly always preempted somewhere, but seldom twice in the same batch.
pub fn round_time(batches: &[Vec<f64>], statistic: fn(&[f64]) -> f64) -> f64 {
    batches.iter().map(|times| statistic(times)).sum()
}

/// `value` to four decimal places.
pub fn rounded(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn median_ignores_order_and_outliers() {
        assert_eq!(median(&[7.0]), 7.0);
        assert_eq!(median(&[9000.0, 1.0, 2.0]), 2.0);
        assert_eq!(median(&[4.0, 9000.0, 1.0, 2.0]), 3.0);
    }

    #[test]
    fn first_percentile_is_the_minimum_only_of_few_values() {
        let descending = |count: u32| (0..count).rev().map(f64::from).collect::<Vec<_>>();
        assert_eq!(first_percentile(&descending(1)), 0.0);
        assert_eq!(first_percentile(&descending(99)), 0.0);
        assert_eq!(first_percentile(&descending(1000)), 10.0);
    }

    #[test]
    fn round_time_survives_a_preemption_in_every_round() {
        let batches = [vec![900.0, 1.0, 2.0], vec![10.0, 900.0, 20.0], vec![30.0, 40.0, 900.0]];
        assert_eq!(round_time(&batches, median), 62.0);
        assert_eq!(round_time(&batches, minimum), 41.0);
    }
}
