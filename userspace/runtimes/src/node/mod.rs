// SPDX-License-Identifier: GPL-2.0 OR MIT

//! V8, as Node has it: bytecode, baseline and optimised code, and builtins.

mod compiled;
mod definition;
mod innermost;
mod layout;
mod objects;
mod placement;
mod positions;
mod routine;
mod sources;
mod strings;
mod translations;

use std::sync::Mutex;

use runwind_core::fetch::Step;
use runwind_elf::Elf;
use runwind_symbols::{lock, Language};

use crate::code::Definition;
use crate::placement::Placement;
use crate::runtime::{Copied, Layout, Runtime};
use layout::V8;
use sources::Sources;

struct Node {
    v8: V8,
    sources: Mutex<Sources>,
}

pub(crate) fn may_be_in(elf: &Elf) -> bool {
    elf.may_have_v8()
}

/// Only the builtins count as machinery. V8's C++, such as its collector and compilers, is where a
/// program's time often goes.
pub(crate) fn recognise(elf: &Elf) -> Option<Runtime> {
    let builtins = elf.v8_builtins()?;
    let node = |v8| Box::new(Node { v8, sources: Mutex::default() }) as _;
    let layout = V8::of(elf, builtins.clone()).map(node);
    let own_code = vec![builtins];
    Some(Runtime { language: Language::JavaScript, evaluator: own_code.clone(), own_code, layout })
}

impl Layout for Node {
    fn steps(&self) -> Vec<Step> {
        routine::build(&self.v8)
    }

    fn decode(&self, kind: u64, values: Copied<'_>) -> Option<Definition> {
        lock(&self.sources).decode(&self.v8, kind, values)
    }

    fn placement(&self) -> Placement {
        placement::place
    }
}
