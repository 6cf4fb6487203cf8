// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The stubs of the procedure linkage table, and the functions that they lead to.
//!
//! Linkers order and size their stubs differently. But each stub jumps through a slot, and a
//! relocation says what that will hold.

use std::cell::OnceCell;
use std::ffi::CStr;

use runwind_elf::{Blob, Elf, Machine};
use rustc_hash::FxHashMap;

const SECTIONS: [&str; 4] = [".plt", ".plt.got", ".plt.sec", ".iplt"];
const RELOCATIONS: [&str; 6] =
    [".rela.plt", ".rela.dyn", ".rela.iplt", ".rel.plt", ".rel.dyn", ".rel.iplt"];
const LONGEST_STUB: u64 = 32;

/// What a slot will point to.
pub enum StubTarget {
    /// The function with this symbol.
    Named(Vec<u8>),
    /// What the function at this address chooses.
    ChosenBy(u64),
}

/// The stubs of one file.
pub struct Stubs {
    sections: Vec<Blob>,
    /// By address. Relocations can be many, so they are read only once a stub is sampled.
    targets: OnceCell<Vec<(u64, Option<StubTarget>)>>,
}

impl Stubs {
    /// Reads the sections that hold them.
    pub fn new(elf: &Elf) -> Self {
        let sections = SECTIONS.iter().filter_map(|name| elf.section(name).ok()?).collect();
        Self { sections, targets: OnceCell::new() }
    }

    /// The start and the target of the stub at `address`.
    pub fn find(&self, elf: &Elf, address: u64) -> Option<(u64, &StubTarget)> {
        let holds = |it: &&Blob| address.wrapping_sub(it.address) < it.bytes.len() as u64;
        let section = self.sections.iter().find(holds)?;
        let stubs = self.targets.get_or_init(|| targets(elf, &self.sections));
        let (start, target) = stubs[..stubs.partition_point(|it| it.0 <= address)].last()?;
        (*start >= section.address && address - start < LONGEST_STUB)
            .then_some((*start, target.as_ref()?))
    }
}

fn targets(elf: &Elf, sections: &[Blob]) -> Vec<(u64, Option<StubTarget>)> {
    let section = |name| elf.section(name).ok().flatten();
    let is_i386 = elf.machine() == Machine::I386;
    let table = is_i386.then(|| section(".got.plt").or_else(|| section(".got"))).flatten();
    let table = table.map_or(0, |table| table.address);

    let mut stubs = Vec::new();
    for Blob { address, bytes } in sections {
        // A stub's first instruction may be optional, so its second could pass for another stub.
        let mut previous = None;
        for position in (0..bytes.len()).step_by(4) {
            let (start, code) = (address.wrapping_add(position as u64), &bytes[position..]);
            let slot = match elf.machine() {
                Machine::X86_64 | Machine::I386 if position % 8 == 0 => {
                    x86_slot(code, start, is_i386.then_some(table))
                }
                Machine::Aarch64 => arm64_slot(code, start),
                Machine::S390x if position % 16 == 0 => s390x_slot(code, start),
                _ => None,
            };
            if let Some(slot) = slot.filter(|_| slot != previous) {
                stubs.push((start, slot));
            }
            previous = slot;
        }
    }
    stubs.sort_unstable();

    let mut relocations: FxHashMap<_, _> = stubs.iter().map(|&(_, slot)| (slot, None)).collect();
    let word = if elf.is_64_bit() { 8 } else { 4 };
    let number = |bytes: &[u8]| {
        let push = |sum: u64, &byte: &u8| sum << 8 | u64::from(byte);
        if elf.is_little_endian() {
            bytes.iter().rfold(0, push)
        } else {
            bytes.iter().fold(0, push)
        }
    };
    for name in RELOCATIONS {
        let words = if name.starts_with(".rela") { 3 } else { 2 };
        for entry in section(name).iter().flat_map(|it| it.bytes.chunks_exact(words * word)) {
            let mut fields = entry.chunks(word).map(number);
            if let Some(wanted) = fields.next().and_then(|slot| relocations.get_mut(&slot)) {
                let symbol = fields.next().unwrap_or(0) >> if word == 8 { 32 } else { 8 };
                *wanted = Some((symbol as usize, fields.next()));
            }
        }
    }

    let [symbols, names] =
        [".dynsym", ".dynstr"].map(|name| section(name).map_or(Vec::new(), |it| it.bytes));
    let target = |slot: u64| match relocations[&slot]? {
        (0, addend) => {
            addend.or_else(|| Some(number(&elf.read(slot, word).ok()?))).map(StubTarget::ChosenBy)
        }
        (index, _) => {
            let symbol = symbols.chunks_exact(if word == 8 { 24 } else { 16 }).nth(index)?;
            let name = CStr::from_bytes_until_nul(names.get(number(&symbol[..4]) as usize..)?);
            Some(StubTarget::Named(name.ok()?.to_bytes().to_vec()))
        }
    };
    stubs.into_iter().map(|(start, slot)| (start, target(slot))).collect()
}

/// `jmp *SLOT`, after any `endbr`, mold's load of an index, and `bnd`. 32-bit code has the address
/// of its global offset `table` in a register.
fn x86_slot(code: &[u8], start: u64, table: Option<u64>) -> Option<u64> {
    let mut rest = code;
    loop {
        rest = match rest {
            [0xf3, 0x0f, 0x1e, 0xfa | 0xfb, rest @ ..]
            | [0x41, 0xbb, _, _, _, _, rest @ ..]
            | [0xb9, _, _, _, _, rest @ ..]
            | [0xf2, rest @ ..]
                if code.len() - rest.len() < 12 =>
            {
                rest
            }
            _ => break,
        };
    }
    let [0xff, form, a, b, c, d, ref after @ ..] = *rest else { return None };
    let distance = i32::from_le_bytes([a, b, c, d]);
    let base = match (form, table) {
        (0x25, None) => start.wrapping_add((code.len() - after.len()) as u64),
        (0x25, Some(_)) => return Some((distance as u32).into()),
        (0xa3, Some(table)) => table,
        _ => return None,
    };
    Some(base.wrapping_add_signed(distance.into()))
}

/// `adrp x16, PAGE` and `ldr x17, [x16, #OFFSET]`, after any `bti c`.
fn arm64_slot(code: &[u8], start: u64) -> Option<u64> {
    let word = |at: usize| Some(u32::from_le_bytes(*code.get(at..)?.first_chunk()?));
    let at = if word(0)? == 0xd503_245f { 4 } else { 0 };
    let (page, load) = (word(at)?, word(at + 4)?);
    if page & 0x9f00_001f != 0x9000_0010 || load & 0xffc0_03ff != 0xf940_0211 {
        return None;
    }
    let pages = ((page << 8) as i32 >> 13) << 2 | (page >> 29 & 3) as i32;
    let base = (start.wrapping_add(at as u64) & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
    Some(base.wrapping_add(u64::from(load >> 10 & 0xfff) * 8))
}

/// `larl %r1, SLOT`.
fn s390x_slot(code: &[u8], start: u64) -> Option<u64> {
    let [0xc0, 0x10, a, b, c, d, ..] = *code else { return None };
    Some(start.wrapping_add_signed(2 * i64::from(i32::from_be_bytes([a, b, c, d]))))
}
