// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Places in the source, whether DWARF or Go's function table tells of them.

use runwind_elf::GoSourceFrame;

/// One function's part in an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame {
    /// Its name, demangled.
    pub function: Option<Vec<u8>>,
    /// The path of its source.
    pub file: Option<Vec<u8>>,
    /// From 1, or 0 if it is not known.
    pub line: u32,
}

impl From<GoSourceFrame<'_>> for SourceFrame {
    fn from(GoSourceFrame { function, position }: GoSourceFrame) -> Self {
        let (file, line) = position.unzip();
        let (function, file) = (Some(function.to_vec()), file.map(<[u8]>::to_vec));
        Self { function, file, line: line.unwrap_or(0) }
    }
}
