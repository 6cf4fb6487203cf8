// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Decides, once for each instruction, how to leave a frame that is there.

use std::sync::{Arc, OnceLock};

use runwind_core::address::CodeAddress;
use runwind_elf::cfi::Index;

use crate::go::GoFrame;
use crate::infer::{AnalysedCode, Landing, Root};
use crate::object::Object;
use crate::rule::{Rule, Value};
use crate::snapshot::{Mapping, Snapshot};
use crate::{dwarf, sframe, End, Method};

pub struct FrameStrategy {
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

impl FrameStrategy {
    /// The strategy for a frame at the link-time address `pc`.
    pub fn for_object(object: &Object, pc: CodeAddress) -> Self {
        let analysed = object.analysed();
        let address = pc.for_lookup();
        let function = object.elf.go_table().and_then(|table| table.function(address));
        let go = function.map(|function| GoFrame::new(&object.elf, &function, &analysed, pc));
        let mut strategy = Self::new(&analysed, pc, || match &go {
            Some(go) => Ok((go.rule.clone().ok_or(End::NoUnwindData)?, Method::Table)),
            None => object.rule(address),
        });
        let is_signal = matches!(strategy.described, Ok((_, Method::Signal)));
        if let Some(go) = go.filter(|_| !is_signal) {
            if go.has_misleading_code {
                (strategy.misleading, strategy.correction) = (true, None);
            }
            if go.is_planted {
                strategy.is_return_address = Some(true);
            }
            strategy.root = go.root.or(strategy.root);
            strategy.go = Some(go);
        }
        if object.is_in_entry(address) {
            strategy.root = Some(Root::AtEntry);
        }
        strategy
    }

    /// The strategy for a frame at `pc`, in the code without an object that is `analysed`.
    pub fn for_generated(
        analysed: &AnalysedCode,
        snapshot: &Snapshot,
        mapping: &Mapping,
        cfi: Option<(Arc<Index>, u64)>,
        pc: CodeAddress,
    ) -> Self {
        let mut strategy = Self::new(analysed, pc, || {
            let Some(section) = &mapping.section else {
                let (index, address) = cfi.ok_or(End::NoUnwindData)?;
                return Ok((dwarf::rule(analysed.arch, &index, address)?, Method::Dwarf));
            };
            let size = section.end.saturating_sub(section.start) as usize;
            let bytes = snapshot.bytes_from(section.start).get(..size);
            let bytes = bytes.ok_or(End::UnreadableMemory)?;
            let rule = sframe::rule(analysed.arch, bytes, section.start, pc.for_lookup());
            Ok((rule.map_err(|_| End::BadTable)?.ok_or(End::NoUnwindData)?, Method::InPlace))
        });
        // A runtime may push a return address by hand, as HotSpot's interpreter does for each call.
        strategy.is_return_address =
            strategy.is_return_address.filter(|&follows_call| follows_call);
        strategy
    }

    fn new(
        analysed: &AnalysedCode,
        pc: CodeAddress,
        find: impl FnOnce() -> Result<(Rule, Method), End>,
    ) -> Self {
        let AnalysedCode { arch, code, analyser } = analysed;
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
        if let Some(rule) = (arch.signal_rule)(arch, *code, pc) {
            return planted(None, Ok((rule, Method::Signal)));
        }
        if let CodeAddress::Instruction(pc) = pc {
            if let Some(size) = (arch.retpoline_frame)(*code, pc) {
                let rule = arch.plain_rule(Value::Register(arch.sp, size));
                return planted(None, Ok((rule, Method::Table)));
            }
        }
        if analysed.is_in_context_exit(pc.value()) {
            return planted(Some(Root::Always), Err(End::NoUnwindData));
        }
        let mut described = find();
        let landing =
            described.as_ref().ok().and_then(|(rule, _)| analyser.landing(pc.value(), rule));
        let mut overwritten = None;
        match (landing, &mut described) {
            (Some(Landing::Overwriting), described) => {
                overwritten =
                    std::mem::replace(described, Err(End::NoUnwindData)).ok().map(|(rule, _)| rule);
            }
            (Some(Landing::Jumping), Ok((rule, _))) => {
                rule.saved.clear();
                rule.interrupts = true;
            }
            _ => {}
        }
        let ordinary = described.as_ref().is_ok_and(|(rule, _)| !rule.interrupts);
        let (is_return_address, correction) = match pc {
            CodeAddress::Instruction(pc) if ordinary => (None, analyser.correction(pc)),
            CodeAddress::Instruction(_) => (None, None),
            CodeAddress::Return(pc) => (analyser.follows_call(pc), None),
        };
        Self {
            is_return_address,
            root: analysed.thread_root(pc, described.is_ok()),
            described,
            correction,
            overwritten,
            misleading: landing.is_some(),
            go: None,
            inferred: OnceLock::new(),
        }
    }
}
