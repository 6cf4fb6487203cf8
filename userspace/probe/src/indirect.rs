// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Indirect functions, whose code a resolver chooses when the program starts.

use std::collections::BTreeMap;

use runwind_instructions::{Class, Effect, Mode};

use crate::error::Result;
use crate::sites::Body;
use crate::{Function, Program};

/// What a resolver can choose.
pub(crate) struct Choices {
    pub functions: Vec<Function>,
    /// Its only choice in the file is a system call, which serves where there is no vDSO.
    pub prefers_vdso: bool,
}

impl Program {
    /// The functions whose addresses `resolver` takes.
    pub(crate) fn choices(&self, resolver: &Function) -> Result<Choices> {
        let body = Body::read(self, resolver.code.clone(), resolver.mode)?;
        let is_arm64 = resolver.mode == Mode::Arm64;
        let (mut pages, mut taken) = (BTreeMap::new(), Vec::new());
        for effect in body.instructions.values().flat_map(|instruction| &instruction.effects) {
            match *effect {
                // arm64 makes an address in two steps.
                Effect::OwnAddress(register, page) if is_arm64 => {
                    pages.insert(register, page);
                }
                Effect::Set(_, (base, offset)) if is_arm64 => {
                    taken.extend(pages.get(&base).map(|page| page.wrapping_add_signed(offset)));
                }
                Effect::OwnAddress(_, address) => taken.push(address),
                _ => {}
            }
        }
        let choice = |&address: &u64| {
            let code = self.described_at(address).filter(|code| code.start == address)?;
            let name = self.function_at(address).map_or(resolver.name.clone(), |own| own.name);
            Some(Function { name, code, is_choice: true, ..resolver.clone() })
        };
        taken.sort_unstable();
        taken.dedup();
        let functions: Vec<_> = taken.iter().filter_map(choice).collect();
        let prefers_vdso = match &functions[..] {
            [only] => {
                let body = Body::read(self, only.code.clone(), only.mode)?;
                body.instructions.values().any(|instruction| instruction.class == Class::SystemCall)
            }
            _ => false,
        };
        Ok(Choices { functions, prefers_vdso })
    }
}
