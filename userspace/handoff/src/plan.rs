// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Decides, once for each instruction, how to leave a frame that is there.

use std::sync::OnceLock;

use crate::go::GoFrame;
use crate::object::Object;
use crate::reader::{Landing, Reader, Root};
use crate::rule::{Rule, Value};
use crate::sframe;
use crate::snapshot::{Mapping, Snapshot};
use crate::trace::{End, Method};

pub struct Plan {
    /// Whether this can be a return address, if the code can be seen.
    pub is_return_address: Option<bool>,
    /// When the frame is the outermost, whatever a rule says.
    pub root: Option<Root>,
    /// The rule that unwind data gives, or why there is none.
    pub described: Result<(Rule, Method), End>,
    /// The rule that the instructions give where CFI is often wrong. It overrules the described one.
    pub correction: Option<Rule>,
    /// The rule that held before libgcc began to overwrite what the frame has saved.
    pub overwritten: Option<Rule>,
    /// Neither the instructions nor the frame pointer may be followed from here.
    pub misleading: bool,
    /// What the frame means for the switches of Go's stacks, if it is Go's.
    pub go: Option<GoFrame>,
    /// The rules that the instructions suggest, once they have been needed.
    pub inferred: OnceLock<Vec<Rule>>,
}

impl Plan {
    /// The plan for a frame at the link-time address `pc`.
    pub fn for_object(object: &Object, pc: u64, interrupted: bool) -> Self {
        let reader = object.reader();
        let address = pc.wrapping_sub(u64::from(!interrupted));
        let function = object.go().and_then(|table| table.function(address));
        let go = function.map(|function| GoFrame::new(&function, &reader, pc, interrupted));
        let mut plan = Self::new(&reader, pc, interrupted, || match &go {
            Some(go) => Ok((go.rule.clone().ok_or(End::NoUnwindData)?, Method::Table)),
            None => object.rule(address),
        });
        let is_signal = matches!(plan.described, Ok((_, Method::Signal)));
        if let Some(go) = go.filter(|_| !is_signal) {
            if go.has_misleading_code {
                (plan.misleading, plan.correction) = (true, None);
            }
            if go.is_planted {
                plan.is_return_address = Some(true);
            }
            if go.is_entry {
                plan.root = Some(Root::AtEntry);
            }
            plan.go = Some(go);
        }
        if object.elf.is_program()
            && reader.instructions.is_in_entry(object.elf.entry(), pc, interrupted)
        {
            plan.root = Some(Root::AtEntry);
        }
        plan
    }

    /// The plan for a frame at `pc`, in the code without an object that `reader` reads.
    pub fn for_generated(
        reader: &Reader,
        snapshot: &Snapshot,
        mapping: &Mapping,
        pc: u64,
        interrupted: bool,
    ) -> Self {
        let mut plan = Self::new(reader, pc, interrupted, || {
            let section = mapping.section.as_ref().ok_or(End::NoUnwindData)?;
            let size = section.end.saturating_sub(section.start) as usize;
            let bytes = snapshot.bytes_from(section.start).get(..size);
            let address = pc.wrapping_sub(u64::from(!interrupted));
            let rule = sframe::rule(
                reader.arch,
                bytes.ok_or(End::UnreadableMemory)?,
                section.start,
                address,
            );
            Ok((rule.map_err(|_| End::BadTable)?.ok_or(End::NoUnwindData)?, Method::InPlace))
        });
        // A runtime may push a return address by hand, as HotSpot's interpreter does for each call.
        plan.is_return_address = plan.is_return_address.filter(|&follows_call| follows_call);
        plan
    }

    fn new(
        reader: &Reader,
        pc: u64,
        interrupted: bool,
        find: impl FnOnce() -> Result<(Rule, Method), End>,
    ) -> Self {
        let planted = |root, described| Self {
            is_return_address: Some(true),
            root,
            described,
            correction: None,
            overwritten: None,
            misleading: true,
            go: None,
            inferred: OnceLock::new(),
        };
        // These come first because the byte before a trampoline may belong to another function.
        if let Some(rule) = (reader.arch.signal_rule)(reader.code, pc, interrupted) {
            return planted(None, Ok((rule, Method::Signal)));
        }
        let (arch, code, reader) = (reader.arch, reader.code, &reader.instructions);
        if let Some(size) = interrupted.then(|| (arch.retpoline_frame)(code, pc)).flatten() {
            let method = Method::Table;
            return planted(None, Ok((arch.plain_rule(Value::Register(arch.sp, size)), method)));
        }
        if reader.is_in_context_exit(pc) {
            return planted(Some(Root::Always), Err(End::NoUnwindData));
        }
        let mut described = find();
        let landing = described.as_ref().ok().and_then(|(rule, _)| reader.landing(pc, rule));
        let mut overwritten = None;
        match (landing, &mut described) {
            (Some(Landing::Overwriting), described) => {
                overwritten =
                    std::mem::replace(described, Err(End::NoUnwindData)).ok().map(|it| it.0);
            }
            (Some(Landing::Jumping), Ok((rule, _))) => {
                rule.saved.clear();
                rule.interrupts = true;
            }
            _ => {}
        }
        let ordinary = described.as_ref().is_ok_and(|(rule, _)| !rule.interrupts);
        Self {
            is_return_address: if interrupted { None } else { reader.follows_call(pc) },
            root: reader.thread_root(pc, interrupted, described.is_ok()),
            described,
            correction: (interrupted && ordinary).then(|| reader.correction(pc)).flatten(),
            overwritten,
            misleading: landing.is_some(),
            go: None,
            inferred: OnceLock::new(),
        }
    }
}
