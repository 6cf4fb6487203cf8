// SPDX-License-Identifier: GPL-2.0 OR MIT

//! HotSpot: bytecode, the code of C1 and C2 with its inlined calls, and stubs.

mod blobs;
mod call_site;
mod innermost;
mod layout;
mod placement;
mod routine;
mod scopes;
mod structures;

use std::path::{Path, PathBuf};

use runwind_core::fetch::Step;
use runwind_elf::Elf;
use runwind_symbols::Language;

use crate::code::Definition;
use crate::placement::Placement;
use crate::runtime::{Copied, Layout, Runtime};
use crate::symbols::Symbols;
use layout::HotSpot;

pub(crate) fn may_be_in(elf: &Elf) -> bool {
    elf.may_export(structures::FIELDS.as_bytes())
}

/// None of its C++ counts as machinery, since the collector and the compilers are where time often goes.
pub(crate) fn recognise(elf: &Elf) -> Option<Runtime> {
    let symbols = Symbols::read(elf);
    symbols.find(structures::FIELDS)?;
    let layout = HotSpot::of(elf, &symbols).map(|hotspot| Box::new(hotspot) as _);
    Some(Runtime { language: Language::Java, evaluator: Vec::new(), own_code: Vec::new(), layout })
}

/// The virtual machine that `program` opens as it starts, if it is one of a JDK's launchers.
pub(crate) fn opened_by(program: &Path) -> Option<PathBuf> {
    let home = program.canonicalize().ok()?.parent()?.parent()?.to_owned();
    Some(home.join("lib/server/libjvm.so")).filter(|library| library.exists())
}

impl Layout for HotSpot {
    fn steps(&self) -> Vec<Step> {
        routine::build(self)
    }

    fn decode(&self, _: u64, values: Copied<'_>) -> Option<Definition> {
        scopes::decode(self.number_bias, values)
    }

    fn placement(&self) -> Placement {
        placement::place
    }
}
