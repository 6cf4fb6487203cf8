// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kernel's symbols, from kallsyms.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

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
            Some(line) => (line.object, Some(Function { name: Some(line.name.into()), start })),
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

/// That of `[kernel]` or `[MODULE]`, from its ELF notes in sysfs.
pub(super) fn build_id(root: &Path, object: &[u8]) -> Option<Vec<u8>> {
    const GNU_BUILD_ID: usize = 3;
    let path = if object == KERNEL {
        root.join("sys/kernel/notes")
    } else {
        let module = OsStr::from_bytes(object.strip_prefix(b"[")?.strip_suffix(b"]")?);
        root.join("sys/module").join(module).join("notes/.note.gnu.build-id")
    };
    let notes = std::fs::read(path).ok()?;
    let mut rest = &notes[..];
    loop {
        let word = |index: usize| {
            Some(u32::from_ne_bytes(*rest.get(4 * index..)?.first_chunk()?) as usize)
        };
        let (name_size, size, kind) = (word(0)?, word(1)?, word(2)?);
        let (name, after) = rest[12..].split_at_checked(name_size.next_multiple_of(4))?;
        if (name, kind) == (b"GNU\0", GNU_BUILD_ID) {
            return after.get(..size).map(<[u8]>::to_vec);
        }
        rest = after.get(size.next_multiple_of(4)..)?;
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
