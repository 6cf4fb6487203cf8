// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The objects and their symbols, which all threads share.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{json, Value};

use crate::tables::Interner;
use crate::text::{self, printable};
use crate::{Frame, NameId, ObjectKey, Tables};

/// The profiler's addresses have 32 bits. Those from here on are made up.
const FIRST_MADE_UP: u64 = 1 << 30;

#[derive(Default)]
pub(super) struct Libraries {
    pub(super) objects: Interner<ObjectKey>,
    /// By library, function and its start.
    addresses: FxHashMap<(usize, Option<NameId>, u64), u64>,
    taken: FxHashSet<(usize, u64)>,
}

impl Libraries {
    /// Where the frame's function starts in `library`. The profiler merges the symbols of all
    /// threads by this, so a function whose true address is too large or taken gets another.
    pub(super) fn symbol_address(&mut self, tables: &Tables, library: usize, frame: &Frame) -> u64 {
        let made_up = FIRST_MADE_UP + self.addresses.len() as u64;
        let symbol = (library, frame.function, frame.function_start);
        *self.addresses.entry(symbol).or_insert_with(|| {
            match relative_address(tables, self.objects[library], frame.function_start) {
                Some(address @ ..FIRST_MADE_UP) if self.taken.insert((library, address)) => address,
                _ => made_up,
            }
        })
    }

    /// The elements of `libs`.
    pub(super) fn json(&self, tables: &Tables) -> Vec<Value> {
        self.objects.iter().map(|&object| library(tables, object)).collect()
    }
}

/// The profiler measures from the first segment.
fn relative_address(tables: &Tables, object: ObjectKey, file_offset: u64) -> Option<u64> {
    let layout = tables.layout(object)?;
    layout.address_of(file_offset)?.checked_sub(layout.segments.first()?.address)
}

fn library(tables: &Tables, ObjectKey { path, build_id }: ObjectKey) -> Value {
    let (name, path) = (text::file_name(tables, path), printable(tables.name(path)));
    let build_id = build_id.map_or(&[][..], |id| tables.name(id));
    // Breakpad reads the first 16 bytes as a little-endian GUID, and adds an age.
    let mut guid = build_id.to_vec();
    guid.resize(16, 0);
    for part in [0..4, 4..6, 6..8] {
        guid[part].reverse();
    }
    json!({
        "name": name, "debugName": name, "path": path, "debugPath": path, "arch": "",
        "codeId": text::hexadecimal(build_id),
        "breakpadId": text::hexadecimal(&guid).to_uppercase() + "0",
    })
}
