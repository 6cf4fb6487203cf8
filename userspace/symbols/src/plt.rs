// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The stubs of the procedure linkage table, and the functions that they lead to.
//!
//! Linkers order and size their stubs differently. But each stub jumps through a GOT slot, and a
//! relocation says what that will hold.

use std::cell::OnceCell;

use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::{Crel, FileHeader, Sym};
use object::{pod, Endianness, StringTable};
use runwind_elf::{Blob, Elf};
use rustc_hash::FxHashMap;

use crate::arch::plt_stubs;

const SECTIONS: [&str; 4] = [".plt", ".plt.got", ".plt.sec", ".iplt"];
const LONGEST_STUB: u64 = 32;

/// What a slot will point to.
pub enum PltTarget {
    /// The function with this symbol.
    Named(Vec<u8>),
    /// What the IFUNC resolver at this address chooses.
    ChosenBy(u64),
}

/// The stubs of one file.
pub struct Plt {
    sections: Vec<Blob>,
    /// By address. Relocations can be many, so they are read only once a stub is sampled.
    targets: OnceCell<Vec<(u64, Option<PltTarget>)>>,
}

impl Plt {
    /// Reads the sections that hold them.
    pub fn new(elf: &Elf) -> Self {
        let sections = SECTIONS.iter().filter_map(|name| elf.section(name).ok()?).collect();
        Self { sections, targets: OnceCell::new() }
    }

    /// The start and the target of the stub at `address`.
    #[inline]
    pub fn find(&self, elf: &Elf, address: u64) -> Option<(u64, &PltTarget)> {
        let holds = |plt: &&Blob| address.wrapping_sub(plt.address) < plt.bytes.len() as u64;
        let section = self.sections.iter().find(holds)?;
        let read =
            if elf.is_64_bit() { targets::<FileHeader64<_>> } else { targets::<FileHeader32<_>> };
        let stubs = self.targets.get_or_init(|| read(elf, &self.sections));
        let (start, target) =
            stubs[..stubs.partition_point(|(start, _)| *start <= address)].last()?;
        if *start < section.address || address - start >= LONGEST_STUB {
            return None;
        }
        Some((*start, target.as_ref()?))
    }
}

fn targets<Header: FileHeader<Endian = Endianness>>(
    elf: &Elf,
    sections: &[Blob],
) -> Vec<(u64, Option<PltTarget>)> {
    let mut stubs: Vec<_> = sections.iter().flat_map(|plt| plt_stubs(elf, plt)).collect();
    stubs.sort_unstable();
    // A stub's first instruction may be optional, so its second can pass for another stub.
    stubs.dedup_by(|second, first| second.1 == first.1 && second.0 - first.0 == 4);

    let endian = if elf.is_little_endian() { Endianness::Little } else { Endianness::Big };
    let bytes = |name: &str| elf.section(name).ok().flatten().map_or(Vec::new(), |blob| blob.bytes);
    let mut relocations: FxHashMap<_, _> = stubs.iter().map(|&(_, slot)| (slot, None)).collect();
    let mut add = |Crel { r_offset, r_sym, r_addend, .. }, has_addend: bool| {
        if let Some(wanted) = relocations.get_mut(&r_offset) {
            *wanted = Some((r_sym, has_addend.then_some(r_addend)));
        }
    };
    for table in ["plt", "dyn", "iplt"] {
        for rela in records::<Header::Rela>(&bytes(&format!(".rela.{table}"))) {
            add(Crel::from_rela(rela, endian, false), true);
        }
        for rel in records::<Header::Rel>(&bytes(&format!(".rel.{table}"))) {
            add(Crel::from_rel(rel, endian), false);
        }
    }

    let (symbols, names) = (bytes(".dynsym"), bytes(".dynstr"));
    let names: StringTable = StringTable::new(&names);
    let target = |slot: u64| match relocations[&slot]? {
        (0, Some(addend)) => Some(PltTarget::ChosenBy(addend as u64)),
        // A `Rel` record, as 32-bit x86 has them, leaves its addend in the slot.
        (0, None) => {
            let addend = u32::from_le_bytes(elf.read(slot, 4).ok()?.try_into().ok()?);
            Some(PltTarget::ChosenBy(addend.into()))
        }
        (index, _) => {
            let symbol = records::<Header::Sym>(&symbols).get(index as usize)?;
            Some(PltTarget::Named(symbol.name(endian, names).ok()?.to_vec()))
        }
    };
    stubs.into_iter().map(|(start, slot)| (start, target(slot))).collect()
}

fn records<T: pod::Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_all_bytes(bytes).unwrap_or_default()
}
