// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kernel's symbols, from kallsyms.

use std::ops::Range;
use std::path::PathBuf;

use super::{hexadecimal, underscores, Function};

const KERNEL: &[u8] = b"[kernel]";
/// kallsyms has no sizes. This keeps a module's last symbol from claiming all that follows it.
const LARGEST_FUNCTION: u64 = 128 << 10;

pub(super) struct KernelSymbols {
    /// The file, until it has been read.
    unread: Option<PathBuf>,
    text: Vec<u8>,
    /// Sorted addresses, each with the place of the rest of its line. Few lines are ever needed.
    lines: Vec<(u64, Range<usize>)>,
}

struct Line<'a> {
    kind: u8,
    name: &'a [u8],
    object: &'a [u8],
}

impl KernelSymbols {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { unread: Some(path), text: Vec::new(), lines: Vec::new() }
    }

    /// `[kernel]` or `[MODULE]`, and the function at `address`.
    pub(super) fn find(&mut self, address: u64) -> (&[u8], Option<Function<'_>>) {
        if let Some(path) = self.unread.take() {
            self.text = std::fs::read(path).unwrap_or_default();
            self.index();
        }
        let before = &self.lines[..self.lines.partition_point(|(start, _)| *start <= address)];
        let start = before.last().map_or(0, |(start, _)| *start);
        let best = (before.iter().rev())
            .take_while(|(alias, _)| *alias == start && address - start < LARGEST_FUNCTION)
            .filter_map(|(_, place)| Line::parse(&self.text[place.clone()]))
            .filter(Line::is_function)
            .min_by_key(|line| (underscores(line.name), line.kind, line.name.len(), line.name));
        match best {
            Some(line) => (line.object, Some(Function { name: Some(line.name), start })),
            None => (KERNEL, None),
        }
    }

    fn index(&mut self) {
        let mut position = 0;
        for line in self.text.split(|&byte| byte == b'\n') {
            let end = position + line.len();
            // Hidden addresses read as zero. arm64's `$x` only says where a module's code resumes.
            let symbol = hexadecimal(line).filter(|(_, rest)| rest.get(2) != Some(&b'$'));
            if let Some((address @ 1.., rest)) = symbol {
                self.lines.push((address, end - rest.len()..end));
            }
            position = end + 1;
        }
        // Only modules are out of order, and the stable sort profits from that.
        self.lines.sort_by_key(|(address, _)| *address);
    }
}

impl<'a> Line<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let [kind, b' ', rest @ ..] = line else { return None };
        let mut parts = rest.split(|&byte| byte == b'\t');
        Some(Self { kind: *kind, name: parts.next()?, object: parts.next().unwrap_or(KERNEL) })
    }

    fn is_function(&self) -> bool {
        b"TtWw".contains(&self.kind) && !matches!(self.name, b"_etext" | b"_einittext")
    }
}
