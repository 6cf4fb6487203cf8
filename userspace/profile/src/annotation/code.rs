// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A function's instructions, from the file of its object.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use runwind_elf::Elf;
use runwind_instructions::{disassemble, Mode};
use runwind_symbols::{
    demangle, find_debug_files, unversioned, CodeMap, Plt, PltTarget, SymbolTable, STUB_SUFFIX,
};

use super::function::{Function, Identity};
use super::shares::SourceLine;
use crate::symbols::DebugInfo;
use crate::text::printable;

/// A larger size comes from a damaged symbol.
const LARGEST_FUNCTION: u64 = 4 << 20;

pub(super) struct Instruction {
    /// In the file, as in frames.
    pub(super) offset: u64,
    pub(super) length: u64,
    /// At link time, as objdump has it.
    pub(super) address: u64,
    pub(super) text: String,
    /// In the annotated function itself, which for inlined code is the line of the call.
    pub(super) line: Option<SourceLine>,
    /// The innermost function that was inlined here, and the line in that.
    pub(super) inlined: Option<(String, Option<SourceLine>)>,
}

pub(super) struct Code<'a> {
    elf: &'a Elf,
    mode: Mode,
    symbols: SymbolTable,
    stubs: Plt,
    debug_info: DebugInfo,
    warnings: &'a mut Vec<String>,
}

impl<'a> Code<'a> {
    /// `None` if no decoder knows the file's architecture. Debug files are looked for from `path`.
    pub(super) fn new(elf: &'a Elf, path: &Path, warnings: &'a mut Vec<String>) -> Option<Self> {
        let mode = Mode::of(elf.architecture()?);
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let files = find_debug_files(elf, &path, &[PathBuf::from("/")]);
        warnings.extend_from_slice(&files.warnings);
        let debug_info = DebugInfo::read(elf, &files, warnings);
        let symbols = SymbolTable::new(elf.symbols().unwrap_or_default());
        Some(Self { elf, mode, symbols, stubs: Plt::new(elf), debug_info, warnings })
    }

    /// The instructions of `function`, in the order of their offsets. Each of the `sampled` is the
    /// offset of a function that holds its code, and an offset within that.
    pub(super) fn instructions(
        &mut self,
        function: &Function,
        sampled: &BTreeSet<(u64, u64)>,
    ) -> Vec<Instruction> {
        let (mut instructions, mut done, code_map) = (Vec::new(), 0, CodeMap::new(self.elf));
        for &(start, sampled) in sampled.iter().filter(|(start, sampled)| start <= sampled) {
            let Some(address) = self.elf.address_of(start) else { continue };
            // The samples of a function without a size show how far it reaches at least.
            let size = self.size(address, &code_map).max((sampled - start).saturating_add(1));
            let end = start.saturating_add(size.min(LARGEST_FUNCTION));
            let mut offset = start.max(done);
            while offset < end {
                let Some(instruction) = self.decode(offset) else { break };
                offset += instruction.length;
                instructions.extend(self.with_lines(instruction, function));
            }
            done = offset;
        }
        instructions
    }

    /// The size of the function that starts at `address`, or 0.
    fn size(&self, address: u64, code_map: &CodeMap) -> u64 {
        let symbol = self.debug_info.symbols().covering(address).or(self.symbols.covering(address));
        let end = symbol.map(|symbol| symbol.address.saturating_add(symbol.size));
        let in_go = || Some(self.elf.go_table()?.function(address)?.code.end);
        // One FDE covers all the stubs of a PLT.
        let is_stub = self.stubs.find(self.elf, address).is_some();
        let described = || code_map.described_at(address).filter(|_| !is_stub).map(|code| code.end);
        end.or_else(in_go).or_else(described).map_or(0, |end| end.saturating_sub(address))
    }

    fn decode(&self, offset: u64) -> Option<Instruction> {
        let address = self.elf.address_of(offset)?;
        let bytes = self.elf.read(address, Mode::MAX_LENGTH).ok()?;
        let (length, text) = match disassemble(self.mode, &bytes, address) {
            Ok((decoded, text)) => {
                let callee = decoded.direct_target().and_then(|target| self.name_of(target));
                let text = callee.map(|name| format!("{text} <{name}>")).unwrap_or(text);
                (decoded.length.into(), text)
            }
            Err(_) => (self.mode.alignment(), "(not an instruction)".to_owned()),
        };
        Some(Instruction { offset, length, address, text, line: None, inlined: None })
    }

    /// The name of the function that starts at `address`.
    fn name_of(&self, address: u64) -> Option<String> {
        let symbol =
            || self.symbols.covering(address).or(self.debug_info.symbols().covering(address));
        let (start, name) = match self.stubs.find(self.elf, address) {
            Some((start, PltTarget::Named(name))) => (start, [name, STUB_SUFFIX].concat()),
            _ => symbol().map(|symbol| (symbol.address, symbol.name.clone()))?,
        };
        (start == address).then(|| printable(&demangle(unversioned(&name))))
    }

    /// `None` if `function` is an inlined one, and the instruction is no part of it.
    fn with_lines(&mut self, instruction: Instruction, function: &Function) -> Option<Instruction> {
        let frames = self.debug_info.lines(self.elf, instruction.address, self.warnings);
        let name = |index: usize| {
            frames[index].function.as_deref().map_or("[unknown]".to_owned(), printable)
        };
        let line =
            |index: usize| SourceLine::new(frames[index].file.as_deref(), frames[index].line);
        let outermost = frames.len().checked_sub(1);
        let own = match function.identity {
            Identity::Inlined { .. } => {
                Some((0..outermost?).find(|&index| name(index) == function.name)?)
            }
            _ => outermost,
        };
        let inlined = own.filter(|&index| index > 0).map(|_| (name(0), line(0)));
        Some(Instruction { line: own.and_then(line), inlined, ..instruction })
    }
}

/// The index of the instruction that has the byte at `offset`.
pub(super) fn index_at(instructions: &[Instruction], offset: u64) -> Option<usize> {
    let index =
        instructions.partition_point(|instruction| instruction.offset <= offset).checked_sub(1)?;
    (offset - instructions[index].offset < instructions[index].length).then_some(index)
}
