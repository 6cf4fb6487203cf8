// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A packed program, which runs from anonymous memory and so counts as generated code.

use std::sync::Arc;

use runwind_elf::cfi::{Format, Index};
use runwind_elf::{Architecture, Elf};

use super::history::{GeneratedFunction, Listing};
use super::process::Process;
use crate::{demangle, unversioned, SymbolTable};

pub(super) struct PackedProgram {
    elf: Arc<Elf>,
    /// From link-time addresses to the process's. It is unpacked where its packer was loaded.
    bias: u64,
    symbols: SymbolTable,
    cfi: Option<Arc<Index>>,
}

impl PackedProgram {
    pub(super) fn of(process: &Process) -> Option<Self> {
        let packer = process.open_program()?;
        let elf =
            Arc::new(packer.unpacked().filter(|elf| elf.architecture() == Architecture::NATIVE)?);
        Some(Self {
            bias: process.entry()?.wrapping_sub(packer.entry()),
            symbols: SymbolTable::new(elf.symbols().unwrap_or_default()),
            cfi: Index::new(elf.clone(), Format::EhFrame).map(Arc::new),
            elf,
        })
    }

    fn link_time(&self, address: u64) -> Option<u64> {
        Some(address.wrapping_sub(self.bias)).filter(|&at| self.elf.code_segment(at).is_some())
    }

    pub(super) fn find(&self, address: u64) -> Option<Listing> {
        let address = self.link_time(address)?;
        let in_go =
            || self.elf.go_table()?.function(address).map(|it| (it.name.into(), it.code.start));
        let named = in_go().or_else(|| {
            let symbol = self.symbols.covering(address)?;
            Some((demangle(unversioned(&symbol.name)).into(), symbol.address))
        });
        let function = named
            .map(|(name, start)| GeneratedFunction { name, start: start.wrapping_add(self.bias) });
        Some(Listing { function, source: None, is_final: true })
    }

    pub(super) fn cfi(&self, address: u64) -> Option<(Arc<Index>, u64)> {
        Some((self.cfi.clone()?, self.link_time(address)?))
    }
}
