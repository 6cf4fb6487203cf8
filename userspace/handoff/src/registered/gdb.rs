// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The CFI in the ELF images that a process lists for GDB's JIT interface.

use std::collections::BTreeSet;

use runwind_elf::cfi::Format;
use runwind_elf::{Blob, Elf};

use super::{Reader, Section, ANYWHERE};

pub(super) fn sections(reader: &Reader, descriptor: u64) -> Vec<Section> {
    let (mut sections, mut seen) = (Vec::new(), BTreeSet::new());
    let mut entry = reader.words(descriptor).map_or(0, |[_, _, first]| first);
    while let Some([next, _, image, size]) =
        seen.insert(entry).then(|| reader.words(entry)).flatten()
    {
        let elf = reader.bytes(image, size).and_then(|bytes| Elf::from_bytes(bytes).ok());
        // What such an image expands to would escape the limit on what is read.
        let elf = elf.filter(|elf| !elf.has_compressed_sections());
        sections.extend(elf.and_then(|elf| section(reader, &elf)));
        entry = next;
    }
    sections
}

fn section(reader: &Reader, elf: &Elf) -> Option<Section> {
    let (blob, format) = match elf.eh_frame().ok()? {
        // LLVM's image is a copy without its relocations, which says where the real section is.
        Some(Blob { address, bytes }) if elf.section_address(".rela.eh_frame").is_some() => {
            let blob = Blob { address, bytes: reader.bytes(address, bytes.len() as u64)? };
            return Some(Section { code: ANYWHERE, blob, format: Format::EhFrame });
        }
        Some(blob) => (blob, Format::EhFrame),
        None => (elf.debug_frame().ok()??, Format::DebugFrame),
    };
    let text = elf.section_address(".text").unwrap_or(ANYWHERE.start);
    Some(Section { code: text..ANYWHERE.end, blob, format })
}
