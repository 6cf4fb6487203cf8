// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Deciding which FDE describes each byte of code.

use std::cmp::Reverse;
use std::ops::Range;

use crate::cfi::IndexedFde;

/// Code that one FDE is responsible for.
pub(super) struct Piece {
    pub code: Range<u64>,
    pub fde_start: u64,
    pub fde_offset: usize,
}

/// Disjoint pieces in address order, outside `taken`, which is disjoint and in order too.
///
/// Where FDEs overlap, the one that starts last wins, as in a search of `.eh_frame_hdr`; then
/// the shorter; then the first in the section. The loser keeps the rest of its code.
pub(super) fn share_out(mut fdes: Vec<IndexedFde>, taken: &[Range<u64>]) -> Vec<Piece> {
    fdes.sort_unstable_by_key(|fde| (fde.code.start, Reverse((fde.code.end, fde.offset))));
    let mut pieces = Vec::with_capacity(fdes.len());
    let mut taken = taken.iter().peekable();
    let mut open = Vec::new();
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
                    let (fde_start, fde_offset) = (owner.code.start, owner.offset);
                    pieces.push(Piece { code: position..end, fde_start, fde_offset });
                    end
                }
            };
        }
    }
    pieces
}
