// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Deciding which FDE describes each byte of code.

use std::cmp::Reverse;

use super::IndexedFde;

/// Disjoint pieces of `fdes`, outside `taken`, which is disjoint and in address order. The pieces
/// of one FDE are side by side and in address order.
///
/// Where FDEs overlap, the one that starts last wins, as in a search of `.eh_frame_hdr`; then
/// the shorter; then the first in the section. The loser keeps the rest of its code.
pub(crate) fn share_out(mut fdes: Vec<IndexedFde>, taken: &[IndexedFde]) -> Vec<IndexedFde> {
    // Linkers leave long runs in order, which the stable sort makes use of.
    fdes.sort_by_key(|fde| (fde.code.start, Reverse((fde.code.end, fde.offset))));
    if taken.is_empty() && fdes.is_sorted_by(|a, b| a.code.end <= b.code.start) {
        return fdes;
    }
    let mut pieces = Vec::with_capacity(fdes.len());
    let mut taken = taken.iter().map(|piece| &piece.code).peekable();
    let (mut open, mut any_split) = (Vec::new(), false);
    for (index, fde) in fdes.iter().enumerate() {
        open.push(fde);
        let next_start = fdes.get(index + 1).map_or(u64::MAX, |next| next.code.start);
        let mut position = fde.code.start;
        while let Some(owner) = open.last().filter(|_| position < next_start) {
            if owner.code.end <= position {
                open.pop();
                continue;
            }
            while taken.next_if(|code| code.end <= position).is_some() {}
            let end = owner.code.end.min(next_start);
            position = match taken.peek() {
                Some(code) if code.start <= position => code.end,
                next => {
                    let end = next.map_or(end, |code| code.start.min(end));
                    any_split |= position != owner.code.start;
                    pieces.push(IndexedFde { code: position..end, offset: owner.offset });
                    end
                }
            };
        }
    }
    if any_split {
        pieces.sort_unstable_by_key(|piece| (piece.offset, piece.code.start));
    }
    pieces
}
