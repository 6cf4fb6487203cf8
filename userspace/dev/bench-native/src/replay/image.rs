// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Another process's object, laid out in this one's memory.

use anyhow::{Context, Result};
use libc::{Elf64_Ehdr, Elf64_Phdr, PT_LOAD};
use runwind_elf::Elf;

const PAGE_SIZE: usize = 4096;

/// A file's segments, as the dynamic linker would place them. Nothing in it is run.
pub struct Image {
    _bytes: Vec<u8>,
    pub bias: u64,
    pub headers: Vec<Elf64_Phdr>,
}

/// # Safety
///
/// Any bytes must be a valid `T`.
unsafe fn read<T>(elf: &Elf, file_offset: u64) -> Result<T> {
    let address = elf.address_of(file_offset).context("the headers are not loaded")?;
    let bytes = elf.read(address, size_of::<T>())?;
    let bytes = bytes.get(..size_of::<T>()).context("the headers are cut short")?;
    // SAFETY: There are enough bytes, and the caller vouches for their meaning.
    Ok(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}

impl Image {
    pub fn load(elf: &Elf) -> Result<Self> {
        // SAFETY: The header consists of integers.
        let Elf64_Ehdr { e_phoff, e_phnum, e_phentsize, .. } = unsafe { read(elf, 0) }?;
        let offsets = (e_phoff..).step_by(e_phentsize.into()).take(e_phnum.into());
        // SAFETY: So does a program header.
        let headers = offsets.map(|offset| unsafe { read::<Elf64_Phdr>(elf, offset) });
        let headers = headers.collect::<Result<Vec<_>>>()?;

        let loads = || headers.iter().filter(|header| header.p_type == PT_LOAD);
        let end = loads().map(|load| load.p_vaddr + load.p_memsz).max().unwrap_or(0);
        let mut bytes = vec![0; end as usize + PAGE_SIZE];
        // The CFI of a PLT depends on the low bits of the address.
        let padding = bytes.as_ptr().align_offset(PAGE_SIZE);
        let image = &mut bytes[padding..];
        for load in loads() {
            let content = elf.read(load.p_vaddr, load.p_filesz as usize)?;
            image[load.p_vaddr as usize..][..content.len()].copy_from_slice(&content);
        }
        Ok(Self { bias: image.as_ptr() as u64, _bytes: bytes, headers })
    }
}
