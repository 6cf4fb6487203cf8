// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where a Go program's runtime keeps what it knows of goroutines.
//!
//! Fields move with each version, and stripping removes DWARF. But the runtime's own structures
//! have type descriptors like any other, with the name and the offset of each field.

use std::collections::HashMap;
use std::ops::Range;

use memchr::memmem;

use super::{Encoding, GoTable};
use crate::{Blob, Elf};

/// A field's descriptor is a pointer to its name, one to its type, and its offset.
const FIELD_SIZE: u64 = 24;
const FIELD_OFFSET: u64 = 16;
/// A `g` has fewer fields than this.
const FIELD_LIMIT: u64 = 256;
/// The name of a field that few other structures have, after its flags and its length.
const RARE_FIELD: &[u8] = b"\0\x0catomicstatus";
/// The array of reasons for waiting begins with an empty one and then this.
const FIRST_REASON: &[u8] = b"GC assist marking";
/// The most places that are tried for either.
const CANDIDATE_LIMIT: usize = 16;
const STRING_SIZE: u64 = 16;
const REASON_LENGTH_LIMIT: u64 = 64;

/// The offsets of the fields of a `g` that [`runwind_core::goroutine::Goroutine`] does not have.
#[derive(Clone, Copy, Debug)]
pub struct GoroutineFields {
    /// `atomicstatus`, of 32 bits.
    pub status: u64,
    /// `goid`.
    pub id: u64,
    /// `waitreason`, a byte.
    pub wait_reason: u64,
    /// `trackingSeq`, a byte that counts how often it has stopped running.
    pub turns: u64,
    /// `m`.
    pub thread: u64,
    /// `lockedm`.
    pub locked_thread: u64,
    /// `syscallsp`.
    pub system_call_sp: u64,
    /// `syscallpc`.
    pub system_call_pc: u64,
    /// `gopc`: the return address of the `go` statement.
    pub creator: u64,
    /// `startpc`.
    pub start: u64,
}

/// What it takes to list the goroutines of a 64-bit program.
#[derive(Clone, Debug)]
pub struct GoScheduler {
    /// The layout of a `g`.
    pub fields: GoroutineFields,
    /// The link-time addresses of the variables among which the list of all goroutines is.
    pub variables: Range<u64>,
    /// The runtime's words for why a goroutine waits, by number. Other strings may follow them.
    pub wait_reasons: Vec<Vec<u8>>,
}

impl GoScheduler {
    /// That of `elf`, whose function table is `table`. It reads the whole file.
    pub fn read(elf: &Elf, table: &GoTable) -> Option<Self> {
        let segments = elf.segments().iter().filter_map(|segment| {
            Some(Blob { address: segment.address, bytes: elf.relocated(segment).ok()? })
        });
        let image = Image { segments: segments.collect(), encoding: table.encoding };
        let names = image.places_of(RARE_FIELD).take(CANDIDATE_LIMIT);
        let mut rare_fields = names.flat_map(|name| image.pointers_to(name).take(CANDIDATE_LIMIT));
        Some(Self {
            fields: rare_fields.find_map(|field| image.goroutine_fields(field))?,
            variables: table.bss.clone(),
            wait_reasons: image.wait_reasons(),
        })
    }
}

/// A file as it would be loaded at its link-time addresses.
struct Image {
    segments: Vec<Blob>,
    encoding: Encoding,
}

impl Image {
    fn bytes(&self, address: u64, size: u64) -> Option<&[u8]> {
        self.segments.iter().find_map(|segment| {
            let rest = segment.bytes.get(address.checked_sub(segment.address)? as usize..)?;
            rest.get(..size as usize)
        })
    }

    fn word(&self, address: u64) -> Option<u64> {
        self.encoding.number(self.bytes(address, 8)?, 0, 8)
    }

    fn places_of<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = u64> + 'a {
        self.segments.iter().flat_map(move |segment| {
            memmem::find_iter(&segment.bytes, bytes).map(|at| segment.address + at as u64)
        })
    }

    fn pointers_to(&self, target: u64) -> impl Iterator<Item = u64> {
        let bytes = match self.encoding.endian {
            gimli::RunTimeEndian::Little => target.to_le_bytes(),
            gimli::RunTimeEndian::Big => target.to_be_bytes(),
        };
        Vec::from_iter(self.places_of(&bytes).filter(|place| place % 8 == 0)).into_iter()
    }

    /// The name and the offset in the field's descriptor at `address`.
    fn field(&self, address: u64) -> Option<(&[u8], u64)> {
        let name = self.word(address)?;
        let length = self.bytes(name, 2)?[1];
        Some((self.bytes(name + 2, length.into())?, self.word(address.checked_add(FIELD_OFFSET)?)?))
    }

    /// The layout of the structure that has the field's descriptor at `known`, if that is a `g`.
    fn goroutine_fields(&self, known: u64) -> Option<GoroutineFields> {
        let mut earlier = (0..FIELD_LIMIT).map_while(|index| known.checked_sub(index * FIELD_SIZE));
        let first = earlier.find(|&field| self.field(field) == Some((b"stack", 0)))?;
        let mut offsets = HashMap::new();
        let all = (0..FIELD_LIMIT).map_while(|index| first.checked_add(index * FIELD_SIZE));
        for (name, offset) in all.map_while(|field| self.field(field)) {
            offsets.entry(name).or_insert(offset);
        }
        // Go 1.18 keeps a flag in the lowest bit.
        let shift = [0, 1].into_iter().find(|shift| {
            offsets.get(&b"stackguard0"[..]).is_some_and(|offset| offset >> shift == 16)
        })?;
        let offset = |name: &str| Some(offsets.get(name.as_bytes())? >> shift);
        Some(GoroutineFields {
            status: offset("atomicstatus")?,
            id: offset("goid")?,
            wait_reason: offset("waitreason")?,
            turns: offset("trackingSeq")?,
            thread: offset("m")?,
            locked_thread: offset("lockedm")?,
            system_call_sp: offset("syscallsp")?,
            system_call_pc: offset("syscallpc")?,
            creator: offset("gopc")?,
            start: offset("startpc")?,
        })
    }

    fn string(&self, header: u64) -> Option<&[u8]> {
        match self.word(header.checked_add(8)?)? {
            0 => Some(&[]),
            length @ ..=REASON_LENGTH_LIMIT => self.bytes(self.word(header)?, length),
            _ => None,
        }
    }

    fn wait_reasons(&self) -> Vec<Vec<u8>> {
        let texts = self.places_of(FIRST_REASON).take(CANDIDATE_LIMIT);
        let headers = texts.flat_map(|text| self.pointers_to(text));
        let mut arrays =
            headers.filter_map(|header| header.checked_sub(STRING_SIZE)).map(|array| {
                let headers =
                    (0..=u8::MAX.into()).map_while(|at| array.checked_add(at * STRING_SIZE));
                Vec::from_iter(headers.map_while(|header| Some(self.string(header)?.to_vec())))
            });
        let is_runtimes = |reasons: &Vec<Vec<u8>>| matches!(&reasons[..], [none, first, _, ..] if none.is_empty() && first == FIRST_REASON);
        arrays.find(is_runtimes).unwrap_or_default()
    }
}
