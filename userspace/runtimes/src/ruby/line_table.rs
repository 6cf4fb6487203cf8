// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The lines of an instruction sequence: rows, and an index that counts the rows up to each word.
//!
//! The index has a count of 7 bits for each of the first words. Then come blocks, each with counts
//! that only speed a search up, and a bit for each word at which a row starts.

use runwind_steps::Expression;

use crate::code::{Line, Lines};

pub(super) const ROW_SIZE: u64 = 12;
/// Positions count from this many bytes before the instructions. Position 0 has no line.
pub(super) const BEFORE_START: u64 = 8;

const COUNTED_WORDS: u64 = 54;
const COUNTS_PER_WORD: u64 = 9;
const COUNTS_SIZE: u64 = 48;
const BLOCK_WORDS: u64 = 512;
const BLOCK_SIZE: u64 = 80;
const BLOCK_HEADER_SIZE: usize = 16;

/// The size of the index for at least [`COUNTED_WORDS`] `words`.
pub(super) fn long_index_size(words: Expression) -> Expression {
    ((words + (BLOCK_WORDS - 1 - COUNTED_WORDS)) >> u64::from(BLOCK_WORDS.ilog2())) * BLOCK_SIZE
        + COUNTS_SIZE
}

/// The size of the index for fewer. The product divides by [`COUNTS_PER_WORD`].
pub(super) fn short_index_size(words: Expression) -> Expression {
    (((words + (COUNTS_PER_WORD - 1)) * 57) >> 9) * 8
}

pub(super) fn is_short(words: Expression) -> Expression {
    words.is_below(COUNTED_WORDS)
}

/// For each word, how many rows have started by then.
fn ranks(index: &[u8]) -> impl Iterator<Item = usize> + '_ {
    fn words(bytes: &[u8]) -> impl Iterator<Item = u64> + '_ {
        bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes)
    }
    let (counts, blocks) = index.split_at(index.len().min(COUNTS_SIZE as usize));
    let counted = words(counts).flat_map(|word| {
        (0..COUNTS_PER_WORD).map(move |place| (word >> (7 * place)) as usize & 0x7f)
    });
    let blocks = blocks.as_chunks::<{ BLOCK_SIZE as usize }>().0.iter().flat_map(|block| {
        let before = u32::from_ne_bytes([block[0], block[1], block[2], block[3]]) as usize;
        let bits = words(&block[BLOCK_HEADER_SIZE..])
            .flat_map(|word| (0..64).map(move |bit| word >> bit & 1));
        bits.scan(before, |rank, bit| {
            *rank += bit as usize;
            Some(*rank)
        })
    });
    counted.chain(blocks)
}

/// The lines of `words` of instructions. Where `rows` or `index` was cut, there are none.
pub(super) fn decode(words: u32, rows: &[u8], index: &[u8]) -> Lines {
    let rows = rows.as_chunks::<{ ROW_SIZE as usize }>().0;
    let line = |rank: usize| {
        let line = rank.checked_sub(1).and_then(|row| rows.get(row)?.first_chunk());
        Line::Number(line.map_or(0, |&line| i32::from_ne_bytes(line).max(0) as u32))
    };
    // A frame points past the word that it runs, unless it has not begun.
    let position =
        |word: u32| word.saturating_add(1).saturating_mul(8).saturating_add(BEFORE_START as u32);
    let mut table = vec![(0, Line::Number(0)), (BEFORE_START as u32, line(1))];
    if rows.len() > 1 {
        let mut covered = 0;
        for (word, rank) in (0..words).zip(ranks(index)) {
            if table.last().is_some_and(|last| last.1 != line(rank)) {
                table.push((position(word), line(rank)));
            }
            covered = word + 1;
        }
        table.push((position(covered), Line::Number(0)));
    }
    table.push((position(words), Line::Outside));
    Lines::table(table)
}
