// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The sections that were given to libgcc's `__register_frame`.
//!
//! Each has an object, in one of two lists before GCC 13, and in a B-tree since. A stripped libgcc_s
//! names none of those, so each word of its few variables is tried as both.

use std::collections::BTreeSet;
use std::ops::Range;

use runwind_elf::cfi::Format;
use runwind_elf::{Blob, Elf};

use super::{Reader, Section, ANYWHERE};

const VARIABLES: [&[u8]; 3] = [b"registered_frames", b"unseen_objects", b"seen_objects"];
/// The variables of libgcc_s take less than this.
const VARIABLE_BYTES: u64 = 2048;
/// A node has a lock, a count and a type, and then its entries.
const NODE_WORDS: usize = 32;
const INNER_NODE: u32 = 0;
const LEAF: u32 = 1;
/// An object's first two bit fields.
const SORTED: u64 = if cfg!(target_endian = "big") { 1 << 63 } else { 1 };
const FROM_ARRAY: u64 = if cfg!(target_endian = "big") { 1 << 62 } else { 2 };
const FIRST_READ: u64 = 256;

/// Where `elf` may have the head of a list or the root of a tree.
pub(super) fn variables(elf: &Elf) -> Vec<Range<u64>> {
    if elf.symbol(b"__register_frame_info").is_none() {
        return Vec::new();
    }
    let named = VARIABLES.iter().filter_map(|name| elf.symbol(name));
    let named = Vec::from_iter(named.map(|found| found.address..found.address.saturating_add(8)));
    let unnamed =
        || elf.section_address(".bss").map(|start| start..start.saturating_add(VARIABLE_BYTES));
    if named.is_empty() {
        return Vec::from_iter(unnamed());
    }
    named
}

pub(super) fn sections(reader: &Reader, variables: &Range<u64>) -> Vec<Section> {
    let size = variables.end.wrapping_sub(variables.start).min(VARIABLE_BYTES);
    let bytes = reader.up_to(variables.start, size).unwrap_or_default();
    let words = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
    let words = BTreeSet::from_iter(words.filter(|&word| word != 0 && word % 8 == 0));
    let (mut objects, mut seen, mut starts) =
        (in_trees(reader, &words), BTreeSet::new(), BTreeSet::new());
    // Only the objects of a list say what follows them.
    let mut listed = Vec::from_iter(words);
    while let Some((object, is_listed)) =
        listed.pop().map(|object| (object, true)).or_else(|| Some((objects.pop()?, false)))
    {
        let Some([_, _, _, data, flags, next]) =
            seen.insert(object).then(|| reader.words(object)).flatten()
        else {
            continue;
        };
        // Sorting puts the section's address at the start of an array of its FDEs.
        let start =
            if flags & SORTED != 0 { reader.words(data).map(|[start]| start) } else { Some(data) };
        if let Some(start) =
            start.filter(|&start| flags & FROM_ARRAY == 0 && starts_with_cie(reader, start))
        {
            starts.insert(start);
            listed.extend(is_listed.then_some(next));
        }
    }
    let section = |address| {
        let blob = Blob { address, bytes: up_to_terminator(reader, address)? };
        Some(Section { code: ANYWHERE, blob, format: Format::EhFrame })
    };
    starts.into_iter().filter_map(section).collect()
}

/// The objects in the leaves beneath those of `roots` that are nodes.
fn in_trees(reader: &Reader, roots: &BTreeSet<u64>) -> Vec<u64> {
    let (mut nodes, mut seen, mut objects) =
        (Vec::from_iter(roots.iter().copied()), BTreeSet::new(), Vec::new());
    while let Some(node) = nodes.pop() {
        let Some(words) = seen.insert(node).then(|| reader.words::<NODE_WORDS>(node)).flatten()
        else {
            continue;
        };
        let header = words[1].to_ne_bytes();
        let [count, kind] = [0, 1].map(|half| u32::from_ne_bytes(header.as_chunks().0[half]));
        // Each entry ends in its pointer.
        let (found, entry_words) = match kind {
            INNER_NODE => (&mut nodes, 2),
            LEAF => (&mut objects, 3),
            _ => continue,
        };
        let entries = words[2..].get(..count as usize * entry_words).unwrap_or_default();
        found.extend(entries.chunks(entry_words).map(|entry| entry[entry_words - 1]));
    }
    objects
}

/// A CIE has its length, the ID 0, and the version 1 or 3.
fn starts_with_cie(reader: &Reader, address: u64) -> bool {
    matches!(reader.bytes(address, 9).as_deref(), Some([length @ .., 0, 0, 0, 0, 1 | 3]) if length != [0; 4])
}

fn up_to_terminator(reader: &Reader, address: u64) -> Option<Vec<u8>> {
    let (mut bytes, mut size) = (Vec::new(), 0);
    loop {
        while bytes.len() < size + 4 {
            let read = bytes.len() as u64;
            let more = reader.up_to(address.checked_add(read)?, read.max(FIRST_READ))?;
            bytes.extend(Some(more).filter(|more| !more.is_empty())?);
        }
        match u32::from_ne_bytes(*bytes[size..].first_chunk()?) {
            0 => break,
            length => size += 4 + length as usize,
        }
    }
    bytes.truncate(size);
    Some(bytes)
}
