// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An ELF object's code and unwind data, each part read when it is first needed.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::sync::Arc;

use runwind_elf::cfi::{Format, Index};
use runwind_elf::{Blob, Elf, V8Rules};
use rustc_hash::FxHashMap;

use crate::arch::Arch;
use crate::code::{fill, Code};
use crate::infer::{AnalysedCode, Memo};
use crate::rule::Rule;
use crate::{dwarf, sframe};
use crate::{End, Method};

/// Code is read from the file in blocks of this many bytes.
const BLOCK_SIZE: u64 = 4096;
/// The most blocks kept for one object.
const BLOCK_LIMIT: usize = 1024;
/// The most bytes of a program's entry code.
const ENTRY_REACH: u64 = 256;

pub struct Object {
    pub arch: &'static Arch,
    pub elf: Arc<Elf>,
    blocks: RefCell<FxHashMap<u64, Vec<u8>>>,
    /// By [`Format`].
    cfi: [OnceCell<Option<Index>>; 2],
    sframe: OnceCell<Option<Blob>>,
    named_functions: OnceCell<Vec<u64>>,
    entry_code: OnceCell<Range<u64>>,
    is_ruby: OnceCell<bool>,
    v8_rules: OnceCell<Option<V8Rules>>,
    memo: Memo,
}

impl Object {
    pub fn new(arch: &'static Arch, elf: Arc<Elf>) -> Self {
        Self {
            arch,
            elf,
            blocks: RefCell::default(),
            cfi: Default::default(),
            sframe: OnceCell::new(),
            named_functions: OnceCell::new(),
            entry_code: OnceCell::new(),
            is_ruby: OnceCell::new(),
            v8_rules: OnceCell::new(),
            memo: Memo::default(),
        }
    }

    pub fn analysed(&self) -> AnalysedCode<'_> {
        AnalysedCode::new(self.arch, self, &self.memo)
    }

    /// Whether the instruction at `address` is of a program's entry code.
    pub fn is_in_entry(&self, address: u64) -> bool {
        // Finding that code means reading all symbols.
        let code = || self.entry_code.get_or_init(|| self.elf.entry_code().unwrap_or_default());
        address.wrapping_sub(self.elf.entry()) < ENTRY_REACH && code().contains(&address)
    }

    /// Whether it has CRuby's interpreter.
    pub fn is_ruby(&self) -> bool {
        const NAME: &[u8] = b"rb_profile_frames";
        let is_defined =
            || self.elf.symbols().is_ok_and(|all| all.iter().any(|symbol| symbol.name == NAME));
        *self.is_ruby.get_or_init(|| self.elf.may_export(NAME) && is_defined())
    }

    /// The rules of V8's builtins, if it has those.
    pub fn v8_rules(&self) -> Option<&V8Rules> {
        self.v8_rules.get_or_init(|| V8Rules::derive(&self.elf)).as_ref()
    }

    /// The executable segment that holds `address`.
    fn text(&self, address: u64) -> Option<Range<u64>> {
        Some(self.elf.code_segment(address)?.addresses())
    }

    fn cfi(&self, format: Format) -> Option<&Index> {
        self.cfi[format as usize].get_or_init(|| Index::new(self.elf.clone(), format)).as_ref()
    }

    /// The rule for `address` from the first section that has one, or why none has.
    pub fn rule(&self, address: u64) -> Result<(Rule, Method), End> {
        let mut end = End::NoUnwindData;
        // Go's CFI is among the quirks, but that of any C code beside it is sound.
        if self.elf.go_table().is_some_and(|go| go.code().contains(&address)) {
            return Err(end);
        }
        for index in
            [Format::EhFrame, Format::DebugFrame].into_iter().filter_map(|format| self.cfi(format))
        {
            match dwarf::rule(self.arch, index, address) {
                Ok(rule) => return Ok((rule, Method::Dwarf)),
                Err(End::NoUnwindData) => {}
                Err(reason) => end = reason,
            }
        }
        if let Some(rule) = self.v8_rules().and_then(|rules| rules.find(address)) {
            return Ok((sframe::of_core(self.arch, &rule), Method::Table));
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
        let gap =
            self.cfi(Format::EhFrame).map_or(Some(text.clone()), |index| index.gap(address))?;
        let (start, end) = (gap.start.saturating_sub(margin), gap.end.saturating_add(margin));
        Some(start.max(text.start)..end.min(text.end))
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
