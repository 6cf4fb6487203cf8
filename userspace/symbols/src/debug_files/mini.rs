// SPDX-License-Identifier: GPL-2.0 OR MIT

//! MiniDebugInfo: Fedora and its kin keep the symbols that stripping removed, as an ELF file
//! compressed with xz.

use std::error::Error;
use std::io::{Cursor, Read};
use std::num::NonZeroUsize;

use runwind_elf::Elf;
use xz4rust::{XzDecoder, XzReader};

const LARGEST: usize = 256 << 20;

pub(super) fn unpack(elf: &Elf) -> Result<Option<Elf>, Box<dyn Error>> {
    let Some(section) = elf.section(".gnu_debugdata")? else { return Ok(None) };
    let decoder = XzDecoder::in_heap_with_alloc_dict_size(0, LARGEST);
    let buffer = NonZeroUsize::MIN.saturating_add(8191);
    let reader =
        XzReader::new_with_buffer_size_and_decoder(Cursor::new(section.bytes), buffer, decoder);
    let mut image = Vec::new();
    reader.take(LARGEST as u64).read_to_end(&mut image)?;
    Ok(Some(Elf::from_bytes(image)?))
}
