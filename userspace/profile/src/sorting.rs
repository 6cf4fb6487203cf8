// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sorting by keys that would not all fit in memory, such as whole stacks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The numbers below `count` with their keys, in the order of those. It sorts parts and merges
/// them, so it makes each key twice, and holds only about the square root of their number.
pub(crate) fn sorted_by_key<K: Ord>(
    count: usize,
    mut key: impl FnMut(usize) -> K,
) -> impl Iterator<Item = (K, usize)> {
    let (mut order, part_size) = (Vec::from_iter(0..count), count.isqrt().max(1));
    let mut heads = BinaryHeap::new();
    for (part, start) in order.chunks_mut(part_size).zip((0..).step_by(part_size)) {
        part.sort_by_cached_key(|&number| key(number));
        heads.push(Reverse((key(part[0]), start)));
    }
    std::iter::from_fn(move || {
        let Reverse((least, position)): Reverse<(K, usize)> = heads.pop()?;
        let next = position + 1;
        if next < count && next % part_size != 0 {
            heads.push(Reverse((key(order[next]), next)));
        }
        Some((least, order[position]))
    })
}
