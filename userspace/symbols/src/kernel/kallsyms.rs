// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The running kernel's symbols and build IDs.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use object::elf::{FileHeader64, ELF_NOTE_GNU, NT_GNU_BUILD_ID};
use object::{read::elf::NoteIterator, NativeEndian};

use crate::table::underscores;
use crate::text::leading_hexadecimal;

/// What stands for the kernel itself, where a module has `[NAME]`.
pub const KERNEL: &[u8] = b"[kernel]";
/// kallsyms has no sizes. This keeps a module's last symbol from claiming all that follows it.
const LARGEST_FUNCTION: u64 = 128 << 10;
/// Symbols in the text that only mark the bounds of a section.
const SECTION_BOUNDS: [&[u8]; 4] = [b"_stext", b"_etext", b"_sinittext", b"_einittext"];

/// `/proc/kallsyms` as it was at one time.
pub struct Kallsyms {
    text: Vec<u8>,
    /// Sorted addresses, each with the place of the rest of its line. Few lines are ever needed.
    lines: Vec<(u64, Range<usize>)>,
}

/// A function of the kernel, of a module or of a BPF program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelFunction<'a> {
    /// Its symbol.
    pub name: &'a [u8],
    /// [`KERNEL`] or `[MODULE]`.
    pub object: &'a [u8],
    /// Its addresses.
    pub code: Range<u64>,
}

impl<'a> KernelFunction<'a> {
    /// The name of its module, unless it is in vmlinux.
    pub fn module(&self) -> Option<&'a [u8]> {
        self.object.strip_prefix(b"[")?.strip_suffix(b"]").filter(|_| self.object != KERNEL)
    }

    /// Whether it is only the padding or the type check in front of a function.
    pub fn is_preamble(&self) -> bool {
        self.name.starts_with(b"__pfx_") || self.name.starts_with(b"__cfi_")
    }
}

struct Line<'a> {
    kind: u8,
    name: &'a [u8],
    object: &'a [u8],
}

impl Kallsyms {
    /// The symbols in the text of such a file.
    pub fn parse(text: Vec<u8>) -> Self {
        let (mut lines, mut position) = (Vec::new(), 0);
        for line in text.split(|&byte| byte == b'\n') {
            let end = position + line.len();
            // Hidden addresses read as zero. arm64's `$x` and local labels are within functions.
            let is_mark = |rest: &[u8]| matches!(rest, [_, _, b'$', ..] | [_, _, b'.', b'L', ..]);
            let symbol = leading_hexadecimal(line).filter(|(_, rest)| !is_mark(rest));
            if let Some((address @ 1.., rest)) = symbol {
                lines.push((address, end - rest.len()..end));
            }
            position = end + 1;
        }
        // Only modules are out of order, and the stable sort profits from that.
        lines.sort_by_key(|(address, _)| *address);
        Self { text, lines }
    }

    /// Whether it has no symbols, as when the kernel hides their addresses.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The address of the first function or variable called `name`.
    pub fn address_of(&self, name: &[u8]) -> Option<u64> {
        let is_named = |&index: &usize| self.line(index).is_some_and(|line| line.name == name);
        (0..self.lines.len()).find(is_named).map(|index| self.lines[index].0)
    }

    /// All functions by address, once for each of their names.
    pub fn functions(&self) -> impl Iterator<Item = KernelFunction<'_>> {
        (0..self.lines.len()).filter_map(|index| self.function(index))
    }

    /// The function at `address`, under the name that people know best.
    pub fn function_at(&self, address: u64) -> Option<KernelFunction<'_>> {
        let after = self.lines.partition_point(|(start, _)| *start <= address);
        let (start, _) = self.lines[..after].last()?;
        let aliases = (0..after).rev().take_while(|&index| self.lines[index].0 == *start);
        let (best, _) = aliases
            .filter_map(|index| Some((index, self.line(index).filter(Line::is_function)?)))
            .min_by_key(|(_, line)| {
                (underscores(line.name), line.kind, line.name.len(), line.name)
            })?;
        self.function(best).filter(|function| function.code.contains(&address))
    }

    fn function(&self, index: usize) -> Option<KernelFunction<'_>> {
        let Line { name, object, .. } = self.line(index).filter(Line::is_function)?;
        let start = self.lines[index].0;
        let next = self.lines[index..].iter().map(|(next, _)| *next).find(|&next| next > start);
        let end = next.unwrap_or(u64::MAX).min(start.saturating_add(LARGEST_FUNCTION));
        Some(KernelFunction { name, object, code: start..end })
    }

    fn line(&self, index: usize) -> Option<Line<'_>> {
        let [kind, b' ', rest @ ..] = &self.text[self.lines[index].1.clone()] else { return None };
        let mut parts = rest.split(|&byte| byte == b'\t');
        Some(Line { kind: *kind, name: parts.next()?, object: parts.next().unwrap_or(KERNEL) })
    }
}

impl Line<'_> {
    fn is_function(&self) -> bool {
        b"TtWw".contains(&self.kind) && !SECTION_BOUNDS.contains(&self.name)
    }
}

/// The build ID of [`KERNEL`] or of `[MODULE]`, from its ELF notes in the sysfs of `root`.
pub fn kernel_build_id(root: &Path, object: &[u8]) -> Option<Vec<u8>> {
    let path = if object == KERNEL {
        root.join("sys/kernel/notes")
    } else {
        let module = OsStr::from_bytes(object.strip_prefix(b"[")?.strip_suffix(b"]")?);
        root.join("sys/module").join(module).join("notes/.note.gnu.build-id")
    };
    let notes = std::fs::read(path).ok()?;
    let notes = NoteIterator::<FileHeader64<NativeEndian>>::new(NativeEndian, 4, &notes).ok()?;
    let mut from_gnu = notes.flatten().filter(|note| note.name() == ELF_NOTE_GNU);
    Some(from_gnu.find(|note| note.n_type(NativeEndian) == NT_GNU_BUILD_ID)?.desc().to_vec())
}
