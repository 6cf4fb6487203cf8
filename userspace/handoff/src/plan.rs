// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Chooses, once for each instruction, how to leave a frame that is there.

use crate::arch::Arch;
use crate::code::Code;
use crate::object::Object;
use crate::rule::Rule;
use crate::sframe;
use crate::snapshot::{Mapping, Snapshot};
use crate::trace::{End, Method};

pub struct Plan {
    /// The rule that unwind data gives, or why there is none.
    pub described: Result<(Rule, Method), End>,
}

impl Plan {
    pub fn for_object(object: &Object, pc: u64, interrupted: bool) -> Self {
        Self::new(object.arch, object, pc, interrupted, |address| object.rule(address))
    }

    pub fn for_generated(
        snapshot: &Snapshot,
        mapping: &Mapping,
        pc: u64,
        interrupted: bool,
    ) -> Self {
        let arch = Arch::of(snapshot.architecture);
        Self::new(arch, snapshot, pc, interrupted, |address| {
            let section = mapping.section.as_ref().ok_or(End::NoUnwindData)?;
            let size = section.end.saturating_sub(section.start) as usize;
            let bytes = snapshot.bytes_from(section.start).get(..size);
            let rule =
                sframe::rule(arch, bytes.ok_or(End::UnreadableMemory)?, section.start, address);
            Ok((rule.map_err(|_| End::BadTable)?.ok_or(End::NoUnwindData)?, Method::InPlace))
        })
    }

    fn new(
        arch: &Arch,
        code: &dyn Code,
        pc: u64,
        interrupted: bool,
        find: impl FnOnce(u64) -> Result<(Rule, Method), End>,
    ) -> Self {
        // This comes first because the byte before a trampoline may belong to another function.
        let described = match (arch.signal_rule)(code, pc, interrupted) {
            Some(rule) => Ok((rule, Method::Signal)),
            None => find(pc.wrapping_sub(u64::from(!interrupted))),
        };
        Self { described }
    }
}
