// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The three formats of the table from bytecode to lines.

use crate::code::{Line, Lines};

/// A frame that has not begun is this many bytes before its code, so positions start there.
pub(super) const BEFORE_START: u32 = 2;
/// The bytes of an instruction.
const CODE_UNIT: u32 = 2;

/// Bytes of bytecode, and their line if they have one.
type Run = (u32, Option<i64>);

/// `is_cut` says that `table` is only the start. Frames before `first_traceable` have not begun.
pub(super) fn decode(
    minor: u8,
    table: &[u8],
    is_cut: bool,
    first_line: u32,
    first_traceable: u32,
) -> Lines {
    let line = i64::from(first_line);
    let runs = match minor {
        ..10 => increments(table, line),
        10 => ranges(table, line),
        11.. => locations(table, line),
    };
    // Before 3.11, a frame is on its first line from the moment that it is linked.
    let mut rows = vec![(0, if minor < 11 { Line::Number(first_line) } else { Line::Hidden })];
    let begun = first_traceable.saturating_mul(CODE_UNIT).saturating_add(BEFORE_START);
    let mut start = BEFORE_START;
    for &(size, line) in &runs {
        let line = line.and_then(|line| line.try_into().ok()).unwrap_or(0);
        rows.push((start.max(begun), Line::Number(line)));
        start = start.saturating_add(size);
    }
    if is_cut {
        rows.push((start.max(begun), Line::Number(0)));
    } else if minor >= 10 {
        rows.push((start.max(begun), Line::Outside));
    }
    Lines::table(rows)
}

/// `co_lnotab`: the distance to the next change of line, and that change. The last line has no end.
fn increments(table: &[u8], mut line: i64) -> Vec<Run> {
    let pairs = table.as_chunks().0.iter().chain([&[0, 0]]);
    let run = |&[size, change]: &[u8; 2]| {
        let next = line + i64::from(change as i8);
        (size.into(), Some(std::mem::replace(&mut line, next)))
    };
    pairs.map(run).collect()
}

/// 3.10: the size of a run, and the change of line at its start.
fn ranges(table: &[u8], mut line: i64) -> Vec<Run> {
    const NO_LINE: i8 = -128;
    let run = |&[size, change]: &[u8; 2]| {
        if change as i8 == NO_LINE {
            return (size.into(), None);
        }
        line += i64::from(change as i8);
        (size.into(), Some(line))
    };
    table.as_chunks().0.iter().map(run).collect()
}

/// From 3.11 on: entries of several forms, of which only the first byte has its top bit set.
fn locations(table: &[u8], mut line: i64) -> Vec<Run> {
    let run = |entry: &[u8]| {
        let size = (u32::from(entry[0] & 7) + 1) * CODE_UNIT;
        line += match (entry[0] >> 3) & 15 {
            15 => return (size, None),
            13 | 14 => signed_varint(&entry[1..]),
            form @ 10..=12 => i64::from(form - 10),
            _ => 0,
        };
        (size, Some(line))
    };
    table.chunk_by(|_, next| next & 0x80 == 0).map(run).collect()
}

/// Six bits in each byte, the least significant first. The lowest of all is the sign.
fn signed_varint(bytes: &[u8]) -> i64 {
    let length = bytes.iter().take_while(|&byte| byte & 0x40 != 0).count() + 1;
    let value =
        bytes.iter().take(length.min(6)).rfold(0, |high, byte| high << 6 | i64::from(byte & 0x3f));
    if value & 1 == 0 {
        value >> 1
    } else {
        -(value >> 1)
    }
}
