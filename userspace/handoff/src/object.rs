// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An ELF object's code and unwind data, each part read when it is first needed.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::sync::Arc;

use runwind_elf::{Blob, Elf, GoTable};
use rustc_hash::FxHashMap;

use crate::arch::Arch;
use crate::code::{fill, Code};
use crate::dwarf::{Cfi, Flavour};
use crate::reader::Reader;
use crate::rule::Rule;
use crate::sframe;
use crate::trace::{End, Method};
use crate::x86::Memo;

/// Code is read from the file in blocks of this many bytes.
const BLOCK_SIZE: u64 = 4096;
/// The most blocks kept for one object.
const BLOCK_LIMIT: usize = 1024;

pub struct Object {
    pub arch: &'static Arch,
    pub elf: Arc<Elf>,
    blocks: RefCell<FxHashMap<u64, Vec<u8>>>,
    eh_frame: OnceCell<Option<Cfi>>,
    debug_frame: OnceCell<Option<Cfi>>,
    sframe: OnceCell<Option<Blob>>,
    go: OnceCell<Option<GoTable>>,
    named_functions: OnceCell<Vec<u64>>,
    memo: Memo,
}

impl Object {
    pub fn new(arch: &'static Arch, elf: Arc<Elf>) -> Self {
        Self {
            arch,
            elf,
            blocks: RefCell::default(),
            eh_frame: OnceCell::new(),
            debug_frame: OnceCell::new(),
            sframe: OnceCell::new(),
            go: OnceCell::new(),
            named_functions: OnceCell::new(),
            memo: Memo::default(),
        }
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader::new(self.arch, self, &self.memo)
    }

    pub fn go(&self) -> Option<&GoTable> {
        self.go.get_or_init(|| GoTable::read(&self.elf)).as_ref()
    }

    /// The executable segment that holds `address`.
    fn text(&self, address: u64) -> Option<Range<u64>> {
        let executable = self.elf.segments().iter().filter(|segment| segment.executable);
        executable
            .map(|segment| segment.address..segment.address.saturating_add(segment.file_size))
            .find(|range| range.contains(&address))
    }

    fn cfi(&self, flavour: Flavour) -> Option<&Cfi> {
        let Self { arch, elf, .. } = self;
        let cfi = match flavour {
            Flavour::EhFrame => self.eh_frame.get_or_init(|| {
                let header = elf.eh_frame_hdr().ok().flatten();
                Some(Cfi::new(arch, flavour, elf.eh_frame().ok()??, header))
            }),
            Flavour::DebugFrame => self
                .debug_frame
                .get_or_init(|| Some(Cfi::new(arch, flavour, elf.debug_frame().ok()??, None))),
        };
        cfi.as_ref()
    }

    /// The rule for `address` from the first section that has one, or why none has.
    pub fn rule(&self, address: u64) -> Result<(Rule, Method), End> {
        let mut end = End::NoUnwindData;
        // Go's linker writes CFI from the frame sizes alone, even where they do not hold.
        if self.go().is_some_and(|go| go.code().contains(&address)) {
            return Err(end);
        }
        for flavour in [Flavour::EhFrame, Flavour::DebugFrame] {
            match self.cfi(flavour).map(|cfi| cfi.rule(address)) {
                Some(Ok(Some(rule))) => return Ok((rule, Method::Dwarf)),
                Some(Err(_)) => end = End::BadTable,
                _ => {}
            }
        }
        let section = self.sframe.get_or_init(|| self.elf.sframe().ok().flatten());
        let section = section.as_ref().ok_or(end)?;
        let rule = sframe::rule(self.arch, &section.bytes, section.address, address);
        Ok((rule.map_err(|_| End::BadTable)?.ok_or(end)?, Method::InPlace))
    }
}

impl Code for Object {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let Some(text) = self.text(address) else { return 0 };
        let mut blocks = self.blocks.borrow_mut();
        if blocks.len() > BLOCK_LIMIT {
            blocks.clear();
        }
        let mut length = 0;
        while length < buffer.len() {
            let next = address + length as u64;
            let start = next - (next - text.start) % BLOCK_SIZE;
            let block = blocks.entry(start).or_insert_with(|| {
                let size = BLOCK_SIZE.min(text.end - start);
                self.elf.read(start, size as usize).unwrap_or_default()
            });
            match block.get((next - start) as usize..) {
                None | Some([]) => break,
                Some(bytes) => length += fill(&mut buffer[length..], bytes),
            }
        }
        length
    }

    fn may_be_code(&self, address: u64) -> bool {
        self.text(address).is_some()
    }

    fn described(&self, address: u64) -> Option<Rule> {
        Some(self.rule(address).ok()?.0)
    }

    fn gap(&self, address: u64, margin: u64) -> Option<Range<u64>> {
        let text = self.text(address)?;
        let gap = self.cfi(Flavour::EhFrame).map_or(text.clone(), |cfi| cfi.gap(address));
        let (start, end) = (gap.start.saturating_sub(margin), gap.end.saturating_add(margin));
        gap.contains(&address).then(|| start.max(text.start)..end.min(text.end))
    }

    fn named_functions(&self) -> &[u64] {
        self.named_functions.get_or_init(|| {
            let symbols = self.elf.symbols().unwrap_or_default();
            // A label has no size, and a function's cold part is entered with its frame built.
            let functions = symbols.iter().filter(|symbol| {
                symbol.size != 0 && !symbol.name.windows(5).any(|part| part == b".cold")
            });
            let mut starts: Vec<_> = functions.map(|symbol| symbol.address).collect();
            starts.sort_unstable();
            starts
        })
    }
}
