// SPDX-License-Identifier: GPL-2.0 OR MIT

//! IFUNCs: functions whose code a resolver chooses when the program starts.

use runwind_instructions::Class;

use crate::arch::addresses_taken;
use crate::error::Result;
use crate::program::{Function, Program};
use crate::sites::Body;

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
        let effects = body.instructions.into_values().flat_map(|instruction| instruction.effects);
        let mut taken = addresses_taken(resolver.mode, effects);
        let choice = |&address: &u64| {
            let code = self.code.described_at(address).filter(|code| code.start == address)?;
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
