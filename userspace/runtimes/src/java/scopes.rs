// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the definition of a call site says.
//!
//! It is a stub's name, or one or two chains of scopes, innermost first. A scope is an index in the
//! bytecode, and the class, name, file and lines of its method.

use runwind_symbols::SourceFunction;

use crate::code::{Definition, InlinedCall, Line, Lines};
use crate::runtime::Copied;

/// These stand in the place of an index.
pub(super) const NO_INDEX: u64 = u64::MAX;
pub(super) const NEXT_CHAIN: u64 = u64::MAX - 1;
pub(super) const STUB: u64 = u64::MAX - 2;
/// A compressed number ends in a byte below this. Each byte counts 64 times as much as the one before.
pub(super) const LAST_BYTE_LIMIT: u8 = 192;
const MOST_BYTES_OF_A_NUMBER: u32 = 5;
/// In a table of lines, two compressed numbers follow this. Any other byte has both differences.
const LONG_ENTRY: u8 = 0xff;

#[derive(PartialEq)]
struct Scope {
    function: SourceFunction,
    index: u64,
    line: u32,
}

pub(super) fn decode(bias: u8, mut values: Copied<'_>) -> Option<Definition> {
    let mut chains = vec![Vec::new()];
    while let Some(index) = values.number() {
        match index {
            STUB => {
                let function =
                    SourceFunction { name: values.bytes()?.to_vec(), ..Default::default() };
                return Some(Definition::new(function, Lines::BuiltIn { hides_callees: false }, 0));
            }
            NEXT_CHAIN => chains.push(Vec::new()),
            _ => chains.last_mut()?.push(scope(bias, index, &mut values)?),
        }
    }
    let mut scopes = chains.into_iter().reduce(common_callers)?.into_iter().rev();
    let Scope { function, line, .. } = scopes.next()?;
    let (mut inlined, mut place) = (Vec::new(), Line::Number(line));
    for (Scope { function, line, .. }, index) in scopes.zip(0..) {
        let caller = std::mem::replace(&mut place, Line::Inlined(index));
        inlined.push(InlinedCall { function, line, caller });
    }
    Some(Definition { function, lines: Lines::table([(0, place)]), origin: 0, inlined })
}

/// What holds for code that lies between two sites.
fn common_callers(mut one: Vec<Scope>, other: Vec<Scope>) -> Vec<Scope> {
    let mut count = 0;
    for (one, other) in one.iter_mut().rev().zip(other.iter().rev()) {
        count += usize::from(one.function == other.function);
        if one != other {
            one.line = if one.line == other.line { one.line } else { 0 };
            break;
        }
    }
    one.split_off(one.len() - count)
}

fn scope(bias: u8, index: u64, values: &mut Copied<'_>) -> Option<Scope> {
    let name = [&class_name(values.bytes()?)[..], b".", &text(values.bytes()?)].concat();
    // A class without a file has no symbol to read.
    let file = text(values.bytes().unwrap_or_default());
    let rows = rows(bias, values.maybe_cut()?.0);
    let first_line = rows.iter().map(|&(_, line)| line).min().unwrap_or(0);
    // Of the rows for one index, the first counts at that index, and the last after it.
    let at = rows.iter().find(|&&(start, _)| u64::from(start) == index);
    let before = rows.iter().filter(|row| u64::from(row.0) < index).max_by_key(|row| row.0);
    let line = at.or(before).filter(|_| index != NO_INDEX).map_or(0, |&(_, line)| line);
    Some(Scope { function: SourceFunction { name, file, first_line }, index, line })
}

/// Java's UTF-8 has two bytes for NUL, and six for a character that takes a pair of surrogates.
fn text(bytes: &[u8]) -> Vec<u8> {
    cesu8::from_java_cesu8(bytes).map_or_else(|_| bytes.to_vec(), |text| text.as_bytes().to_vec())
}

/// As `Class.getName` has it. That of a hidden class ends in its address.
fn class_name(symbol: &[u8]) -> Vec<u8> {
    let mut name = text(symbol);
    name.iter_mut().filter(|byte| **byte == b'/').for_each(|byte| *byte = b'.');
    if let Some(at) = name.windows(3).rposition(|bytes| bytes == b"+0x") {
        name[at] = b'/';
    }
    name
}

/// Each index at which a line starts, and that line. They need not be in order.
fn rows(bias: u8, table: &[u8]) -> Vec<(u32, u32)> {
    let (mut bytes, mut row) = (table.iter().copied(), (0u32, 0u32));
    let mut next = || {
        let (index, line) = match bytes.next().filter(|&byte| byte != 0)? {
            LONG_ENTRY => (signed(bias, &mut bytes)?, signed(bias, &mut bytes)?),
            both => (u32::from(both >> 3), u32::from(both & 7)),
        };
        row = (row.0.wrapping_add(index), row.1.wrapping_add(line));
        Some(row)
    };
    std::iter::from_fn(&mut next).collect()
}

/// The sign is the lowest bit.
fn signed(bias: u8, bytes: &mut impl Iterator<Item = u8>) -> Option<u32> {
    let mut sum = 0u32;
    for place in 0..MOST_BYTES_OF_A_NUMBER {
        let byte = bytes.next()?;
        sum = sum.wrapping_add(u32::from(byte.wrapping_sub(bias)) << (6 * place));
        if byte < LAST_BYTE_LIMIT {
            break;
        }
    }
    Some(sum >> 1 ^ (sum & 1).wrapping_neg())
}
