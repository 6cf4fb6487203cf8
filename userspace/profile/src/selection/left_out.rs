// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a selection has left out.

use crate::text::{counted, percent};
use crate::Quantity;

/// What failed one criterion, having passed those before it.
#[derive(Clone, Copy, Debug)]
pub struct LeftOut {
    pub(super) option: &'static str,
    pub(super) samples: u64,
    /// It includes the parts that were cut off waits.
    pub(super) weight: u64,
}

impl LeftOut {
    /// The summary's lines, given how many `samples` were selected and their `weight`.
    pub(crate) fn lines(
        all: &[Self],
        quantity: Quantity,
        samples: u64,
        weight: u64,
    ) -> Vec<String> {
        if all.is_empty() {
            return Vec::new();
        }
        let all_samples = all.iter().fold(samples, |sum, part| sum + part.samples);
        let all_weight = all.iter().fold(weight, |sum, part| sum.saturating_add(part.weight));
        let share = |weight| format!("{} of the {}", percent(weight, all_weight), quantity.whole());
        let count = |samples| counted(samples, quantity.noun());
        let selected = format!("{samples} of {} selected: {}", count(all_samples), share(weight));
        let parts = all.iter().map(|part| {
            format!("{} left out by {}: {}", count(part.samples), part.option, share(part.weight))
        });
        std::iter::once(selected).chain(parts).collect()
    }
}
