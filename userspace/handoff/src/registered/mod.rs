// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The CFI that a running process has registered for its generated code, with libgcc or for GDB.
//!
//! It is read after the sample, when other code may have the same address. So each function is kept
//! with its code, and serves only a snapshot that has the same.

mod gdb;
mod libgcc;

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use runwind_elf::cfi::{Format, Index};
use runwind_elf::{Architecture, Blob, Elf};

use crate::{LiveMemory, Snapshot};

/// One look at a process reads at most this many bytes, and each read counts as at least this many.
const MOST_BYTES: u64 = 128 << 20;
const LEAST_READ: u64 = 64;
/// A longer function is a whole arena with one rule, as QEMU's is, and its code always changes.
const LONGEST_FUNCTION: u64 = 1 << 20;
/// A snapshot's code is compared from this far before a frame, and for this many bytes.
const COMPARED_BEFORE: u64 = 15;
const COMPARED_BYTES: usize = 1024;
/// Where an FDE may describe code, if nothing says more.
const ANYWHERE: Range<u64> = 1..u64::MAX;

/// Variables through which an object lists CFI.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Registry {
    /// Those behind `__register_frame` are among these.
    Libgcc(Range<u64>),
    /// The address of `__jit_debug_descriptor`.
    Gdb(u64),
}

impl Registry {
    /// Those of `elf`, at their link-time addresses.
    pub fn all_in(elf: &Elf) -> Vec<Self> {
        let descriptor =
            elf.symbol(b"__jit_debug_descriptor").map(|found| Self::Gdb(found.address));
        libgcc::variables(elf).into_iter().map(Self::Libgcc).chain(descriptor).collect()
    }

    /// The same, in an object that is loaded `bias` bytes higher.
    pub fn moved(&self, bias: u64) -> Self {
        match self {
            Self::Libgcc(all) => {
                Self::Libgcc(all.start.wrapping_add(bias)..all.end.wrapping_add(bias))
            }
            Self::Gdb(descriptor) => Self::Gdb(descriptor.wrapping_add(bias)),
        }
    }
}

/// A section of CFI, and the code that it may describe.
#[derive(PartialEq, Eq, Hash)]
struct Section {
    code: Range<u64>,
    blob: Blob,
    format: Format,
}

/// Reads a 64-bit process of our own architecture, up to [`MOST_BYTES`].
struct Reader<'a> {
    memory: &'a dyn LiveMemory,
    left: Cell<u64>,
}

impl Reader<'_> {
    fn up_to(&self, address: u64, size: u64) -> Option<Vec<u8>> {
        self.left.set(self.left.get().checked_sub(size.max(LEAST_READ))?);
        Some(self.memory.read(address, size))
    }

    fn bytes(&self, address: u64, size: u64) -> Option<Vec<u8>> {
        self.up_to(address, size).filter(|bytes| bytes.len() as u64 == size)
    }

    fn words<const COUNT: usize>(&self, address: u64) -> Option<[u64; COUNT]> {
        let bytes = self.bytes(Some(address).filter(|&at| at != 0)?, 8 * COUNT as u64)?;
        Some(std::array::from_fn(|index| u64::from_ne_bytes(bytes.as_chunks().0[index])))
    }

    fn sections(&self, registries: &[Registry]) -> Vec<Section> {
        let of = |registry: &Registry| match registry {
            Registry::Libgcc(variables) => libgcc::sections(self, variables),
            Registry::Gdb(descriptor) => gdb::sections(self, *descriptor),
        };
        registries.iter().flat_map(of).collect()
    }
}

struct Function {
    end: u64,
    index: Arc<Index>,
    /// An arena has none.
    code: Option<Vec<u8>>,
}

/// What one process had registered at some time.
#[derive(Default)]
pub struct RegisteredCfi {
    /// By their starts.
    functions: BTreeMap<u64, Function>,
}

impl RegisteredCfi {
    /// Reads all that `registries` list, in a process of our own architecture.
    pub fn read(registries: &[Registry], memory: &dyn LiveMemory) -> Self {
        let reader = || Reader { memory, left: Cell::new(MOST_BYTES) };
        let (code, sections) = (reader(), reader().sections(registries));
        let Some(architecture) = Architecture::NATIVE.filter(|_| !sections.is_empty()) else {
            return Self::default();
        };
        let with_code = |section: &Section| {
            let Section { code: bounds, blob, format } = section;
            let index =
                Index::of_generated_code(architecture, bounds.clone(), blob.clone(), *format);
            let index = Arc::new(index);
            let function = |Range { start, end }| {
                let is_arena = end - start > LONGEST_FUNCTION;
                let code = if is_arena { None } else { Some(code.bytes(start, end - start)?) };
                Some((start, Function { end, index: index.clone(), code }))
            };
            Vec::from_iter(index.functions().filter_map(function))
        };
        let functions = Vec::from_iter(sections.iter().map(with_code));

        // Only a section that was registered before and after its code was read is surely of that code.
        let still = HashSet::<_>::from_iter(reader().sections(registries));
        let stayed = sections.iter().zip(functions).filter(|(section, _)| still.contains(*section));
        Self { functions: stayed.flat_map(|(_, functions)| functions).collect() }
    }

    /// Keeps only what is compared with a snapshot's code, and so cannot serve other code.
    pub fn drop_arenas(&mut self) {
        self.functions.retain(|_, function| function.code.is_some());
    }

    /// Whether nothing was registered.
    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    /// The CFI for `address`, unless `snapshot` has other code there, or none.
    pub fn find(&self, address: u64, snapshot: &Snapshot) -> Option<Arc<Index>> {
        let (&start, function) = self.functions.range(..=address).next_back()?;
        let is_same = |code: &Vec<u8>| {
            let mut starts = address.saturating_sub(COMPARED_BEFORE).max(start)..=address;
            let has_frame = |&from: &u64| snapshot.bytes_from(from).len() as u64 > address - from;
            starts.find(has_frame).is_some_and(|from| {
                let pairs = code[(from - start) as usize..].iter().zip(snapshot.bytes_from(from));
                pairs.take(COMPARED_BYTES).all(|(then, now)| then == now)
            })
        };
        (address < function.end && function.code.as_ref().is_none_or(is_same))
            .then(|| function.index.clone())
    }
}
