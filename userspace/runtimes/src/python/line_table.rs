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

/// From 3.11 on: entries of several forms, of which only the first byte has its top bit set. Most
/// only change the column, and join the run before them.
fn locations(table: &[u8], mut line: i64) -> Vec<Run> {
    let mut runs = Vec::<Run>::new();
    for (index, &first) in table.iter().enumerate().filter(|(_, &byte)| byte & 0x80 != 0) {
        let (size, form) = ((u32::from(first & 7) + 1) * CODE_UNIT, (first >> 3) & 15);
        line += match form {
            13 | 14 => signed_varint(&table[index + 1..]),
            10..=12 => i64::from(form - 10),
            _ => 0,
        };
        let own = (form != 15).then_some(line);
        match runs.last_mut() {
            Some((length, last)) if *last == own => *length = length.saturating_add(size),
            _ => runs.push((size, own)),
        }
    }
    runs
}

/// Six bits in each byte, the least significant first. The lowest of all is the sign.
fn signed_varint(bytes: &[u8]) -> i64 {
    let length = bytes.iter().take(5).take_while(|&byte| byte & 0x40 != 0).count() + 1;
    let value = bytes.iter().take(length).rfold(0, |high, byte| high << 6 | i64::from(byte & 0x3f));
    if value & 1 == 0 {
        value >> 1
    } else {
        -(value >> 1)
    }
}

#[cfg(test)]
#[path = "../../tests/runtimes/installed.rs"]
mod installed;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_library_has_the_lines_that_python_gives() {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/python/line_tables.py");
        for python in installed::interpreters("python3") {
            let output = std::process::Command::new(&python).args(["-B", script]).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let listing = String::from_utf8(output.stdout).unwrap();
            for code in listing.lines() {
                let [place, minor, first_line, table, ranges] =
                    Vec::from_iter(code.split('\t'))[..]
                else {
                    panic!("{code}");
                };
                let numbers = |text: &str| {
                    Vec::from_iter(text.split_whitespace().map(|word| word.parse::<u32>().unwrap()))
                };
                let table = Vec::from_iter(numbers(table).into_iter().map(|byte| byte as u8));
                let lines =
                    decode(minor.parse().unwrap(), &table, false, first_line.parse().unwrap(), 0);
                for &[start, end, line] in numbers(ranges).as_chunks().0 {
                    for offset in (start..end).step_by(2) {
                        let found = lines.at((offset + BEFORE_START).into());
                        assert_eq!(found, Line::Number(line), "{python:?}: {place} + {offset}");
                    }
                }
            }
            assert!(listing.lines().count() > 10_000, "{python:?}");
        }
    }

    #[test]
    fn any_bytes_give_a_table_no_longer_than_they_are() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let table =
                Vec::from_iter((0..random.usize(..64)).map(|_| random.u8(..) | random.u8(..)));
            let lines = decode(
                random.u8(9..12),
                &table,
                random.bool(),
                random.u32(..),
                random.u32(..) >> random.u8(..32),
            );
            assert!(matches!(lines, Lines::Table(rows) if rows.len() <= table.len() + 3));
        }
    }

    #[test]
    fn lines_beyond_a_cut_are_unknown() {
        // Two units on the first line, and one on the next.
        let lines = decode(13, &[0x81, 0, 0xd8, 0, 0], true, 7, 0);
        assert_eq!(
            [2, 4, 6, 8, 800].map(|position| lines.at(position)),
            [7, 7, 8, 0, 0].map(Line::Number)
        );
    }
}
