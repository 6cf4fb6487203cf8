// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Source lines and inlined functions, from DWARF.

use addr2line::Context;

use super::{Error, Sections, Slice};
use crate::demangle;

/// One function's part in an address.
pub struct SourceFrame {
    /// Its name, demangled.
    pub function: Option<Vec<u8>>,
    /// The path of its source.
    pub file: Option<String>,
    /// From 1, or 0 if it is not known.
    pub line: u32,
}

type Index<'a> = Context<Slice<'a>>;

self_cell::self_cell! {
    struct Cell {
        owner: Sections,
        #[not_covariant]
        dependent: Index,
    }
}

/// Finds what is at an address.
pub struct LineIndex(Cell);

impl LineIndex {
    /// Reads only where each unit's code is.
    pub fn new(sections: Sections) -> Result<Self, Error> {
        Ok(Self(Cell::try_new(sections, |sections| Context::from_dwarf(sections.dwarf()))?))
    }

    /// The bytes of its sections.
    pub fn size(&self) -> usize {
        self.0.borrow_owner().size()
    }

    /// Innermost first. The last is in the function that the others were inlined into.
    pub fn frames(&self, address: u64) -> Result<Vec<SourceFrame>, Error> {
        self.0.with_dependent(|_, index| {
            let mut frames = index.find_frames(address).skip_all_loads()?;
            let mut found = Vec::new();
            while let Some(addr2line::Frame { function, location, .. }) = frames.next()? {
                found.push(SourceFrame {
                    function: function.map(|function| demangle(function.name.slice()).into_owned()),
                    file: location.as_ref().and_then(|place| place.file).map(str::to_owned),
                    line: location.and_then(|place| place.line).unwrap_or(0),
                });
            }
            Ok(found)
        })
    }
}
